"""ROC, precision-recall and calibration curves, and confusion matrices, from answers on test bags."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from superbag.core.bags import Array
from superbag.core.labels import encode_labels, per_class
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.folds import repeat_numbers
from superbag.experiment.scoring import ranked_columns

Curve = tuple[Array, Array]  # x and y

GRID = np.linspace(0, 1, 201)
_BINS, _FEWEST_BAGS_IN_A_BIN = 10, 10


class Answers(NamedTuple):
    """One fold's test bags, with a column for each of the data's classes, of which ``known`` were trained."""

    truth: Array
    predicted: Array
    scores: Array
    probabilities: Array | None
    known: Array


def fold_answers(evaluation: Evaluation, result: Result) -> Iterator[Answers]:
    """For data with one label a bag."""
    flags = encode_labels(_labels(evaluation))[1]
    for split, outcome in zip(evaluation.splits, result.outcomes, strict=True):
        known, arrays = np.asarray(flags[split.train].any(axis=0)), outcome.arrays
        yield Answers(
            flags[split.test],
            _widened(arrays["predicted"], known),
            _widened(per_class(arrays["decision"]), known),
            _widened(arrays["probabilities"], known) if "probabilities" in arrays else None,
            known,
        )


class Judged(NamedTuple):
    """A model's answers on each test set, and a mask of the classes whose curves count."""

    folds: Sequence[Answers]
    is_sought: Array
    repeats: int = 1

    @classmethod
    def of(cls, evaluation: Evaluation, result: Result) -> Judged:
        y, repeats = _labels(evaluation), repeat_numbers(evaluation.splits)[-1] + 1
        return cls(
            list(fold_answers(evaluation, result)), np.isin(encode_labels(y)[0], evaluation.sought), repeats
        )


def roc(judged: Judged) -> Curve | None:
    """The true positive rate at each false positive rate of ``GRID``."""
    return _mean_curve(judged, _roc)


def precision_recall(judged: Judged) -> Curve | None:
    """The precision at each recall of ``GRID``."""
    return _mean_curve(judged, _precision)


def calibration(judged: Judged) -> Curve | None:
    """The mean probability, and how often it came true, in bins of a tenth.

    It is the sought class's probability; among many classes, that of each bag's likeliest.
    """
    sought = np.flatnonzero(judged.is_sought)
    stated, came_true = [], []
    for fold in judged.folds:
        if fold.probabilities is None:
            return None
        bags = np.arange(len(fold.truth))
        column = sought[fold.probabilities[:, sought].argmax(axis=1)]
        stated.append(fold.probabilities[bags, column])
        came_true.append(fold.truth[bags, column])
    probability, outcome = np.concatenate(stated), np.concatenate(came_true)
    bins = _bins(probability, fewest=_FEWEST_BAGS_IN_A_BIN * judged.repeats)
    sizes = np.bincount(bins)
    return np.bincount(bins, probability) / sizes, np.bincount(bins, outcome) / sizes


def _bins(probability: Array, fewest: float) -> Array:
    """Each one's bin. A bin that is too small joins the next, and the last the one before."""
    tenths = np.minimum(probability * _BINS, _BINS - 1).astype(int)
    joined, full_bins, held = np.empty(_BINS, int), 0, 0
    for tenth, size in enumerate(np.bincount(tenths, minlength=_BINS)):
        joined[tenth], held = full_bins, held + size
        if held >= fewest:
            full_bins, held = full_bins + 1, 0
    return np.minimum(joined, max(full_bins - 1, 0))[tenths]


def confusion(judged: Judged) -> Array:
    """Test bags by true class (rows) and predicted class, over all folds."""
    return np.sum([fold.truth.T.astype(int) @ fold.predicted for fold in judged.folds], axis=0)


def _mean_curve(judged: Judged, curve: Callable[[Array, Array], Array]) -> Curve | None:
    """Averaged over classes and then folds, as the areas are: two folds' scores have no common scale."""
    by_fold = []
    for fold in judged.folds:
        counted = judged.is_sought & fold.known
        if columns := ranked_columns(fold.truth[:, counted], fold.scores[:, counted]):
            by_fold.append(np.mean([curve(*column) for column in columns], axis=0))
    return (GRID, np.mean(by_fold, axis=0)) if by_fold else None


def _roc(truth: Array, scores: Array) -> Array:
    false_rate, true_rate, _ = roc_curve(truth, scores)
    return np.interp(GRID, false_rate, true_rate)


def _precision(truth: Array, scores: Array) -> Array:
    precision, recall, _ = precision_recall_curve(truth, scores)
    # From the highest threshold down, without the made-up point at a recall of 0.
    precision, recall = precision[-2::-1], recall[-2::-1]
    return precision[np.searchsorted(recall, np.maximum(GRID, np.finfo(float).eps))]


def _labels(evaluation: Evaluation) -> Array:
    assert evaluation.data is not None
    assert evaluation.data.y is not None
    return evaluation.data.y


def _widened(values: Array, known: Array) -> Array:
    widened = np.zeros((len(values), len(known)), values.dtype)
    widened[:, known] = values
    return widened
