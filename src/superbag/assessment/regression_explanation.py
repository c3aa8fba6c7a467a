"""Why each bag got its value: its instances, by what each would get alone."""

from __future__ import annotations

import numpy as np

from superbag.assessment.explanation import Explanation, Reason
from superbag.core.bags import Array
from superbag.estimators.regression.conformal import COVERAGE
from superbag.estimators.regression.model import RegressionModel


class RegressionExplanation(Explanation):
    """Every target is explained, or the one that ``label`` names."""

    model: RegressionModel
    score_format = ".5g"

    def _per_output(self, scores: Array) -> Array:
        return scores.reshape(len(scores), -1)

    def _predicted(self, decision: Array) -> Array:
        return np.ones(self._per_output(decision).shape, bool)

    def score_name(self, k: int) -> str:
        return self.model._columns("score")[k]

    def _target(self, k: int) -> str:
        return f"{self.model._output_names[k]} " if self.predicted.shape[1] > 1 else ""

    def training_label(self, bag: int) -> str:
        assert self.training is not None
        if self.training.data.y is None:
            return ""
        values = enumerate(np.atleast_1d(self.training.data.y[bag]))
        return "measured " + ", ".join(
            f"{self._target(k)}{value:.4g}" for k, value in values if not np.isnan(value)
        )

    def heading(self, reason: Reason) -> str:
        columns = [self.model._columns(word)[reason.k] for word in ("prediction", "low", "high")]
        value, low, high = self.predictions[columns].iloc[reason.bag]
        return f"{self._target(reason.k)}{value:.4g} ({COVERAGE:.0%} interval {low:.4g} to {high:.4g})"
