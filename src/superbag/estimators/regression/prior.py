"""The control that shows what knowing nothing scores."""

from __future__ import annotations

import numpy as np

from superbag.estimators.regression.base import BagRegressor, Fit, Predictor
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.stacking import WeightedSum


class PriorRegressor(BagRegressor):
    """Predict the training bags' weighted mean for every bag. With covariates, ridge regression on those.

    References
    ----------
    It is to bags what scikit-learn's ``DummyRegressor`` is to rows.

    Examples
    --------
    >>> PriorRegressor().fit([[[0]], [[1]], [[2]]], [1, 2, 6]).predict([[[0]]]).round(3).tolist()
    [3.0]
    """

    _streams = _takes_covariates = True

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        if train.covariates is None:
            return super()._fit_and_hold_out(train, rng)
        return Fit(WeightedSum(0.0), np.zeros(len(train.bags)))

    def _fit(self, train: MeasuredBags, rng: np.random.Generator) -> Predictor:
        return WeightedSum(float(np.average(train.target, weights=train.weights)))
