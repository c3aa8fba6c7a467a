"""Saturating similarities between bags and training instances, and the linear models on top of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.compiling import compiled
from superbag.core.pooling import pool
from superbag.distances import nearest_table, typical_distance
from superbag.distances.table import gaussian
from superbag.estimators.kernel.scalings import Scaling

_CELLS_PER_PASS = 2**24
_TYPICAL_BAGS = 64  # training bags whose mean features an explanation starts from


@dataclass(frozen=True, eq=False)
class Comparison:
    """Scaled bags beside the kept training instances, ``anchors``. Each table is computed on first use."""

    bags: Bags
    anchors: Bags

    @cached_property
    def table(self) -> Array:
        return nearest_table(self.anchors.instances, self.bags)

    @cached_property
    def pooled_distances(self) -> Array:
        pooled = pool(self.bags)
        distances = nearest_table(pool(self.anchors), Bags(pooled, np.arange(len(pooled) + 1)))
        # The root magnifies rounding at 0, where a bag meets its own copy.
        return np.sqrt(np.maximum(distances - 1e-5 * pool(self.anchors).var(axis=0).sum(), 0))

    def distances(self, form: str) -> Array:
        return self.pooled_distances if form == "pooled" else self.table

    def features(self, form: str, width: float, step: int = 1) -> Array:
        """A row per bag. A column is every ``step``-th anchor instance ("plain"), or else an anchor bag."""
        similarities = gaussian(self.distances(form)[:, ::step], width)
        if form == "pooled":
            return similarities
        if form == "plain":
            similarities /= np.sqrt(self.anchors.sizes, dtype=similarities.dtype)[self.anchors.owners[::step]]
            return similarities
        forward = _mean_by_anchor_bag(similarities, self.anchors.offsets)
        return (forward + (forward.T if self.bags is self.anchors else self._backward(width))) / 2

    def _backward(self, width: float) -> Array:
        """The mean similarity of each bag's instances to each anchor bag, in passes of bounded size."""
        totals = np.zeros((len(self.bags), len(self.anchors)), self.bags.instances.dtype)
        step = max(1, _CELLS_PER_PASS // len(self.anchors))
        for start in range(0, len(self.bags.instances), step):
            probes, owners = self.bags.instances[start : start + step], self.bags.owners[start : start + step]
            part = Bags.from_sizes(probes, np.bincount(owners - owners[0]))
            table = nearest_table(probes, self.anchors, probes_are_new=True)
            totals[owners[0] : owners[-1] + 1] += part.sum(gaussian(table, width).T)
        return totals / self.bags.sizes[:, None].astype(totals.dtype)


@compiled()
def _mean_by_anchor_bag(similarities: Array, offsets: Array) -> Array:
    means = np.empty((len(similarities), len(offsets) - 1), similarities.dtype)
    for row in range(len(similarities)):
        for bag in range(len(offsets) - 1):
            total = 0.0
            for column in range(offsets[bag], offsets[bag + 1]):
                total += similarities[row, column]
            means[row, bag] = total / (offsets[bag + 1] - offsets[bag])
    return means


class Head(NamedTuple):
    """Signed weights on one form of similarity."""

    form: str
    width: float
    coefficients: Array


@dataclass(frozen=True, eq=False)
class SimilarityModel:
    """The sum of the heads that share a scaling, and so share its tables."""

    scaling: Scaling
    anchors: Bags
    heads: tuple[Head, ...]

    def _compare(self, bags: Bags) -> Comparison:
        # Rounded as the training bags were: far from the origin, the rounding can exceed their spread.
        points = self.scaling.in_float32(bags.instances).astype(bags.instances.dtype, copy=False)
        return Comparison(bags.with_instances(points), self.anchors)

    def __call__(self, bags: Bags) -> Array:
        comparison = self._compare(bags)
        return np.sum(
            [comparison.features(form, width) @ weights for form, width, weights in self.heads], axis=0
        )

    def influence(self, bags: Bags, column: int) -> Array:
        """(N, P): each anchor instance's part of a score, less its part of a typical bag's.

        An anchor bag's part goes to its instances by how much more similar than usual they are.
        """
        comparison = self._compare(bags)
        typical = Comparison(self.anchors[sample(len(self.anchors), _TYPICAL_BAGS)], self.anchors)
        total = np.zeros(comparison.table.shape)
        for form, width, weights in self.heads:
            above_typical = comparison.features(form, width) - typical.features(form, width).mean(axis=0)
            parts = above_typical * weights[:, column]
            if form != "plain":
                reach = width if form == "symmetric" else typical_distance(typical.table)
                excess = np.maximum(
                    gaussian(comparison.table, reach) - gaussian(typical.table, reach).mean(axis=0), 1e-9
                )
                parts = (parts / self.anchors.sum(excess.T).T)[:, self.anchors.owners] * excess
            total += parts
        return total
