"""Parts of a pipeline run on stored outputs, and never on those of other data or parameters."""

import os
import shutil
from pathlib import Path

import pytest
from pipelines.outputs import kedro_run, results, run_slice, runs, write_table

from superbag import C2B
from superbag.core.errors import InputError
from superbag.experiment import code_record

PARAMS = {"source": {"path": "bags.csv"}, "methods": "c2b prior", "n_jobs": 1, "protocol": {"folds": 2}}
LATE = ["evaluation", "reporting"]
OUTPUT = Path("data/07_model_output/compare/own_data")
REPORT = Path("data/08_reporting/compare")


@pytest.fixture(autouse=True)
def table(project, no_figures):
    write_table("bags.csv")


def run(changes=None, **flags):
    run_slice("compare", PARAMS | (changes or {}), **flags)


def made_by(changes=None, **flags):
    """The outputs that a run writes, by the last part of their names."""

    def versions():
        return {(path.name, path.stat().st_mtime_ns) for path in Path("data/stamps").glob("*")}

    before = versions()
    run(changes, **flags)
    return {name.split(".")[-2] for name, _ in versions() - before}


def test_stage_by_stage_gives_the_results_of_a_whole_run():
    assert made_by(tags=["ingestion"]) == {"bags"}
    Path("bags.csv").rename("moved.csv")  # later stages need only the stored bags
    assert made_by(tags=["super_bags"]) == {"folds", "super_bags"}
    assert made_by(namespaces=["training"]) == {
        "c2b_calibrated_predictions",
        "prior_predictions",
        "predictions",
    }
    assert runs("compare")["prior"].data.metrics == {}
    assert made_by(tags=["evaluation"]) == {"metrics"}
    assert runs("compare")["prior"].data.metrics["auc"] == 0.5
    assert made_by(tags=["reporting"]) == {"results", "details", "prediction_table", "report"}
    staged = [(REPORT / name).read_bytes() for name in ("results.csv", "predictions.csv")]
    Path("moved.csv").rename("bags.csv")
    run({"resume": False})
    assert [(REPORT / name).read_bytes() for name in ("results.csv", "predictions.csv")] == staged


def test_to_nodes_stops_and_from_nodes_goes_on():
    assert made_by(to_nodes=["super_bags.compare.make_folds"]) == {"bags", "folds"}
    made = made_by(from_nodes=["super_bags.compare.build_super_bags"])
    assert {"super_bags", "metrics", "report"} <= made
    assert not {"bags", "folds"} & made
    made = made_by(from_nodes=["training.compare.train_prior"])
    assert {"prior_predictions", "report"} <= made
    assert "c2b_calibrated_predictions" not in made
    assert set(results("compare")["method"]) == {"c2b", "prior"}


@pytest.mark.parametrize("store", ["mlflow.db", "other.db"])
def test_evaluating_again_fits_nothing_and_logs_new_runs(store, monkeypatch, empty_database):
    run()
    first = runs("compare")["c2b (calibrated)"]
    monkeypatch.setattr(C2B, "_fit", lambda *_: 1 / 0)
    shutil.rmtree(REPORT)
    shutil.copy(empty_database, "other.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store}")
    run(tags=LATE)
    again = runs("compare")["c2b (calibrated)"]
    assert (again.data.metrics, again.data.params) == (first.data.metrics, first.data.params)
    assert again.data.tags["fitted_in"] == first.info.run_id
    assert (
        again.data.tags["group"] == runs("compare")["report"].data.tags["group"] != first.data.tags["group"]
    )
    assert set(results("compare")["status"]) == {"finished"}


