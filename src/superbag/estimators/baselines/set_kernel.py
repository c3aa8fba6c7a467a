"""The weighted Gaussian kernel between sets of instances, and SVMs on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags
from superbag.core.parameters import as_grid
from superbag.core.resources import require_memory
from superbag.core.weights import ClassWeight
from superbag.distances.table import gaussian, in_float64, instance_spacing, squared_distances
from superbag.estimators.baselines.kernel_classifier import COSTS, KernelClassifier
from superbag.estimators.super_bags import SuperBags

SET_WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125, 0.0625)
TILE = 512  # instances a side


class WeightedBags(NamedTuple):
    bags: Bags
    weights: Array  # one per instance

    def tiles(self) -> Iterator[tuple[Array, slice, sparse.csr_array]]:
        """Runs of instances, the bags that they touch, and the matrix that adds them up by weight."""
        for start in range(0, len(self.weights), TILE):
            rows = slice(start, start + TILE)
            owners = self.bags.owners[rows]
            adder = sparse.csr_array((self.weights[rows], (owners - owners[0], np.arange(len(owners)))))
            yield self.bags.instances[rows], slice(owners[0], owners[-1] + 1), adder


def _set_kernels(first: WeightedBags, second: WeightedBags, widths: Sequence[float]) -> Array:
    """(widths, first, second): the sum of w_a w_b exp(-|a - b|^2 / width) over each two bags' instances."""
    kernels = np.zeros((len(widths), len(first.bags), len(second.bags)))
    is_symmetric, second_tiles = first is second, list(second.tiles())
    for row, (points, rows, adder) in enumerate(first.tiles()):
        for column in range(row if is_symmetric else 0, len(second_tiles)):
            others, columns, other_adder = second_tiles[column]
            distances = squared_distances(points, others)
            for kernel, width in zip(kernels, widths, strict=True):
                block = other_adder @ (adder @ gaussian(distances, width)).T
                kernel[rows, columns] += block.T
                if is_symmetric and row != column:
                    kernel[columns, rows] += block
    return kernels


def _own_kernels(weighted: WeightedBags, width: float) -> Array:
    """Each bag's kernel with itself. One at a time, or a huge value in one would round the others away."""
    own = []
    for instances, weights in zip(weighted.bags, weighted.bags.split(weighted.weights), strict=True):
        if len(instances) <= TILE:
            own.append(weights @ gaussian(squared_distances(instances, instances), width) @ weights)
        else:
            alone = WeightedBags(Bags.from_sizes(instances, [len(instances)]), weights)
            own.append(_set_kernels(alone, alone, [width]).item())
    return np.array(own)


class SetKernelClassifier(KernelClassifier):
    """SVMs on the set kernel. A method says how a bag weighs its instances."""

    _normalised: ClassVar[bool] = False  # whether each bag is scaled to a kernel of 1 with itself

    def __init__(
        self,
        *,
        width: float | Sequence[float] = SET_WIDTHS,
        C: float | Sequence[float] = COSTS,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.width = width
        self.C = C
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _weights(self, bags: Bags) -> Array:
        raise NotImplementedError

    def _weighted(self, bags: Bags) -> WeightedBags:
        bags = in_float64(bags)
        return WeightedBags(bags, self._weights(bags))

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        widths, unit = as_grid(self.width), instance_spacing(train.bags)
        require_memory(8 * (len(widths) + 2) * len(train.bags) ** 2, f"{type(self).__name__}'s set kernel")
        self._train = self._weighted(train.bags)
        kernels = _set_kernels(self._train, self._train, [width * unit for width in widths])
        lengths = np.ones(kernels.shape[:2])
        if self._normalised:
            lengths = np.sqrt(kernels.diagonal(axis1=1, axis2=2))
            kernels /= lengths[:, :, None]
            kernels /= lengths[:, None, :]
        width = self._fit_machines(lambda w: kernels[widths.index(w)], train, rng)
        self._width, self._lengths = width * unit, lengths[widths.index(width)]

    def _scores(self, bags: Bags) -> Array:
        weighted = self._weighted(bags)
        kernel = _set_kernels(weighted, self._train, [self._width])[0] / self._lengths
        if self._normalised:
            kernel /= np.sqrt(_own_kernels(weighted, self._width))[:, None]
        return self._machines.scores(kernel)
