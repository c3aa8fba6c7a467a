"""MLflow: one flat run per data set, method and variant."""

from __future__ import annotations

import json
import os
import platform
import signal
import socket
import sys
import textwrap
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd
import psutil
import requests
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

import superbag
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.experiment.code_record import NUMERICAL_LIBRARIES
from superbag.experiment.cross_validation import FINISHED, UNCONVERGED, Result, convergence_mark
from superbag.experiment.provenance import commit
from superbag.report.formats import escape_markdown
from superbag.tracking import database

DESCRIPTION = "mlflow.note.content"
COMMAND = "command"  # the tag with the shell command that repeats a run
_LONGEST_TAG, _LONGEST_PARAMETER = 8000, 6000
_HEALTH_SECONDS = 10


def tracking_uri(folder: Path | None = None) -> str:
    """``MLFLOW_TRACKING_URI``, or a SQLite file in the project's folder."""
    return os.environ.get("MLFLOW_TRACKING_URI") or database.uri_of((folder or Path.cwd()) / database.NAME)


def connect(uri: str | None = None) -> MlflowClient:
    """A client of a store that answers. A database file is made if there is none."""
    uri = uri or tracking_uri()
    if (path := database.path_of(uri)) is not None:
        database.prepare(path)
    elif is_server(uri):
        _check_answers(uri)
    try:
        return client_of(uri)
    except MlflowException as error:
        raise InputError(f"{path or 'MLFLOW_TRACKING_URI'}: {error.message.splitlines()[0]}") from error


def client_of(uri: str) -> MlflowClient:
    database.quieten()
    return MlflowClient(uri)


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def _check_answers(uri: str) -> None:
    """MLflow itself would try again for minutes, in silence."""
    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=_HEALTH_SECONDS)
    except requests.exceptions.SSLError:
        return  # MLflow has settings of its own for certificates
    except requests.RequestException as error:
        address = urlsplit(uri).netloc.rpartition("@")[2]  # without a password
        raise InputError(
            f"No tracking server answers at {address}, which MLFLOW_TRACKING_URI names."
        ) from error


def experiment_id(client: MlflowClient, name: str) -> str:
    """The experiment of that name: made if it is new, restored if it was deleted."""
    if (path := database.path_of(client.tracking_uri)) is not None:
        database.check_writable(path)
    if client.get_experiment_by_name(name) is None:
        try:
            client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
        except MlflowException:
            if client.get_experiment_by_name(name) is None:  # else another run was quicker
                raise
        if path is not None:
            database.relocate_artifacts(path)
    experiment = client.get_experiment_by_name(name)
    assert experiment is not None
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def close_abandoned_runs(client: MlflowClient, experiment: str) -> None:
    """Mark as killed the runs whose process on this machine died without a word."""
    for run in client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        tags = run.data.tags
        if tags.get("host") == socket.gethostname() and not psutil.pid_exists(int(tags["pid"])):
            client.set_terminated(run.info.run_id, "KILLED")


@cache
def _provenance() -> dict[str, str]:
    tags = {f"version.{name}": version(name) for name in (*NUMERICAL_LIBRARIES, "kedro", "mlflow")}
    tags |= {"version.superbag": superbag.__version__, "version.python": platform.python_version()}
    if found := commit():
        # MLflow shows its own tag only beside a source, and hides it from searches by tag.
        tags |= {"commit": found, "mlflow.source.git.commit": found}
    return tags | {"mlflow.source.name": "superbag", "mlflow.source.type": "LOCAL"}


