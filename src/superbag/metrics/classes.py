"""Metrics of classes and of label sets, among them the five of Schapire and Singer (2000).

``Y`` is an (N, K) 0/1 matrix, and a higher score means a likelier label. NaN in it is a label that the bag
was not tested for, which every metric passes over.

**Ties count against the scorer**: a label's rank is the number of labels that score at least as high.
A constant scorer therefore gets no credit. A bag with no label or with every label has no ranking to
get right, and the four ranking metrics leave it out.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.targets import per_class
from superbag.core.weights import check_weights
from superbag.metrics.base import Metric, Predictions, correlation_scale, mean_of_defined, weighted_mean

# The formulas. Each takes the truth, the predictions and the counts of ``Metric.by_counts``.


def are_wrong(truth: Array, predicted: Array) -> Array:
    return (truth != predicted) & ~pd.isna(truth)


def _accuracy(truth: Array, predictions: Predictions, counts: Array) -> Array:
    return weighted_mean(are_wrong(truth, predictions.values).sum(axis=1) == 0, counts)


def _hamming_loss(truth: Array, predictions: Predictions, counts: Array) -> Array:
    return counts @ are_wrong(truth, predictions.values).sum(axis=1) / (counts @ pd.notna(truth).sum(axis=1))


def _sensitivity(truth: Array, predictions: Predictions, counts: Array) -> Array:
    """Each class's recall."""
    return counts @ ((truth == 1) & predictions.values) / (counts @ (truth == 1))


def _specificity(truth: Array, predictions: Predictions, counts: Array) -> Array:
    return counts @ ((truth == 0) & ~predictions.values) / (counts @ (truth == 0))


def _balanced_accuracy(truth: Array, predictions: Predictions, counts: Array) -> Array:
    """The mean recall of the classes."""
    recall = mean_of_defined(_sensitivity(truth, predictions, counts))
    return np.where(_has_two_classes(truth, counts), recall, np.nan)


def _balanced_accuracy_of_labels(truth: Array, predictions: Predictions, counts: Array) -> Array:
    """A label is two classes: the bags that have it, and the rest."""
    recalls = _sensitivity(truth, predictions, counts), _specificity(truth, predictions, counts)
    return mean_of_defined(np.hstack(recalls))


def _mcc(truth: Array, predictions: Predictions, counts: Array) -> Array:
    """Matthews' correlation, in Gorodkin's form for many classes. A constant prediction gets 0."""
    total, true, called = counts.sum(axis=1), counts @ truth, counts @ predictions.values
    hits = np.sum(counts @ (truth & predictions.values), axis=1)
    covariance = hits * total - np.sum(true * called, axis=1)
    spreads = np.sqrt((total**2 - np.sum(true**2, axis=1)) * (total**2 - np.sum(called**2, axis=1)))
    return np.where(_has_two_classes(truth, counts), np.nan_to_num(covariance / spreads), np.nan)


def _has_two_classes(truth: Array, counts: Array) -> Array:
    return np.asarray(np.count_nonzero(counts @ truth, axis=1) > 1)


def _brier(truth: Array, predictions: Predictions, counts: Array) -> Array | None:
    if predictions.probabilities is None:
        return None
    return weighted_mean(np.sum((predictions.probabilities - truth) ** 2, axis=1), counts)


def _area(
    under_curve: Callable[[Array, Array], Array], truth: Array, predictions: Predictions, counts: Array
) -> Array:
    """Of each column. ``under_curve`` gets the counts of positive and negative bags at each score."""
    assert predictions.scores is not None
    areas = np.full((len(counts), truth.shape[1]), np.nan)
    for k in rankable_columns(truth, predictions.scores):
        order = np.argsort(-predictions.scores[:, k], kind="stable")
        order = order[pd.notna(truth[order, k])]
        falling, in_order = predictions.scores[order, k], counts[:, order]
        positives = in_order * truth[order, k]
        negatives = in_order - positives
        if len(starts := np.flatnonzero(np.append(True, falling[1:] != falling[:-1]))) < len(order):  # ties
            positives, negatives = (np.add.reduceat(each, starts, axis=1) for each in (positives, negatives))
        areas[:, k] = under_curve(positives, negatives)
    return areas


