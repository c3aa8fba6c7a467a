import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pipelines.outputs import results, runs, write_table

from superbag.pipelines.launch import run_pipeline

distributed = pytest.importorskip("distributed")
SETTINGS = {
    "source": {"path": "bags.csv"},
    "methods": "isd-ls isd prior",
    "variants": "calibrated",
    "protocol": {"folds": 3},
}


def kill_a_busy_worker(client):
    processes = client.run(os.getpid)
    for _ in range(6000):
        if busy := [address for address, tasks in client.processing().items() if tasks]:
            os.kill(processes[busy[0]], signal.SIGKILL)
            return busy[0]
        time.sleep(0.01)
    return None


@pytest.mark.usefixtures("project", "no_figures")
def test_a_cluster_that_loses_a_worker_gives_the_serial_results():
    write_table("bags.csv")
    run_pipeline("compare", SETTINGS | {"n_jobs": 1})
    serial, group = results("compare"), runs("compare")["prior"].data.tags["group"]
    shutil.rmtree("data")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as background,
    ):
        killed = background.submit(kill_a_busy_worker, client)
        run_pipeline("compare", SETTINGS | {"cluster": cluster.scheduler_address})
        assert killed.result() is not None
        assert killed.result() not in client.nthreads()
    assert results("compare").equals(serial)
    tracked = runs("compare").values()
    assert len(tracked) == 4
    assert all(run.info.status == "FINISHED" and run.data.tags["group"] != group for run in tracked)
