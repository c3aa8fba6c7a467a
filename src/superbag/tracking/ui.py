"""MLflow's web interface, which opens on the methods of the latest run, best first."""

from __future__ import annotations

import errno
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import IO, Any, NamedTuple
from urllib.parse import quote, urlencode

import psutil
from mlflow import MlflowClient
from mlflow.entities import Run

from superbag.core.errors import InputError
from superbag.experiment.cross_validation import UNCONVERGED
from superbag.tasks.metrics import compared_metrics, lower_is_better
from superbag.tracking import database, runs
from superbag.tracking.tracker import HEADLINE, MEAN_RANK, OVERALL, RANK, REPORT_RUN

# The view of the latest run.
_SHARE_KEY = "superbag-latest"
_CLASSIC = {"workflowType": "machine_learning"}  # not the menus for language models
_CHARTS = {**_CLASSIC, "compareRunsMode": "CHART"}
_CHART_ORDER = (
    MEAN_RANK,
    *compared_metrics(),
    "fit_seconds",
    "predict_seconds",
)
_CHART_PIXELS = 420
_MEANS = "Model metrics"  # MLflow's name for the section of the metrics without a prefix
# The server.
_SECONDS_BETWEEN_LOOKS = 0.25
_HEALTH_SECONDS = 2
_LOG_LINES_SHOWN = 5


class Pages(NamedTuple):
    """The parts of addresses that follow the server's."""

    comparison: str
    report: str | None


def serve_ui(host: str, port: int, open_browser: bool) -> None:
    """Serve the runs until interrupted. A remote tracking server has its own interface, which is opened."""
    uri = runs.tracking_uri()
    if runs.is_server(uri):
        _announce(uri.rstrip("/"), latest_pages(), open_browser)
        return
    _check_is_free(host, port)
    pages = latest_pages()
    options = ["--backend-store-uri", uri, "--host", host, "--port", str(port), "--workers", "1"]
    # MLflow would start nine more processes, for background jobs that we have none of.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with (
        runs.sigterm_raises(),
        tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            # Another server may have taken the port since it was checked.
            while server.poll() is None and not (_listens(server, port) and _answers(host, port)):
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            if server.poll() is None:
                _announce(f"http://{f'[{host}]' if ':' in host else host}:{port}", pages, open_browser)
            if server.wait() > 0:
                _check_is_free(host, port)
                raise InputError(f"MLflow's server stopped. Its last words:\n{_last_lines(log)}")
        finally:
            _stop(server)


def latest_pages() -> Pages:
    """Those of the latest run that has scores. Its view is saved in the experiment, if that is writable."""
    uri = runs.tracking_uri()
    path = database.path_of(uri)
    no_runs = InputError(f"There are no runs in {path or uri}. Run a pipeline first: superbag run digits")
    if path is not None and not path.exists():
        raise no_runs
    client = runs.connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    if not (recent := client.search_runs(experiments, order_by=["attributes.start_time DESC"])):
        raise no_runs
    # A run that is under way or was interrupted has nothing to chart.
    latest = next((run for run in recent if run.data.metrics and "group" in run.data.tags), None)
    experiment = (latest or recent[0]).info.experiment_id
    if latest is None:
        return Pages(f"#/experiments/{experiment}/runs?{urlencode(_CHARTS)}", None)
    group = [run for run in recent if run.data.tags.get("group") == latest.data.tags["group"]]
    view = _view(latest, any_unconverged=any(UNCONVERGED in run.data.tags for run in group))
    if path is None or database.is_writable(path):
        # Only a saved view can order the charts, and show more than ten runs.
        client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{_SHARE_KEY}", json.dumps(view))
        query = {**_CHARTS, "viewStateShareKey": _SHARE_KEY}
    else:
        query = {**_CHARTS, **{key: view[key] for key in ("searchFilter", "orderByKey")}}
        query["orderByAsc"] = json.dumps(view["orderByAsc"])
    comparison = f"#/experiments/{experiment}/runs?{urlencode(query, quote_via=quote)}"
    return Pages(comparison, _report_page(client, latest))


