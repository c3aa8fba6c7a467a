"""MLflow: one flat run per data set, method and variant."""

from __future__ import annotations

import json
import logging
import os
import platform
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

import superbag
from superbag.core.bag_data import BagData
from superbag.experiment.code_record import NUMERICAL_LIBRARIES
from superbag.experiment.cross_validation import FINISHED, Result


def tracking_uri(folder: Path | None = None) -> str:
    """``MLFLOW_TRACKING_URI``, or a SQLite file in the project's folder."""
    return (
        os.environ.get("MLFLOW_TRACKING_URI")
        or f"sqlite:///{((folder or Path.cwd()) / 'mlflow.db').as_posix()}"
    )


def connect(uri: str | None = None) -> MlflowClient:
    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return MlflowClient(uri or tracking_uri())


def experiment_id(client: MlflowClient, name: str) -> str:
    """The experiment of that name: made if it is new, restored if it was deleted."""
    if (experiment := client.get_experiment_by_name(name)) is None:
        return client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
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
    checkout = Path(superbag.__file__).parents[2]
    if (checkout / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        tags["mlflow.source.git.commit"] = subprocess.run(
            command, cwd=checkout, capture_output=True, text=True
        ).stdout.strip()
    return tags


@dataclass(frozen=True)
class TrackedRun:
    client: MlflowClient
    run_id: str

    def describe(self, parameters: Mapping[str, Any], dataset: str, data: BagData) -> None:
        self._log_parameters({**parameters, "data_digest": data.digest})
        profile = {
            "bags": len(data.bags),
            "instances": len(data.bags.instances),
            "features": data.bags.n_features,
        }
        source = Dataset(
            dataset, data.digest[:32], "code", json.dumps({"tags": {}}), profile=json.dumps(profile)
        )
        self.client.log_inputs(self.run_id, [DatasetInput(source)])

    def record(self, result: Result) -> None:
        """Log the means under their own names and the folds as steps, and end the run."""
        now = int(1000 * time.time())
        metrics = []
        for name, values in pd.DataFrame(result.scores).items():
            metrics += [Metric(f"fold/{name}", value, now, fold) for fold, value in values.dropna().items()]
            metrics.append(Metric(name, values.mean(), now, 0))
            if values.count() > 1:
                metrics.append(Metric(f"std/{name}", values.std(), now, 0))
        tags = {"status": result.status, "reason": result.reason[:5000], "reused_folds": str(result.reused)}
        self.client.log_batch(self.run_id, metrics, tags=[RunTag(*pair) for pair in tags.items() if pair[1]])
        chosen = pd.json_normalize([outcome.chosen for outcome in result.outcomes])
        self._log_parameters({f"chosen.{name}": values.tolist() for name, values in chosen.items()})
        self.client.set_terminated(self.run_id, "FINISHED" if result.status == FINISHED else "FAILED")

    def _log_parameters(self, parameters: Mapping[str, Any]) -> None:
        self.client.log_batch(
            self.run_id, params=[Param(name, str(value)[:6000]) for name, value in parameters.items()]
        )


@contextmanager
def tracked_run(uri: str, experiment: str, name: str, tags: Mapping[str, str]) -> Iterator[TrackedRun]:
    """A run that ends as failed on an error, and as killed on Ctrl-C or SIGTERM. Else the caller ends it."""
    client = connect(uri)
    process = {"host": socket.gethostname(), "pid": str(os.getpid())}
    with sigterm_raises():
        run_id = client.create_run(
            experiment, run_name=name, tags={**tags, **process, **_provenance()}
        ).info.run_id
        try:
            yield TrackedRun(client, run_id)
        except BaseException as error:
            client.set_tag(run_id, "reason", repr(error)[:5000])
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
