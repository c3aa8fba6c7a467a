"""Linear SVMs with an L1 penalty, for far more features than rows.

For signs y, costs c and a penalty p, it minimises

    sum_i c_i max(0, 1 - y_i (w . x_i + b))^2 / 2 + p |w|_1

by coordinate descent (Yuan, Chang, Hsieh and Lin, JMLR 2010) on a working set of features.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.solvers.svm import Machines

_TOLERANCE = 0.02  # of the penalty: how far a slope may be from its optimal value
_MOST_ROUNDS, _SWEEPS_PER_ROUND, _NEW_FEATURES_PER_ROUND = 10, 10, 32
_MOST_HALVINGS = 20


def sparse_svm_path(
    features: Array, Y: Array, penalties: Sequence[float], costs: Array
) -> Iterator[Machines]:
    """A machine per column of ``Y`` for each of the falling ``penalties``. ``features`` is (P, N).

    A penalty is a share of the smallest one that leaves every weight at 0. A label of no row, or of every
    row, scores a constant -1 or 1.
    """
    # Centred features hardly interact with the intercept, so descent needs far fewer sweeps.
    centre = features @ (costs / costs.sum()).astype(features.dtype)
    centred = np.ascontiguousarray(features - centre[:, None])
    signs = np.ascontiguousarray(np.where(Y.T, 1.0, -1.0))
    weights = np.zeros((len(signs), len(features)))
    intercepts = signs @ costs / costs.sum()
    shortfalls = 1 - signs * intercepts[:, None]
    largest = [np.abs(_slopes(centred, *label, costs)).max() for label in zip(signs, shortfalls, strict=True)]
    is_learnable = Y.any(axis=0) & ~Y.all(axis=0) & (np.array(largest) > 0)
    for share in penalties:
        for k in np.flatnonzero(is_learnable):
            intercepts[k] += _solve(centred, signs[k], costs, share * largest[k], weights[k], shortfalls[k])
        yield Machines(weights.T.copy(), intercepts - weights @ centre)


def _slopes(features: Array, signs: Array, shortfalls: Array, costs: Array) -> Array:
    """The gradient of the loss in the weights. ``shortfalls`` is 1 - y (w . x + b)."""
    return features @ (-costs * signs * np.maximum(shortfalls, 0)).astype(features.dtype)


def _solve(
    features: Array, signs: Array, costs: Array, penalty: float, weights: Array, shortfalls: Array
) -> float:
    """Improve ``weights`` and ``shortfalls`` in place, and return the change of the intercept."""
    moved = 0.0
    for _ in range(_MOST_ROUNDS):
        slopes = _slopes(features, signs, shortfalls, costs)
        is_used = weights != 0
        violations = np.where(is_used, np.abs(slopes + penalty * np.sign(weights)), np.abs(slopes) - penalty)
        if violations.max() <= _TOLERANCE * penalty:
            break
        wanted = np.flatnonzero(~is_used & (violations > 0))
        most_wanted = wanted[np.argsort(-violations[wanted], kind="stable")[:_NEW_FEATURES_PER_ROUND]]
        working_set = np.concatenate([np.flatnonzero(is_used), most_wanted])
        moved += _sweep(features, working_set, signs, costs, float(penalty), weights, shortfalls)
    return moved


@compiled()
def _sweep(
    features: Array,
    working_set: Array,
    signs: Array,
    costs: Array,
    penalty: float,
    weights: Array,
    shortfalls: Array,
) -> float:
    constant = np.ones(len(signs), features.dtype)
    moved = 0.0
    for _ in range(_SWEEPS_PER_ROUND):
        for j in working_set:
            weights[j] += _step(features[j], weights[j], penalty, signs, costs, shortfalls)
        moved += _step(constant, 0.0, 0.0, signs, costs, shortfalls)
    return moved


@compiled(fastmath={"reassoc", "contract"})
def _step(
    feature: Array, weight: float, penalty: float, signs: Array, costs: Array, shortfalls: Array
) -> float:
    """Newton's step for one weight, halved until the objective falls. It updates ``shortfalls``."""
    slope = curvature = loss = 0.0
    for i in range(len(signs)):
        cost = costs[i] * (shortfalls[i] > 0)
        slope -= cost * signs[i] * feature[i] * shortfalls[i]
        curvature += cost * feature[i] * feature[i]
        loss += cost * shortfalls[i] * shortfalls[i] / 2
    step = -weight
    if curvature > 0:
        unpenalised = weight - slope / curvature
        step += np.sign(unpenalised) * max(abs(unpenalised) - penalty / curvature, 0.0)
    if step == 0:
        return 0.0
    for _ in range(_MOST_HALVINGS):
        new_loss = 0.0
        for i in range(len(signs)):
            shortfall = shortfalls[i] - step * signs[i] * feature[i]
            new_loss += costs[i] * (shortfall > 0) * shortfall * shortfall / 2
        if new_loss + penalty * abs(weight + step) <= loss + penalty * abs(weight):
            for i in range(len(signs)):
                shortfalls[i] -= step * signs[i] * feature[i]
            return step
        step /= 2
    return 0.0