def rankable_columns(truth: Array, scores: Array) -> Array:
    """The classes that the model scores, and that some bags have but not all."""
    return np.flatnonzero((truth == 1).any(axis=0) & (truth == 0).any(axis=0) & ~np.isnan(scores).all(axis=0))


def _under_roc(positives: Array, negatives: Array) -> Array:
    """The share of (positive, negative) pairs that are in order, where a tie counts as half."""
    found = positives.cumsum(axis=1)
    return np.sum(negatives * (found - positives / 2), axis=1) / (found[:, -1] * negatives.sum(axis=1))


def _under_precision_recall(positives: Array, negatives: Array) -> Array:
    """Step-wise: the mean over the positive bags of the precision at their score."""
    found = positives.cumsum(axis=1)
    precisions = found / np.maximum(found + negatives.cumsum(axis=1), np.finfo(float).tiny)
    return np.where(negatives.any(axis=1), np.sum(positives * precisions, axis=1) / found[:, -1], np.nan)


def _of_ranking(
    by_bag: Callable[[Array, Array, Array], Array], truth: Array, predictions: Predictions, counts: Array
) -> Array | None:
    """The mean over the bags that have a ranking. ``by_bag`` gets true labels, false ones and ranks."""
    assert predictions.scores is not None
    if not (has_ranking := (truth == 1).any(axis=1) & (truth == 0).any(axis=1)).any():
        return None
    truth = truth[has_ranking]
    places = rankdata(-predictions.scores[has_ranking], method="max", axis=1)
    ranks = rankdata(np.where(pd.isna(truth), np.inf, places), method="max", axis=1)  # untested ones go last
    return weighted_mean(by_bag(truth == 1, truth == 0, ranks), counts[:, has_ranking])


def _one_error(has: Array, lacks: Array, ranks: Array) -> Array:
    return np.asarray((lacks & (ranks == ranks.min(axis=1, keepdims=True))).any(axis=1))


def _coverage(has: Array, lacks: Array, ranks: Array) -> Array:
    return (ranks * has).max(axis=1) - 1


def _ranking_loss(has: Array, lacks: Array, ranks: Array) -> Array:
    false_above = (ranks - _ranks_among_true(has, ranks)) * has
    return false_above.sum(axis=1) / (has.sum(axis=1) * lacks.sum(axis=1))


def _average_precision(has: Array, lacks: Array, ranks: Array) -> Array:
    return (_ranks_among_true(has, ranks) / ranks * has).sum(axis=1) / has.sum(axis=1)


def _ranks_among_true(has: Array, ranks: Array) -> Array:
    return rankdata(np.where(has, ranks, np.inf), method="max", axis=1)


def _loss_of_no_label(truth: Array) -> float:
    """The Hamming loss of predicting none, which is tiny where labels are many."""
    return float(np.nanmean(truth))


def _largest_coverage(truth: Array) -> float:
    return truth.shape[1] - 1.0


ACCURACY = Metric("accuracy", "accuracy", _accuracy, is_main=True)
SENSITIVITY = Metric("sensitivity", "sensitivity", _sensitivity, of_positive=True)
SPECIFICITY = Metric("specificity", "specificity", _specificity, of_positive=True)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", _balanced_accuracy, weighs_classes_alike=True
)
BALANCED_ACCURACY_OF_LABELS = BALANCED_ACCURACY._replace(by_counts=_balanced_accuracy_of_labels)
MCC = Metric("mcc", "MCC", _mcc, weighs_classes_alike=True, scale=correlation_scale, limits=(-1, 1))
BRIER = Metric("brier", "Brier score", _brier, lower_is_better=True, of_positive=True)
AUC = Metric("auc", "AUC", partial(_area, _under_roc), weighs_classes_alike=True)
AUC_OF_POSITIVE = AUC._replace(of_positive=True)
PR_AUC = Metric(
    "pr_auc", "PR-AUC", partial(_area, _under_precision_recall), of_positive=True, weighs_classes_alike=True
)
HAMMING_LOSS = Metric(
    "hamming_loss", "Hamming loss", _hamming_loss, lower_is_better=True, is_main=True, scale=_loss_of_no_label
)
ONE_ERROR = Metric(
    "one_error", "one-error", partial(_of_ranking, _one_error), lower_is_better=True, is_main=True
)
COVERAGE = Metric(
    "coverage",
    "coverage",
    partial(_of_ranking, _coverage),
    lower_is_better=True,
    is_main=True,
    scale=_largest_coverage,
    limits=(0, np.inf),
)
RANKING_LOSS = Metric(
    "ranking_loss", "ranking loss", partial(_of_ranking, _ranking_loss), lower_is_better=True, is_main=True
)
AVERAGE_PRECISION = Metric(
    "average_precision", "average precision", partial(_of_ranking, _average_precision), is_main=True
)

