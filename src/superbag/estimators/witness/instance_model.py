"""A fitted witness model: it scores instances, and a bag by its best ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled
from superbag.core.resources import thread_map
from superbag.estimators.witness.spaces import Space

MOST_POOLED = 24  # instances whose mean is a bag's score
_CELLS_PER_PASS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 64, 4096


def in_passes(function: Callable[[Array], Array], instances: Array, width: int = 0) -> Array:
    """``function`` of the instances, in parts that fit in the cache even at ``width`` columns."""
    step = int(np.clip(_CELLS_PER_PASS // max(instances.shape[1], width), _FEWEST_ROWS, _MOST_ROWS))
    starts = range(0, len(instances), step)
    return np.concatenate(thread_map(lambda start: function(instances[start : start + step]), starts))


def expansions(space: Space, support: Array, coefficients: Array, instances: Array, dtype: type) -> Array:
    """(T, F): for each column c of ``coefficients``, f(x) = sum_s c_s k(x, s) over the ``support``."""
    support, coefficients = support.astype(dtype, copy=False), coefficients.astype(dtype)

    def placed(part: Array) -> Array:
        return space.place(part).astype(dtype, copy=False)

    if space.width is None:
        directions = support.T @ coefficients
        return in_passes(lambda part: placed(part) @ directions, instances)
    kernel = space.kernel_with(support)
    return in_passes(lambda part: kernel(placed(part)) @ coefficients, instances, len(support))


@compiled()
def top_rows(values: Array, offsets: Array, count: int) -> Array:
    """(N, count): the rows of each bag's highest values, best first; -1 where a bag has no more."""
    best = np.full((len(offsets) - 1, count), -1)
    for bag in range(len(best)):
        for row in range(offsets[bag], offsets[bag + 1]):
            place = min(row - offsets[bag], count)
            while place > 0 and values[row] > values[best[bag, place - 1]]:
                if place < count:
                    best[bag, place] = best[bag, place - 1]
                place -= 1
            if place < count:
                best[bag, place] = row
    return best


def top_mean(values: Array, offsets: Array, count: int) -> Array:
    """The mean of each bag's ``count`` highest values, or of all that it has."""
    rows = top_rows(values, offsets, count)
    return np.mean(values[rows], axis=1, where=rows >= 0, dtype=float)


@dataclass(frozen=True, eq=False)
class InstanceModel:
    """The F fits of one label in one space, one for each inner fold. They share their ``support``.

    Fit j gives an instance the evidence sum_s coefficients[s, j] k(x, s) + intercepts[j], and a bag the mean
    of its ``counts[j]`` highest. The bag's score is the mean over the fits.
    """

    space: Space
    support: Array
    origins: Array  # (S, 2): each support instance's training bag, and its place there
    coefficients: Array
    intercepts: Array
    counts: Array

    def evidence(self, instances: Array) -> Array:
        """(T, F)."""
        found = expansions(self.space, self.support, self.coefficients, instances, instances.dtype.type)
        return found + self.intercepts.astype(found.dtype)

    def pooled(self, evidence: Array, bags: Bags) -> Array:
        """(N, F): each fit's score of each bag."""
        fits = zip(evidence.T, self.counts, strict=True)
        return np.column_stack([top_mean(values, bags.offsets, int(count)) for values, count in fits])

    def influence(self, bags: Bags) -> Array:
        """(N, S): each support instance's part of the score of each bag's best instance."""
        best = top_rows(self.evidence(bags.instances).mean(axis=1), bags.offsets, 1)[:, 0]
        similarities = self.space.kernel_with(self.support)(self.space.place(bags.instances[best]))
        return similarities * self.coefficients.mean(axis=1)
