"""Two classes, many classes, and several labels a bag."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.targets import ClassTargets, default_positive, find_class, per_class, position_among
from superbag.metrics.base import Metric, Predictions
from superbag.metrics.bootstrap import exact_interval, typical_size
from superbag.metrics.classes import (
    ACCURACY,
    AUC,
    AUC_OF_POSITIVE,
    AVERAGE_PRECISION,
    BALANCED_ACCURACY,
    BRIER,
    COVERAGE,
    HAMMING_LOSS,
    MCC,
    ONE_ERROR,
    PR_AUC,
    RANKING_LOSS,
    SENSITIVITY,
    SPECIFICITY,
)
from superbag.tasks.base import PredictionError, Task, UnseenBag, check_shape

_BETWEEN_LABELS = ";"
_ROUNDING = 1e-6  # by which a probability may pass 1
_CLEAR = 0.75  # a clear case of a class outscores this share of its bags
_ENOUGH_PER_CLASS = 200  # held-out bags; with these a recall is known to about 0.03


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """``classes`` are the labels as the user gave them, or the numbers of a label matrix's columns."""

    classes: Array = field(kw_only=True)

    plainest = ACCURACY

    @staticmethod
    def parse(y: Any, n_bags: int, names: tuple[str, ...] | None = None) -> ClassTargets:
        targets = ClassTargets.named(y, n_bags)
        return targets if names is None else replace(targets, names=names)

    def position_of(self, label: Any, option: str = "label") -> int:
        if (position := find_class(label, self.classes, list(self.names))) is None:
            raise InputError(f"{option}= names {label!r}, but the classes are {listed(self.names, 30)}.")
        return position

    def _matched(self, targets: ClassTargets) -> tuple[Array, list[int | None]]:
        """The truth in our columns, and where each of the given classes went."""
        given = targets.class_names
        positions = [position_among(name, self.names, given) for name in given]
        if all(position is None for position in positions):
            raise InputError(
                f"The labels {listed(given)} are none of the model's classes, {listed(self.names)}. "
                "Spell them as in training."
            )
        truth = np.zeros((len(targets.labels), len(self.names)), bool)
        for column, position in zip(targets.values.T, positions, strict=True):
            if position is not None:
                truth[:, position] |= column
        if targets.has_gaps:
            is_untested = np.isnan(targets.truth) @ (
                np.array(positions)[:, None] == np.arange(len(self.names))
            )
            truth = np.where(is_untested, np.nan, truth)
        return truth, positions

    def predict(self, estimator: Any, predicted: Any, bags: Callable[[], Any]) -> Predictions:
        """The scores are from ``decision_function``, or else from ``predict_proba``."""
        method = "decision_function" if hasattr(estimator, "decision_function") else "predict_proba"
        test = bags()
        scores = self._scores(self._output(method, estimator, test))
        return Predictions(
            self._flags(np.asarray(predicted), len(test)), scores, self._probabilities(estimator, bags)
        )

    def check(self, predictions: Predictions) -> None:
        assert predictions.scores is not None
        if undefined := np.isnan(predictions.scores).any(axis=1).sum():
            raise PredictionError(
                f"Its scores are NaN for {undefined} of {len(predictions.scores)} test bags."
            )

    def _flags(self, predicted: Array, n_bags: int) -> Array:
        """The output of ``predict`` as a row of flags per bag."""
        raise NotImplementedError

    def _output(self, method: str, estimator: Any, bags: Any) -> Array:
        """(N, K), in our order of columns."""
        raise NotImplementedError

    def _scores(self, output: Array) -> Array:
        return output

    def _probabilities(self, estimator: Any, bags: Callable[[], Any]) -> Array | None:
        if not hasattr(estimator, "predict_proba"):
            return None
        try:
            probabilities = self._output("predict_proba", estimator, bags())
            if not ((probabilities >= 0) & (probabilities <= 1 + _ROUNDING)).all():
                raise PredictionError("predict_proba gave values outside 0 to 1.")
        except Exception as error:  # its scores and decisions still count
            warnings.warn(f"Its probabilities are left out. {error}", stacklevel=1)
            return None
        return probabilities

    def columns(self, word: str) -> list[str]:
        return [f"{word}_{name}" for name in self.names]

    def per_column(self, scores: Array) -> Array:
        return per_class(scores)

    def spelled(self, flags: Array) -> Array:
        """Each bag's classes as one text."""
        names = np.array(self.names)
        return np.array([_BETWEEN_LABELS.join(names[row]) for row in flags == 1], dtype=object)

    def truth_columns(self, truth: Array) -> dict[str, Array]:
        return {"truth": self.spelled(truth)}

    def table(self, predictions: Predictions) -> pd.DataFrame:
        return pd.DataFrame(self._label_columns(predictions.values) | self._number_columns(predictions))

    def _label_columns(self, flags: Array) -> dict[str, Any]:
        raise NotImplementedError

    def beside_truth(self, truth: Array, predictions: Predictions) -> dict[str, Array]:
        """A class that the fold's training bags lacked has no columns."""
        assert predictions.scores is not None
        labels = self.truth_columns(truth) | {"predicted": self.spelled(predictions.values)}
        return labels | self._number_columns(
            predictions, np.asarray(np.isnan(predictions.scores).all(axis=0))
        )

    def _number_columns(self, predictions: Predictions, is_left_out: Array | None = None) -> dict[str, Array]:
        shown = [k for k in self.column_order if is_left_out is None or not is_left_out[k]]
        assert predictions.scores is not None
        columns = {f"score_{self.names[k]}": predictions.scores[:, k] for k in shown}
        if (probabilities := predictions.probabilities) is not None:
            columns |= {f"probability_{self.names[k]}": probabilities[:, k] for k in sorted(shown)}
        return columns

    def never_predicted(self, truth: Array, predictions: Predictions) -> list[str]:
        is_missed = (truth == 1).any(axis=0) & ~predictions.values.any(axis=0)
        return [self.names[k] for k in np.flatnonzero(is_missed)]

    def doubts(self, table: pd.DataFrame) -> Iterator[str]:
        if len(undefined := table["metric"][table["value"].isna()]):
            yield f"The bags are of one class only, so these are not defined: {', '.join(undefined)}."

    def one_bag(self, metric: Metric, truth: Array, n_test: float) -> float:
        return 1 / n_test

    def is_enough(self, truth: Array) -> bool:
        return bool(np.nansum(truth, axis=0).min() >= _ENOUGH_PER_CLASS)


