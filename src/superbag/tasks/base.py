"""``Task``: all that depends on the kind of target, so that no other code need ask which kind it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.targets import Targets
from superbag.metrics.base import Metric, Predictions, mean_of_defined
from superbag.metrics.bootstrap import Extended, metrics_table

_ENOUGH_BAGS = 1000  # held out; with these an RMSE is known to about 2%


class PredictionError(InputError):
    """An estimator's output cannot be scored."""


class UnseenBag(NamedTuple):
    """A made-up bag that stands for a group of ``size`` bags. It widens the intervals of these metrics."""

    truth: Array
    predictions: Predictions
    size: float
    metrics: Sequence[Metric]


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """The targets of one model or data set. ``truth`` is always a 2-D array, as ``Targets.truth``.

    Attributes
    ----------
    names : tuple of str
        Of the K classes, labels or targets.
    are_named : bool
        False if the names only number the columns.
    positive : int, optional
        The position of the class that a user looks for.
    """

    names: tuple[str, ...]
    are_named: bool = True
    positive: int | None = None

    metrics: ClassVar[tuple[Metric, ...]]  # of ``evaluate``
    compared: ClassVar[tuple[Metric, ...]]  # these can rank methods, and stand in a table of results
    further: ClassVar[tuple[Metric, ...]] = ()  # also scored on every fold
    headline: ClassVar[Metric]  # ranks methods, unless a user chooses
    plainest: ClassVar[Metric]  # is defined for any bags, even for one

    # Targets

    @staticmethod
    @abstractmethod
    def parse(y: Any, n_bags: int, names: tuple[str, ...] | None = None) -> Targets:
        """A user's ``y``, checked. Without ``names``, a DataFrame's columns give them."""

    @classmethod
    def fits(cls, targets: Any) -> bool:
        return True

    @classmethod
    @abstractmethod
    def of(cls, targets: Any, is_trained_on: Array) -> Self:
        """The task of these targets. Only the masked bags may decide anything."""

    @abstractmethod
    def align(self, targets: Any, *, are_listed: bool = False) -> tuple[Array, Array]:
        """A test set's truth in our columns, matched by name, and a mask of the columns to score.

        Where labels ``are_listed``, one that is never mentioned is one that no bag has.
        """

    @property
    @abstractmethod
    def description(self) -> str:
        """Such as "3 classes"."""

    def with_positive(self, wanted: Any) -> Self:
        raise InputError("positive= is for a comparison of classes, not of other kinds of target.")

    @property
    def is_positive(self) -> Array:
        """A mask of the columns that ``Metric.of_positive`` means: the positive class, or else all."""
        return np.ones(len(self.names), bool)

    @property
    def positive_name(self) -> str | None:
        """None where metrics are means over all columns."""
        return None if self.is_positive.all() else self.names[self.is_positive.argmax()]

    def position_of(self, label: Any) -> int:
        """Of the class or target that a user asks about."""
        if len(self.names) == 1:
            raise InputError(f"label= names {label!r}, but the model has one target.")
        if str(label) not in self.names:
            raise InputError(f"label= names {label!r}, but the targets are {listed(self.names, 30)}.")
        return self.names.index(str(label))

    def only(self, is_kept: Array) -> Self:
        """With the masked columns alone."""
        if is_kept.all():
            return self
        return replace(self, names=tuple(self.names[k] for k in np.flatnonzero(is_kept)), positive=None)

    def learned(self, training_truth: Array) -> Array:
        """A mask of the columns that a model of these training bags predicts."""
        return np.ones(len(self.names), bool)

    def is_scorable(self, truth: Array) -> Array:
        """A mask of the bags that ``align`` could place."""
        return np.ones(len(truth), bool)

    def as_numbers(self, truth: Array) -> Array:
        """(N, K) flags or numbers that rise with what a model's scores should; NaN where unknown."""
        return truth

    # Predictions

    @abstractmethod
    def predict(self, estimator: Any, predicted: Any, bags: Callable[[], Any]) -> Predictions:
        """Any fitted estimator's output. ``predicted`` is what its ``predict`` gave for ``bags()``."""

    @abstractmethod
    def check(self, predictions: Predictions) -> None:
        """Raise ``PredictionError`` for numbers that no metric can take."""

    @abstractmethod
    def table(self, predictions: Predictions) -> pd.DataFrame:
        """As ``superbag predict`` writes them."""

    @abstractmethod
    def beside_truth(self, truth: Array, predictions: Predictions) -> dict[str, Array]:
        """The columns of a comparison's ``predictions.csv``."""

    def truth_columns(self, truth: Array) -> dict[str, Array]:
        return dict(zip(self.columns("truth"), truth.T, strict=True))

    def columns(self, word: str) -> list[str]:
        """The names of a table's columns, one for each of ours."""
        return [word] if len(self.names) == 1 else [f"{word}_{name}" for name in self.names]

    @property
    def column_order(self) -> list[int]:
        return list(range(len(self.names)))

    def per_column(self, scores: Array) -> Array:
        """A model's scores of bags or instances, with a column for each of ours."""
        return scores.reshape(len(scores), -1)

    def score_table(self, scores: Array) -> pd.DataFrame:
        order, titles = self.column_order, self.columns("score")
        return pd.DataFrame(self.per_column(scores)[:, order], columns=[titles[k] for k in order])

    # Metrics

    @property
    def scores_each_column(self) -> bool:
        return False

    def score(
        self, truth: Array, predictions: Predictions, metrics: Iterable[Metric], counts: Array | None = None
    ) -> dict[str, Array]:
        """Each metric's value for each row of (B, N) ``counts``; by default one row, in which all bags count.

        With ``scores_each_column``, the means are followed by each column's own, as ``metric:column``.
        """
        counts = np.ones((1, len(truth))) if counts is None else counts
        of_positive = Scored(self, truth, predictions).only(self.is_positive)[1:]
        by_column = {}
        for metric in metrics:
            values = metric.by_column(*(of_positive if metric.of_positive else (truth, predictions)), counts)
            if values is not None:
                by_column[metric.name] = values
        scores = {name: mean_of_defined(values) for name, values in by_column.items()}
        for k, column in enumerate(self.names if self.scores_each_column else ()):
            scores |= {f"{name}:{column}": values[:, k] for name, values in by_column.items()}
        return scores

    def bootstrap(
        self,
        truth: Array,
        predictions: Predictions,
        groups: Groups,
        rng: np.random.Generator,
        metrics: Sequence[Metric] | None = None,
        score: Callable[..., dict[str, Array]] | None = None,
    ) -> pd.DataFrame:
        """The columns ``metric``, ``value``, ``low`` and ``high``, from a bootstrap over the groups.

        Another ``score`` takes the place of ours. It may get one bag more, a made-up one, as the last.
        """
        metrics, score = self.metrics if metrics is None else metrics, score or self.score
        extended = []
        for bag in self.unseen_bags(truth, predictions, groups, metrics):
            together = np.vstack([truth, bag.truth]), Predictions.concatenate([predictions, bag.predictions])
            extended.append(Extended(partial(score, *together, bag.metrics), bag.size))
        return metrics_table(partial(score, truth, predictions, metrics), extended, groups, rng)

    def unseen_bags(
        self, truth: Array, predictions: Predictions, groups: Groups, metrics: Sequence[Metric]
    ) -> Iterator[UnseenBag]:
        """The best and the worst that a small test set may have missed. See ``metrics.bootstrap``.

        Without any, the bootstrap draws the given groups alone, and its intervals for few are too narrow.
        """
        yield from ()

    def never_predicted(self, truth: Array, predictions: Predictions) -> list[str]:
        """The classes that some bag has, and none is given."""
        return []

    def doubts(self, table: pd.DataFrame) -> Iterator[str]:
        """What a user must know about the table of ``bootstrap``."""
        if len(undefined := table["metric"][table["value"].isna()]):
            yield f"The bags do not define these: {listed(undefined)}."

    def comparable(self, truth: Array, predictions: Predictions) -> tuple[Predictions, str]:
        """The predictions without any part that this truth cannot judge, and the reason if one went."""
        return predictions, ""

    def one_bag(self, metric: Metric, truth: Array, n_test: float) -> float:
        """How far one of ``n_test`` bags typically moves the metric; 0 if it does not move in steps."""
        return 0.0

    def is_enough(self, truth: Array) -> bool:
        """Whether so many held-out bags give the metrics well enough to spare further folds."""
        return len(truth) >= _ENOUGH_BAGS


class Scored(NamedTuple):
    """Some test bags' predictions, beside their truth."""

    task: Task
    truth: Array
    predictions: Predictions

    @classmethod
    def pooled(cls, parts: Sequence[Scored]) -> Scored:
        truth = np.concatenate([part.truth for part in parts])
        return cls(parts[0].task, truth, Predictions.concatenate([part.predictions for part in parts]))

    def only(self, is_kept: Array) -> Scored:
        """With the masked columns alone."""
        if is_kept.all():
            return self
        return Scored(self.task.only(is_kept), self.truth[:, is_kept], self.predictions.columns(is_kept))

    def rows(self, chosen: Array) -> Scored:
        return Scored(self.task, self.truth[chosen], self.predictions.rows(chosen))

    def values(self, metrics: Iterable[Metric]) -> dict[str, float]:
        scores = self.task.score(self.truth, self.predictions, metrics)
        return {name: float(values[0]) for name, values in scores.items()}


def check_shape(method: str, output: Array, expected: tuple[int, ...]) -> None:
    if output.shape != expected:
        raise PredictionError(f"{method} gave the shape {output.shape}; expected {expected}.")
