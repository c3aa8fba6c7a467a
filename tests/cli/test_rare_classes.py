"""What `train` says of a model, and the options that favour a class."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score
from toy import patients, rare_class

from superbag import load_model, make_method, read_bags
from superbag.assessment.held_out import held_out_splits
from superbag.core import training_set

TRAIN = ("train", "bags.csv", "-o", "model", "--method", "kernel-c2b")
PREDICT = ("predict", "model", "bags.csv", "-o", "out.csv")


def write_table(bags, y, **columns):
    table = pd.DataFrame(np.concatenate(bags)).add_prefix("x")
    per_bag = {"bag": np.arange(len(y)), "label": np.where(y, "active", "inert"), **columns}
    table.assign(**{name: np.repeat(values, len(bags[0])) for name, values in per_bag.items()}).to_csv(
        "bags.csv", index=False
    )


def figure(name, output):
    return float(re.search(rf"^  {name} (\S+)", output, re.MULTILINE)[1])


@pytest.fixture
def rare(superbag):
    write_table(*rare_class(0), weight=np.where(rare_class(0)[1], 9, 1))
    return lambda *options: superbag(*TRAIN, "--ignore-columns", "weight", *options)


def test_the_printed_figures_are_those_of_held_out_bags(rare):
    output, data = rare(), read_bags("bags.csv", ignore_columns="weight")
    predicted, scores = np.empty_like(data.y), np.empty(len(data.y))
    for train, test in held_out_splits(data, 5)[0]:
        model = make_method("kernel-c2b").fit(data.bags[train], data.y[train])
        predicted[test], scores[test] = (
            model.predict(data.bags[test]),
            model.decision_function(data.bags[test]),
        )
    recalls = recall_score(data.y, predicted, average=None)
    names = ["accuracy", "balanced accuracy", "recall of active", "recall of inert", "AUC"]
    expected = [np.mean(predicted == data.y), recalls.mean(), *recalls, roc_auc_score(data.y, scores)]
    assert [figure(name, output) for name in names] == pytest.approx(expected, abs=1e-3)
    low, high = map(float, re.search(r"95% interval (\S+) to (\S+)\)", output).groups())
    assert 0.5 < low < figure("AUC", output) < high < 1
    assert "Held out" not in rare("--folds", "0")


def test_a_large_set_is_refitted_too_in_fewer_folds(rare, monkeypatch):
    monkeypatch.setattr(training_set, "_LARGE", 0)
    output = rare()
    assert "150 bags, in 3 folds" in output
    assert output == rare("--folds", "3")


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_order_of_the_rows_changes_no_figure(superbag, task):
    write_table(*rare_class(0, count=40, every=2), label=np.arange(40) % 2)
    table, outputs = pd.read_csv("bags.csv"), set()
    for seed in range(3):
        table.sample(frac=1, random_state=seed).to_csv("bags.csv", index=False)
        outputs.add(superbag(*TRAIN, "--task", task).partition("Held out")[2])
    assert len(outputs) == 1
    assert outputs != {""}


@pytest.mark.parametrize(
    "options", ["--class-weight balanced", "--class-weight active=9", "--positive active --threshold 0.1"]
)
def test_each_option_finds_more_of_the_rare_class(options, rare):
    assert figure("recall of active", rare(*options.split())) > figure("recall of active", rare()) + 0.1


def test_a_weight_column_does_too_and_is_no_feature(rare, superbag):
    plain, weighted = rare(), superbag(*TRAIN, "--weight-column", "weight")
    assert figure("recall of active", weighted) > figure("recall of active", plain) + 0.1
    assert load_model("model").feature_names_ == ("x0", "x1", "x2")
    pd.read_csv("bags.csv").drop(columns="weight").to_csv("bags.csv", index=False)
    superbag(*PREDICT)


def test_a_class_that_is_never_predicted_is_warned_of_with_the_option(rare):
    assert re.search("never predicted 'active'.*--class-weight balanced", rare("--method", "prior"))
    assert "never predicted" not in rare("--class-weight", "balanced")


def test_near_copies_flatter_no_figure_with_or_without_groups(superbag):
    bags, y, groups = patients(0)
    write_table(bags, y, patient=[f"p{group}" for group in groups])
    assert "near copies" in superbag("inspect", "bags.csv", "--ignore-columns", "patient")
    assert "near copies" not in superbag("inspect", "bags.csv", "--groups", "patient")
    ungrouped = superbag(*TRAIN, "--ignore-columns", "patient")
    assert re.search("near copies.*--group-column", ungrouped)
    for output in (ungrouped, superbag(*TRAIN, "--groups", "patient")):
        assert figure("accuracy", output) < 0.7


def test_the_cut_is_stored_and_predict_may_replace_it(rare, superbag):
    rare("--positive", "active", "--threshold", "0.1", "--folds", "0")
    for options, threshold in [("", 0.1), ("--positive active", 0.1), ("--threshold 0.3", 0.3)]:
        superbag(*PREDICT, *options.split())
        out = pd.read_csv("out.csv")
        assert out["score_active"].corr(out["probability_active"]) > 0
        assert (out["label"] == "active").equals(out["probability_active"] >= threshold)
    superbag(*PREDICT, "--positive", "inert")
    out = pd.read_csv("out.csv")
    assert (out["label"] == "inert").equals(out["score_inert"] > 0)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--class-weight active", 2, "neither balanced nor CLASS=WEIGHT"),
        ("--class-weight active=0", 2, "positive weight"),
        ("--class-weight activ=2", 1, "--class-weight names 'activ'"),
        ("--positive activ", 1, "--positive names 'activ'"),
        ("--threshold 50", 1, "--threshold must be a probability"),
        ("--folds 1", 1, "--folds must be at least 2"),
    ],
)
def test_a_wrong_option_is_named_and_writes_nothing(options, status, message, superbag, table, tmp_path):
    assert message in superbag(*TRAIN, *options.split(), status=status)
    assert not (tmp_path / "model").exists()


def test_numbered_classes_can_be_weighed_by_name(superbag, table):
    table.assign(label=(table["label"] == "active").astype(int)).to_csv("bags.csv", index=False)
    superbag(*TRAIN, "--class-weight", "1=3,0=0.5", "--positive", "0")
    superbag(*PREDICT)
    assert "score_0" in pd.read_csv("out.csv")


def test_a_set_too_small_to_hold_out_still_gives_a_model(superbag, table):
    table[:9].to_csv("bags.csv", index=False)
    assert "There are no held-out figures" in superbag(*TRAIN)
    superbag(*PREDICT)
