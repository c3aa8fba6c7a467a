"""Serving MLflow's web interface."""

from __future__ import annotations

import errno
import os
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from typing import IO

import psutil

from superbag.core.errors import InputError
from superbag.tracking.runs import is_server, sigterm_raises, tracking_uri
from superbag.tracking.view import Pages, latest_pages

_SECONDS_BETWEEN_LOOKS = 0.25
_LOG_LINES_SHOWN = 5


def comparison_page() -> str:
    """The part of the address that charts the methods of the latest run."""
    return latest_pages().comparison


def serve_ui(host: str, port: int, open_browser: bool) -> None:
    """Serve the runs until interrupted. A remote tracking server has its own interface, which is opened."""
    uri = tracking_uri()
    if is_server(uri):
        _announce(uri.rstrip("/"), latest_pages(), open_browser)
        return
    _check_is_free(host, port)
    pages = latest_pages()
    options = ["--backend-store-uri", uri, "--host", host, "--port", str(port), "--workers", "1"]
    # MLflow would start nine more processes, for background jobs that we have none of.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with (
        sigterm_raises(),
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


def _check_is_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use by another server. Choose another with port=."
            ) from error
        raise InputError(f"No server can listen on {host}, port {port}: {error.strerror}.") from error


def _processes(server: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """The process that listens is a child of the server's."""
    try:
        parent = psutil.Process(server.pid)
        return [*parent.children(recursive=True), parent]
    except psutil.NoSuchProcess:
        return []


def _listens(server: subprocess.Popen[bytes], port: int) -> bool:
    for process in _processes(server):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if any(
                own.status == psutil.CONN_LISTEN and own.laddr[1] == port for own in process.net_connections()
            ):
                return True
    return False


def _stop(server: subprocess.Popen[bytes]) -> None:
    for process in _processes(server) if server.poll() is None else ():
        with suppress(psutil.NoSuchProcess):
            process.terminate()


def _answers(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def _last_lines(log: IO[str]) -> str:
    log.seek(0)
    return "".join(log.readlines()[-_LOG_LINES_SHOWN:]).rstrip()


def _announce(server: str, pages: Pages, open_browser: bool) -> None:
    print(f"Compare the runs at {server}/{pages.comparison}", flush=True)
    if pages.report:
        print(f"Their report is at {server}/{pages.report}", flush=True)
    if open_browser:
        webbrowser.open(f"{server}/{pages.comparison}")
