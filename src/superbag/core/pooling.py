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


@compiled()
def _pool(instances: Array, offsets: Array) -> Array:
    d = instances.shape[1]
    pooled = np.empty((len(offsets) - 1, 3 * d), instances.dtype)
    for bag in range(len(pooled)):
        for column in range(d):
            total, low, high = 0.0, np.inf, -np.inf
            for value in instances[offsets[bag] : offsets[bag + 1], column]:
                total, low, high = total + value, min(low, value), max(high, value)
            pooled[bag, column] = total / (offsets[bag + 1] - offsets[bag])
            pooled[bag, d + column], pooled[bag, 2 * d + column] = low, high
    return pooled
