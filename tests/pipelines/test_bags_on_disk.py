"""``compare`` on a folder that stays on disk."""

import pickle
from pathlib import Path

import pytest
from slide_files import write_slides

from superbag import read_bags
from superbag.core import resources
from superbag.experiment.folds import scaled_folds, split_bags
from superbag.experiment.stage_files import read_predictions
from superbag.pipelines.launch import run_pipeline

pytestmark = pytest.mark.usefixtures("few_values_are_many")


@pytest.mark.usefixtures("project", "no_figures")
def test_a_method_that_cannot_hold_the_bags_is_skipped_with_its_reason(monkeypatch):
    write_slides(Path("s"))
    monkeypatch.setattr(resources, "GIB", 2**17)
    monkeypatch.setattr(resources, "free_memory", lambda: 2**15)
    settings = {"methods": "pooled-svm isd", "variants": "calibrated", "protocol": {"folds": 3}, "n_jobs": 1}
    run_pipeline("compare", {"source": {"path": "s"}, **settings})
    results = {
        result.method: result for result in read_predictions(next(Path("data").rglob("predictions.npz")))
    }
    assert (results["pooled-svm"].status, results["isd"].status) == ("finished", "skipped")
    assert "ISD needs all its training bags in memory" in results["isd"].reason


def test_a_fold_travels_as_paths_and_is_known_by_its_content(tmp_path):
    data = read_bags(write_slides(tmp_path / "s"), group_column="case_id")
    splits = split_bags(data, folds=3, repeats=1, seed=0)
    first, second, _ = scaled_folds(data, splits, "standard")
    assert len(sent := pickle.dumps(first)) < first.train.bags.n_values * 2
    assert pickle.loads(sent).digest == first.digest
    assert len({first.digest, second.digest, scaled_folds(data, splits, "minmax")[0].digest}) == 3
