"""A regressor's answers on a test set, their metrics, and what casts doubt on those."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from superbag.assessment.bootstrap import Scorer, Unseen, bootstrap_summary, metrics_table, typical_size
from superbag.assessment.familiarity import on_unfamiliar_bags
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.estimators.regression.base import COVERAGE
from superbag.estimators.regression.model import RegressionModel
from superbag.experiment.folds import groups_of
from superbag.metrics.regression import errors_by_target, means_over_targets
from superbag.readers.tables.table import name_key

_SHORTFALL = (
    5  # errors have no bound, and G groups seldom show their tail: it is taken 1 + 5 / G times as far
)
_OF_RANKS = "spearman"


@dataclass(frozen=True, eq=False)
class RegressionAssessment:
    """As ``Assessment``. ``truth`` has a column for each of the model's targets, as ``values`` has."""

    model: RegressionModel
    data: BagData
    truth: ContinuousTargets
    values: Array
    intervals: Array
    n_groups: int
    predictions: pd.DataFrame
    metrics: pd.DataFrame
    cautions: list[str]

    @classmethod
    def of(cls, model: RegressionModel, data: BagData, rng: np.random.Generator) -> RegressionAssessment:
        truth, predictions = _aligned(model, data.measurements), model._predictions(model._batches(data.bags))
        values, low, high = (
            predictions.table[model._columns(word)].to_numpy() for word in ("prediction", "low", "high")
        )
        intervals, groups = np.stack([low, high], axis=-1), groups_of(data, join_copies=True)
        metrics = regression_metrics(truth, values, intervals, groups, rng)
        errors = pd.DataFrame(abs(values - truth.values)).mean(axis=1).to_numpy()
        cautions = [*on_unfamiliar_bags(predictions, data, "mae", errors), *_doubts(metrics)]
        return cls(model, data, truth, values, intervals, groups.count, predictions.table, metrics, cautions)

    @property
    def truth_columns(self) -> dict[str, Array]:
        return dict(zip(self.model._columns("truth"), self.truth.values.T, strict=True))

    @property
    def summary(self) -> str:
        return bootstrap_summary(len(self.data.bags), self.n_groups)


def _aligned(model: RegressionModel, given: ContinuousTargets) -> ContinuousTargets:
    """By the targets' names where both sides have them, and else by their order."""
    own = model._output_names
    if given.names is None or model.label_names_ is None or len(own) == given.values.shape[1] == 1:
        if given.values.shape[1] != len(own):
            raise InputError(
                f"The bags have {given.values.shape[1]} target(s), but the model has {listed(own)}. "
                "Give a column for each, which may be empty."
            )
        return ContinuousTargets(given.values, tuple(own))
    columns = {name_key(name): column for name, column in zip(given.names, given.values.T, strict=True)}
    columns |= dict(zip(given.names, given.values.T, strict=True))
    found = {name: columns.get(name, columns.get(name_key(name))) for name in own}
    if len(absent := [name for name in own if found[name] is None]) == len(own):
        raise InputError(f"The targets {listed(given.names)} are none of the model's, {listed(own)}.")
    if absent:
        warnings.warn(f"The data lacks the targets {listed(absent)}. They are not scored.", stacklevel=3)
    blank = np.full(len(given.labels), np.nan)
    return ContinuousTargets(
        np.column_stack([blank if each is None else each for each in found.values()]), tuple(own)
    )


def regression_metrics(
    truth: ContinuousTargets, values: Array, intervals: Array, groups: Groups, rng: np.random.Generator
) -> pd.DataFrame:
    """The unseen group has a large error, or an extreme value that is hit, or one that is ranked wrongly."""
    measured, errors = pd.DataFrame(truth.values), pd.DataFrame(abs(values - truth.values))
    middle, reach = measured.mean().to_numpy(), np.ptp(intervals[0], axis=-1) / 2
    stretch = 1 + _SHORTFALL / groups.count
    extreme = middle + stretch * (measured - middle).abs().max().to_numpy()
    large_error = stretch * errors.max().to_numpy()
    highest, lowest = np.nextafter(values.max(axis=0), np.inf), np.nextafter(values.min(axis=0), -np.inf)

    def unseen(true: Array, predicted: Array, centre: Array, *, of_ranks: bool) -> Unseen:
        """``centre`` is that of its interval."""
        scorer = _scorer(
            ContinuousTargets(np.vstack([truth.values, true]), truth.names),
            np.vstack([values, predicted]),
            np.vstack([intervals, np.stack([centre - reach, centre + reach], axis=-1)[None]]),
        )

        def score(weights: Array) -> dict[str, Array]:
            return {
                name: own for name, own in scorer(weights).items() if name.startswith(_OF_RANKS) == of_ranks
            }

        return Unseen(score, typical_size(groups.sizes))

    made_up = [
        unseen(middle, middle + large_error, middle + 2 * reach + large_error, of_ranks=False),
        unseen(extreme, extreme, extreme, of_ranks=False),
        unseen(extreme, lowest, extreme, of_ranks=True),
        unseen(extreme, highest, extreme, of_ranks=True),
    ]
    return metrics_table(_scorer(truth, values, intervals), made_up, groups, rng)


def _scorer(truth: ContinuousTargets, values: Array, intervals: Array) -> Scorer:
    def score(counts: Array) -> dict[str, Array]:
        by_target = errors_by_target(truth.values, values, intervals, counts)
        figures = means_over_targets(by_target)
        if len(by_target) > 1:
            for target, own in zip(truth.target_names, by_target, strict=True):
                figures |= {f"{metric}:{target}": drawn for metric, drawn in own.items()}
        return figures

    return score


def _doubts(metrics: pd.DataFrame) -> Iterator[str]:
    if len(undefined := metrics["metric"][metrics["value"].isna()]):
        yield f"The measurements are missing or all alike, so these are not defined: {listed(undefined)}."
    coverage = metrics.set_index("metric").loc["interval_coverage"]
    if coverage["high"] < COVERAGE:
        yield (
            f"The model's {COVERAGE:.0%} intervals hold only {coverage['value']:.0%} of these measurements. "
            "The bags may be unlike the training ones, or measured in other units."
        )
