"""A fitted witness model: it scores instances through a kernel, and a bag by its best ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.compiling import compiled
from superbag.core.resources import in_passes
from superbag.distances.table import instance_spacing
from superbag.estimators.kernel.scalings import Scaling, are_counts

MOST_POOLED = 24  # instances whose mean is a bag's score

# The radial kernel.
_WIDTH = 0.35  # of the median squared distance between instances
_FARTHEST = 30.0  # the kernel is 1e-12 there; far smaller products turn subnormal, which is slow

# Which spaces are tried, judging by a sample of the instances.
_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 2**22, 2000
_ALIKE_SPREADS = 3.0  # within this ratio, standardising hardly changes who is whose neighbour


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
        """(T, F): each fit's score of each instance."""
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


@dataclass(frozen=True, eq=False)
class Space:
    """The radial kernel (1 + |x - z|^2 / (8 width))^-8, or without a width a linear one.

    The radial kernel is a rational quadratic: close to a Gaussian, and several times faster to compute.
    The linear kernel sees an instance's length as one more feature: x.z + (|x| - length)(|z| - length).
    """

    scaling: Scaling
    width: float | None
    length: float

    @classmethod
    def linear(cls, scaling: Scaling, rows: Array) -> Space:
        return cls(scaling, None, float(np.linalg.norm(scaling(rows), axis=1).mean()))

    @classmethod
    def radial(cls, scaling: Scaling, rows: Array) -> Space:
        return cls(scaling, _WIDTH * instance_spacing(_one_bag(scaling(rows))), 0.0)

    @property
    def kind(self) -> str:
        return "linear" if self.width is None else "radial"

    def place(self, instances: Array) -> Array:
        """Instances as the points that the kernel compares."""
        points = self.scaling(instances)
        if self.width is not None:
            return points
        return np.column_stack([points, np.sqrt(np.vecdot(points, points)) - self.length])

    def points(self, instances: Array) -> Array:
        """The same in float32, which a fit works in."""
        return self.place(instances).astype(np.float32, copy=False)

    def kernel_with(self, others: Array) -> Callable[[Array], Array]:
        """A function from n points to their (n, len(others)) kernel."""
        if (width := self.width) is None:
            return lambda points: points @ others.T
        centre = others.mean(axis=0)  # or the squares would cancel far from the origin
        unit = (8 * width) ** -0.5
        moved = (others - centre) * unit
        doubled, norms = -2 * moved, np.vecdot(moved, moved)

        def kernel(points: Array) -> Array:
            points = (points - centre) * unit
            return _radial(points @ doubled.T, np.vecdot(points, points), norms)

        return kernel


@compiled(fastmath=True, error_model="numpy")
def _radial(products: Array, row_norms: Array, column_norms: Array) -> Array:
    """(1 + u)^-8 in place of ``products``, where u is their sum with both norms."""
    one, farthest = products.dtype.type(1), products.dtype.type(_FARTHEST)
    for row in range(len(products)):
        for column in range(len(column_norms)):
            value = one / min(
                max(one + products[row, column] + row_norms[row] + column_norms[column], one), farthest
            )
            value *= value
            value *= value
            products[row, column] = value * value
    return products


def spaces_for(bags: Bags, scale: str, blocks: Sequence[int] | None) -> list[Space]:
    """The spaces worth trying on these instances. Labels play no part."""
    most_rows = max(_SAMPLED_CELLS // bags.n_features, _FEWEST_SAMPLED_ROWS)
    rows = bags.instances[sample(len(bags.instances), most_rows)]
    if scale == "auto" and are_counts(rows):
        # Standardising would make the rarest words the loudest, and distances between counts say little.
        return [Space.linear(Scaling.in_one_unit("root", np.sqrt(rows), centred=False), rows)]
    scaling = Scaling.fit("standard" if scale == "auto" else scale, _one_bag(rows), blocks)
    spaces = [Space.linear(scaling, rows), Space.radial(scaling, rows)]
    spreads = scaling.divisor[np.ptp(rows, axis=0) > 0]
    if scale == "auto" and len(spreads) and spreads.max() > _ALIKE_SPREADS * spreads.min():
        # Embeddings and principal components share a unit, and their larger spreads matter more.
        spaces.append(Space.radial(Scaling.in_one_unit("centred", rows, centred=True), rows))
    return spaces


def _one_bag(rows: Array) -> Bags:
    return Bags.from_sizes(rows, [len(rows)])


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
