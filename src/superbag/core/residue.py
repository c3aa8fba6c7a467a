"""Features that vary by rounding alone, such as a total less its parts. Scaling must not magnify them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import ndtr

from superbag.core.bags import Array, Bags
from superbag.core.pooling import pool

# What rounding can leave of a zero: at most this much, and this share of the largest feature.
_LEFT_BY_FLOAT32, _LEFT_BY_FLOAT64 = (1e-3, 1e-5), (1e-10, 1e-13)
_LAST_PLACES_OF_FLOAT32, _LEAST_SHARE_EXACT = 1e-6, 0.1  # of a constant; and how often rounding hits it
_FEW_BITS, _WRITTEN_PRECISION = 8, 1e-5  # a file may hold only six digits
_FEWEST_BAGS_TO_TEST, _FALSE_FINDINGS = 20, 0.01


def residue_columns(bags: Bags, targets: Array | None) -> Array:
    """The features that are rounding residue. ``targets`` are (N, K) numbers, with NaN for a missing one.

    Size alone cannot tell, since a real feature may be in tiny units. A difference of rounded numbers has
    only a few significant bits, and that settles it. Other features of that size are residue unless they
    go with the targets.

    >>> parts = np.random.default_rng(0).random((2, 50))
    >>> rows = np.column_stack([parts[0], 1e-20 * parts[1], parts.sum(axis=0) - parts[0] - parts[1]])
    >>> residue_columns(Bags.from_sizes(rows, [50]), None).tolist()
    [2]
    """
    instances = bags.instances
    low, high = instances.min(axis=0).astype(float), instances.max(axis=0).astype(float)
    sizes, varies = np.maximum(abs(low), abs(high)), high > low

    def could_be_zero(most: float, share: float) -> Array:
        return varies & (low <= 0) & (high >= 0) & (sizes <= min(most, share * sizes.max()))

    is_residue = could_be_zero(*_LEFT_BY_FLOAT32)
    for column in np.flatnonzero(is_residue):
        is_residue[column] = _has_few_bits(instances[:, column])
    is_doubtful = varies & (high - low <= _LAST_PLACES_OF_FLOAT32 * sizes)
    for column in np.flatnonzero(is_doubtful):
        commonest = np.unique(instances[:, column], return_counts=True)[1].max()
        is_doubtful[column] = commonest >= _LEAST_SHARE_EXACT * len(instances)
    is_doubtful |= could_be_zero(*_LEFT_BY_FLOAT64) & ~is_residue
    can_test = targets is not None and len(bags) >= _FEWEST_BAGS_TO_TEST
    if can_test and is_doubtful.any() and (varies & ~is_doubtful & ~is_residue).any():
        # They stay or go together: of many real features in one unit, most are too weak to pass alone.
        doubtful = bags.with_instances(instances[:, is_doubtful])
        if not _any_goes_with(doubtful, np.asarray(targets, dtype=float)):
            is_residue |= is_doubtful
    return np.flatnonzero(is_residue)


def _has_few_bits(values: Array) -> bool:
    """Whether most values but 0 are small multiples of powers of two. Of real values, hardly any is."""
    multiples = np.frexp(values[values != 0].astype(float))[0] * 2**_FEW_BITS
    return bool(np.mean(np.isclose(multiples, np.round(multiples), rtol=_WRITTEN_PRECISION)) > 0.5)


def _any_goes_with(bags: Bags, targets: Array) -> bool:
    """Spearman's test of each bag's means and extremes against each target, with Bonferroni's correction."""
    pooled, p_values = pool(bags), []
    for target in targets.T:
        is_known = ~np.isnan(target)
        correlations = rank_correlations(target[is_known], pooled[is_known])
        p_values.extend(2 * ndtr(-abs(correlations) * np.sqrt(max(is_known.sum() - 1, 0))))
    return bool(min(p_values) * len(p_values) < _FALSE_FINDINGS)


def rank_correlations(target: Array, columns: Array) -> Array:
    """Spearman's correlation of the target with each column; 0 where either is constant."""
    ranks = pd.DataFrame(np.column_stack([target, columns])).rank().to_numpy() - (len(target) + 1) / 2
    lengths = np.maximum(np.linalg.norm(ranks, axis=0), 1)
    return np.asarray(ranks[:, 0] @ ranks[:, 1:] / (lengths[0] * lengths[1:]))
