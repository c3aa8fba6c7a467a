"""docs/own-data.md works as written."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from manual import blocks


def test_the_guide_runs(superbag, tmp_path, monkeypatch, capsys, empty_database):
    shutil.copy(empty_database, tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # the plug-in guide's test starts the workers
    for block in blocks("own-data.md", "sh"):
        # In this process where possible, to save start-up time; Kedro would take over its logging.
        if block.startswith("superbag") and " compare " not in block:
            for line in block.replace("\\\n", "").splitlines():
                superbag(*shlex.split(line)[1:])
        else:
            subprocess.run(["sh", "-ec", block], check=True)
    results = pd.read_csv("data/08_reporting/compare/results.csv")
    assert set(results["method"]) == {"prior", "c2b", "auto"}
    assert pd.read_csv("predictions.csv")["label"].tolist() == ["inert", "active"] * 4
    assert pd.read_csv("instances.csv")["score_active"].idxmax() == 1
    exec("".join(blocks("own-data.md", "python")), {})
    assert "training_instance" in capsys.readouterr().out
