"""Bags, folds and predictions come back from their files as they were, also from those of version 1."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from superbag import read_bags
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.experiment.archives import write_archive
from superbag.experiment.cross_validation import Result
from superbag.experiment.fitting import FoldResult
from superbag.experiment.folds import Split
from superbag.experiment.stage_files import (
    Absent,
    read_predictions,
    read_splits,
    read_stored_bags,
    write_bags,
    write_predictions,
    write_splits,
)
from superbag.features.text import bags_from_documents

SAMPLES = Path(__file__).with_name("stages-1")
TABLE = pd.DataFrame(
    {"bag": list("aabc"), "label": list("xxyy"), "mass": [1, np.nan, 3, 8], "site": list("ppqq")}
)
SPLITS = [Split(np.array([0, 1]), np.array([2])), Split(np.array([2]), np.array([0, 1]))]
OUTCOME = FoldResult(
    {"decision": np.array([np.inf, 0.1])}, {"C": 1.0}, 0.5, 0.25, ["Few bags."], {"a": "b"}, True
)
RESULTS = [
    Result("mine", "auto", "default", fold_results=[OUTCOME], reused=1, run_id="r", parameters={"seed": "0"}),
    Result("mine", "isd", "paper", "failed", "No luck."),
]


def data_sets():
    imputed = read_bags(TABLE, group_column="site", impute="mean")
    full = replace(
        imputed,
        y=np.array([1, "x", 2.5], dtype=object),
        is_test=np.array([True, False, False]),
        blocks=(1,),
        instance_labels=np.eye(4, 2, dtype=bool),
        images=(Path("a.png"), Path("b.png"), Path("c.png")),
        boxes=np.arange(16).reshape(4, 4),
        sample_weight=np.array([1, 0, 0.5]),
        source="bags.csv",
    )
    texts = ["Oil prices rose.", "Wheat prices", "Wheat and oil and gold"]
    documents = bags_from_documents(texts, list("abc"), np.eye(3, 2), label_names=["x", "y"], n_words=2)
    return {"imputed": full, "documents": documents}


def contents(data):
    """With what a refit gives, in place of the refit. No stage needs texts, or how labels were given."""
    names = {field.name for field in fields(BagData)} - {"documents", "labels_are_listed"}
    found = {name: getattr(data, name) for name in names}
    found["recipe"] = {
        part: value for part, value in data.recipe.items() if part not in ("version", "plan", "columns")
    }
    found["columns"] = {part: value for part, value in data.recipe.get("columns", {}).items() if value}
    for name, bags in {"bags": data.bags, "refit": data.refit(np.array([1, 2]))}.items():
        found[name] = bags.instances, bags.instances.dtype, bags.offsets, bags.feature_names
    return found | {"digest": data.digest}


def as_plain(results):
    return [vars(result) | {"fold_results": list(map(vars, result.fold_results))} for result in results]


@pytest.fixture(params=["today", "version 1"])
def folder(request, tmp_path):
    if request.param == "version 1":
        return SAMPLES
    for name, data in data_sets().items():
        write_bags(data, tmp_path / f"{name}.npz")
    write_splits(SPLITS, tmp_path / "folds.npz")
    write_predictions(RESULTS, tmp_path / "predictions.npz")
    return tmp_path


def test_everything_comes_back(folder):
    for name, data in data_sets().items():
        assert_equal(contents(read_stored_bags(folder / f"{name}.npz")), contents(data))
    assert_equal(read_splits(folder / "folds.npz"), SPLITS)
    assert_equal(as_plain(read_predictions(folder / "predictions.npz")), as_plain(RESULTS))


def test_todays_recipe_comes_back_whole(tmp_path):
    data = data_sets()["imputed"]
    write_bags(data, tmp_path / "bags.npz")
    assert data.recipe["plan"]
    assert read_stored_bags(tmp_path / "bags.npz").recipe == data.recipe


@pytest.mark.parametrize("name", ["imputed", "documents"])
def test_a_subset_keeps_a_refit_that_a_file_can_hold(name, tmp_path):
    data, chosen = data_sets()[name], np.array([2, 0])
    write_bags(data.subset(chosen), tmp_path / "bags.npz")
    found, expected = (
        read_stored_bags(tmp_path / "bags.npz").refit(np.array([0])),
        data.refit(chosen[:1])[chosen],
    )
    assert_equal((found.instances, found.feature_names), (expected.instances, expected.feature_names))


def test_an_absent_set_keeps_its_reason(tmp_path):
    write_bags(Absent("Not downloaded."), tmp_path / "bags.npz")
    assert read_stored_bags(tmp_path / "bags.npz") == Absent("Not downloaded.")


def test_a_refit_that_no_file_can_hold_is_not_dropped_in_silence(tmp_path):
    write_bags(replace(data_sets()["imputed"], refit=lambda _: None), tmp_path / "bags.npz")
    with pytest.raises(InputError, match="refit function of its own"):
        read_stored_bags(tmp_path / "bags.npz").refit(np.array([0]))


def test_other_kinds_later_versions_and_pickles_are_refused(tmp_path):
    with pytest.raises(InputError, match="It holds folds, not bags"):
        read_stored_bags(SAMPLES / "folds.npz")
    write_archive(path := tmp_path / "folds.npz", "folds", 2, {}, {})
    with pytest.raises(InputError, match="version 2, needs a later superbag"):
        read_splits(path)
    np.savez(path, header=np.array([print], dtype=object))
    with pytest.raises(InputError, match="damaged or is not folds"):
        read_splits(path)


def test_measurements_stay_measurements(tmp_path):
    write_bags(
        read_bags(TABLE.assign(label=[1, 1, 2, 3]), task="regression", ignore_columns="site", impute="zero"),
        tmp_path / "bags.npz",
    )
    stored = read_stored_bags(tmp_path / "bags.npz")
    assert (stored.task, stored.y.tolist()) == ("regression", [1, 2, 3])
