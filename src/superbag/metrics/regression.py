"""RMSE, MAE, R² and Spearman's correlation.

``y`` is (N,) or (N, K), with NaN where a bag was not measured. Those cells are passed over, and several
targets give the mean of their figures.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.errors import InputError
from superbag.core.weights import check_weights

IN_TARGET_UNITS = frozenset({"rmse", "mae", "interval_width"})


def rmse(y: Any, predictions: Any) -> float:
    """The root of the mean squared error.

    >>> rmse([1, 2, None], [4, 5, 9])
    3.0
    """
    return _mean_over_targets("rmse", y, predictions)


def mae(y: Any, predictions: Any) -> float:
    """The mean absolute error."""
    return _mean_over_targets("mae", y, predictions)


def r2(y: Any, predictions: Any, *, sample_weight: Any = None) -> float:
    """One less the mean squared error over the variance of ``y``. Predicting the mean of ``y`` gets 0."""
    return _mean_over_targets("r2", y, predictions, sample_weight)


def spearman(y: Any, predictions: Any) -> float:
    """The correlation of the ranks, where ties share theirs. A constant prediction gets 0."""
    return _mean_over_targets("spearman", y, predictions)


def _mean_over_targets(metric: str, y: Any, predictions: Any, sample_weight: Any = None) -> float:
    predicted = np.asarray(predictions, dtype=float)
    truth = ContinuousTargets.checked(y, len(predicted), allows_blank_bags=True).values
    predicted = predicted.reshape(len(truth), -1)
    if predicted.shape != truth.shape or not np.isfinite(predicted).all():
        raise InputError(f"Expected finite predictions of the shape {truth.shape}; got {predicted.shape}.")
    counts = check_weights(sample_weight, len(truth))[None]
    value = means_over_targets(errors_by_target(truth, predicted, None, counts))[metric][0]
    if np.isnan(value):
        raise InputError(f"{metric} needs bags whose measurements differ.")
    return float(value)


def errors_by_target(
    truth: Array, predicted: Array, intervals: Array | None, counts: Array
) -> list[dict[str, Array]]:
    """Each target's metrics for each row of (B, N) ``counts``, which say how often each bag occurs.

    A metric is NaN in a row that does not define it. (N, K, 2) ``intervals`` add their coverage and width.
    """
    by_target = []
    for column, is_known in enumerate(~np.isnan(truth.T)):
        ends = None if intervals is None else intervals[is_known, column]
        by_target.append(
            _errors(truth[is_known, column], predicted[is_known, column], ends, counts[:, is_known])
        )
    return by_target


def means_over_targets(by_target: list[dict[str, Array]]) -> dict[str, Array]:
    """Over those that define each metric."""
    figures = {name: np.array([own[name] for own in by_target]) for name in by_target[0]}
    return {
        name: np.ma.masked_array(values, np.isnan(values)).mean(axis=0).filled(np.nan)
        for name, values in figures.items()
    }


def _errors(truth: Array, predicted: Array, intervals: Array | None, counts: Array) -> dict[str, Array]:
    with np.errstate(invalid="ignore", divide="ignore"):
        totals = counts.sum(axis=1)

        def mean(values: Array) -> Array:
            return np.sum(counts * values, axis=1) / totals

        squared_error = mean((predicted - truth) ** 2)
        variance = mean((truth - mean(truth)[:, None]) ** 2)
        true_ranks, predicted_ranks = _centred_ranks(truth, counts), _centred_ranks(predicted, counts)
        true_spread, predicted_spread = mean(true_ranks**2), mean(predicted_ranks**2)
        correlation = mean(true_ranks * predicted_ranks) / np.sqrt(true_spread * predicted_spread)
        errors = {
            "r2": np.where(true_spread > 0, 1 - squared_error / variance, np.nan),
            "rmse": np.sqrt(squared_error),
            "mae": mean(abs(predicted - truth)),
            "spearman": np.where(true_spread > 0, np.nan_to_num(correlation), np.nan),
        }
        if intervals is not None:
            low, high = intervals.T
            errors["interval_coverage"] = mean((low <= truth) & (truth <= high))
            errors["interval_width"] = mean(high - low)
        return errors


def _centred_ranks(values: Array, counts: Array) -> Array:
    """(B, N): half of what lies below each value, less half of what lies above it."""
    distinct, level = np.unique(values, return_inverse=True)
    members = sparse.csr_array(
        (np.ones(len(level)), (np.arange(len(level)), level)), (len(level), len(distinct))
    )
    at_level = counts @ members
    up_to_level = at_level.cumsum(axis=1)
    return ((up_to_level - at_level) - (up_to_level[:, -1:] - up_to_level))[:, level] / 2
