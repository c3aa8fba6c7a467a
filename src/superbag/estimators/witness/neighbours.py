"""For every instance, the bags of other groups that come nearest to it. Labels play no part."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags, sample
from superbag.core.groups import Groups
from superbag.core.resources import thread_map
from superbag.distances import nearest_table
from superbag.distances.geometry import squared_distances
from superbag.estimators.kernel.views import View

_MOST_NEIGHBOURS, _BAGS_PER_NEIGHBOUR = 32, 3
_CELL_SIZE, _MOST_CELLS, _MOST_COMPARED = 800, 1024, 3200
_ROWS_PER_CENTRE, _CENTRE_ROUNDS = 20, 4
_ROWS_PER_PASS = 2048


class Neighbours(NamedTuple):
    """Two (T, k) arrays, nearest first. An infinite distance marks a place that no bag fills."""

    bags: Array
    distances: Array


def nearest_bags(bags: Bags, groups: Groups, view: View, rng: np.random.Generator) -> Neighbours:
    """The smallest entries of each column of the instance-to-bag table (Eq. 2), without making the table.

    Instances are sorted into cells by k-means. Each meets only those for which its cell is the nearest or
    the next, so the time grows with the instances and not with their square. A single cell is exact.
    """
    shape = len(bags.instances), int(np.clip(len(bags) // _BAGS_PER_NEIGHBOUR, 1, _MOST_NEIGHBOURS))
    found = Neighbours(np.zeros(shape, np.min_scalar_type(len(bags))), np.full(shape, np.inf, np.float32))
    own, second = _two_nearest_cells(bags.instances, view, rng)

    def search(cell: int) -> None:
        members, compared = np.flatnonzero(own == cell), np.flatnonzero((own == cell) | (second == cell))
        compared = compared[sample(len(compared), _MOST_COMPARED)]
        present, sizes = np.unique(bags.owners[compared], return_counts=True)
        parts = Bags.from_sizes(view.in_float32(bags.instances[compared]), sizes)
        for rows in np.array_split(members, -(-len(members) // _ROWS_PER_PASS)):
            table = np.ascontiguousarray(nearest_table(view.in_float32(bags.instances[rows]), parts).T)
            table[groups.of[bags.owners[rows], None] == groups.of[present]] = np.inf
            nearest = _smallest(table, shape[1])
            found.bags[rows, : nearest.shape[1]] = present[nearest]
            found.distances[rows, : nearest.shape[1]] = np.take_along_axis(table, nearest, axis=1)

    thread_map(search, np.unique(own))
    return found


def _smallest(table: Array, count: int) -> Array:
    """The columns of each row's smallest entries, in rising order. Entries must not be negative."""
    # Such floats sort as their bits do, and sorting whole numbers is several times faster than argsort.
    keys = np.abs(table).view(np.uint32).astype(np.uint64) << 32 | np.arange(table.shape[1], dtype=np.uint64)
    keys.sort(axis=1)
    return keys[:, :count].astype(np.uint32)


def _two_nearest_cells(instances: Array, view: View, rng: np.random.Generator) -> tuple[Array, Array]:
    if len(instances) <= _MOST_COMPARED:
        return np.zeros(len(instances), int), np.zeros(len(instances), int)
    centres = _centres(instances, view, min(len(instances) // _CELL_SIZE, _MOST_CELLS), rng)

    def two_nearest(start: int) -> Array:
        distances = squared_distances(view.in_float32(instances[start : start + _ROWS_PER_PASS]), centres)
        nearest = distances.argmin(axis=1)
        distances[np.arange(len(nearest)), nearest] = np.inf
        return np.stack([nearest, distances.argmin(axis=1)])

    own, second = np.hstack(thread_map(two_nearest, range(0, len(instances), _ROWS_PER_PASS)))
    return own.astype(np.int16), second.astype(np.int16)


def _centres(instances: Array, view: View, count: int, rng: np.random.Generator) -> Array:
    """A few rounds of Lloyd's algorithm on a sample."""
    points = view.in_float32(instances[sample(len(instances), count * _ROWS_PER_CENTRE, rng)])
    centres = points[sample(len(points), count, rng)]
    for _ in range(_CENTRE_ROUNDS):
        cell_of = np.unique(squared_distances(points, centres).argmin(axis=1), return_inverse=True)[1]
        shares = (1 / np.bincount(cell_of)[cell_of]).astype(np.float32)
        centres = sparse.csr_array((shares, (cell_of, np.arange(len(points))))) @ points
    return centres
