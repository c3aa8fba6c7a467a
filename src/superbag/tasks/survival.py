"""A time to an event, which is censored where follow-up ended first."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.risk_sets import RiskSets
from superbag.core.survival_targets import SurvivalTargets
from superbag.metrics.base import Metric, Predictions
from superbag.metrics.bootstrap import typical_size
from superbag.metrics.survival import HARRELL_C, INTEGRATED_BRIER, TIME_DEPENDENT_AUC, UNO_C
from superbag.tasks.base import PredictionError, Task, UnseenBag, check_shape

RISK, LOW_RISK, HIGH_RISK = "risk", "low", "high"
_ENOUGH_EVENTS = 400  # held out; with these a C is known to about 0.015
_OTHER_UNIT = 5.0  # times: follow-up in months for years, or in days for weeks, is off by more


@dataclass(frozen=True, eq=False)
class Survival(Task):
    """The truth is (N, 2), a time and an event, and a model gives one column, the risk.

    Its ``scores`` are the risks less the median of the training bags', so the high-risk group is above 0.

    Attributes
    ----------
    time_name : str
        What the user calls the times, which may tell their unit.
    """

    time_name: str = "time"

    metrics = compared = (HARRELL_C, UNO_C, TIME_DEPENDENT_AUC, INTEGRATED_BRIER)
    headline = plainest = HARRELL_C
    description = "times to an event"

    @staticmethod
    def parse(y: Any, n_bags: int, names: tuple[str, ...] | None = None) -> SurvivalTargets:
        targets = SurvivalTargets.checked(y, n_bags)
        return targets if names is None else replace(targets, names=(names[0], "event"))

    @classmethod
    def named(cls, names: tuple[str, ...] | None) -> Self:
        return cls((RISK,), time_name=names[0] if names else cls.time_name)

    @classmethod
    def of(cls, targets: SurvivalTargets, is_trained_on: Array) -> Self:
        return cls.named(targets.names)

    def align(self, targets: SurvivalTargets, *, are_listed: bool = False) -> tuple[Array, Array]:
        return targets.truth, np.ones(1, bool)

    def as_numbers(self, truth: Array) -> Array:
        """Martingale residuals: the event, less the events that an average bag has in as long a time."""
        times, events = truth.T
        risk_sets = RiskSets(times, events, np.ones(len(truth)))
        return risk_sets.martingale_residuals(np.zeros(len(truth)))[:, None]

    def predict(self, estimator: Any, predicted: Any, bags: Callable[[], Any]) -> Predictions:
        """Another's estimator gives a risk, and so has no Brier score and no risk groups."""
        risks = np.asarray(predicted, dtype=float)
        check_shape("predict", risks, (len(bags()),))
        return Predictions(risks[:, None])

    def check(self, predictions: Predictions) -> None:
        if not np.isfinite(predictions.values).all():
            raise PredictionError("predict gave NaN or infinity.")

    def table(self, predictions: Predictions) -> pd.DataFrame:
        return pd.DataFrame(_risk_columns(predictions))

    def truth_columns(self, truth: Array) -> dict[str, Array]:
        return {"truth_time": truth[:, 0], "truth_event": truth[:, 1].astype(int)}

    def beside_truth(self, truth: Array, predictions: Predictions) -> dict[str, Array]:
        return self.truth_columns(truth) | _risk_columns(predictions)

    def unseen_bags(
        self, truth: Array, predictions: Predictions, groups: Groups, metrics: Sequence[Metric]
    ) -> Iterator[UnseenBag]:
        """An event at the usual time, with the highest risk or the lowest."""
        if not (had_event := truth[:, 1] == 1).any():
            return
        usual, risks = np.array([np.median(truth[had_event, 0]), 1]), predictions.values[:, 0]
        size = typical_size(groups.sum(truth[:, 1]))
        for bag, beyond in ((risks.argmax(), np.inf), (risks.argmin(), -np.inf)):
            extreme = predictions.rows(np.array([bag]))
            yield UnseenBag(
                usual, replace(extreme, values=np.nextafter(extreme.values, beyond)), size, metrics
            )

    def doubts(self, table: pd.DataFrame) -> Iterator[str]:
        if len(undefined := table["metric"][table["value"].isna()]):
            yield f"The bags have too few events to define these: {listed(undefined)}."

    def comparable(self, truth: Array, predictions: Predictions) -> tuple[Predictions, str]:
        """Curves over days say nothing of times in months. Ranks hold in any unit."""
        events = truth[truth[:, 1] == 1, 0]
        if predictions.curves is None or not len(events):
            return predictions, ""
        here, trained = np.median(events), np.median(np.unique(predictions.curves[0, :, 0]))
        if here <= _OTHER_UNIT * trained and trained <= _OTHER_UNIT * here:
            return predictions, ""
        return replace(predictions, curves=None), (
            f"The median event came at {here:.4g} here, but at {trained:.4g} in training ({self.time_name}). "
            "The times may be in another unit, so there is no Brier score. The other metrics hold in any."
        )

    def one_bag(self, metric: Metric, truth: Array, n_test: float) -> float:
        return 0.0 if metric is INTEGRATED_BRIER else 1 / n_test

    def is_enough(self, truth: Array) -> bool:
        return bool(truth[:, 1].sum() >= _ENOUGH_EVENTS)


def _risk_columns(predictions: Predictions) -> dict[str, Array]:
    columns = {RISK: predictions.values[:, 0]}
    if predictions.scores is not None:
        columns["risk_group"] = np.where(predictions.scores[:, 0] > 0, HIGH_RISK, LOW_RISK).astype(object)
    return columns
