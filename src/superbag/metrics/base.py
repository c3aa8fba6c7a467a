"""What is scored, and what scores it: ``Predictions`` and ``Metric``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array

_BY_COLUMN = ("values", "scores", "probabilities", "intervals")


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model says of N bags, with a column for each of K classes, labels or targets.

    Attributes
    ----------
    values : array of shape (N, K)
        Flags of the predicted classes, or the predicted numbers.
    scores, probabilities : arrays of shape (N, K), optional
        Higher for a likelier class.
    intervals : array of shape (N, K, 2), optional
        The low and high end around each number.
    curves : array of shape (N, G, 2), optional
        The steps of each bag's survival curve: rising times, and the probability of lasting past each.
    novelty, is_unfamiliar : arrays of shape (N,), optional
        The percentage of held-out training bags that are more familiar, and whether that is too many.
    """

    values: Array
    scores: Array | None = None
    probabilities: Array | None = None
    intervals: Array | None = None
    novelty: Array | None = None
    is_unfamiliar: Array | None = None
    curves: Array | None = None

    @property
    def arrays(self) -> dict[str, Array]:
        """Those that the model gave, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def concatenate(cls, parts: Sequence[Predictions]) -> Predictions:
        """The bags of all parts, with the arrays that all of them have."""
        given = [part.arrays for part in parts]
        shared = [name for name in given[0] if all(name in arrays for arrays in given)]
        return cls(**{name: np.concatenate([arrays[name] for arrays in given]) for name in shared})

    def rows(self, chosen: Array) -> Predictions:
        return Predictions(**{name: array[chosen] for name, array in self.arrays.items()})

    def columns(self, chosen: Array) -> Predictions:
        parts = {name: array[:, chosen] for name, array in self.arrays.items() if name in _BY_COLUMN}
        return replace(self, **parts)

    def widened(self, is_known: Array, score: float = np.nan) -> Predictions:
        """With a column for each class that the model lacked. It is never predicted, and has this score."""
        if is_known.all():
            return self
        parts = {}
        for name, array in self.arrays.items():
            if name in _BY_COLUMN:
                parts[name] = np.full(
                    (len(array), len(is_known)), score if name == "scores" else 0, array.dtype
                )
                parts[name][:, is_known] = array
        return replace(self, **parts)


def _unit_scale(truth: Array) -> float:
    return 1.0


class Metric(NamedTuple):
    """One formula, which serves folds, weighted bags and the bootstrap.

    Attributes
    ----------
    name, title : str
        For files and options, and for readers.
    by_counts : callable
        From the (N, K) truth, the predictions and (B, N) counts of how often each bag occurs, to B values;
        or to (B, K) values, whose mean over the columns is the metric. A value that the bags do not define
        is NaN. It returns None if the predictions lack what it needs, such as probabilities.
    lower_is_better : bool
    is_main : bool
        Whether it stands in ``results.csv``, and not in ``details.csv``.
    of_positive : bool
        Whether it gets only the positive class's column, where there is a positive class.
    weighs_classes_alike : bool
        If so, a bag of a rare class moves it more than others do.
    has_units : bool
        Whether it is in the targets' units, and so may be tiny or huge.
    scale : callable
        From the truth to the span of its values. Two methods are tied within a small share of that.
    limits : pair of float
        No interval reaches beyond these.
    """

    name: str
    title: str
    by_counts: Callable[[Array, Predictions, Array], Array | None]
    lower_is_better: bool = False
    is_main: bool = False
    of_positive: bool = False
    weighs_classes_alike: bool = False
    has_units: bool = False
    scale: Callable[[Array], float] = _unit_scale
    limits: tuple[float, float] = (0.0, 1.0)

    def by_column(self, truth: Array, predictions: Predictions, counts: Array) -> Array | None:
        """(B, K), or (B, 1) for a metric of whole bags."""
        with np.errstate(invalid="ignore", divide="ignore"):  # NaN is meant
            values = self.by_counts(truth, predictions, counts)
        return None if values is None else values.reshape(len(counts), -1)

    def value(self, truth: Array, predictions: Predictions, weights: Array | None = None) -> float:
        """Over all columns; NaN if it is not defined."""
        counts = np.ones(len(truth)) if weights is None else np.asarray(weights, dtype=float)
        values = self.by_column(truth, predictions, counts[None])
        return np.nan if values is None else float(mean_of_defined(values)[0])


def mean_of_defined(values: Array) -> Array:
    """Each row's mean over its values that are not NaN."""
    return np.ma.masked_array(values, np.isnan(values)).mean(axis=1).filled(np.nan)


def weighted_mean(by_bag: Array, counts: Array) -> Array:
    """B means of N values."""
    return counts @ by_bag / counts.sum(axis=1)


def correlation_scale(truth: Array) -> float:
    """From -1 to 1."""
    return 2.0
