import subprocess
import sys
from inspect import signature
from pathlib import Path
from unittest.mock import Mock

import pytest

from superbag import read_bags
from superbag.cli import main
from superbag.cli.options import SCALE
from superbag.estimators.scaling import SCALES


@pytest.fixture
def stand_in(monkeypatch):
    """Put a mock in the place of a module's function."""

    def stand_in(module, function, result=None):
        mock = Mock(return_value=result)
        monkeypatch.setattr(f"superbag.{module}.{function}", mock)
        return mock

    return stand_in


@pytest.mark.parametrize("methods", [["c2b isd"], ["c2b, isd"], ["c2b", "--methods", "isd"]])
def test_run_passes_nested_parameters(methods, superbag, stand_in):
    launch = stand_in("pipelines.launch", "run_pipeline", Path("report"))
    settings = "n_jobs=1,protocol.scale=none,protocol.folds=3,grid=[1,2.5],sets=a,b,fresh=true"
    assert "report" in superbag("run", "voc", "--methods", *methods, "--params", settings, "--parallel")
    expected = {"n_jobs": 1, "protocol": {"scale": "none", "folds": 3}, "grid": [1, 2.5], "sets": "a,b"}
    launch.assert_called_once_with("voc", {**expected, "fresh": True, "methods": "c2b isd"}, parallel=True)


def test_compare_passes_only_what_was_given(superbag, table, stand_in):
    launch = stand_in("pipelines.launch", "run_pipeline")
    path = str(Path("bags.csv").absolute())
    superbag("compare", "bags.csv")
    launch.assert_called_with("compare", {"source": {"path": path}}, parallel=False)
    options = '--groups site --folds 3 --seed 0 --ignore-columns a,"b,c"'
    superbag("compare", "bags.csv", *options.split())
    source = {"path": path, "group_column": "site", "ignore_columns": ["a", "b,c"]}
    launch.assert_called_with(
        "compare", {"source": source, "seed": 0, "protocol": {"folds": 3}}, parallel=False
    )


def test_compare_passes_where_the_report_goes_and_the_folds_file(superbag, table, stand_in):
    launch = stand_in("pipelines.launch", "run_pipeline")
    superbag(
        "compare", "bags.csv", "--name", "May", "-o", "out", "--folds-from", "bags.csv", "--headline", "mcc"
    )
    path, output = (str(Path(name).absolute()) for name in ("bags.csv", "out"))
    expected = {"name": "May", "output": output, "folds_from": path, "protocol": {"headline": "mcc"}}
    launch.assert_called_with("compare", {"source": {"path": path}, **expected}, parallel=False)


def test_ui_listens_on_loopback_by_default(superbag, stand_in):
    serve = stand_in("tracking.ui", "serve_ui")
    superbag("ui", "--no-browser")
    serve.assert_called_once_with("127.0.0.1", 5000, False)


@pytest.mark.parametrize(("passed", "status"), [(True, 0), (False, 1)])
def test_check_exits_with_its_verdict(passed, status, superbag, stand_in):
    checks = stand_in("reproduction.checks", "run_checks", passed)
    superbag("check", "--update", status=status)
    checks.assert_called_once_with(True)
    superbag("check", "--only", "voc, digits", "--methods", "m3i", status=status)
    checks.assert_called_with(False, only=["voc", "digits"], methods=["m3i"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--only", "musk"], "There is no check 'musk'. Choose from: digits, musk1"),
        (["--methods", "m4i"], "There is no method 'm4i'"),
        (["--only", "voc", "--methods", "dd"], "no check of dd runs on voc"),
        (["--only", ","], "selects nothing"),
        (["--methods", ""], "selects nothing"),
    ],
)
def test_check_refuses_a_selection_that_is_unknown_or_empty(options, cause, superbag):
    assert cause in superbag("check", *options, status=1)


@pytest.mark.parametrize("command", ["inspect", "compare", "train", "predict", "explain"])
def test_the_options_keep_up_with_the_library(command):
    wanted = set(signature(read_bags).parameters) - {"source", "labelled", "recipe"}
    wanted.remove("annotation_column")  # only populations has a use for it
    assert wanted <= {option.name for option in main.commands[command].params}
    assert set(SCALE.choices) == {"auto", *SCALES}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "superbag", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--bag-column" in result.stdout
    assert not {"numpy", "pandas", "kedro", "mlflow"} & set(result.stderr.split())
