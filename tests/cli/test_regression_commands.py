"""The commands on measurements, and docs/molecules.md as written."""

import shlex
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from manual import blocks
from rdkit import Chem
from toy import measured_bags

from superbag import evaluate, load_model, metrics

TWO_TARGETS = ("--task", "regression", "--label-columns", "pKi,<b>logS")


def write_table(name, seed):
    bags, y = measured_bags(seed, count=50)
    owners = np.repeat(np.arange(50), [len(bag) for bag in bags])
    table = pd.DataFrame(np.vstack(bags), columns=["x", "z"]).assign(bag=owners, pKi=6 + y[owners])
    table["<b>logS"] = np.where(owners % 7, -1000 * y[owners], np.nan)
    table.to_csv(name, index=False)
    return bags, 6 + y


def test_the_guide_goes_from_smiles_to_intervals(superbag, tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cache"))
    script, *commands = blocks("molecules.md", "sh")
    exec(script.removeprefix("python - <<'END'").removesuffix("END\n"), made := {})
    lines = "".join(commands).replace("\\\n", "").splitlines()
    output = "".join(superbag(*shlex.split(line)[1:]) for line in lines)
    assert "Warning" not in output
    assert float(output.partition("R² ")[2].split()[0]) > 0.6
    predictions, truth = pd.read_csv("predictions.csv"), made["table"][36:]
    assert predictions["bag_id"].tolist() == truth["name"].tolist()
    assert metrics.r2(truth["area"], predictions["prediction"]) > 0.5
    assert predictions.eval("low < prediction < high").all()
    best = next(iter(Chem.SDMolSupplier("conformers.sdf")))
    assert (best.GetProp("_Name"), best.GetProp("rank"), best.GetConformer().Is3D()) == (
        "ketoprofen",
        "1",
        True,
    )
    assert "naproxen (measured 99.6), similarity" in Path("why.html").read_text()
    assert Path("why.html").read_text().count("data:image/png") == 4 * 3
    exec(blocks("molecules.md", "python")[0], session := {})
    assert session["model"].predict_interval(session["new"].bags).shape == (4, 2)


def test_train_evaluate_predict_and_explain_two_targets(superbag):
    write_table("train.csv", seed=0)
    bags, y = write_table("test.csv", seed=1)
    assert "Target 'pKi': " in superbag("inspect", "train.csv", *TWO_TARGETS)
    output = superbag("train", "train.csv", *TWO_TARGETS, "--method", "kernel-c2b", "-o", "m.superbag")
    assert float(output.partition("  pKi: R² ")[2].partition(",")[0]) > 0.7
    assert "RMSE of pKi" in superbag("evaluate", "m.superbag", "test.csv", "-o", "out")
    figures, answers = pd.read_csv("out/metrics.csv", index_col="metric"), pd.read_csv("out/predictions.csv")
    np.testing.assert_allclose(answers["truth_pKi"], y)
    assert figures.loc["rmse:pKi", "value"] == pytest.approx(metrics.rmse(y, answers["prediction_pKi"]))
    assert figures.eval("low <= value <= high").all()
    page = Path("out/report.html").read_text()
    assert page.count("data:image/png") == 2
    assert "<b>" not in page
    swapped = pd.DataFrame({"<b>logS": answers["truth_<b>logS"], "pKi": y})
    np.testing.assert_allclose(evaluate(load_model("m.superbag"), bags, swapped)["value"], figures["value"])
    with pytest.warns(UserWarning, match="intervals hold only"):
        evaluate(load_model("m.superbag"), bags, swapped * 3)
    superbag("predict", "m.superbag", "test.csv", "-o", "p.csv")
    pd.testing.assert_series_equal(pd.read_csv("p.csv")["low_pKi"], answers["low_pKi"])
    output = superbag(
        "explain", "m.superbag", "test.csv", "--bag", "3", "--label", "pKi", "-o", "i.csv", "--html"
    )
    assert f"Bag 3: pKi {answers['prediction_pKi'][3]:.4g} (90% interval" in output
    assert list(pd.read_csv("i.csv")) == ["bag_id", "instance", "score_pKi"]
    for wrong, message in {
        "predict -o p.csv --threshold 0.5": "are for classes",
        "predict -o p.csv --task classification": "trained for regression",
        "explain --sdf": "not trained on molecules",
    }.items():
        command, *options = wrong.split()
        assert message in superbag(command, "m.superbag", "test.csv", *options, status=1)


def test_refusals_name_the_option_or_the_method(superbag):
    write_table("train.csv", seed=0)
    one_target = ("train.csv", "--label-columns", "pKi", "--ignore-columns", "<b>logS")
    assert "give --task regression" in superbag("train", *one_target, "-o", "m", status=1)
    for command, *options in (["train", "-o", "m", "--method", "isd"], ["compare", "--methods", "auto,isd"]):
        assert "isd only classifies" in superbag(
            command, *one_target, "--task", "regression", *options, status=1
        )


def test_compare_scores_plots_and_tracks_ours_and_a_plug_in(superbag, monkeypatch, empty_database):
    shutil.copy(empty_database, ".")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    write_table("train.csv", seed=0)
    Path("zero_regressor.py").write_text(
        "class Zero:\n"
        "    def fit(self, bags, y): return self\n"
        "    def predict(self, bags): return [[0, 0]] * len(bags)\n"
    )
    methods = "--methods", "kernel-c2b,prior,zero_regressor:Zero", "--folds", "3", "--params", "n_jobs=1"
    assert "Best: kernel-c2b, with R² 0." in superbag("compare", "train.csv", *TWO_TARGETS, *methods)
    folder = Path("data/08_reporting/compare")
    results, details, answers = (
        pd.read_csv(folder / f"{n}.csv") for n in ("results", "details", "predictions")
    )
    assert set(results["metric"]) == {"r2", "rmse", "mae", "spearman"}
    assert (results["status"] == "finished").all()
    own = answers.query("method == 'kernel-c2b' and fold == 0")
    stored = details.query("method == 'kernel-c2b' and fold == 0").set_index("metric")["value"]
    assert stored["target_2/mae"] == pytest.approx(
        metrics.mae(own["truth_<b>logS"], own["predicted_<b>logS"])
    )
    assert len(list(folder.glob("figures/predicted-*.png"))) == 2
    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    experiment = client.get_experiment_by_name("compare").experiment_id
    (run,) = client.search_runs([experiment], "tags.method = 'kernel-c2b'")
    assert {"r2", "rmse", "mae", "spearman", "interval_coverage"} <= run.data.metrics.keys()
