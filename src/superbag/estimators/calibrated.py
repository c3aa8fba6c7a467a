"""Classifiers whose scores are logits, calibrated on held-out bags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from superbag.core.bags import Array, BagsLike
from superbag.estimators.bag_estimator import as_keyword
from superbag.estimators.explanation import Explainable
from superbag.estimators.kernel.blending import blend_by_family, calibrated_blend
from superbag.estimators.super_bags import SuperBags
from superbag.metrics.base import Predictions
from superbag.solvers.ridge import Rows


class CalibratedClassifier(Explainable):
    """Base class of ``kernel-c2b``, ``witness`` and ``auto``."""

    def _calibrate(
        self, train: SuperBags, judged: Array, held_out: Sequence[Array], family_sizes: Sequence[int] = ()
    ) -> tuple[Array, Array]:
        """A weight per learner and a shift per label, from the learners' scores of the ``judged`` bags."""
        rows = Rows(train.weights[judged], train.groups[judged])
        problem = train.targets[judged], self._is_independent, rows
        if family_sizes:
            return blend_by_family(held_out, family_sizes, *problem)
        return calibrated_blend(held_out, *problem)

    @property
    def _weighs_loss(self) -> bool:
        return True

    @property
    def _takes_class_weight_in_loss(self) -> bool:
        return False  # a weighted ridge ranks the bags worse, and calibrated scores need only a shift

    @property
    def _scores_are_logits(self) -> bool:
        return True

    def _column_and_sign(self, k: int) -> tuple[int, int]:
        """Where class k's score is. Two classes share one column, which is positive for the second."""
        return (0, 2 * k - 1) if self._is_binary else (k, 1)

    def predict_proba(self, bags: BagsLike, covariates: Any = None) -> Array:
        """(N, K) probabilities, calibrated on held-out scores. Rows add up to 1 unless ``y`` is a matrix."""
        return self._probabilities(self.decision_function(bags, **as_keyword(covariates)))

    def _predictions(self, outputs: Array) -> Predictions:
        return replace(super()._predictions(outputs), probabilities=self._probabilities(outputs))