def test_a_slice_refuses_outputs_of_other_parameters_data_or_code(monkeypatch):
    with pytest.raises(InputError, match=r"compare\.own_data\.bags has not been made yet"):
        run(tags=LATE)
    run(tags=["ingestion", "super_bags", "training"])
    for changes, cause in [
        ({"seed": 1}, "seed=0, but this run has 1"),
        ({"protocol": {"folds": 3}}, "folds=2, but this run has 3"),
        ({"protocol": {"folds": 2, "scale": "l2"}}, 'scale="standard"'),
        ({"protocol": {"folds": 2, "class_weight": "balanced"}}, "class_weight=null"),
        ({"protocol": {"folds": 2, "estimators": {"c2b": {"cv": 3}}}}, "estimators="),
        ({"methods": "prior"}, "methods="),
        ({"source": {"path": "absent.csv"}}, 'file="bags.csv"'),
        ({"source": {"path": "bags.csv", "ignore_columns": "mass"}}, "options="),
    ]:
        with pytest.raises(InputError, match=cause):
            run(changes, tags=LATE)
    with monkeypatch.context() as patch:
        patch.setattr(code_record, "OUR_CODE", "edited")
        with pytest.raises(InputError, match="other code"):
            run(tags=LATE)
    write_table("bags.csv", seed=1)
    with pytest.raises(InputError, match="files that have changed"):
        run(tags=LATE)
    run(tags=["ingestion"])
    with pytest.raises(InputError, match=r"made from an earlier compare\.own_data\.bags"):
        run(tags=LATE)
    assert not REPORT.exists()


def test_only_missing_outputs_makes_what_is_missing_damaged_or_outdated(capsys):
    everything = made_by(only_missing_outputs=True)
    assert made_by({"n_jobs": 2}, only_missing_outputs=True) == set()
    assert "Every output is up to date" in capsys.readouterr().err
    (REPORT / "report.html").unlink()
    assert made_by(only_missing_outputs=True) == {"report"}

    prior = OUTPUT / "methods/prior.npz"
    prior.write_bytes(prior.read_bytes()[:-1] + b"x")
    untouched = {"bags", "folds", "super_bags", "c2b_calibrated_predictions"}
    assert made_by(only_missing_outputs=True) == everything - untouched
    assert made_by({"seed": 1}, only_missing_outputs=True) == everything - {"bags"}
    assert "folds was made with seed=0, but this run has 1. It is made again" in capsys.readouterr().err
    write_table("bags.csv", seed=1)
    assert made_by({"seed": 1}, only_missing_outputs=True) == everything


def test_only_missing_outputs_tries_a_failed_method_again(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(C2B, "_fit", lambda *_: 1 / 0)
        run()
    assert set(results("compare")["status"]) == {"failed", "finished"}
    assert "prior_predictions" not in made_by(only_missing_outputs=True)
    assert set(results("compare")["status"]) == {"finished"}


def test_a_method_that_is_not_selected_is_neither_written_nor_read():
    run(tags=["ingestion", "super_bags", "training"])
    methods = OUTPUT / "methods"
    assert {path.stem for path in methods.iterdir()} == {"c2b_calibrated", "prior"}
    (methods / "c2b_calibrated.npz").write_bytes(b"of an earlier run")
    run({"methods": "prior"}, tags=["training"])
    run({"methods": "prior"}, from_nodes=["training.compare.gather_predictions"])
    assert set(results("compare")["method"]) == {"prior"}
    assert (methods / "c2b_calibrated.npz").read_bytes() == b"of an earlier run"


def test_the_command_line_slices_with_spawned_workers(monkeypatch, capfd):
    run(tags=["ingestion", "super_bags"])
    monkeypatch.setenv("KEDRO_MP_CONTEXT", "spawn")
    monkeypatch.setattr(os, "cpu_count", lambda: 1)  # each worker spends seconds on its imports
    params = "source.path=bags.csv,methods=c2b prior,protocol.folds=2"
    flags = ["--tags=training,evaluation,reporting", "--runner=ParallelRunner", "--params", params]
    done = kedro_run("--pipelines=compare", *flags)
    assert done.exit_code == 0, done.stderr
    assert "Best: c2b (calibrated)" in capfd.readouterr().out
    assert len({run.data.tags["group"] for run in runs("compare").values()}) == 1
