"""With neighbours fixed, a class's distance to bag i is <M, G_i>, where G_i is a sum of outer products.

A d x d matrix per (bag, class) would not fit in memory. These classes hold what is needed to apply G.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled


class Moments(Protocol):
    def distances(self, transform: Array) -> Array:
        """<LL', G_i> for each bag i."""

    def gradient(self, transform: Array, slopes: Array) -> Array:
        """The gradient in L of sum_i slopes_i <LL', G_i>."""


@dataclass(frozen=True, eq=False)
class FullMoments:
    """G_i = factor_i * (shared + the sum over x in bag i of x v_x'), symmetrised."""

    bags: Bags
    partners: Array
    shared: Array
    factors: Array

    def distances(self, transform: Array) -> Array:
        return self.under(transform @ transform.T)

    def gradient(self, transform: Array, slopes: Array) -> Array:
        return 2 * self.total(slopes) @ transform

    def under(self, metric: Array) -> Array:
        """<M, G_i> for each bag i, for any symmetric M."""
        per_instance = np.einsum("ij,ij->i", self.bags.instances @ metric, self.partners)
        return (
            np.add.reduceat(per_instance, self.bags.offsets[:-1]) + np.vdot(metric, self.shared)
        ) * self.factors

    def total(self, weights: Array) -> Array:
        """The sum of weights_i G_i."""
        weights = (weights * self.factors).astype(self.shared.dtype)
        per_instance = weights[self.bags.owners]
        rows = np.flatnonzero(per_instance)  # most bags violate no margin of this class
        weighted = self.partners[rows]
        weighted *= per_instance[rows, None]
        total = self.bags.instances[rows].T @ weighted + weights.sum() * self.shared
        return (total + total.T) / 2


@dataclass(frozen=True, eq=False)
class NeighbourMoments(FullMoments):
    """Those of a super-bag. ``counts`` tells how many of its instances have each x as their neighbour."""

    counts: Array


@dataclass(frozen=True, eq=False)
class DiagonalMoments:
    """The diagonal of each G_i, which is all that a diagonal metric meets."""

    diagonals: Array

    @classmethod
    def of(cls, full: FullMoments) -> DiagonalMoments:
        sums = full.bags.sum(full.bags.instances * full.partners) + np.diagonal(full.shared)
        return cls(sums * full.factors[:, None].astype(sums.dtype))

    def distances(self, transform: Array) -> Array:
        return self.diagonals @ transform**2

    def gradient(self, transform: Array, slopes: Array) -> Array:
        return 2 * transform * (slopes.astype(transform.dtype) @ self.diagonals)


@dataclass(frozen=True, eq=False)
class MomentsOfSome:
    """Moments of the bags ``rows`` out of ``count``. The others are at distance 0."""

    moments: Moments
    rows: Array
    count: int

    def distances(self, transform: Array) -> Array:
        distances = np.zeros(self.count)
        distances[self.rows] = self.moments.distances(transform)
        return distances

    def gradient(self, transform: Array, slopes: Array) -> Array:
        return self.moments.gradient(transform, slopes[self.rows])


def class_to_bag_moments(probes: Array, bags: Bags, neighbours: Array, factors: Array) -> NeighbourMoments:
    """G_i = sum_j (s_j - x_ij)(s_j - x_ij)', where x_ij is row ``neighbours[i, j]`` of the instances.

    Expanding the square and grouping by x gives v_x = (count of s_j that chose x) x - 2 (their sum).
    """
    partners, counts = _partners(probes, bags.instances, bags.offsets, neighbours)
    return NeighbourMoments(bags, partners, probes.T @ probes, factors, counts)


@compiled(fastmath=True)
def _partners(probes: Array, instances: Array, offsets: Array, neighbours: Array) -> tuple[Array, Array]:
    counts = np.zeros(len(instances), np.int64)
    favourites = np.empty(len(neighbours), np.int64)
    for bag in range(len(neighbours)):
        for row in neighbours[bag]:
            counts[row] += 1
        favourites[bag] = offsets[bag] + counts[offsets[bag] : offsets[bag + 1]].argmax()
    # The most chosen instance of a bag gets its sum by subtraction, which saves most of the additions.
    sums = np.zeros_like(instances)
    for start in range(0, len(probes), 128):  # these probes stay in the cache
        for bag in range(len(neighbours)):
            for j in range(start, min(start + 128, len(probes))):
                if neighbours[bag, j] != favourites[bag]:
                    target, probe = sums[neighbours[bag, j]], probes[j]
                    for column in range(len(probe)):
                        target[column] += probe[column]
    total = probes.sum(axis=0)
    for bag in range(len(neighbours)):
        sums[favourites[bag]] = total - sums[offsets[bag] : offsets[bag + 1]].sum(axis=0)
    for row in range(len(sums)):
        for column in range(sums.shape[1]):
            sums[row, column] = counts[row] * instances[row, column] - 2 * sums[row, column]
    return sums, counts
