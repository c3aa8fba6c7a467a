"""Running pipelines in the working folder, and what they left there."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from kedro.framework.cli.project import run as run_command
from kedro.framework.project import configure_project
from kedro.framework.session import KedroSession
from kedro.io import AbstractDataset

from superbag.report import canvas
from superbag.tracking.runs import connect

CHECKOUT = Path(__file__).parents[2]


class PlainCsv(AbstractDataset):
    """A user's own kind of dataset, which knows nothing of superbag."""

    def __init__(self, filepath):
        self.path = filepath

    def load(self):
        return pd.read_csv(self.path, keep_default_na=False, na_values="")

    def save(self, data):
        data.to_csv(self.path, index=False)

    def _describe(self):
        return {"filepath": self.path}


def enter_project(folder, empty_database, monkeypatch):
    """Make a Kedro project with the checkout's configuration and no runs, as the working folder."""
    shutil.copytree(CHECKOUT / "conf" / "base", folder / "conf" / "base")
    for name in ("pyproject.toml", ".telemetry", "conf/logging.yml"):
        shutil.copy(CHECKOUT / name, folder / name)
    for name in ("src", "conf/local"):
        (folder / name).mkdir()
    shutil.copy(empty_database, folder)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def skip_figures(monkeypatch):
    """Drawing takes a third of a small run. The figures' files are still written."""
    monkeypatch.setattr(canvas, "_laid_out", lambda *_: None)
    monkeypatch.setattr(canvas, "_saved", lambda *_: b"a figure")


def kedro_run(*arguments):
    """The command ``kedro run``, without the seconds that a new process needs for its imports."""
    configure_project("superbag")
    return CliRunner().invoke(run_command, arguments, catch_exceptions=False)


def run_slice(pipeline, params, **flags):
    """As ``kedro run`` with these flags, in this process."""
    configure_project("superbag")
    with KedroSession.create(Path.cwd(), runtime_params=params) as session:
        session.run(pipeline_names=[pipeline], **flags)


def write_table(path, seed=0, n_bags=36, every=2):
    """Bags of three instances. One bag in ``every`` is active, and has an instance that lies far out."""
    rng, bag = np.random.default_rng(seed), np.repeat(np.arange(n_bags), 3)
    is_active = bag % every == 0
    table = {
        "bag": [f"{number:03}" for number in bag],
        "label": np.where(is_active, "active", "inert"),
        "mass": rng.normal(size=len(bag)) + 5 * (is_active & (np.arange(len(bag)) % 3 == 0)),
        "charge": rng.normal(size=len(bag)),
    }
    pd.DataFrame(table).round(3).to_csv(path, index=False)


def results(pipeline="digits"):
    return pd.read_csv(f"data/08_reporting/{pipeline}/results.csv")


def runs(pipeline="digits"):
    """The latest MLflow run of each name."""
    client = connect()
    found = client.search_runs([client.get_experiment_by_name(pipeline).experiment_id])
    return {run.info.run_name: run for run in reversed(found)}
