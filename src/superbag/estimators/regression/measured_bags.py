"""A training set as a regressor sees it: with one target, in standard units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.lazy_bags import AnyBags
from superbag.core.training_set import TrainingSet

# Of a standard deviation. In other units a target differs by rounding, which would sway a tree's splits.
_RESOLUTION = 2.0**-20


@dataclass(frozen=True, eq=False)
class MeasuredBags(TrainingSet[ContinuousTargets]):
    """The training bags that have a value of one target. A regressor's ``_fit`` gets one.

    Attributes
    ----------
    bags : Bags
        Sorted by content.
    target : array of shape (N,)
        In standard units: a bag's value is ``centre + unit * target``.
    weights : array of shape (N,)
        How much each bag counts in a loss: about 1 for an ordinary bag.
    groups : Groups
        ``held_out(n_folds, rng)`` gives the masks of inner folds that keep each group whole.
    """

    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def build(
        cls, bags: AnyBags, values: Array, groups: Any, weights: Array, covariates: Any = None
    ) -> MeasuredBags:
        """From checked arguments of ``fit``. A bag whose value is NaN is left out."""
        weights = np.where(np.isnan(values), 0, weights)
        origin = values[weights > 0].mean()
        largest = abs(values[weights > 0] - origin).max()  # in this unit, no square overflows
        targets = ContinuousTargets(np.where(weights > 0, values - origin, 0) / largest)
        train = cls.arrange(bags, targets, groups, weights, covariates=covariates).with_copies_counted_once()
        train = cls.of(train, train.target)
        return replace(train, centre=float(origin + largest * train.centre), unit=float(largest * train.unit))

    @classmethod
    def of(cls, train: TrainingSet[Any], values: Array) -> MeasuredBags:
        """The bags of any training set, with a value for each that is to be learned."""
        mean = np.average(values, weights=train.weights)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=train.weights)) or 1.0
        standard = np.round((values - mean) / spread / _RESOLUTION) * _RESOLUTION
        return replace(cls.like(train, ContinuousTargets(standard)), centre=float(mean), unit=float(spread))

    @property
    def target(self) -> Array:
        return self.y.labels

    def mean_squared_error(self, predictions: Array) -> float:
        """Over the bags whose prediction is not NaN."""
        is_judged = ~np.isnan(predictions)
        return float(np.average((predictions - self.target)[is_judged] ** 2, weights=self.weights[is_judged]))
