"""A scaler and a survival estimator as one model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from superbag.core.bag_data import truth_for
from superbag.core.bags import Array, BagsLike
from superbag.core.errors import InputError
from superbag.estimators.model import BagModel
from superbag.estimators.survival.base import SurvivalEstimator, check_times
from superbag.metrics import concordance
from superbag.metrics.base import Predictions
from superbag.tasks import SURVIVAL

_USUAL_QUANTILES = (0.25, 0.5, 0.75)  # of the times of the training events


class SurvivalModel(BagModel):
    """What ``make_method(..., task="survival")`` returns: a :class:`BagModel` that predicts a risk.

    Its ``prediction_table`` has the columns ``risk``, ``risk_group``, and ``survival_<time>`` for each of
    ``times_``. A bag is in the group ``high`` if its risk is above the median of the training bags'.

    Attributes
    ----------
    times_ : tuple of float
        What ``set_times`` chose; or else the quartiles of the training events' times, to two digits.

    Examples
    --------
    >>> from superbag import make_method
    >>> bags, y = [[[0], [x]] for x in range(30)], [[40 - x, 1] for x in range(30)]
    >>> model = make_method("codebook", task="survival").fit(bags, y).set_times([12, 36])
    >>> list(model.prediction_table([[[0], [12]]]))
    ['risk', 'risk_group', 'survival_12', 'survival_36', 'novelty_percentile']
    """

    _usual_task = SURVIVAL
    _times: tuple[float, ...] | None = None

    def _fit_steps(self, *arguments: Any, **params: Any) -> None:
        self._times = None
        super()._fit_steps(*arguments, **params)

    def set_times(self, times: Any = None) -> Self:
        """Choose the times of the tables, in the unit of training. A model file keeps them."""
        check_is_fitted(self)
        chosen = None if times is None else np.unique(check_times(times))
        if chosen is not None and chosen[-1] > (end := self[-1]._baseline.end):
            raise InputError(
                f"times= has {chosen[-1]:g}, but no training bag was followed beyond {end:g}. "
                "Give times up to that, in the unit of training."
            )
        self._times = None if chosen is None else tuple(chosen.tolist())
        return self

    @property
    def times_(self) -> tuple[float, ...]:
        if self._times is not None:
            return self._times
        baseline = self[-1]._baseline
        rounded = (float(f"{time:.2g}") for time in np.quantile(baseline.times, _USUAL_QUANTILES))
        return tuple(dict.fromkeys(min(time, baseline.end) for time in rounded))

    def predict_survival(self, X: BagsLike, times: Any, covariates: Any = None) -> Array:
        """(N, len(times)): each bag's probability of lasting past each time, in the unit of training."""
        times = check_times(times)
        return self[-1]._survival(self.predict(X, covariates), times)

    def score(self, X: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """Harrell's C."""
        return concordance(truth_for(X, y, None), self.predict(X), sample_weight=sample_weight)

    def table(self, predictions: Predictions) -> pd.DataFrame:
        table = super().table(predictions)
        if isinstance(self[-1], SurvivalEstimator):
            chances = self[-1]._survival(predictions.values[:, 0], np.array(self.times_))
            first = table.columns.tolist().index("risk_group") + 1
            for place, (time, column) in enumerate(zip(self.times_, chances.T, strict=True), first):
                table.insert(place, f"survival_{time:.15g}", column)
        return table
