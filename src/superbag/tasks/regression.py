"""One number a bag or several, each predicted with an interval."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.spelling import name_key
from superbag.metrics.base import Metric, Predictions
from superbag.metrics.bootstrap import typical_size
from superbag.metrics.regression import INTERVAL_COVERAGE, INTERVAL_WIDTH, MAE, R2, RMSE, SPEARMAN
from superbag.tasks.base import PredictionError, Task, UnseenBag, check_shape

COVERAGE = 0.9  # of the intervals in tables and reports
# Errors have no bound, and G groups seldom show their tail. So it is taken 1 + 5 / G times as far.
_SHORTFALL = 5


@dataclass(frozen=True, eq=False)
class Regression(Task):
    """``is_matrix`` tells a ``y`` of the shape (N, K), even with one column, from one of (N,)."""

    is_matrix: bool = False

    compared = (R2, RMSE, MAE, SPEARMAN)
    further = (INTERVAL_COVERAGE, INTERVAL_WIDTH)
    metrics = (*compared, *further)
    headline = R2
    plainest = MAE

    @staticmethod
    def parse(y: Any, n_bags: int, names: tuple[str, ...] | None = None) -> ContinuousTargets:
        targets = ContinuousTargets.checked(y, n_bags)
        return targets if names is None else replace(targets, names=names)

    @classmethod
    def of(cls, targets: ContinuousTargets, is_trained_on: Array) -> Self:
        return cls(tuple(targets.target_names), targets.names is not None, is_matrix=targets.is_matrix)

    @property
    def description(self) -> str:
        return f"the means of {len(self.names)} targets" if self.is_matrix else "one target"

    def align(self, targets: ContinuousTargets, *, are_listed: bool = False) -> tuple[Array, Array]:
        """By order where either side lacks names. A target that the test set lacks is NaN."""
        n_given, is_scored = targets.values.shape[1], np.ones(len(self.names), bool)
        if targets.names is None or not self.are_named or len(self.names) == n_given == 1:
            if n_given != len(self.names):
                raise InputError(
                    f"The bags have {n_given} target(s), but the model has {listed(self.names)}. "
                    "Give a column for each, which may be empty."
                )
            return targets.values, is_scored
        positions = {name_key(name): k for k, name in enumerate(targets.names)}
        positions |= {name: k for k, name in enumerate(targets.names)}
        truth, absent = np.full((len(targets.labels), len(self.names)), np.nan), []
        for k, name in enumerate(self.names):
            if (position := positions.get(name, positions.get(name_key(name)))) is None:
                absent.append(name)
            else:
                truth[:, k] = targets.values[:, position]
        if len(absent) == len(self.names):
            raise InputError(
                f"The targets {listed(targets.names)} are none of the model's, {listed(self.names)}."
            )
        if absent:
            warnings.warn(f"The data lacks the targets {listed(absent)}. They are not scored.", stacklevel=1)
        return truth, is_scored

    def predict(self, estimator: Any, predicted: Any, bags: Callable[[], Any]) -> Predictions:
        """With intervals, if the estimator has ``predict_interval``."""
        test, values = bags(), np.asarray(predicted, dtype=float)
        by_column = len(test), len(self.names)
        shape = by_column if self.is_matrix else (len(test),)
        check_shape("predict", values, shape)
        if not hasattr(estimator, "predict_interval"):
            return Predictions(values.reshape(by_column))
        intervals = np.asarray(estimator.predict_interval(test), dtype=float)
        check_shape("predict_interval", intervals, (*shape, 2))
        return Predictions(values.reshape(by_column), intervals=intervals.reshape(*by_column, 2))

    def check(self, predictions: Predictions) -> None:
        for method, output in {
            "predict": predictions.values,
            "predict_interval": predictions.intervals,
        }.items():
            if output is not None and not np.isfinite(output).all():
                raise PredictionError(f"{method} gave NaN or infinity.")

    def table(self, predictions: Predictions) -> pd.DataFrame:
        return pd.DataFrame(self._by_target({"prediction": predictions.values}, predictions.intervals))

    def beside_truth(self, truth: Array, predictions: Predictions) -> dict[str, Array]:
        return self._by_target({"truth": truth, "predicted": predictions.values}, predictions.intervals)

    def _by_target(self, parts: dict[str, Array], intervals: Array | None) -> dict[str, Array]:
        """Each target's columns stand together."""
        if intervals is not None:
            parts = parts | {"low": intervals[..., 0], "high": intervals[..., 1]}
        return {
            self.columns(word)[k]: values[:, k] for k in self.column_order for word, values in parts.items()
        }

    @property
    def scores_each_column(self) -> bool:
        return len(self.names) > 1

    def unseen_bags(
        self, truth: Array, predictions: Predictions, groups: Groups, metrics: Sequence[Metric]
    ) -> Iterator[UnseenBag]:
        """It has a large error, or an extreme value that is hit, or one that is ranked wrongly."""
        values, intervals = predictions.values, predictions.intervals
        measured, errors = pd.DataFrame(truth), pd.DataFrame(abs(values - truth))
        middle, reach = (
            measured.mean().to_numpy(),
            0 if intervals is None else np.ptp(intervals[0], axis=-1) / 2,
        )
        stretch = 1 + _SHORTFALL / groups.count
        extreme = middle + stretch * (measured - middle).abs().max().to_numpy()
        large_error = stretch * errors.max().to_numpy()
        highest, lowest = np.nextafter(values.max(axis=0), np.inf), np.nextafter(values.min(axis=0), -np.inf)
        of_ranks = [metric for metric in metrics if metric is SPEARMAN]
        of_errors = [metric for metric in metrics if metric is not SPEARMAN]
        for true, predicted, centre, widened in (
            (middle, middle + large_error, middle + 2 * reach + large_error, of_errors),
            (extreme, extreme, extreme, of_errors),
            (extreme, lowest, extreme, of_ranks),
            (extreme, highest, extreme, of_ranks),
        ):
            interval = np.stack([centre - reach, centre + reach], axis=-1)
            made_up = Predictions(predicted[None], intervals=interval[None])
            yield UnseenBag(true, made_up, typical_size(groups.sizes), widened)

    def doubts(self, table: pd.DataFrame) -> Iterator[str]:
        if len(undefined := table["metric"][table["value"].isna()]):
            yield f"The measurements are missing or all alike, so these are not defined: {listed(undefined)}."
        for coverage in table[table["metric"] == INTERVAL_COVERAGE.name].itertuples():
            if coverage.high < COVERAGE:
                yield (
                    f"The model's {COVERAGE:.0%} intervals hold only {coverage.value:.0%} of these "
                    "measurements. The bags may be unlike the training ones, or measured in other units."
                )
