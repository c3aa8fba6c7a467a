"""From several learners' held-out scores to one calibrated score."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from superbag.core.bags import Array
from superbag.solvers.logistic import descend, log_loss

_TOWARD_EQUAL, _TOWARD_ZERO, _SHIFT_PENALTY = 1.0, 0.1, 10.0
_CHANCE_GAIN = 3.0  # the log-likelihood that the best of many tuned learners may gain on pure noise
_LEAST_TRUST = 0.1  # keeps the ranking


def blend(
    held_out: Sequence[Array], Y: Array, independent: bool, evidence: Array | None = None
) -> tuple[Array, float]:
    """Non-negative weights and a shift that turn the learners' scores into logits, by the least log loss.

    All labels share them, so that a rare label is calibrated by the common ones. ``independent`` labels
    get a sigmoid each; otherwise the classes share a softmax. The weights are shrunk toward each other.
    ``evidence`` is how much each bag counts against that shrinkage.
    """
    scores, count = np.array(held_out, dtype=float), len(held_out)

    def objective(point: Array) -> tuple[float, Array]:
        weights, shift = point[:-1], point[-1]
        loss, residual = log_loss(np.tensordot(weights, scores, 1) + shift, Y, independent, evidence)
        pull = np.append(
            _TOWARD_EQUAL * (weights - weights.mean()) + _TOWARD_ZERO * weights.sum(), _SHIFT_PENALTY * shift
        )
        gradient = np.append(np.tensordot(scores, residual, 2), residual.sum()) + pull
        return (loss + pull @ point / 2) / len(Y), gradient / len(Y)

    bounds = [(0, None)] * count + [(None, None)]
    point, _ = descend(objective, np.append(np.full(count, 2 / count), 0), bounds)
    return point[:-1], float(point[-1])


def tempered(
    weights: Array, shift: float, held_out: Sequence[Array], Y: Array, independent: bool, evidence: Array
) -> tuple[Array, Array]:
    """The blend, drawn back to the class frequencies if it beats them by little more than chance does.

    The learners were tuned and weighed on these same scores, which flatters them where bags are few.
    """
    base = _base_logits(Y, independent, evidence)
    logits = np.tensordot(weights, np.array(held_out), 1) + shift
    base_loss = log_loss(np.broadcast_to(base, Y.shape), Y, independent, evidence)[0]
    gain = base_loss - log_loss(logits, Y, independent, evidence)[0]
    trust = max(1 - (_CHANCE_GAIN / max(gain, _CHANCE_GAIN)) ** 2, _LEAST_TRUST)
    return trust * weights, trust * shift + (1 - trust) * base


def _base_logits(Y: Array, independent: bool, evidence: Array) -> Array:
    """The logits of the class frequencies, each shrunk toward even shares by its standard error."""
    count, even = evidence.sum(), 1 / 2 if independent else 1 / Y.shape[1]
    frequencies = (evidence @ Y + even) / (count + 1)
    squared_errors = (frequencies - even) ** 2 * count / (even * (1 - even))
    frequencies -= (frequencies - even) / np.maximum(squared_errors, 1) ** 2
    return np.log(frequencies / (1 - frequencies) if independent else frequencies)
