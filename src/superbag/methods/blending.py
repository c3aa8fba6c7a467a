"""From several learners' held-out scores to one score, and from that to probabilities."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, nnls

from superbag.bags import Array
from superbag.methods.decision import log_loss

_PRIOR_BAGS = 10  # equal weights count as much as this many bags
_PENALTY = 0.1


def blend_weights(held_out: Sequence[Array], targets: Array) -> Array:
    """Non-negative weights that add up to 1, by least squares shrunk toward equal weights."""
    count = len(held_out)
    design = np.column_stack([(scores - targets.mean(axis=0)).ravel() for scores in held_out])
    pull = np.sqrt(_PRIOR_BAGS * np.vdot(design, design) / (count * len(targets))) or 1.0
    wanted = np.concatenate([(targets - targets.mean(axis=0)).ravel(), np.full(count, pull / count)])
    weights = nnls(np.vstack([design, pull * np.eye(count)]), wanted)[0]
    return weights / weights.sum() if weights.any() else np.full(count, 1 / count)


def fit_logit_scale(held_out: Array, Y: Array, independent: bool) -> tuple[float, float]:
    """The slope and the shift that turn scores into logits (Platt scaling).

    All labels share them, so that a rare label is calibrated by the common ones and no ranking changes.
    ``independent`` labels get a sigmoid each; otherwise the classes share a softmax.
    """

    def objective(point: Array) -> tuple[float, Array]:
        loss, residual = log_loss(point[0] * held_out + point[1], Y, independent)
        gradient = np.array([np.vdot(residual, held_out), residual.sum()])
        return (loss + _PENALTY * point @ point / 2) / len(Y), (gradient + _PENALTY * point) / len(Y)

    slope, shift = minimize(objective, [1.0, 0.0], jac=True, bounds=[(1e-3, None), (None, None)]).x
    return float(slope), float(shift)
