"""k-means on the fused kernel, and a tree over its centres."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage

from superbag.core.bags import Array, Bags
from superbag.distances.table import Quantiser


def lloyd(points: Array, centres: Array, n_iterations: int) -> Array:
    """Rounds of Lloyd's k-means algorithm. A centre that loses all its points is dropped."""
    origin = points.mean(axis=0)
    moved, centres = Bags.from_sizes(points - origin, [len(points)]), centres - origin
    for _ in range(n_iterations):
        nearest = Quantiser(centres)(moved)[1]
        sizes = np.bincount(nearest)
        shares = (1 / sizes[nearest]).astype(points.dtype)
        means = sparse.csc_array((shares, nearest, np.arange(len(points) + 1))) @ moved.instances
        centres = means[sizes > 0]
    return centres + origin


def ward_nodes(points: Array) -> Array:
    """(n - 2, n): which points lie under each inner node of Ward's tree, without its root."""
    nodes = list(np.eye(len(points), dtype=bool))
    if len(points) > 1:
        for first, second in linkage(points, "ward")[:-1, :2].astype(int):
            nodes.append(nodes[first] | nodes[second])
    return np.array(nodes)[len(points) :]
