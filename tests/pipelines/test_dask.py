import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pipelines.outputs import results, runs

from superbag.pipelines.launch import run_pipeline

distributed = pytest.importorskip("distributed")
SETTINGS = {
    "methods": "isd-ls isd prior",
    "variants": "calibrated",
    "protocol": {"folds": 3},
    "resume": False,
}


def kill_a_busy_worker(client):
    processes = client.run(os.getpid)
    for _ in range(6000):
        if busy := [address for address, tasks in client.processing().items() if tasks]:
            os.kill(processes[busy[0]], signal.SIGKILL)
            return busy[0]
        time.sleep(0.01)
    return None


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(project):
    run_pipeline("digits", SETTINGS | {"n_jobs": 1})
    serial, group = results(), runs()["prior"].data.tags["group"]
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as background,
    ):
        killed = background.submit(kill_a_busy_worker, client)
        run_pipeline("digits", SETTINGS | {"cluster": cluster.scheduler_address})
        assert killed.result() is not None
        assert killed.result() not in client.nthreads()
    assert results().equals(serial)
    assert len(runs()) == 4
    assert all(run.info.status == "FINISHED" and run.data.tags["group"] != group for run in runs().values())
