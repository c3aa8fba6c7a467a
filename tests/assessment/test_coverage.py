"""How often the intervals hold the truth in small cohorts. benchmarks/intervals.py counts more closely."""

import numpy as np
import pytest
from scipy.stats import norm
from scoring import class_task, label_task

from superbag.core.groups import Groups
from superbag.metrics.base import Predictions
from superbag.tasks.regression import Regression


def class_metrics(is_ill, score, groups, rng):
    scores = np.column_stack([-score, score])
    truth = np.column_stack([~is_ill, is_ill])
    return class_task(2).bootstrap(truth, Predictions(scores > 0, scores), groups, rng)


@pytest.mark.parametrize("slides", [1, 4])
def test_a_perfect_score_has_the_exact_interval_of_its_patients(slides):
    patients = np.arange(6).repeat(slides)
    is_ill = patients < 3
    table = class_metrics(is_ill, is_ill - 0.5, Groups.named(patients), np.random.default_rng(0))
    low, tolerance = table.set_index("metric")["low"], 1e-6 if slides == 1 else 0.04
    assert low["accuracy"] == pytest.approx(0.025 ** (1 / 6), abs=tolerance)
    assert low["sensitivity"] == pytest.approx(0.025 ** (1 / 3), abs=tolerance)
    assert (low < 0.9).all()


def test_perfect_label_sets_have_intervals_too():
    truth = np.eye(3, dtype=bool)[np.arange(12) % 3]
    perfect = Predictions(truth, truth - 0.5)
    table = label_task(3).bootstrap(truth, perfect, Groups.singletons(12), np.random.default_rng(0))
    assert (table["high"] - table["low"] > 0.1).all()


def share_held(table_of, true_values, cohorts=100):
    rng, held = np.random.default_rng(0), []
    for _ in range(cohorts):
        table = table_of(rng).set_index("metric").loc[list(true_values)]
        held.append(
            (table["low"] <= list(true_values.values())) & (table["high"] >= list(true_values.values()))
        )
    return np.mean(held, axis=0)


def test_ten_patients_with_four_slides():
    patients = np.arange(10).repeat(4)
    is_ill = patients < 4

    def table_of(rng):
        score = 2 * is_ill - 1 + 0.8 * rng.normal(size=10)[patients] + 0.6 * rng.normal(size=40)
        return class_metrics(is_ill, score, Groups.named(patients), rng)

    true_values = {"auc": norm.cdf(np.sqrt(2)), "sensitivity": norm.cdf(1), "balanced_accuracy": norm.cdf(1)}
    assert share_held(table_of, true_values).min() >= 0.92


def test_ten_measurements():
    def table_of(rng):
        values = rng.normal(size=(10, 1))
        truth, intervals = values + rng.normal(size=(10, 1)), np.stack([values - 2, values + 2], axis=-1)
        return Regression(("y",)).bootstrap(
            truth, Predictions(values, intervals=intervals), Groups.singletons(10), rng
        )

    assert share_held(table_of, {"r2": 0.5, "rmse": 1, "mae": np.sqrt(2 / np.pi)}).min() >= 0.92


def test_a_large_cohorts_interval_is_no_wider_than_it_must_be():
    rng, is_ill = np.random.default_rng(0), np.arange(1000) < 400
    score = 2 * is_ill - 1 + rng.normal(size=1000)
    table = class_metrics(is_ill, score, Groups.singletons(1000), rng).set_index("metric")
    value, low, high = table.loc["balanced_accuracy"]
    standard_error = np.sqrt(value * (1 - value) * (1 / 400 + 1 / 600)) / 2
    assert high - low == pytest.approx(2 * 1.96 * standard_error, rel=0.1)
