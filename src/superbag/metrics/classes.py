"""The five multi-label metrics of Schapire and Singer (2000), accuracy and AUC.

``Y`` is an (N, K) 0/1 matrix, and a higher score means a likelier label.

**Ties count against the scorer**: a label's rank is the number of labels that score at least as high.
A constant scorer therefore gets no credit. A bag with no label or with every label has no ranking to
get right, and the four ranking metrics leave it out.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from superbag.core.bags import Array
from superbag.core.errors import InputError


def hamming_loss(Y: Any, predictions: Any) -> float:
    """The share of (bag, label) pairs that are predicted wrongly.

    >>> hamming_loss([[1, 0], [0, 1]], [[1, 1], [0, 1]])
    0.25
    """
    truth, predicted = _check(Y, predictions)
    return float(np.mean(truth != _indicator(predicted, "predictions")))


def one_error(Y: Any, scores: Any) -> float:
    """The share of bags where a false label has the top score.

    >>> one_error([[1, 0], [1, 0]], [[0.9, 0.1], [0.5, 0.5]])
    0.5
    """
    return float(np.mean(ranking_by_bag(Y, scores)["one_error"]))


def coverage(Y: Any, scores: Any) -> float:
    """The mean rank of a bag's worst true label, less one: scikit-learn's ``coverage_error`` minus 1."""
    return float(np.mean(ranking_by_bag(Y, scores)["coverage"]))


def ranking_loss(Y: Any, scores: Any) -> float:
    """The mean share of a bag's (true, false) label pairs where the true label does not score higher."""
    return float(np.mean(ranking_by_bag(Y, scores)["ranking_loss"]))


def average_precision(Y: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """Per bag, the mean over its true labels of the share of true labels at or above that label."""
    per_bag = ranking_by_bag(Y, scores)["average_precision"]
    weights = None if sample_weight is None else np.asarray(sample_weight)[has_ranking(np.asarray(Y))]
    return float(np.average(per_bag, weights=weights))


def accuracy(y: Any, predictions: Any, *, sample_weight: Any = None) -> float:
    """The share of bags whose class, or whole set of labels, is predicted exactly."""
    truth, predicted = np.asarray(y), np.asarray(predictions)
    _check_shapes(truth, predicted)
    return float(np.average((truth == predicted).reshape(len(truth), -1).all(axis=1), weights=sample_weight))


def auc(y: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """Area under the ROC curve, averaged over the labels that have positive and negative bags.

    ``y`` is a label matrix, or 1-D classes with scores as ``decision_function`` gives them. A tie counts
    as half a pair, so a constant scorer gets 0.5, which is chance.
    """
    truth, values = np.asarray(y), np.asarray(scores)
    if truth.ndim == 1:
        truth = truth[:, None] == np.unique(truth)
        if values.ndim == 1:
            values = np.column_stack([-values, values])
    truth, values = _check(truth, values)
    mixed = truth.any(axis=0) & ~truth.all(axis=0)
    if not mixed.any():
        raise InputError("AUC needs a label that has both a positive and a negative bag.")
    # Ranks order the bags as the scores do, and unlike them are never infinite.
    truth, ranks = truth[:, mixed], rankdata(values[:, mixed], axis=0)
    if sample_weight is None:
        return float(np.mean(_share_of_ordered_pairs(truth, ranks)))
    columns = zip(truth.T, ranks.T, strict=True)
    return float(np.mean([roc_auc_score(*column, sample_weight=sample_weight) for column in columns]))


def _share_of_ordered_pairs(truth: Array, ranks: Array) -> Array:
    """Each column's AUC, as Mann and Whitney's U = R - n+ (n+ + 1) / 2 over the n+ n- pairs.

    R is the sum of the positives' ranks. This spares a call of scikit-learn for each label of each fold.
    """
    positives, negatives = truth.sum(axis=0), (~truth).sum(axis=0)
    ordered_pairs = (ranks * truth).sum(axis=0) - positives * (positives + 1) / 2
    return ordered_pairs / (positives * negatives)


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
    return _indicator(truth, "Y"), values


def has_ranking(Y: Array) -> Array:
    return np.asarray(Y.any(axis=1) & ~Y.all(axis=1))


def _rankable(Y: Any, scores: Any) -> tuple[Array, Array]:
    truth, values = _check(Y, scores)
    mixed = has_ranking(truth)
    if not mixed.any():
        raise InputError("A ranking metric needs a bag that has both a true and a false label.")
    return truth[mixed], values[mixed]


def ranking_by_bag(Y: Any, scores: Any) -> dict[str, Array]:
    """The four ranking metrics of each bag that has a ranking."""
    truth, values = _rankable(Y, scores)
    rank = rankdata(-values, method="max", axis=1)
    rank_among_true = rankdata(np.where(truth, rank, np.inf), method="max", axis=1)
    n_true = truth.sum(axis=1)
    return {
        "one_error": (~truth & (values == values.max(axis=1, keepdims=True))).any(axis=1),
        "coverage": (rank * truth).max(axis=1) - 1,
        "ranking_loss": ((rank - rank_among_true) * truth).sum(axis=1) / (n_true * (~truth).sum(axis=1)),
        "average_precision": (rank_among_true / rank * truth).sum(axis=1) / n_true,
    }
