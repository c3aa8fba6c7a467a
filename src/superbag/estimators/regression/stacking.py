"""From several learners' held-out predictions to one weighted sum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from superbag.core.bags import Array, Bags
from superbag.estimators.kernel.blending import trust_in
from superbag.estimators.regression.base import Predictor
from superbag.solvers.ridge import Rows

_SHRINKAGE = 10.0  # a weight is expected to be about 0.3, so that learners that are alike share theirs
_FOLDS = 10
_LEAST_ERROR = 1e-9


class WeightedSum(NamedTuple):
    """Without predictors it is a constant."""

    intercept: float
    weights: Sequence[float] = ()
    predictors: Sequence[Predictor] = ()

    def __call__(self, bags: Bags) -> Array:
        total = np.full(len(bags), self.intercept)
        for weight, predictor in zip(self.weights, self.predictors, strict=True):
            total += weight * np.ravel(predictor(bags))
        return total


def stack(held_out: Array, target: Array, rows: Rows, rng: np.random.Generator) -> tuple[Array, Array]:
    """A weight for each column of (N, M) ``held_out``, and each bag's sum under weights that lacked it."""
    # Bags of one group say less than as many independent ones.
    redundancy = rows.groups.redundancy(held_out.mean(axis=1, keepdims=True), target[:, None], rows.weights)
    evidence = rows.weights / redundancy
    folds, blended = rows.groups.shuffle(_FOLDS, rng), np.zeros(len(target))
    for fold in np.unique(folds):
        rest = folds != fold
        blended[~rest] = held_out[~rest] @ stacking_weights(held_out[rest], target[rest], evidence[rest])
    return stacking_weights(held_out, target, evidence), blended


def stacking_weights(held_out: Array, target: Array, evidence: Array) -> Array:
    """The w >= 0 that minimises |target - held_out w|² / s² + 10 |w|² (Breiman, 1996), times its trust.

    s² is the best learner's mean squared error. The target has the mean 0, so weights of 0 predict its mean.
    They are drawn back to that if they beat it by little more than chance does.
    """

    def error_of(predictions: Array) -> float:
        return max(float(np.average((predictions - target) ** 2, weights=evidence)), _LEAST_ERROR)

    penalty = np.sqrt(_SHRINKAGE * min(map(error_of, held_out.T))) * np.eye(held_out.shape[1])
    roots = np.sqrt(evidence)
    weights = nnls(
        np.vstack([roots[:, None] * held_out, penalty]), np.pad(roots * target, (0, len(penalty)))
    )[0]
    gain = evidence.sum() * np.log(error_of(np.zeros(len(target))) / error_of(held_out @ weights)) / 2
    return trust_in(gain) * weights
