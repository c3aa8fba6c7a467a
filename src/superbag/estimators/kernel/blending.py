"""From several learners' held-out scores to one calibrated score."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.solvers.logistic import descend, log_loss
from superbag.solvers.ridge import Rows

_TOWARD_ZERO, _OFFSET_PENALTY = 0.1, 10.0  # penalties on the weights, and on the offset
_CHANCE_GAIN = 3.0  # the log-likelihood that the best of many tuned learners may gain on pure noise
_MOST_EXPLAINED = 0.95  # of the labels' variance; a perfect learner's gain would be infinite
_LEAST_TRUST = 0.1  # keeps the ranking
LEAST_WEIGHT = 1e-3  # of a learner that is kept for its explanations


class Caution(NamedTuple):
    """How little a blend believes its held-out scores."""

    least_share: float = 0.25  # of the best learner's gain; one that gains less is left out
    toward_equal: float = 1.0  # the penalty on unequal weights
    chance_gain: float = _CHANCE_GAIN  # up to this, a blend is drawn back to the class frequencies


AMONG_RELATIVES = Caution()
# Most blocks say little on any one problem. Being unrelated, they also give chance more tries.
AMONG_BLOCKS = Caution(least_share=0.5, chance_gain=5.5)
_AMONG_FAMILIES = Caution(toward_equal=0.3, chance_gain=AMONG_BLOCKS.chance_gain)


def calibrated_blend(
    held_out: Sequence[Array], Y: Array, independent: bool, rows: Rows, caution: Caution = AMONG_RELATIVES
) -> tuple[Array, Array]:
    """A weight per learner and an offset per label: :func:`blend`, then :func:`_tempered`.

    A learner far behind the best is left out. Shrinking its weight toward the others' would blunt them.
    """
    evidence = rows.weights / rows.groups.redundancy(np.mean(held_out, axis=0), Y, rows.weights)
    gains = np.array([_linear_gain(scores, Y, evidence) for scores in held_out]) + _CHANCE_GAIN
    is_kept = gains >= caution.least_share * gains.max()
    problem = list(compress(held_out, is_kept)), Y, independent, evidence
    weights = np.zeros(len(held_out))
    raw_weights, raw_offset = blend(*problem, caution.toward_equal)
    weights[is_kept], offset = _tempered(raw_weights, raw_offset, *problem, caution.chance_gain)
    return weights, offset


def blend_by_family(
    held_out: Sequence[Array], family_sizes: Sequence[int], Y: Array, independent: bool, rows: Rows
) -> tuple[Array, Array]:
    """:func:`calibrated_blend` within each run of related learners, and then among those families.

    Weights are shrunk toward each other, so in one blend a large family would outvote a small one.
    """
    families = np.split(np.array(held_out), np.cumsum(family_sizes)[:-1])
    shares = [blend_shares(list(family), Y, independent, rows) for family in families]
    joint = [np.tensordot(share, family, 1) for share, family in zip(shares, families, strict=True)]
    weights, offset = calibrated_blend(joint, Y, independent, rows, _AMONG_FAMILIES)
    return np.concatenate(shares) * np.repeat(weights, family_sizes), offset


def blend_shares(
    held_out: Sequence[Array], Y: Array, independent: bool, rows: Rows, caution: Caution = AMONG_RELATIVES
) -> Array:
    """The weights of :func:`calibrated_blend`, scaled to add up to 1."""
    weights = calibrated_blend(held_out, Y, independent, rows, caution)[0]
    return weights / weights.sum() if weights.any() else np.full(len(held_out), 1 / len(held_out))


def _linear_gain(scores: Array, Y: Array, evidence: Array) -> float:
    """The log-likelihood that a rising line in the scores gains over none: -n log(1 - r^2) / 2."""
    scores, labels = (values - np.average(values, axis=0, weights=evidence) for values in (scores, Y))
    covariance, of_scores, of_labels = (
        evidence @ np.sum(products, axis=1) for products in (scores * labels, scores**2, labels**2)
    )
    if covariance <= 0:
        return 0.0
    explained = min(covariance**2 / (of_scores * of_labels), _MOST_EXPLAINED)
    return float(-evidence.sum() * np.log1p(-explained) / 2)


def blend(
    held_out: Sequence[Array],
    Y: Array,
    independent: bool,
    evidence: Array | None = None,
    toward_equal: float = AMONG_RELATIVES.toward_equal,
) -> tuple[Array, float]:
    """Non-negative weights and an offset that turn the learners' scores into logits, by the least log loss.

    All labels share them, so that a rare label is calibrated by the common ones. ``independent`` labels
    get a sigmoid each; otherwise the classes share a softmax. The weights are shrunk toward each other.
    ``evidence`` is how much each bag counts against that shrinkage.
    """
    scores, count = np.array(held_out, dtype=float), len(held_out)

    def objective(point: Array) -> tuple[float, Array]:
        weights, offset = point[:-1], point[-1]
        loss, residual = log_loss(np.tensordot(weights, scores, 1) + offset, Y, independent, evidence)
        pull = np.append(
            toward_equal * (weights - weights.mean()) + _TOWARD_ZERO * weights.sum(),
            _OFFSET_PENALTY * offset,
        )
        gradient = np.append(np.tensordot(scores, residual, 2), residual.sum()) + pull
        return (loss + pull @ point / 2) / len(Y), gradient / len(Y)

    bounds = [(0, None)] * count + [(None, None)]
    point, _ = descend(objective, np.append(np.full(count, 2 / count), 0), bounds)
    return point[:-1], float(point[-1])


def _tempered(
    weights: Array,
    offset: float,
    held_out: Sequence[Array],
    Y: Array,
    independent: bool,
    evidence: Array,
    chance_gain: float,
) -> tuple[Array, Array]:
    """The blend, drawn back to the class frequencies if it beats them by little more than chance does.

    The learners were tuned and weighed on these same scores, which flatters them where bags are few.
    """
    base = _base_logits(Y, independent, evidence)
    logits = np.tensordot(weights, np.array(held_out), 1) + offset
    base_loss = log_loss(np.broadcast_to(base, Y.shape), Y, independent, evidence)[0]
    gain = base_loss - log_loss(logits, Y, independent, evidence)[0]
    trust = trust_in(gain, chance_gain)
    return trust * weights, trust * offset + (1 - trust) * base


def trust_in(gain: float, chance_gain: float = _CHANCE_GAIN) -> float:
    """The factor on the weights of a blend that gains so much log-likelihood over knowing nothing."""
    return max(1 - (chance_gain / max(gain, chance_gain)) ** 2, _LEAST_TRUST)


def _base_logits(Y: Array, independent: bool, evidence: Array) -> Array:
    """The logits of the class frequencies, each shrunk toward even shares by its standard error."""
    count, even = evidence.sum(), 1 / 2 if independent else 1 / Y.shape[1]
    frequencies = (evidence @ Y + even) / (count + 1)
    squared_errors = (frequencies - even) ** 2 * count / (even * (1 - even))
    frequencies -= (frequencies - even) / np.maximum(squared_errors, 1) ** 2
    return np.log(frequencies / (1 - frequencies) if independent else frequencies)
