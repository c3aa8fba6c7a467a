"""Metrics of ordered grades. The truth and the predicted values are (N, 1) positions among the grades."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from superbag.core.bags import Array
from superbag.metrics import classes, regression
from superbag.metrics.base import Metric, Predictions, correlation_scale, weighted_mean


def _kappa(truth: Array, predictions: Predictions, counts: Array) -> Array:
    """Cohen (1968), with quadratic weights: 1 - mean (y - p)² over what it is if p ignores y."""
    true, called = truth[:, 0], predictions.values[:, 0]
    mean_true, mean_called = weighted_mean(true, counts), weighted_mean(called, counts)
    by_chance = weighted_mean(true**2 + called**2, counts) - 2 * mean_true * mean_called
    kappa = 1 - weighted_mean((true - called) ** 2, counts) / by_chance
    return np.where(regression.varies(true, counts), kappa, np.nan)


def _spearman(truth: Array, predictions: Predictions, counts: Array) -> Array | None:
    """Of the scores, which order the bags more finely than the predicted grades do."""
    assert predictions.scores is not None
    return regression.SPEARMAN.by_counts(truth, replace(predictions, values=predictions.scores), counts)


def _balanced_accuracy(truth: Array, predictions: Predictions, counts: Array) -> Array | None:
    present = np.unique(truth)
    as_classes = truth == present, Predictions(predictions.values == present)
    return classes.BALANCED_ACCURACY.by_counts(*as_classes, counts)


KAPPA = Metric(
    "kappa", "quadratic weighted kappa", _kappa, is_main=True, scale=correlation_scale, limits=(-1, 1)
)
SPEARMAN = regression.SPEARMAN._replace(by_counts=_spearman)
BALANCED_ACCURACY = classes.BALANCED_ACCURACY._replace(by_counts=_balanced_accuracy)
