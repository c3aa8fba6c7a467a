import socket
import subprocess
import sys
from http.client import HTTPConnection

import psutil
import pytest

from superbag.core.errors import InputError
from superbag.tracking import runs
from superbag.tracking.ui import comparison_page


def test_the_ui_serves_the_runs_and_leaves_no_process_behind(project):
    with pytest.raises(InputError, match="Run a pipeline first"):
        comparison_page()
    client = runs.connect()
    client.create_run(runs.experiment_id(client, "digits"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "superbag", "ui", "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as ui:
        try:
            assert comparison_page() in next(line for line in ui.stdout if line.startswith("Compare"))
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/api/2.0/mlflow/experiments/get-by-name?experiment_name=digits")
            assert connection.getresponse().status == 200
            connection.close()
            children = psutil.Process(ui.pid).children(recursive=True)
        finally:
            ui.terminate()
    left = psutil.wait_procs(children, timeout=30)[1]
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
