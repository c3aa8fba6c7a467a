"""What `train` says of a model, and the options that favour a class."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score
from toy import patients, rare_class

from superbag import load_model, make_method, read_bags
from superbag.core import training_set
from superbag.experiment.folds import split_bags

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
    predicted = np.empty_like(data.y)
    for train, test in split_bags(data, folds=5, repeats=1, seed=0):
        predicted[test] = (
            make_method("kernel-c2b").fit(data.bags[train], data.y[train]).predict(data.bags[test])
        )
    recalls = recall_score(data.y, predicted, average=None)
    names = ["accuracy", "balanced accuracy", "recall of active", "recall of inert"]
    expected = [np.mean(predicted == data.y), recalls.mean(), *recalls]
    assert [figure(name, output) for name in names] == pytest.approx(expected, abs=1e-3)
    assert "Held out" not in rare("--folds", "0")


def test_a_large_set_prints_the_scores_of_its_one_fit_unless_asked_for_folds(rare, monkeypatch):
    monkeypatch.setattr(training_set, "_LARGE", 0)
    within, refitted = rare(), rare("--folds", "5")
    assert "150 bags, inside the fit, which flatters somewhat" in within
    assert "150 bags, in 5 folds" in refitted
    assert figure("accuracy", within) == pytest.approx(figure("accuracy", refitted), abs=0.03)
    assert figure("recall of active", within) < figure("recall of inert", within)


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


def test_groups_take_the_flattery_out_of_the_figures_and_change_the_model(superbag):
    bags, y, groups = patients(0)
    write_table(bags, y, patient=[f"p{group}" for group in groups])
    assert "near copies" in superbag("inspect", "bags.csv", "--ignore-columns", "patient")
    assert "near copies" not in superbag("inspect", "bags.csv", "--groups", "patient")
    ungrouped = superbag(*TRAIN, "--ignore-columns", "patient")
    assert re.search("near copies.*--group-column", ungrouped)
    flattered = load_model("model").predict_proba(bags).max(axis=1).mean()
    assert figure("accuracy", superbag(*TRAIN, "--groups", "patient")) < 0.7 < figure("accuracy", ungrouped)
    assert load_model("model").predict_proba(bags).max(axis=1).mean() < flattered - 0.1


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