class Multiclass(Classification):
    """One class a bag."""

    metrics = (ACCURACY, BALANCED_ACCURACY, AUC_OF_POSITIVE, PR_AUC, MCC, SENSITIVITY, SPECIFICITY, BRIER)
    compared = (AUC, BALANCED_ACCURACY, MCC, PR_AUC, ACCURACY)
    headline = AUC  # accuracy would reward always naming the commonest class

    @classmethod
    def of(cls, targets: ClassTargets, is_trained_on: Array) -> Self:
        return cls(tuple(map(str, targets.classes)), classes=targets.classes)

    @property
    def description(self) -> str:
        return f"{len(self.names)} classes"

    def with_positive(self, wanted: Any) -> Self:
        return replace(self, positive=self.position_of(wanted, "positive"))

    @property
    def is_positive(self) -> Array:
        return super().is_positive if self.positive is None else np.arange(len(self.names)) == self.positive

    def align(self, targets: ClassTargets, *, are_listed: bool = False) -> tuple[Array, Array]:
        """A bag of a class that the model lacks gets an empty row."""
        truth = self._matched(targets)[0] == 1
        if (truth.sum(axis=1) > 1).any():
            raise InputError("Some bags have several labels, but the model gives each bag one class.")
        return truth, np.ones(len(self.names), bool)

    def learned(self, training_truth: Array) -> Array:
        return np.asarray(training_truth.any(axis=0))

    def is_scorable(self, truth: Array) -> Array:
        return np.asarray(truth.any(axis=1))

    def _flags(self, predicted: Array, n_bags: int) -> Array:
        check_shape("predict", predicted, (n_bags,))
        return _matches(predicted, self.classes)

    def _output(self, method: str, estimator: Any, bags: Any) -> Array:
        output = self._with_all_columns(np.asarray(getattr(estimator, method)(bags), dtype=float), method)
        check_shape(method, output, (len(bags), len(self.names)))
        # An estimator's columns follow its classes_, which need not be sorted.
        ours = self.classes.tolist()
        theirs = np.asarray(getattr(estimator, "classes_", ours)).tolist()
        if set(theirs) != set(ours):
            raise PredictionError(f"classes_ is {listed(theirs)}; expected {listed(ours)}.")
        return output[:, [theirs.index(label) for label in ours]]

    def _with_all_columns(self, output: Array, method: str) -> Array:
        return output

    def _label_columns(self, flags: Array) -> dict[str, Any]:
        return {"label": self.classes[flags.argmax(axis=1)]}

    def bootstrap(
        self,
        truth: Array,
        predictions: Predictions,
        groups: Groups,
        rng: np.random.Generator,
        metrics: Sequence[Metric] | None = None,
        score: Callable[..., dict[str, Array]] | None = None,
    ) -> pd.DataFrame:
        """A share of single bags gets the exact ends that endless draws would give."""
        table = super().bootstrap(truth, predictions, groups, rng, metrics, score)
        if groups.are_single_bags and score is None:
            for metric, hits in self._shares(truth, predictions.values):
                if len(hits):
                    table.loc[table["metric"] == metric.name, ["low", "high"]] = exact_interval(hits)
        return table

    def _shares(self, truth: Array, predicted: Array) -> Iterator[tuple[Metric, Array]]:
        """The metrics that are a share of some bags, each with the flags of those that count as hits."""
        yield ACCURACY, np.asarray((truth == predicted).all(axis=1))
        if self.positive is not None:
            has_class, is_called = truth[:, self.positive], predicted[:, self.positive]
            yield SENSITIVITY, is_called[has_class]
            yield SPECIFICITY, ~is_called[~has_class]

    def unseen_bags(
        self, truth: Array, predictions: Predictions, groups: Groups, metrics: Sequence[Metric]
    ) -> Iterator[UnseenBag]:
        """One that is right and one that is wrong, of the rarest positive and the rarest other class."""
        assert predictions.scores is not None
        by_group, is_positive = groups.sum(truth), self.is_positive
        one_hot = np.eye(len(self.names), dtype=bool)
        rarest: dict[bool, int] = {}
        for k in np.argsort(np.count_nonzero(by_group, axis=0), kind="stable"):
            if by_group[:, k].any():
                rarest.setdefault(is_positive[k], k)
        for k in rarest.values():
            mistaken_for = max((j for j in range(len(one_hot)) if j != k), key=lambda j: is_positive[j])
            wrong = _certain(one_hot[mistaken_for], _misleading_scores(truth, predictions.scores, k))
            for predicted in (_certain(one_hot[k]), wrong):
                yield UnseenBag(one_hot[k], predicted, typical_size(by_group[:, k]), metrics)

    def one_bag(self, metric: Metric, truth: Array, n_test: float) -> float:
        """The sum of the bags' squared weights."""
        if not metric.weighs_classes_alike:
            return 1 / n_test
        class_sizes = np.maximum(truth.mean(axis=0) * n_test, 1)
        return float(np.mean(1 / class_sizes)) / len(class_sizes)


