"""``mlflow.db`` when its making is cut short, when it is damaged or read-only, and when its folder moves."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.dbmodels.initial_models import Base
from pipelines.outputs import runs as runs_by_name
from sqlalchemy import create_engine

from superbag.core.errors import InputError
from superbag.datasets import load_dataset
from superbag.pipelines.launch import run_pipeline
from superbag.tracking import database, runs
from superbag.tracking.tracker import Tracker

pytestmark = pytest.mark.usefixtures("project")
DATABASE = Path("mlflow.db")
KILLED_WHILE_MAKING_TABLES = """
import os
from alembic import op
from superbag.tracking.runs import connect
op.add_column = lambda *_, **__: os._exit(9)
connect()
"""


def test_a_kill_while_it_is_made_leaves_none_and_two_first_runs_share_one():
    DATABASE.unlink()
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_MAKING_TABLES]).returncode == 9
    assert not list(Path().glob("*.db"))
    command = [sys.executable, "-m", "superbag", "run", "digits", "--methods=prior", "--params"]
    pair = [
        subprocess.Popen(
            [*command, f"n_jobs=1,seed={seed}"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        for seed in (0, 1)
    ]
    outputs = [process.communicate()[0] for process in pair]
    assert [process.returncode for process in pair] == [0, 0], outputs
    client = runs.connect()
    scored = client.search_runs([runs.experiment_id(client, "digits")], "metrics.auc = 0.5")
    assert sorted(run.data.params["seed"] for run in scored) == ["0", "1"]


def test_a_database_that_another_run_made_first_is_kept():
    Tracker.open("theirs")
    database._create(DATABASE.absolute())
    assert runs.connect().get_experiment_by_name("theirs") is not None
    assert not list(Path().glob(".partial*"))


def test_a_database_that_was_left_half_made_is_set_aside():
    DATABASE.unlink()
    engine = create_engine("sqlite:///mlflow.db")
    Base.metadata.create_all(engine)  # MLflow's first step
    engine.dispose()
    assert Tracker.open("digits").experiment == "1"
    assert Path("mlflow.db.unfinished").exists()


@pytest.mark.parametrize(
    "damage", [lambda content: b"no database" * 99, lambda content: content[: len(content) // 2]]
)
def test_a_damaged_database_gets_one_line_and_stays_as_it_is(damage):
    DATABASE.write_bytes(content := damage(DATABASE.read_bytes()))
    with pytest.raises(InputError, match=r"^\S*mlflow\.db is damaged.*$"):
        run_pipeline("digits")
    assert DATABASE.read_bytes() == content
    assert not Path("data").exists()


def test_a_database_of_another_mlflow_gets_one_line():
    with closing(sqlite3.connect(DATABASE)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'other'")
    with pytest.raises(InputError, match=r"^\S*mlflow\.db: .*mlflow db upgrade.*$"):
        runs.connect()


def test_a_read_only_folder_gets_one_line(project):
    command = [sys.executable, "-m", "superbag", "run", "digits"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # root may write anywhere, unless it gives that up
        if shutil.which("setpriv") is None:
            pytest.skip("root needs setpriv to see a folder as read-only")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    project.chmod(0o555)
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    finally:
        project.chmod(0o755)
    assert (done.returncode, done.stderr) == (1, f"Error: {project} is not a folder that you can write to.\n")


@pytest.mark.parametrize("names", [("plain", "100%41 sure?"), ("what?#%2F", "plain")])
def test_artifacts_are_found_after_the_folder_is_renamed(names, project, monkeypatch):
    before, after = (project / name for name in names)
    before.mkdir()
    shutil.copy(DATABASE, before)
    monkeypatch.chdir(before)
    Path("report").mkdir()
    Path("report/report.html").write_text("the report")
    Tracker.open("digits").log_report(Path("report"), [])
    monkeypatch.chdir(before.rename(after))
    Tracker.open("digits").log_report(Path("report"), [])
    client = runs.connect()
    found = [client.list_artifacts(run.info.run_id) for run in client.search_runs(["1"])]
    assert [[file.path for file in files] for files in found] == [["report.html"]] * 2
    assert {path.parents[4] for path in project.glob("*/mlruns/**/report.html")} == {after}
    assert not before.exists()


def test_a_data_set_that_another_run_logs_at_the_same_moment_is_no_error(monkeypatch):
    log_inputs, calls = MlflowClient.log_inputs, []

    def loses_the_race_once(*arguments):
        calls.append(None)
        if len(calls) == 1:
            raise MlflowException("UNIQUE constraint failed: datasets.experiment_id")
        log_inputs(*arguments)

    monkeypatch.setattr(MlflowClient, "log_inputs", loses_the_race_once)
    tracker = Tracker.open("digits")
    with runs.tracked_run(tracker.uri, tracker.experiment, "prior", {}) as run:
        run.describe({}, "digits", load_dataset("digits"))
    assert len(runs_by_name()["prior"].inputs.dataset_inputs) == 1
