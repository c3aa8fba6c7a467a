"""Distances between plain points, by way of the instance-to-bag kernel."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.distances import nearest_table, typical_distance


def in_float64(bags: Bags) -> Bags:
    """Bags whose distances round too little for a tie, or a score, to depend on the other bags."""
    return bags.with_instances(np.asarray(bags.instances, dtype=np.float64))


def squared_distances(first: Array, second: Array) -> Array:
    """(len(first), len(second)). A row does not depend on the other rows of ``first``."""
    return nearest_table(second, Bags(first, np.arange(len(first) + 1)))


def instance_spacing(bags: Bags) -> float:
    """The median squared distance between unequal instances: the unit of widths and scales."""
    points = bags.instances[sample(len(bags.instances), 512)].astype(np.float64)
    return typical_distance(squared_distances(points, points))


def gaussian(distances: Array, width: float) -> Array:
    """``exp(-distances / width)``, kept clear of subnormal numbers, which slow down every later product."""
    exponents = distances * (-1 / width)
    return np.exp(np.maximum(exponents, -30, out=exponents), out=exponents)
