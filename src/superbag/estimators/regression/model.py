"""A scaler and a regressor as one model."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData, truth_for
from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.tasks import REGRESSION
from superbag.estimators.model import BagModel
from superbag.estimators.regression.base import COVERAGE, check_coverage
from superbag.metrics import r2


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

    _task: ClassVar[str] = REGRESSION

    def _recipe_from(self, data: BagData) -> dict[str, Any] | None:
        recipe = super()._recipe_from(data)
        return recipe and recipe | {"task": REGRESSION}

    def _targets(self, y: Any, n_bags: int) -> ContinuousTargets:
        return ContinuousTargets.checked(y, n_bags)

    @property
    def _output_names(self) -> list[str]:
        return list(self.label_names_ or map(str, range(len(self[-1]._models))))

    @property
    def _positive(self) -> None:
        return None

    @property
    def _column_order(self) -> list[int]:
        return list(range(len(self._output_names)))

    def _columns(self, word: str) -> list[str]:
        """The names of a table's columns, one for each target."""
        names = self._output_names
        return [word] if len(names) == 1 else [f"{word}_{name}" for name in names]

    def set_cut(self, *, positive: Any = None, threshold: float | None = None) -> Self:
        if positive is not None or threshold is not None:
            raise InputError("positive= and threshold= are for classes, and this model predicts how much.")
        return self

    def _position_of(self, label: Any) -> int:
        if str(label) not in (names := self._output_names) or len(names) == 1:
            known = "the model has one target" if len(names) == 1 else f"the targets are {listed(names, 30)}"
            raise InputError(f"label= names {label!r}, but {known}.")
        return names.index(str(label))

    def predict_interval(self, X: BagsLike, coverage: float = COVERAGE) -> Array:
        """See :meth:`BagRegressor.predict_interval`."""
        check_coverage(coverage)
        return self[-1]._intervals(self.predict(X), coverage)

    def score(self, X: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """R², over the values that are not missing; of several targets, its mean."""
        return r2(truth_for(X, y, self.label_names_), self.predict(X), sample_weight=sample_weight)

    def score_table(self, scores: Array) -> pd.DataFrame:
        """Values of bags or instances in the column ``score``, or in ``score_<target>`` for several."""
        return pd.DataFrame(scores, columns=self._columns("score"))

    def _outputs(self, bags: Bags) -> Array:
        return self.predict(bags)

    def _table(self, scores: Array) -> pd.DataFrame:
        values = scores.reshape(len(scores), -1)
        low, high = np.moveaxis(self[-1]._intervals(values), -1, 0)
        names = zip(*map(self._columns, ("prediction", "low", "high")), strict=True)
        figures = np.stack([values, low, high], axis=-1).reshape(len(values), -1)
        return pd.DataFrame(figures, columns=[name for triple in names for name in triple])