class Binary(Multiclass):
    """Two classes, of which one is always the positive."""

    @classmethod
    def fits(cls, targets: ClassTargets) -> bool:
        return len(targets.classes) == 2

    @classmethod
    def of(cls, targets: ClassTargets, is_trained_on: Array) -> Self:
        task = super().of(targets, is_trained_on)
        return replace(task, positive=default_positive(task.names, targets.values[is_trained_on].sum(axis=0)))

    @property
    def column_order(self) -> list[int]:
        """The positive class first."""
        return [1, 0] if self.positive == 1 else [0, 1]

    def _with_all_columns(self, output: Array, method: str) -> Array:
        """A single column is that of the estimator's second class."""
        if output.ndim == 0 or output.shape[1:] not in ((), (1,)):
            return output
        first = 1 - output if method == "predict_proba" else np.zeros(len(output))
        return np.column_stack([first, output])

    def _scores(self, output: Array) -> Array:
        return per_class(output[:, 1] - output[:, 0])


class Multilabel(Classification):
    """A 0/1 matrix: a bag has any number of labels."""

    metrics = compared = (HAMMING_LOSS, ONE_ERROR, COVERAGE, RANKING_LOSS, AVERAGE_PRECISION, AUC)
    headline = AVERAGE_PRECISION

    @classmethod
    def fits(cls, targets: ClassTargets) -> bool:
        return targets.is_matrix

    @classmethod
    def of(cls, targets: ClassTargets, is_trained_on: Array) -> Self:
        return cls(tuple(targets.class_names), targets.names is not None, classes=targets.classes)

    @property
    def description(self) -> str:
        return f"{len(self.names)} labels"

    def align(self, targets: ClassTargets, *, are_listed: bool = False) -> tuple[Array, Array]:
        given, is_scored = targets.class_names, np.ones(len(self.names), bool)
        if targets.is_matrix and (targets.names is None or not self.are_named):
            if len(given) != len(self.names):
                raise InputError(
                    f"The bags have {len(given)} labels, but the model has {len(self.names)}, "
                    "and names are lacking."
                )
            return targets.truth, is_scored
        truth, positions = self._matched(targets)
        if unknown := [name for name, position in zip(given, positions, strict=True) if position is None]:
            warnings.warn(
                f"The model does not know the labels {listed(unknown)}. They are not scored.", stacklevel=1
            )
        if absent := [k for k in range(len(self.names)) if k not in positions]:
            is_scored[absent] = are_listed or not targets.is_matrix
            fate = "no bag counts as having them" if is_scored.all() else "they are not scored"
            names = listed(self.names[k] for k in absent)
            warnings.warn(f"The data does not mention the labels {names}, so {fate}.", stacklevel=1)
        return truth, is_scored

    def _flags(self, predicted: Array, n_bags: int) -> Array:
        check_shape("predict", predicted, (n_bags, len(self.names)))
        return _matches(predicted, np.array([0, 1]))[..., 1]

    def _output(self, method: str, estimator: Any, bags: Any) -> Array:
        output = getattr(estimator, method)(bags)
        if isinstance(output, list) and np.ndim(output[0]) == 2:
            output = _second_columns(output, estimator)
        values = np.asarray(output, dtype=float)
        check_shape(method, values, (len(bags), len(self.names)))
        return values

    def truth_columns(self, truth: Array) -> dict[str, Array]:
        is_untested = pd.isna(truth)
        return super().truth_columns(truth) | (
            {"untested": self.spelled(is_untested)} if is_untested.any() else {}
        )

    def _label_columns(self, flags: Array) -> dict[str, Any]:
        by_label = zip(self.columns("predicted"), flags.astype(int).T, strict=True)
        return {"label": self.spelled(flags).tolist(), **dict(by_label)}

    def unseen_bags(
        self, truth: Array, predictions: Predictions, groups: Groups, metrics: Sequence[Metric]
    ) -> Iterator[UnseenBag]:
        """It has the rarest label and any that every bag has, and is predicted all right or all wrong."""
        counts = np.nansum(truth, axis=0)
        labels = ~(truth == 0).any(axis=0)
        labels[np.where(counts > 0, counts, np.inf).argmin()] = True
        for predicted in (labels, ~labels):
            yield UnseenBag(labels, _certain(predicted), typical_size(groups.sizes), metrics)


