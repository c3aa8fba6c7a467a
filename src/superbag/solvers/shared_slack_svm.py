"""A linear SVM in which a block of rows shares one slack, as the instances of a negative bag do in MI-SVM.

For signs y and a cost c_B per block, it minimises

    |w|^2 / 2 + sum_B c_B max(0, max_{i in B} 1 - y_i w . x_i)

in the dual, where w = sum_i a_i y_i x_i, a >= 0, and a block's a add up to at most c_B. With blocks of one
row this is the dual coordinate descent of Hsieh et al. (ICML 2008). An intercept is a constant feature.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.core.compiling import compiled

_TOLERANCE = 0.1  # in units of the margin; LIBLINEAR's
_MOST_FULL_SWEEPS, _SHORT_SWEEPS = 5, 5
_SLACK = -1  # stands for the part of a block's cost that none of its rows holds
_ROUNDING = 1e-12


class Blocks(NamedTuple):
    """Block B is the feature rows ``rows[offsets[B]:offsets[B + 1]]``, with ``signs[B]`` and ``costs[B]``."""

    rows: Array
    offsets: Array
    signs: Array
    costs: Array

    @classmethod
    def of_single_rows(cls, rows: Array, signs: Array, costs: Array) -> Blocks:
        return cls(rows, np.arange(len(rows) + 1), signs, costs)


def solve(features: Array, blocks: Blocks, signed_duals: Array, rng: np.random.Generator) -> Array:
    """The weights w. ``signed_duals`` holds a y for each row of ``features``, and is improved in place.

    It may come from a problem with the same costs but other rows or signs; those rows start again from 0.
    """
    row_signs = np.zeros(len(features))
    row_signs[blocks.rows] = np.repeat(blocks.signs, np.diff(blocks.offsets))
    duals = np.maximum(signed_duals * row_signs, 0)
    weights = (duals * row_signs).astype(features.dtype) @ features
    for _ in range(_MOST_FULL_SWEEPS):
        order = rng.permutation(len(blocks.costs))
        gaps = _sweep(features, *blocks, order, False, duals, weights)
        if gaps.max() < _TOLERANCE:
            break
        # Most rows lie beyond the margin, and most blocks are settled. Short sweeps pass them by.
        unsettled = order[gaps > 0]
        for _ in range(_SHORT_SWEEPS):
            _sweep(features, *blocks, rng.permutation(unsettled), True, duals, weights)
    signed_duals[:] = duals * row_signs
    return weights


@compiled(fastmath={"reassoc", "contract"})
def _sweep(
    features: Array,
    rows: Array,
    offsets: Array,
    signs: Array,
    costs: Array,
    order: Array,
    only_support: bool,
    duals: Array,
    weights: Array,
) -> Array:
    """In each block, move dual weight from the row that needs it least to the one that needs it most.

    A row's need is its shortfall from the margin. Returns each block's gap between those two needs.
    """
    gaps = np.zeros(len(order))
    no_row = np.zeros_like(weights)
    for place, block in enumerate(order):
        taker, most, giver, least, spare = _SLACK, 0.0, _SLACK, np.inf, costs[block]
        for position in range(offsets[block], offsets[block + 1]):
            row = rows[position]
            if only_support and duals[row] == 0:
                continue
            need = 1 - signs[block] * _dot(features[row], weights)
            spare -= duals[row]
            if need > most:
                taker, most = row, need
            if duals[row] > 0 and need < least:
                giver, least = row, need
        if spare > _ROUNDING * costs[block] and least > 0:
            giver, least = _SLACK, 0.0
        if most <= least:
            continue
        gaps[place] = most - least
        gaining = no_row if taker == _SLACK else features[taker]
        losing = no_row if giver == _SLACK else features[giver]
        available = spare if giver == _SLACK else duals[giver]
        step = min(gaps[place] / max(_squared_distance(gaining, losing), _ROUNDING), available)
        if taker != _SLACK:
            duals[taker] += step
        if giver != _SLACK:
            duals[giver] -= step
        signed_step = np.float32(signs[block] * step)
        for j in range(len(weights)):
            weights[j] += signed_step * (gaining[j] - losing[j])
    return gaps


@compiled(fastmath={"reassoc", "contract"})
def _dot(first: Array, second: Array) -> float:
    total = np.float32(0)
    for j in range(len(first)):
        total += first[j] * second[j]
    return float(total)


@compiled(fastmath={"reassoc", "contract"})
def _squared_distance(first: Array, second: Array) -> float:
    total = np.float32(0)
    for j in range(len(first)):
        total += (first[j] - second[j]) * (first[j] - second[j])
    return float(total)
