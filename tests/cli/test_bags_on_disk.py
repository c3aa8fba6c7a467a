"""The commands on a folder that may never be loaded whole."""

from pathlib import Path

import pandas as pd
import pytest
from slide_files import write_slides

from superbag.core import lazy_bags, limits, validation


@pytest.fixture
def never_whole(few_values_are_many, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 5000)
    monkeypatch.setattr(validation, "_VALUES_PER_LONG_BATCH", 0)
    monkeypatch.setattr(validation, "_INSTANCES_PER_BATCH", 300)


@pytest.mark.usefixtures("never_whole")
def test_from_inspect_to_evaluate(superbag):
    write_slides(Path("ours"))
    write_slides(Path("theirs"), seed=1)
    assert "Coordinates: in 24 bags" in superbag("inspect", "ours")
    trained = superbag("train", "ours", "--method", "pooled-svm", "-o", "m.superbag")
    assert "in 5 folds of whole groups" in trained
    superbag("predict", "m.superbag", "theirs", "-o", "p.csv")
    assert pd.read_csv("p.csv")["label"].tolist() == pd.read_csv("theirs/labels.csv")["label"].tolist()
    assert "24 test bags" in superbag("evaluate", "m.superbag", "theirs")
    assert "24 of 24 bags were also in training" in superbag("evaluate", "m.superbag", "ours", status=1)
    refusal = superbag("train", "ours", "--method", "isd", "-o", "isd.superbag", status=1)
    assert "ISD needs all its training bags in memory" in refusal


@pytest.mark.usefixtures("few_values_are_many")
def test_explanations_of_merged_slides_equal_those_from_memory(superbag, monkeypatch, request):
    def explain(name):
        said = superbag(
            "explain",
            "m.superbag",
            "s",
            "--label-file",
            "s/labels.csv",
            "--training",
            "s",
            "-o",
            f"{name}.csv",
        )
        return said.replace(f"{name}.csv", ""), pd.read_csv(f"{name}.csv")

    write_slides(Path("s"), n_slides=20)
    superbag("train", "s", "--merge-groups", "--method", "c2b", "--folds", "0", "-o", "m.superbag")
    with monkeypatch.context() as patch:
        patch.setattr(lazy_bags, "MOST_HELD_VALUES", 10**9)
        said, table = explain("held")
    request.getfixturevalue("never_whole")
    monkeypatch.setattr("superbag.assessment.explanation._ROWS_PER_TABLE", 400)
    lazily_said, lazy_table = explain("lazy")
    assert lazily_said == said
    assert "Training instances, by influence" in said
    pd.testing.assert_frame_equal(lazy_table, table, atol=1e-4)