class PartlyTested(Multilabel):
    """A label matrix with gaps. A bag may have too few known labels to rank, so each label's AUC leads."""

    headline = AUC

    @classmethod
    def fits(cls, targets: ClassTargets) -> bool:
        return targets.has_gaps


def _matches(predicted: Array, allowed: Array) -> Array:
    """Along a new last axis, which of the allowed values each predicted one is."""
    matches = predicted.astype(object)[..., None] == allowed.astype(object)
    if (unknown := ~matches.any(axis=-1)).any():
        raise PredictionError(f"predict gave {listed(predicted[unknown][:1])}; expected {listed(allowed)}.")
    return matches


def _second_columns(tables: list[Array], estimator: Any) -> Array:
    """scikit-learn gives a table of probabilities per label, of one column if the label never varied."""
    columns = [
        table[:, 1] if table.shape[1] > 1 else table[:, 0] * estimator.classes_[label][0]
        for label, table in enumerate(tables)
    ]
    return np.column_stack(columns)


def _certain(flags: Array, scores: Array | None = None) -> Predictions:
    """Of one bag, whose predicted classes have the probability 1 and by default infinite scores."""
    scores = np.where(flags, np.inf, -np.inf) if scores is None else scores
    return Predictions(flags[None], scores[None], flags[None].astype(float))


def _misleading_scores(truth: Array, scores: Array, k: int) -> Array:
    """Those of a bag of class k that looks like a clear case of the others."""
    misleading = np.zeros(truth.shape[1])
    for j, (has_class, column) in enumerate(zip(truth.T, scores.T, strict=True)):
        others, quantile = (column[~has_class], 1 - _CLEAR) if j == k else (column[has_class], _CLEAR)
        if len(others):
            clear = np.quantile(others, quantile, method="nearest")
            misleading[j] = np.nextafter(clear, -np.inf if j == k else np.inf)
    return misleading