@dataclass(frozen=True)
class TrackedRun:
    client: MlflowClient
    run_id: str
    command: str = ""

    def describe(self, parameters: Mapping[str, Any], dataset: str, data: BagData) -> None:
        self._log_parameters({**parameters, "data_digest": data.digest})
        profile = {
            "bags": len(data.bags),
            "instances": data.bags.n_instances,
            "features": data.bags.n_features,
        }
        source = Dataset(
            dataset, data.digest[:32], "code", json.dumps({"tags": {}}), profile=json.dumps(profile)
        )
        try:
            self.client.log_inputs(self.run_id, [DatasetInput(source)])
        except MlflowException:
            # MLflow looks for the data set and then inserts it. Another run did so in between.
            self.client.log_inputs(self.run_id, [DatasetInput(source)])

    def record(self, result: Result) -> None:
        """Log how the fits went, and any scores, and end the run."""
        self.log_scores(result)
        problems = warning_lines(result)
        if result.reason:
            problems.insert(0, result.reason)
        self.tag(
            {
                "status": result.status,
                "reason": result.reason,
                UNCONVERGED: convergence_mark(result),
                "reused_folds": str(result.reused),
                "warnings": " | ".join(warning_lines(result)),
                "fit_seconds": "leaves out work reused from another method" if result.reused_work else "",
                DESCRIPTION: description(problems, self.command),
            }
        )
        chosen = pd.json_normalize([fold_result.chosen for fold_result in result.fold_results])
        self._log_parameters({f"chosen.{name}": values.tolist() for name, values in chosen.items()})
        self.client.set_terminated(self.run_id, "FINISHED" if result.status == FINISHED else "FAILED")

    def log_scores(
        self, result: Result, headline: str | None = None, further: Mapping[str, float] = {}
    ) -> None:
        """Log the means under their own names, and the folds as steps. A run's page keeps this order."""
        now, scores = int(1000 * time.time()), pd.DataFrame(result.scores)
        scores = scores[sorted(scores, key=lambda name: name != headline)]
        metrics = [Metric(name, mean, now, 0) for name, mean in scores.mean().items()]
        metrics += [Metric(f"std/{name}", std, now, 0) for name, std in scores.std().dropna().items()]
        metrics += [Metric(name, value, now, 0) for name, value in further.items()]
        for name, values in scores.items():
            # MLflow shows a metric's last step as its value, so the mean follows the folds.
            steps = {**values.dropna(), len(values): values.mean()}
            metrics += [Metric(f"fold/{name}", value, now, step) for step, value in steps.items()]
        self.client.log_batch(self.run_id, metrics)

    def tag(self, tags: Mapping[str, str]) -> None:
        """Set those that are not empty."""
        filled = [RunTag(name, value[:_LONGEST_TAG]) for name, value in tags.items() if value]
        self.client.log_batch(self.run_id, tags=filled)

    def _log_parameters(self, parameters: Mapping[str, Any]) -> None:
        logged = [Param(name, str(value)[:_LONGEST_PARAMETER]) for name, value in parameters.items()]
        self.client.log_batch(self.run_id, params=logged)


def warning_lines(result: Result) -> list[str]:
    folds = len(result.fold_results)
    return [f"Warned on {count} of {folds} folds: {message}" for message, count in result.warnings.items()]


def as_plain_text(lines: Sequence[str]) -> str:
    """Markdown in which the lines stay text, whatever names they hold."""
    return "\n\n".join(map(escape_markdown, lines))


def description(lines: Sequence[str], command: str) -> str:
    """The top of a run's page. It has the command too, since MLflow shows only the start of a long tag."""
    repeat = ["To repeat this run:", textwrap.indent(command, "    ")] if command else []
    return "\n\n".join(filter(None, [as_plain_text(lines), *repeat]))


def command_tags(command: str) -> dict[str, str]:
    tags = {COMMAND: command, DESCRIPTION: description([], command)}
    return {name: text[:_LONGEST_TAG] for name, text in tags.items() if text}


@contextmanager
def tracked_run(uri: str, experiment: str, name: str, tags: Mapping[str, str]) -> Iterator[TrackedRun]:
    """A run that ends as failed on an error, and as killed on Ctrl-C or SIGTERM. Else the caller ends it."""
    client = client_of(uri)
    process = {"host": socket.gethostname(), "pid": str(os.getpid())}
    with sigterm_raises():
        run_id = client.create_run(
            experiment, run_name=name, tags={**tags, **process, **_provenance()}
        ).info.run_id
        try:
            yield TrackedRun(client, run_id, tags.get(COMMAND, ""))
        except BaseException as error:
            client.set_tag(run_id, "reason", repr(error)[:_LONGEST_TAG])
            client.set_terminated(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise


@contextmanager
def sigterm_raises() -> Iterator[None]:
    """Within this, SIGTERM unwinds the stack as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
