"""With neighbours fixed, a class's distance to bag i is <M, G_i>, where G_i is a sum of outer products.

A d x d matrix per (bag, class) would not fit in memory. These classes hold what is needed to apply G.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled
from superbag.core.resources import require_memory

_SUMMING_COST = 10  # of adding up a pair of instances, in features
_NEWTON_SYSTEM = "Solving Eq. 7", "Use solver='quick', or the calibrated variant."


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

    def of_bags(self, chosen: Array) -> FullMoments:
        partners = self.partners[self.bags.rows(chosen)]
        return FullMoments(self.bags[chosen], partners, self.shared, self.factors[chosen])

    def in_basis(self, basis: Array) -> FullMoments:
        """The moments R' G_i R."""
        bags = self.bags.with_instances(self.bags.instances @ basis)
        return FullMoments(bags, self.partners @ basis, basis.T @ self.shared @ basis, self.factors)

    def gram(self) -> Array:
        """<G_i, G_j> for each pair of bags, by the cheaper of two ways."""
        (n_instances, d), n_bags = self.partners.shape, len(self.bags)
        by_matrices = (2 * n_instances + n_bags**2 / 2) * d**2
        by_instances = 4 * n_instances**2 * (d + _SUMMING_COST)
        gram = self._gram_by_matrices() if by_matrices < by_instances else self._gram_by_instances()
        return gram * np.outer(self.factors, self.factors)

    def _gram_by_matrices(self) -> Array:
        require_memory(4 * len(self.bags) * self.shared.size, *_NEWTON_SYSTEM)
        flat = _flat_moments(self.bags.instances, self.partners, self.bags.offsets, self.shared)
        return flat @ flat.T

    def _gram_by_instances(self) -> Array:
        """<sym(x v'), sym(y w')> is ((x'y)(v'w) + (x'w)(v'y)) / 2, so no d x d matrix is formed."""
        x, v = self.bags.instances, self.partners
        require_memory(3 * 8 * len(x) ** 2, *_NEWTON_SYSTEM)
        own_parts = _sum_of_pairs(x @ x.T, v @ v.T, x @ v.T, self.bags.owners, len(self.bags))
        with_shared = self.bags.sum(np.einsum("ij,ij->i", x @ self.shared, v))
        return own_parts + np.add.outer(with_shared, with_shared) + np.vdot(self.shared, self.shared)


@compiled(fastmath=True)
def _flat_moments(instances: Array, partners: Array, offsets: Array, shared: Array) -> Array:
    """Each G_i's lower triangle as a row, scaled so that the rows' products are the matrices'."""
    d = len(shared)
    flat = np.empty((len(offsets) - 1, d * (d + 1) // 2))
    for bag in range(len(flat)):
        rows = slice(offsets[bag], offsets[bag + 1])
        moment, place = instances[rows].T @ partners[rows] + shared, 0
        for a in range(d):
            for b in range(a):
                flat[bag, place + b] = (moment[a, b] + moment[b, a]) / np.sqrt(2)
            flat[bag, place + a] = moment[a, a]
            place += a + 1
    return flat


@compiled(fastmath=True)
def _sum_of_pairs(xx: Array, vv: Array, xv: Array, owners: Array, n_bags: int) -> Array:
    totals = np.zeros((n_bags, n_bags))
    for a in range(len(owners)):
        for b in range(len(owners)):
            totals[owners[a], owners[b]] += (xx[a, b] * vv[a, b] + xv[a, b] * xv[b, a]) / 2
    return totals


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


def class_to_bag_moments(probes: Array, bags: Bags, neighbours: Array, factors: Array) -> FullMoments:
    """G_i = sum_j (s_j - x_ij)(s_j - x_ij)', where x_ij is row ``neighbours[i, j]`` of the instances.

    Expanding the square and grouping by x gives v_x = (count of s_j that chose x) x - 2 (their sum).
    """
    return FullMoments(
        bags, _partners(probes, bags.instances, bags.offsets, neighbours), probes.T @ probes, factors
    )


@compiled(fastmath=True)
def _partners(probes: Array, instances: Array, offsets: Array, neighbours: Array) -> Array:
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
    return sums
