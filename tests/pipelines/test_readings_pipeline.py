import numpy as np
import pandas as pd
import pytest
from pipelines.outputs import results, run_slice, runs
from toy import labelled_bags

from superbag import make_method
from superbag.core.bag_data import BagData
from superbag.core.validation import check_bags
from superbag.datasets.catalogue import DATASETS, Dataset
from superbag.experiment.folds import split_bags
from superbag.pipelines.registry import PIPELINES

pytestmark = pytest.mark.usefixtures("project", "no_figures")


def overlapping_classes():
    bags, y = labelled_bags("binary", count=30, gap=1)
    return BagData(check_bags(bags), y, np.arange(30).astype(str))


def test_every_reading_runs_and_the_choice_among_them_is_tracked(monkeypatch):
    monkeypatch.setitem(PIPELINES, "readings", ("musk1",))
    monkeypatch.setitem(DATASETS, "musk1", Dataset(overlapping_classes))
    estimators = {"isd-ls": {"gamma": 1.0, "cv": 2}, "c2b-m": {"metric_C": 1.0, "cv": 2, "max_iter": 1}}
    protocol = {"folds": 2, "estimators": estimators}
    settings = {"methods": "c2b isd-ls c2b-m prior", "n_jobs": 1, "protocol": protocol}
    run_slice("readings", settings)

    accuracy = results("readings").groupby(["method", "variant"])["value"].mean()
    assert accuracy.groupby("method").size().to_dict() == {"c2b": 9, "c2b-m": 5, "isd-ls": 33, "prior": 1}
    data = overlapping_classes()
    model = make_method("isd-ls", variant="paper", scale="l2", gamma=1.0, regress_on="all", ties="sparse")
    by_hand = [
        model.fit(data.bags[train], data.y[train]).score(data.bags[test], data.y[test])
        for train, test in split_bags(data, folds=2, repeats=1, seed=0)
    ]
    assert accuracy["isd-ls", "l2/all/sparse/sum"] == pytest.approx(np.mean(by_hand))

    ranges = pd.read_csv("data/08_reporting/readings/readings.csv").set_index("method")
    assert ranges["readings"].to_dict() == {"c2b": 4, "isd-ls": 16}
    assert ranges.loc["isd-ls", "hindsight"] == pytest.approx(accuracy["isd-ls"].filter(like="/sum").max())
    assert ranges.loc["isd-ls", "chosen"] == pytest.approx(accuracy["isd-ls", "paper"])
    tracked = runs("readings")
    assert tracked["c2b (paper)"].data.params["chosen.reading"].count("/sum") == 2
    assert tracked["c2b-m (paper)"].data.tags["unconverged"].startswith("unconverged, gap up to")
    assert tracked["c2b-m (paper)"].data.metrics["optimality_gap"] > 0.01
    assert "unconverged" not in tracked["isd-ls (paper)"].data.tags

    run_slice("readings", settings, tags=["evaluation", "reporting"])
    again = pd.read_csv("data/08_reporting/readings/readings.csv").set_index("method")
    pd.testing.assert_frame_equal(again, ranges)
