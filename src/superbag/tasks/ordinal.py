"""Grades: classes that have an order, so that a miss by two is worse than a miss by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.files import listed
from superbag.core.grade_targets import GradeTargets
from superbag.core.groups import Groups
from superbag.metrics.base import Metric, Predictions
from superbag.metrics.bootstrap import typical_size
from superbag.metrics.classes import ACCURACY
from superbag.metrics.grades import BALANCED_ACCURACY, KAPPA, SPEARMAN
from superbag.metrics.regression import MAE
from superbag.tasks.base import PredictionError, Scored, Task, UnseenBag, check_shape
from superbag.tasks.classification import Multiclass


@dataclass(frozen=True, eq=False)
class Ordinal(Task):
    """The truth and the predicted values are one column, of positions among the rising ``classes``.

    ``scores`` are one column too, which rises with the grade. ``probabilities`` have one for each grade.
    """

    classes: Array = field(kw_only=True)

    metrics = compared = (KAPPA, SPEARMAN, MAE, ACCURACY, BALANCED_ACCURACY)
    headline = KAPPA
    plainest = MAE

    @staticmethod
    def parse(y: Any, n_bags: int, names: tuple[str, ...] | None = None) -> GradeTargets:
        return GradeTargets.checked(y, n_bags)

    @classmethod
    def with_classes(cls, classes: Array) -> Self:
        return cls(("grade",), classes=classes)

    @classmethod
    def of(cls, targets: GradeTargets, is_trained_on: Array) -> Self:
        return cls.with_classes(targets.classes)

    @property
    def description(self) -> str:
        return f"{len(self.classes)} grades"

    def align(self, targets: GradeTargets, *, are_listed: bool = False) -> tuple[Array, Array]:
        return self._steps(targets.labels), np.ones(1, bool)

    def _steps(self, labels: Array) -> Array:
        return GradeTargets.checked(labels, len(labels), self.classes.tolist()).truth

    def _grades(self, steps: Array) -> Array:
        return self.classes[steps[:, 0].astype(int)]

    def predict(self, estimator: Any, predicted: Any, bags: Callable[[], Any]) -> Predictions:
        """Another's classifier will do. With probabilities, its score is the expected grade."""
        test = bags()
        check_shape("predict", np.asarray(predicted), (len(test),))
        steps = self._steps(np.asarray(predicted))
        if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")):
            return Predictions(steps, steps)
        stated = np.asarray(estimator.predict_proba(test))
        theirs = self._steps(np.asarray(estimator.classes_))
        check_shape("predict_proba", stated, (len(test), len(theirs)))
        return Predictions(steps, stated @ theirs, stated @ (theirs == np.arange(len(self.classes))))

    def check(self, predictions: Predictions) -> None:
        if not all(np.isfinite(array).all() for array in predictions.arrays.values()):
            raise PredictionError("predict_proba gave NaN or infinity.")

    def table(self, predictions: Predictions) -> pd.DataFrame:
        return pd.DataFrame({"label": self._grades(predictions.values)} | self._number_columns(predictions))

    def truth_columns(self, truth: Array) -> dict[str, Array]:
        return {"truth": self._grades(truth)}

    def beside_truth(self, truth: Array, predictions: Predictions) -> dict[str, Array]:
        predicted = {"predicted": self._grades(predictions.values)}
        return self.truth_columns(truth) | predicted | self._number_columns(predictions)

    def _number_columns(self, predictions: Predictions) -> dict[str, Array]:
        assert predictions.scores is not None
        columns = {"score": predictions.scores[:, 0]}
        if predictions.probabilities is not None:
            titles = (f"probability_{grade}" for grade in self.classes)
            columns |= dict(zip(titles, predictions.probabilities.T, strict=True))
        return columns

    def as_classes(self, truth: Array, predictions: Predictions) -> Scored:
        """With a column for each grade, for what is shown of any classes."""
        steps = np.arange(len(self.classes))
        task = Multiclass(tuple(map(str, self.classes)), classes=self.classes)
        flags, probabilities = predictions.values == steps, predictions.probabilities
        # Nearer grades score higher, so the worst mistakes are those by the most grades.
        nearness = -abs(predictions.values - steps) + (0 if probabilities is None else probabilities / 2)
        return Scored(
            task, truth == steps, Predictions(flags, nearness, probabilities, novelty=predictions.novelty)
        )

    def unseen_bags(
        self, truth: Array, predictions: Predictions, groups: Groups, metrics: Sequence[Metric]
    ) -> Iterator[UnseenBag]:
        """One of the lowest grade or the highest, which is hit, or missed by half of the scale."""
        assert predictions.scores is not None
        lowest, highest, scores = truth.min(), truth.max(), predictions.scores
        miss, middle = max(np.ceil((highest - lowest) / 2), 1), np.median(scores)
        for true, called, score in (
            (lowest, lowest, np.nextafter(scores.min(), -np.inf)),
            (highest, highest, np.nextafter(scores.max(), np.inf)),
            (lowest, lowest + miss, middle),
            (highest, highest - miss, middle),
        ):
            made_up = Predictions(np.array([[called]]), np.array([[score]]))
            yield UnseenBag(np.array([true]), made_up, typical_size(groups.sizes), metrics)

    def doubts(self, table: pd.DataFrame) -> Iterator[str]:
        if len(undefined := table["metric"][table["value"].isna()]):
            yield f"The bags are of one grade only, so these are not defined: {listed(undefined)}."