# The public functions, which check a user's arrays.


def hamming_loss(Y: Any, predictions: Any) -> float:
    """The share of (bag, label) pairs that are predicted wrongly.

    >>> hamming_loss([[1, 0], [0, 1]], [[1, 1], [0, 1]])
    0.25
    """
    truth, predicted = _check(Y, predictions)
    return HAMMING_LOSS.value(truth, Predictions(_indicator(predicted, "predictions")))


def one_error(Y: Any, scores: Any) -> float:
    """The share of bags where a false label has the top score.

    >>> one_error([[1, 0], [1, 0]], [[0.9, 0.1], [0.5, 0.5]])
    0.5
    """
    return _of_scores(ONE_ERROR, Y, scores)


def coverage(Y: Any, scores: Any) -> float:
    """The mean rank of a bag's worst true label, less one: scikit-learn's ``coverage_error`` minus 1."""
    return _of_scores(COVERAGE, Y, scores)


def ranking_loss(Y: Any, scores: Any) -> float:
    """The mean share of a bag's (true, false) label pairs where the true label does not score higher."""
    return _of_scores(RANKING_LOSS, Y, scores)


def average_precision(Y: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """Per bag, the mean over its true labels of the share of true labels at or above that label."""
    return _of_scores(AVERAGE_PRECISION, Y, scores, sample_weight)


def accuracy(y: Any, predictions: Any, *, sample_weight: Any = None) -> float:
    """The share of bags whose class, or whole set of labels, is predicted exactly."""
    truth, predicted = np.asarray(y), np.asarray(predictions)
    _check_shapes(truth, predicted)
    as_columns = len(truth), -1
    weights = check_weights(sample_weight, len(truth))
    return ACCURACY.value(truth.reshape(as_columns), Predictions(predicted.reshape(as_columns)), weights)


def auc(y: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """Area under the ROC curve, averaged over the labels that have positive and negative bags.

    ``y`` is a label matrix, or 1-D classes with scores as ``decision_function`` gives them. A tie counts
    as half a pair, so a constant scorer gets 0.5, which is chance.
    """
    truth, values = np.asarray(y), np.asarray(scores)
    if truth.ndim == 1:
        truth, values = truth[:, None] == np.unique(truth), per_class(values)
    return _of_scores(AUC, truth, values, sample_weight)


def _of_scores(metric: Metric, Y: Any, scores: Any, sample_weight: Any = None) -> float:
    truth, values = _check(Y, scores)
    value = metric.value(truth, Predictions(values > 0, values), check_weights(sample_weight, len(truth)))
    if np.isnan(value) and metric is AUC:
        raise InputError("AUC needs a label that has both a positive and a negative bag.")
    if np.isnan(value):
        raise InputError("A ranking metric needs a bag that has both a true and a false label.")
    return value


def _indicator(matrix: Array, name: str) -> Array:
    if not np.isin(matrix, (0, 1)).all():
        raise InputError(f"{name} must hold 0 and 1 only.")
    return matrix.astype(bool)


def _check_shapes(truth: Array, values: Array) -> None:
    if truth.shape != values.shape or truth.size == 0:
        raise InputError(f"Expected two non-empty arrays of one shape; got {truth.shape} and {values.shape}.")


def _check(Y: Any, scores: Any) -> tuple[Array, Array]:
    truth, values = np.asarray(Y), np.asarray(scores, dtype=float)
    _check_shapes(truth, values)
    if truth.ndim != 2:
        raise InputError(f"Y must be an (n_bags, n_labels) matrix; got shape {truth.shape}.")
    if np.isnan(values).any():
        raise InputError(f"The scores of bag {np.argwhere(np.isnan(values))[0, 0]} hold NaN.")
    is_untested = pd.isna(truth)
    flags = _indicator(np.where(is_untested, 0, truth), "Y")
    return np.where(is_untested, np.nan, flags) if is_untested.any() else flags, values
