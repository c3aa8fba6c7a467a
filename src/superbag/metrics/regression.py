"""Metrics of a regression: RMSE, MAE, R², Spearman's correlation, and the coverage and width of intervals.

``y`` is (N,) or (N, K), with NaN where a bag was not measured. Those cells are passed over, and several
targets give the mean of their metrics.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.errors import InputError
from superbag.core.weights import check_weights
from superbag.metrics.base import Metric, Predictions, correlation_scale, weighted_mean

Formula = Callable[[Array, Array, Array], Array]  # of one target: its truth, its predictions, (B, N) counts


def _by_target(formula: Formula, truth: Array, predicted: Array, counts: Array) -> Array:
    """(B, K), each target from the bags that have it."""
    columns = [
        formula(truth[is_known, k], predicted[is_known, k], counts[:, is_known])
        for k, is_known in enumerate(~np.isnan(truth.T))
    ]
    return np.column_stack(columns)


def _of_values(formula: Formula, truth: Array, predictions: Predictions, counts: Array) -> Array:
    return _by_target(formula, truth, predictions.values, counts)


def _of_intervals(formula: Formula, truth: Array, predictions: Predictions, counts: Array) -> Array | None:
    return (
        None if predictions.intervals is None else _by_target(formula, truth, predictions.intervals, counts)
    )


def _rmse(truth: Array, predicted: Array, counts: Array) -> Array:
    return np.sqrt(weighted_mean((predicted - truth) ** 2, counts))


def _mae(truth: Array, predicted: Array, counts: Array) -> Array:
    return weighted_mean(abs(predicted - truth), counts)


def _r2(truth: Array, predicted: Array, counts: Array) -> Array:
    variation = np.sum(counts * (truth - weighted_mean(truth, counts)[:, None]) ** 2, axis=1)
    return np.where(varies(truth, counts), 1 - counts @ (predicted - truth) ** 2 / variation, np.nan)


def _spearman(truth: Array, predicted: Array, counts: Array) -> Array:
    true_ranks, predicted_ranks = _centred_ranks(truth, counts), _centred_ranks(predicted, counts)
    spreads = np.sum(counts * true_ranks**2, axis=1) * np.sum(counts * predicted_ranks**2, axis=1)
    correlation = np.sum(counts * true_ranks * predicted_ranks, axis=1) / np.sqrt(spreads)
    return np.where(varies(truth, counts), np.nan_to_num(correlation), np.nan)


def _interval_coverage(truth: Array, intervals: Array, counts: Array) -> Array:
    low, high = intervals.T
    return weighted_mean((low <= truth) & (truth <= high), counts)


def _interval_width(truth: Array, intervals: Array, counts: Array) -> Array:
    low, high = intervals.T
    return weighted_mean(high - low, counts)


def varies(truth: Array, counts: Array) -> Array:
    """Exactly: rounding leaves a constant a tiny variance."""
    values, is_counted = np.broadcast_to(truth, counts.shape), counts > 0
    highest = values.max(axis=1, where=is_counted, initial=-np.inf)
    return highest > values.min(axis=1, where=is_counted, initial=np.inf)


def _centred_ranks(values: Array, counts: Array) -> Array:
    """(B, N): half of what lies below each value, less half of what lies above it."""
    distinct, level = np.unique(values, return_inverse=True)
    members = sparse.csr_array(
        (np.ones(len(level)), (np.arange(len(level)), level)), (len(level), len(distinct))
    )
    at_level = counts @ members
    up_to_level = at_level.cumsum(axis=1)
    return ((up_to_level - at_level) - (up_to_level[:, -1:] - up_to_level))[:, level] / 2


def _error_of_the_mean(truth: Array) -> float:
    """The RMSE of always predicting the mean."""
    return float(np.nanstd(truth, axis=0).mean())


def _error_metric(name: str, title: str, formula: Formula) -> Metric:
    by_counts = partial(_of_values, formula)
    return Metric(
        name,
        title,
        by_counts,
        lower_is_better=True,
        is_main=True,
        has_units=True,
        scale=_error_of_the_mean,
        limits=(0, np.inf),
    )


R2 = Metric("r2", "R²", partial(_of_values, _r2), is_main=True, limits=(-np.inf, 1))
RMSE = _error_metric("rmse", "RMSE", _rmse)
MAE = _error_metric("mae", "MAE", _mae)
SPEARMAN = Metric(
    "spearman",
    "Spearman",
    partial(_of_values, _spearman),
    is_main=True,
    scale=correlation_scale,
    limits=(-1, 1),
)
INTERVAL_COVERAGE = Metric(
    "interval_coverage", "interval coverage", partial(_of_intervals, _interval_coverage)
)
INTERVAL_WIDTH = Metric(
    "interval_width", "interval width", partial(_of_intervals, _interval_width), has_units=True
)


def rmse(y: Any, predictions: Any) -> float:
    """The root of the mean squared error.

    >>> rmse([1, 2, None], [4, 5, 9])
    3.0
    """
    return _checked_value(RMSE, y, predictions)


def mae(y: Any, predictions: Any) -> float:
    """The mean absolute error."""
    return _checked_value(MAE, y, predictions)


def r2(y: Any, predictions: Any, *, sample_weight: Any = None) -> float:
    """One less the mean squared error over the variance of ``y``. Predicting the mean of ``y`` gets 0."""
    return _checked_value(R2, y, predictions, sample_weight)


def spearman(y: Any, predictions: Any) -> float:
    """The correlation of the ranks, where ties share theirs. A constant prediction gets 0."""
    return _checked_value(SPEARMAN, y, predictions)


def _checked_value(metric: Metric, y: Any, predictions: Any, sample_weight: Any = None) -> float:
    predicted = np.asarray(predictions, dtype=float)
    truth = ContinuousTargets.checked(y, len(predicted), allows_blank_bags=True).values
    predicted = predicted.reshape(len(truth), -1)
    if predicted.shape != truth.shape or not np.isfinite(predicted).all():
        raise InputError(f"Expected finite predictions of the shape {truth.shape}; got {predicted.shape}.")
    value = metric.value(truth, Predictions(predicted), check_weights(sample_weight, len(truth)))
    if np.isnan(value):
        raise InputError(f"{metric.name} needs bags whose measurements differ.")
    return value
