"""A scaler and a regressor as one model."""

from __future__ import annotations

from typing import Any

import pandas as pd

from superbag.core.bag_data import truth_for
from superbag.core.bags import Array, BagsLike
from superbag.estimators.model import BagModel
from superbag.estimators.regression.base import check_coverage
from superbag.metrics import r2
from superbag.tasks import REGRESSION
from superbag.tasks.regression import COVERAGE


class RegressionModel(BagModel):
    """What ``make_method(..., task="regression")`` returns: a :class:`BagModel` that predicts floats.

    Its ``prediction_table`` has the columns ``prediction``, ``low`` and ``high``, the ends of a 90%
    interval. With several targets each has its three, as in ``low_<target>``.

    Examples
    --------
    >>> from superbag import make_method
    >>> model = make_method("kernel-c2b", task="regression").fit([[[0], [x]] for x in range(30)], range(30))
    >>> list(model.prediction_table([[[0], [12]]]))
    ['prediction', 'low', 'high', 'novelty_percentile']
    """

    _usual_task = REGRESSION

    def predict_interval(self, X: BagsLike, coverage: float = COVERAGE, covariates: Any = None) -> Array:
        """See :meth:`BagRegressor.predict_interval`."""
        check_coverage(coverage)
        return self[-1]._intervals(self.predict(X, covariates), coverage)

    def score(self, X: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """R², over the values that are not missing; of several targets, its mean."""
        return r2(truth_for(X, y, self.label_names_), self.predict(X), sample_weight=sample_weight)

    def score_table(self, scores: Array) -> pd.DataFrame:
        """Values of bags or instances in the column ``score``, or in ``score_<target>`` for several."""
        return super().score_table(scores)