def _view(latest: Run, *, any_unconverged: bool) -> dict[str, Any]:
    tags, metrics = latest.data.tags, latest.data.metrics
    usual = "average_precision" if "average_precision" in metrics else "accuracy"
    headline = tags.get(HEADLINE, usual)
    charted = [name for name in dict.fromkeys([headline, *_CHART_ORDER]) if name in metrics]
    kind = f"tags.{OVERALL} = 'true'" if OVERALL in tags else f"attributes.run_name != '{REPORT_RUN}'"
    # An unconverged fit may have the highest score, but it is not the best.
    order = RANK if any_unconverged and RANK in metrics else headline
    shown_tags = ["verdict", *([UNCONVERGED] if any_unconverged else []), "warnings"]
    return {
        "searchFilter": f"tags.`group` = '{tags['group']}' AND {kind}",
        "orderByKey": f"metrics.`{order}`",
        "orderByAsc": order in (MEAN_RANK, RANK) or lower_is_better(order),
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": [
            *(f"metrics.`{name}`" for name in charted),
            *(f"tags.`{name}`" for name in shown_tags),
        ],
        "compareRunCharts": [_bar_chart(name) for name in charted],
        "compareRunSections": _sections(list(metrics)),
        "isAccordionReordered": True,
    }


def _bar_chart(metric: str) -> dict[str, Any]:
    return {
        "uuid": metric,
        "type": "BAR",
        "metricKey": metric,
        "metricSectionId": _MEANS,
        "isGenerated": True,
    }


def _sections(metrics: Sequence[str]) -> list[dict[str, Any]]:
    """The folds and their spread come last, folded. MLflow adds their charts itself."""
    prefixes = sorted({name.rpartition("/")[0] for name in metrics if "/" in name})
    layout = {"isReordered": True, "columns": 1, "cardHeight": _CHART_PIXELS}
    return [{"uuid": name, "name": name, "display": name == _MEANS, **layout} for name in (_MEANS, *prefixes)]


def _report_page(client: MlflowClient, latest: Run) -> str | None:
    """The latest report that is not older than the run."""
    experiment = latest.info.experiment_id
    wanted = f"attributes.run_name = '{REPORT_RUN}' AND attributes.start_time >= {latest.info.start_time}"
    reports = client.search_runs([experiment], wanted, max_results=1, order_by=["attributes.start_time DESC"])
    if not reports:
        return None
    run = f"#/experiments/{experiment}/runs/{reports[0].info.run_id}"
    return f"{run}/artifacts/report.html?{urlencode(_CLASSIC)}"


def _announce(server: str, pages: Pages, open_browser: bool) -> None:
    print(f"Compare the runs at {server}/{pages.comparison}", flush=True)
    if pages.report:
        print(f"Their report is at {server}/{pages.report}", flush=True)
    if open_browser:
        webbrowser.open(f"{server}/{pages.comparison}")


def _check_is_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use by another server. Choose another with port=."
            ) from error
        raise InputError(f"No server can listen on {host}, port {port}: {error.strerror}.") from error


def _listens(server: subprocess.Popen[bytes], port: int) -> bool:
    for process in _processes(server):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if any(
                own.status == psutil.CONN_LISTEN and own.laddr[1] == port for own in process.net_connections()
            ):
                return True
    return False


def _answers(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=_HEALTH_SECONDS)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == HTTPStatus.OK
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def _last_lines(log: IO[str]) -> str:
    log.seek(0)
    return "".join(log.readlines()[-_LOG_LINES_SHOWN:]).rstrip()


def _stop(server: subprocess.Popen[bytes]) -> None:
    for process in _processes(server) if server.poll() is None else ():
        with suppress(psutil.NoSuchProcess):
            process.terminate()


def _processes(server: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """The process that listens is a child of the server's."""
    try:
        parent = psutil.Process(server.pid)
        return [*parent.children(recursive=True), parent]
    except psutil.NoSuchProcess:
        return []
