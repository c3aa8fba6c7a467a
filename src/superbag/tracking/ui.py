"""MLflow's web interface, opened on the comparison charts of the latest run."""

from __future__ import annotations

import os
import subprocess
import sys
import time
import webbrowser
from contextlib import suppress
from http.client import HTTPConnection

import psutil

from superbag.core.errors import InputError
from superbag.tracking.runs import connect, sigterm_raises, tracking_uri


def comparison_page() -> str:
    """The part of the address that charts the runs of the experiment that was used last."""
    client = connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    latest = client.search_runs(experiments, max_results=1, order_by=["attributes.start_time DESC"])
    if not latest:
        raise InputError(f"There are no runs in {tracking_uri()}. Run a pipeline first: superbag run digits")
    view = "workflowType=machine_learning&compareRunsMode=CHART"
    return f"#/experiments/{latest[0].info.experiment_id}/runs?{view}"


def serve_ui(host: str, port: int, open_browser: bool) -> None:
    """Serve the runs until interrupted. A remote tracking server has its own interface, which is opened."""
    page, uri = comparison_page(), tracking_uri()
    if uri.startswith(("http://", "https://")):
        _announce(f"{uri.rstrip('/')}/{page}", open_browser)
        return
    options = ["--backend-store-uri", uri, "--host", host, "--port", str(port), "--workers", "1"]
    # MLflow would start nine more processes, for background jobs that we have none of.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with sigterm_raises(), subprocess.Popen(command, env=environment) as server:
        try:
            while server.poll() is None and not _answers(host, port):
                time.sleep(0.5)
            if server.poll() is None:
                _announce(f"http://{host}:{port}/{page}", open_browser)
            if server.wait() > 0:
                raise InputError(
                    f"MLflow's server stopped. If port {port} is taken, choose another with port=."
                )
        finally:
            _stop(server)


def _stop(server: subprocess.Popen[bytes]) -> None:
    """The process that listens is a child of the server's, and would outlive it."""
    if server.poll() is None:
        for child in psutil.Process(server.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        server.terminate()


def _answers(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _announce(address: str, open_browser: bool) -> None:
    print(f"Compare the runs at {address}", flush=True)
    if open_browser:
        webbrowser.open(address)
