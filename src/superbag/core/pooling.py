"""One vector per bag, for learners that know nothing of bags."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled


def pool(bags: Bags) -> Array:
    """(N, 3d): the mean, the minimum and the maximum of each feature in each bag.

    >>> pool(Bags(np.array([[1.0], [5.0]]), np.array([0, 2]))).tolist()
    [[3.0, 1.0, 5.0]]
    """
    return _pool(np.asarray(bags.instances), bags.offsets)


def pool_with_shape(bags: Bags) -> Array:
    """:func:`pool`, then the same of two lengths of each instance, and the size of the bag.

    The lengths are the Euclidean one and the sum of absolute values, which for counts is their total.

    >>> pool_with_shape(Bags(np.array([[-3.0, 4.0]]), np.array([0, 1])))[0, 6:].tolist()
    [5.0, 7.0, 5.0, 7.0, 5.0, 7.0, 1.0]
    """
    lengths = bags.with_instances(_lengths(np.asarray(bags.instances)))
    return np.column_stack([pool(bags), pool(lengths), bags.sizes.astype(bags.instances.dtype)])


@compiled()
def _pool(instances: Array, offsets: Array) -> Array:
    d = instances.shape[1]
    pooled = np.empty((len(offsets) - 1, 3 * d), instances.dtype)
    for bag in range(len(pooled)):
        total, low, high = np.zeros(d), np.full(d, np.inf), np.full(d, -np.inf)
        for row in range(offsets[bag], offsets[bag + 1]):
            for column in range(d):
                value = instances[row, column]
                total[column] += value
                low[column], high[column] = min(low[column], value), max(high[column], value)
        for column in range(d):
            pooled[bag, column] = total[column] / (offsets[bag + 1] - offsets[bag])
            pooled[bag, d + column], pooled[bag, 2 * d + column] = low[column], high[column]
    return pooled


@compiled()
def _lengths(instances: Array) -> Array:
    lengths = np.empty((len(instances), 2), instances.dtype)
    for row in range(len(instances)):
        squares, total = 0.0, 0.0
        for value in instances[row]:
            squares, total = squares + np.float64(value) ** 2, total + abs(value)
        lengths[row, 0], lengths[row, 1] = np.sqrt(squares), total
    return lengths
