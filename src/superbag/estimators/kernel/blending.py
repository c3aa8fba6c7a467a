"""From several learners' held-out scores to one calibrated score."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from superbag.core.bags import Array
from superbag.estimators.class_to_bag.decision import log_loss

_TOWARD_EQUAL, _TOWARD_ZERO, _SHIFT_PENALTY = 1.0, 0.1, 10.0


def blend(held_out: Sequence[Array], Y: Array, independent: bool) -> tuple[Array, float]:
    """Non-negative weights and a shift that turn the learners' scores into logits, by the least log loss.

    All labels share them, so that a rare label is calibrated by the common ones. ``independent`` labels
    get a sigmoid each; otherwise the classes share a softmax. The weights are shrunk toward each other.
    """
    scores, count = np.array(held_out, dtype=float), len(held_out)

    def objective(point: Array) -> tuple[float, Array]:
        weights, shift = point[:-1], point[-1]
        loss, residual = log_loss(np.tensordot(weights, scores, 1) + shift, Y, independent)
        pull = np.append(
            _TOWARD_EQUAL * (weights - weights.mean()) + _TOWARD_ZERO * weights.sum(), _SHIFT_PENALTY * shift
        )
        gradient = np.append(np.tensordot(scores, residual, 2), residual.sum()) + pull
        return (loss + pull @ point / 2) / len(Y), gradient / len(Y)

    bounds = [(0, None)] * count + [(None, None)]
    point = minimize(
        objective, np.append(np.full(count, 2 / count), 0), jac=True, method="L-BFGS-B", bounds=bounds
    ).x
    return point[:-1], float(point[-1])
