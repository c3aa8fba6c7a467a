"""docs/plug-ins.md works as written."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from manual import blocks
from pipelines.outputs import results, runs

ESTIMATOR, DATASET = blocks("plug-ins.md", "python")
COMPARE, RUN_INSTALLED = blocks("plug-ins.md", "sh")


@pytest.fixture(autouse=True)
def her_folder(table, tmp_path, monkeypatch, empty_database):
    shutil.copy(empty_database, tmp_path)
    Path("conf/local").mkdir(parents=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")


def test_her_estimator_is_compared_tracked_and_reported():
    Path("mine.py").write_text(ESTIMATOR)
    Path("conf/local/parameters.yml").write_text(*blocks("plug-ins.md", "yaml"))
    subprocess.run(["sh", "-ec", COMPARE], check=True)
    accuracy = results("compare").groupby("method")["value"].mean()
    assert accuracy["mine:MaxPooling"] > 0.9 > accuracy["prior"]
    assert runs("compare")["mine:MaxPooling"].data.params["classifier__C"] == "0.1"
    assert "mine:MaxPooling" in Path("data/08_reporting/compare/report.html").read_text(encoding="utf-8")


def test_her_installed_package_adds_a_method_and_a_pipeline(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (record := site / "lab-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    groups = tomllib.loads(*blocks("plug-ins.md", "toml"))["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {target}\n" for group in groups for name, target in groups[group].items()]
    (record / "entry_points.txt").write_text("".join(lines))
    (site / "mine.py").write_text(ESTIMATOR)
    (site / "my_data.py").write_text(DATASET)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    Path("conf/local/parameters.yml").write_text(
        "n_jobs: 1"
    )  # the test above has workers, which start slowly
    subprocess.run(["sh", "-ec", RUN_INSTALLED], check=True)
    table = pd.read_csv("data/08_reporting/lab/results.csv")
    assert table.query("method == 'max-pooling'")["value"].tolist() == [1, 1, 1]


def test_train_refuses_her_estimator_before_any_work(superbag):
    output = superbag("train", "bags.csv", "-o", "model", "--method", "mine:MaxPooling", status=1)
    assert "cannot hold the plug-in" in output
