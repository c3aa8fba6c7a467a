"""Sentinels: numbers such as -9999 that a program wrote where a value is missing."""

from __future__ import annotations

import re

import numpy as np

from superbag.core.bags import Array, sample

_EXAMINED_ROWS, _EXAMINED_VALUES = 20_000, 200_000
_FEWEST_ROWS = 200
_FEWEST_REPEATS = 3  # in all columns together
_FEWEST_OTHER_VALUES = 5  # a column with fewer is a flag or a code, whose values may lie anywhere
_SMALLEST = 99  # a 0 or a 1 far from the rest is mostly a real absence or presence
_COMMONEST_SHARE = 0.1  # of a continuous column, at most; a jittered flag is still mostly 0
_NINES = re.compile(r"-?99+(\.9+|\.0)")
_GAP, _GAP_OF_NINES, _GAP_IF_SCALED = 20, 1, 3  # to the nearest other value, over the range of the others


def find_sentinels(instances: Array, *, may_be_scaled: bool = False) -> dict[float, list[int]]:
    """Each repeated value that lies far beyond all others of a column, and the columns in which it does.

    Scaling hides a code's size and its nines. Among continuous values its gap alone must then tell.

    >>> rows = np.arange(30.0).reshape(10, 3)
    >>> rows[:3, 1] = -9999
    >>> find_sentinels(rows)
    {-9999.0: [1]}
    """
    rows = instances[
        sample(len(instances), min(_EXAMINED_ROWS, _EXAMINED_VALUES // instances.shape[1] + _FEWEST_ROWS))
    ]
    low, high = instances.min(axis=0), instances.max(axis=0)
    is_inner = (rows > low) & (rows < high)
    inner_low = np.where(is_inner, rows, high).min(axis=0).astype(float)
    inner_high = np.where(is_inner, rows, low).max(axis=0).astype(float)
    spread = inner_high - inner_low
    found: dict[float, list[int]] = {}
    for extreme, gap in ((low, inner_low - low), (high, high - inner_high)):
        for column in np.flatnonzero((spread > 0) & (gap > _GAP_OF_NINES * spread)):
            value, ratio = extreme[column], gap[column] / spread[column]
            is_code = abs(value) >= _SMALLEST and (ratio > _GAP or _NINES.fullmatch(str(value)))
            if not (is_code or (may_be_scaled and ratio > _GAP_IF_SCALED)):
                continue
            _, counts = np.unique(rows[is_inner[:, column], column], return_counts=True)
            is_continuous = counts.max() <= _COMMONEST_SHARE * counts.sum()
            if len(counts) >= _FEWEST_OTHER_VALUES and (is_code or is_continuous):
                found.setdefault(float(value), []).append(int(column))
    return {value: columns for value, columns in found.items() if _stands_apart(instances[:, columns], value)}


def _stands_apart(columns: Array, value: float) -> bool:
    """In all rows, since a sample may miss the tail of a measurement that saturates."""
    is_value = columns == value
    others = np.ma.masked_array(columns, is_value)
    are_far = abs(others - value).min(axis=0) > abs(value - others.mean(axis=0)) / 2
    return bool(is_value.sum() >= _FEWEST_REPEATS and are_far.any())


def without_sentinels(instances: Array) -> Array:
    """With the mean of a column's other values in their place; the array itself if it has none."""
    if not (sentinels := find_sentinels(instances, may_be_scaled=True)):
        return instances
    filled = instances.copy()
    for value, columns in sentinels.items():
        filled[:, columns] = np.where(instances[:, columns] == value, np.nan, filled[:, columns])
    np.copyto(filled, np.nanmean(filled, axis=0), where=np.isnan(filled))
    return filled
