"""A task that superbag has never heard of, added as docs/architecture.md says."""

import numpy as np
import pandas as pd
import pytest
from scoring import Folded

from superbag import BagData, evaluate, make_method, read_bags, tasks
from superbag.assessment.held_out import on_folds
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.validation import check_bags
from superbag.estimators import registry
from superbag.estimators.bag_estimator import BagEstimator
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation, long_table
from superbag.experiment.protocol import Protocol
from superbag.metrics.base import Metric, Predictions
from superbag.report.files import render_report
from superbag.report.formats import to_lines
from superbag.report.predictions import prediction_table
from superbag.report.summary import summary_text
from superbag.report.task_sections import held_out_section
from superbag.tasks import metrics
from superbag.tasks.base import Task

METHOD = f"{__name__}:LargestFirstFeature"


def concordance(truth, predictions, counts):
    is_pair, is_in_order = truth > truth.T, predictions.values > predictions.values.T
    in_order, pairs = (
        np.sum((counts @ flags) * counts, axis=1) for flags in (is_pair & is_in_order, is_pair)
    )
    return in_order / pairs


class Ranking(Task):
    headline = plainest = Metric("concordance", "C-index", concordance, is_main=True)
    metrics = compared = (headline,)
    description = "an order"

    @staticmethod
    def parse(y, n_bags, names=None):
        return ContinuousTargets.checked(y, n_bags)

    @classmethod
    def of(cls, targets, is_trained_on):
        return cls(("order",))

    def align(self, targets, *, are_listed=False):
        return targets.values, np.ones(1, bool)

    def predict(self, estimator, predicted, bags):
        return Predictions(predicted[:, None])

    def check(self, predictions):
        assert np.isfinite(predictions.values).all()

    def table(self, predictions):
        return pd.DataFrame(predictions.values, columns=["risk"])

    def beside_truth(self, truth, predictions):
        return {"truth": truth[:, 0], "risk": predictions.values[:, 0]}


class LargestFirstFeature(BagEstimator):
    task_name = "ranking"

    def fit(self, bags, y, sample_weight=None):
        self.n_features_in_, self.feature_names_ = bags[0].shape[1], None
        return self

    def predict(self, bags):
        return np.array([bag[:, 0].max() for bag in bags])

    _outputs = predict

    def _predictions(self, outputs):
        return Predictions(outputs[:, None])

    def _task(self, names):
        return Ranking(("order",))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(tasks.TASKS, "ranking", (__name__, ("Ranking",)))
    monkeypatch.setitem(registry.BY_TASK, "ranking", registry.TaskMethods(("model", "BagModel"), {}))
    metrics._by_name.cache_clear()
    yield
    metrics._by_name.cache_clear()


def draw(seed):
    rng = np.random.default_rng(seed)
    bags = rng.normal(size=(40, 3, 2))
    y = bags[:, :, 0].max(axis=1) + 0.3 * rng.normal(size=40)
    return BagData(check_bags(bags), y, np.array([f"{seed}-{bag}a" for bag in range(40)]), task="ranking")


def literal_concordance(data):
    risks = LargestFirstFeature().predict(data.bags)
    return np.mean([risks[i] > risks[j] for i in range(40) for j in range(40) if data.y[i] > data.y[j]])


def test_its_targets_are_read_as_numbers():
    table = pd.DataFrame({"bag": list("abc"), "label": [0.5, 2.25, 1.5], "mass": [3, 1, 7]})
    data = read_bags(table, task="ranking")
    assert (data.task, data.y.tolist()) == ("ranking", [0.5, 2.25, 1.5])


def test_a_model_is_evaluated_with_intervals(tmp_path):
    model = make_method(METHOD, task="ranking").fit(draw(0))
    assert list(model.prediction_table(draw(1).bags)) == ["risk", "novelty_percentile"]
    (row,) = evaluate(model, draw(1), output=tmp_path).itertuples()
    assert row.low < row.value == pytest.approx(literal_concordance(draw(1)))
    assert row.value < row.high
    assert "C-index" in (tmp_path / "report.html").read_text()


def test_train_holds_bags_out():
    model = make_method(METHOD, task="ranking", scale="none").fit(draw(0))
    lines = to_lines([held_out_section(*on_folds(model, draw(0), 4))])
    assert lines == ["Held out: 40 bags, in 4 folds", f"  C-index {literal_concordance(draw(0)):.3f}"]


def test_methods_are_compared_and_reported():
    folded = Folded.of(draw(0), "none")
    results = [folded.run(Result("mine", name, "default"), LargestFirstFeature()) for name in ("a:A", "b:B")]
    evaluation = Evaluation("mine", Protocol(), folded.data, folded.splits, results)
    assert long_table([evaluation]).query("metric == 'concordance'")["value"].between(0.7, 1).sum() == 2 * 3
    assert len(prediction_table([evaluation])["risk"]) == 2 * 40
    assert "Best: a:A, with C-index 0." in summary_text([evaluation])
    assert "2 features, an order" in render_report("compare", [evaluation])["report.html"].decode()
