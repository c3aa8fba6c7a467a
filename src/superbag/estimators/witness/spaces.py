"""How a witness model compares two instances: a scaling, and a kernel on the scaled instances."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.compiling import compiled
from superbag.distances.geometry import instance_spacing
from superbag.estimators.kernel.views import View

_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 2**22, 2000
_WIDTH = 0.35  # of the median squared distance between instances
_FARTHEST = 30.0  # the kernel is 1e-12 there; far smaller products turn subnormal, which is slow
_ZEROS_OF_COUNTS = 0.8  # the least share of zeros at which features that are never negative count as counts
_ALIKE_SPREADS = 3.0  # within this ratio, standardising hardly changes who is whose neighbour


@dataclass(frozen=True, eq=False)
class Space:
    """The radial kernel (1 + |x - z|^2 / (8 width))^-8, or without a width a linear one.

    The radial kernel is a rational quadratic: close to a Gaussian, and several times faster to compute.
    The linear kernel sees an instance's length as one more feature: x.z + (|x| - length)(|z| - length).
    """

    view: View
    width: float | None
    length: float

    @classmethod
    def linear(cls, view: View, rows: Array) -> Space:
        return cls(view, None, float(np.linalg.norm(view(rows), axis=1).mean()))

    @classmethod
    def radial(cls, view: View, rows: Array) -> Space:
        return cls(view, _WIDTH * instance_spacing(_one_bag(view(rows))), 0.0)

    @property
    def kind(self) -> str:
        return "linear" if self.width is None else "radial"

    def place(self, instances: Array) -> Array:
        """Instances as the points that the kernel compares."""
        points = self.view(instances)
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
    if scale == "auto" and rows.min() >= 0 and np.mean(rows == 0) >= _ZEROS_OF_COUNTS:
        # Standardising would make the rarest words the loudest, and distances between counts say little.
        return [Space.linear(View.in_one_unit("root", np.sqrt(rows), centred=False), rows)]
    view = View.fit("standard" if scale == "auto" else scale, _one_bag(rows), blocks)
    spaces = [Space.linear(view, rows), Space.radial(view, rows)]
    spreads = view.divisor[np.ptp(rows, axis=0) > 0]
    if scale == "auto" and len(spreads) and spreads.max() > _ALIKE_SPREADS * spreads.min():
        # Embeddings and principal components share a unit, and their larger spreads matter more.
        spaces.append(Space.radial(View.in_one_unit("centred", rows, centred=True), rows))
    return spaces


def _one_bag(rows: Array) -> Bags:
    return Bags.from_sizes(rows, [len(rows)])
