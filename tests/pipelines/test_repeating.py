"""The command that a run records gives the same results, wherever the run's settings came from."""

import html
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from manual import blocks
from pipelines.outputs import run_slice, runs, write_table

from superbag.cli import main, options
from superbag.pipelines.command import repeating_command

pytestmark = pytest.mark.usefixtures("project", "no_figures")


def superbag(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def repeat_elsewhere(pipeline, monkeypatch, *files):
    """Run the recorded command in a folder with only these files, and compare every prediction."""
    report = Path("data/08_reporting", pipeline)
    (command,) = {run.data.tags["command"] for run in runs(pipeline).values()}
    assert command in html.unescape((report / "report.html").read_text(encoding="utf-8"))
    assert all(command in run.data.tags["mlflow.note.content"] for run in runs(pipeline).values())
    first = (report / "predictions.csv").read_bytes()
    Path("elsewhere").mkdir()
    for name in ("mlflow.db", *files):
        shutil.copy(name, "elsewhere")
    monkeypatch.chdir("elsewhere")
    superbag(*shlex.split(command)[1:])
    assert (report / "predictions.csv").read_bytes() == first
    return command


def test_compare_with_read_options_and_local_overrides(monkeypatch):
    write_table("bags.csv")
    table, file = pd.read_csv("bags.csv"), "Ann's $bags.csv"
    table.assign(**{"the site": table["bag"] // 3, "a,b": table["mass"]}).to_csv(file, index=False)
    Path("conf/local/parameters.yml").write_text(
        "seed: 4\nn_jobs: 1\ndefaults: {scale: minmax, class_weight: {active: 3}, estimators: {c2b: {cv: 2}}}"
    )
    reading = ["--groups", "the site", "--ignore-columns", '"a,b"']
    superbag("compare", file, "--methods", "c2b", "--folds", "3", "--repeats", "2", *reading)
    logged = runs("compare")["c2b (calibrated)"].data.params
    assert (logged["folds"], logged["repeats"], logged["data.group_column"]) == ("3", "2", "the site")
    assert "--groups 'the site'" in repeat_elsewhere("compare", monkeypatch, file)


def test_kedro_run_with_an_edited_base(monkeypatch):
    base = Path("conf/base/parameters.yml")
    base.write_text(base.read_text().replace("folds: 5", "folds: 2"))
    run_slice("digits", {"methods": "c2b", "variants": "paper", "seed": 3, "n_jobs": 1})
    assert repeat_elsewhere("digits", monkeypatch).startswith("superbag run digits --methods c2b --params ")


def test_the_manual_asks_for_a_budget():
    (example,) = [block for block in blocks("pipelines.md", "sh") if "solver=quick" in block]
    no_tuning = "protocol.estimators.c2b-sc.metric_C=1.0,protocol.estimators.c2b-sc.weight_C=1.0"
    superbag(*shlex.split(example)[1:], "--params", f"n_jobs=1,protocol.folds=2,variants=paper,{no_tuning}")
    assert runs()["c2b-sc (paper)"].data.params["solver"] == "quick"


def test_train_logs_its_command_and_read_options():
    write_table("my bags.csv")
    words = ["train", "my bags.csv", "--method", "prior", "--ignore-columns", "charge", "--folds", "0"]
    superbag(*words, "-o", "model.superbag", "--log-to-mlflow")
    logged = runs("models")["prior"].data
    assert shlex.split(logged.tags["command"]) == [
        "superbag",
        *words,
        "-o",
        "model.superbag",
        "--log-to-mlflow",
    ]
    assert (logged.params["data.source"], logged.params["data.ignore_columns"]) == (
        "my bags.csv",
        "['charge']",
    )


@pytest.mark.parametrize(
    "value", ["a,b=c", "true", "007", " x", "", "é $(y)", [1, "a,b=2"], {"a.b": 2.5}, None]
)
def test_any_value_comes_back_from_params(value):
    parameters = {"seed": 0, "protocol": {"options": {"odd": value}}, "n_jobs": 1}
    *_, flag, settings = shlex.split(repeating_command("digits", parameters, {}))
    assert flag == "--params"
    assert options.settings(None, None, (settings,)) == parameters


def test_a_setting_that_undoes_a_local_one_is_named():
    assert "resume=true" in repeating_command("digits", {"resume": True}, {"resume": True})
    assert "resume" not in repeating_command("digits", {"resume": True}, {})


def test_no_credentials_are_recorded():
    own = {"api_key": "hush", "server": "https://me:hush@127.0.0.1/fit?token=hush", "depth": 2}
    parameters = {"cluster": "tcp://me:hush@127.0.0.1:1", "protocol": {"estimators": {"my.own:Class": own}}}
    command = repeating_command("digits", parameters, parameters)
    assert "hush" not in command
    assert "depth" in command
