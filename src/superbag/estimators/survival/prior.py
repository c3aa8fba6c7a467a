"""The control that shows what knowing nothing of the bags scores."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array
from superbag.estimators.regression.base import Fit
from superbag.estimators.regression.stacking import WeightedSum
from superbag.estimators.survival.base import FollowedBags, SurvivalEstimator


class PriorSurvival(SurvivalEstimator):
    """Give every bag the training bags' survival curve. With covariates it is Cox's model of those alone.

    References
    ----------
    Aalen. Nonparametric Inference for a Family of Counting Processes. Annals of Statistics, 1978.

    Examples
    --------
    >>> model = PriorSurvival().fit([[[0]], [[1]], [[2]]], [[1, 1], [2, 1], [3, 0]])
    >>> model.predict_survival([[[0]]], [0, 1]).round(2).tolist()
    [[1.0, 0.72]]
    """

    _streams = _takes_covariates = True

    def _fit(self, train: FollowedBags, known: Array, rng: np.random.Generator) -> Fit:
        return Fit(WeightedSum(0.0), np.zeros(len(train.bags)))
