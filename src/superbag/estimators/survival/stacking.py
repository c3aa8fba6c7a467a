"""From several learners' held-out scores to one risk, by Cox's partial likelihood."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from superbag.core.bags import Array
from superbag.core.risk_sets import RiskSets
from superbag.estimators.kernel.blending import LEAST_WEIGHT, trust_in
from superbag.estimators.survival.base import FollowedBags
from superbag.solvers.logistic import descend

_TEMPERATURE = 2.5  # of the log-likelihoods; held-out scores of few events are too noisy to pick one learner
_SLOPE_PENALTY = 1.0  # on a log hazard ratio per standard deviation
_TOWARD_AVERAGE = 100.0  # the penalty on leaving the average, so that only many events can
_LEAST_SPREAD = 1e-6


def cox_weights(held_out: Array, favour: Array, train: FollowedBags, known: Array) -> Array:
    """A weight of at least 0 for each column of (N, M) ``held_out``, whose sum adds to the ``known`` risks.

    The learners are first averaged, each by its ``favour`` and by how well it does alone. Learners that see
    different things can then gain weight together. A sum that beats chance by little is drawn back to 0.
    """
    spreads = held_out.std(axis=0)
    units = np.where(spreads > _LEAST_SPREAD, spreads, np.inf)
    scores, residuals = held_out / units, train.risk_sets().martingale_residuals(known)
    # Bags of one group say less than as many independent ones.
    redundancy = train.groups.redundancy(
        scores.mean(axis=1, keepdims=True), residuals[:, None], train.weights
    )
    risk_sets = train.risk_sets(train.weights / redundancy)

    def slope_and_gain(column: Array) -> tuple[float, float]:
        slopes, gain = _fit(risk_sets, known, column[:, None], np.zeros(1), _SLOPE_PENALTY)
        return float(slopes[0]), gain

    gains = np.array([slope_and_gain(column)[1] for column in scores.T])
    shares = softmax(np.log(favour) + gains / _TEMPERATURE)
    weights, gain = _fit(
        risk_sets, known, scores, shares * slope_and_gain(scores @ shares)[0], _TOWARD_AVERAGE
    )
    weights = trust_in(gain) * weights + LEAST_WEIGHT * shares  # the ranking stays, however little is known
    return np.where(weights > LEAST_WEIGHT * weights.max(), weights, 0) / units


def _fit(
    risk_sets: RiskSets, known: Array, scores: Array, centre: Array, penalty: float
) -> tuple[Array, float]:
    """The w >= 0 that minimises Cox's loss + penalty |w - centre|² / 2, and what it gains over w = 0."""

    def objective(weights: Array) -> tuple[float, Array]:
        loss, gradient = risk_sets.loss(known + scores @ weights)
        pull = penalty * (weights - centre)
        return loss + pull @ (weights - centre) / 2, gradient @ scores + pull

    weights, loss = descend(objective, centre, [(0, None)] * len(centre))
    return weights, risk_sets.loss(known)[0] - loss
