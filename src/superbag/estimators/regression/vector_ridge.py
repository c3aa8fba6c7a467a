"""``auto``'s kernel ridge regressions on one vector a bag: its mean instance, or its fingerprint."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from superbag.core.bags import Array, Bags, sample
from superbag.distances import typical_distance
from superbag.distances.geometry import gaussian, in_float64, squared_distances
from superbag.estimators.kernel.kernel_search import KernelSearch
from superbag.estimators.regression.base import Fit
from superbag.estimators.scaling import BagScaler
from superbag.solvers.ridge import kernel_ridge

_SHORTEST_FINGERPRINT = 64
_SHARE_OF_UNIFORM_BAGS = 0.9
_EXAMINED_BAGS = 500
_WIDTHS = (1.0, 4.0, 32.0)  # in units of the median squared distance; the widest is nearly linear
_MOST_ANCHORS = 3000
_LEAST_EIGENVALUE = 1e-7  # of the largest


class Kernel(Protocol):
    def vectors(self, bags: Bags) -> Array: ...

    def __call__(self, vectors: Array, anchors: Array) -> Array: ...


class MeanKernel(NamedTuple):
    """A Gaussian on standardised means. It suits a target that every instance adds to."""

    scaler: BagScaler
    width: float

    @classmethod
    def candidates(cls, bags: Bags) -> list[MeanKernel]:
        scaler = BagScaler("standard").fit([bags.mean(bags.instances)])
        vectors = cls(scaler, 1.0).vectors(bags[sample(len(bags), _EXAMINED_BAGS)])
        unit = typical_distance(squared_distances(vectors, vectors))
        return [cls(scaler, width * unit) for width in _WIDTHS]

    def vectors(self, bags: Bags) -> Array:
        return in_float64(self.scaler.transform([bags.mean(bags.instances)])).instances

    def __call__(self, vectors: Array, anchors: Array) -> Array:
        return gaussian(squared_distances(vectors, anchors), self.width)


class TanimotoKernel(NamedTuple):
    """sum(min(a, b)) / sum(max(a, b)), on the roots of counts (Ralaivola et al., 2005)."""

    columns: Array

    def vectors(self, bags: Bags) -> Array:
        counts = np.maximum.reduceat(bags.instances[:, self.columns], bags.offsets[:-1])
        return np.sqrt(counts.clip(0), dtype=np.float32)

    def __call__(self, vectors: Array, anchors: Array) -> Array:
        by_column, shared = np.ascontiguousarray(anchors.T), np.empty((len(vectors), len(anchors)))
        for row, vector in enumerate(vectors):
            present = np.flatnonzero(vector)  # few, in a fingerprint
            shared[row] = np.minimum(by_column[present], vector[present, None]).sum(axis=0, dtype=float)
        either = vectors.sum(axis=1, dtype=float)[:, None] + anchors.sum(axis=1, dtype=float) - shared
        return np.divide(shared, either, out=np.ones_like(shared), where=either > 0)


def fingerprint_columns(bags: Bags) -> Array:
    """Many columns of counts in which nearly every bag's instances agree; or none."""
    examined = [bags[bag] for bag in sample(len(bags), _EXAMINED_BAGS)]
    lowest, highest = (np.array([end(bag, axis=0) for bag in examined]) for end in (np.min, np.max))
    columns = np.flatnonzero(((lowest >= 0) & (lowest % 1 == 0) & (highest % 1 == 0)).all(axis=0))
    is_uniform = (lowest == highest)[:, columns].all(axis=1)
    is_fingerprint = len(columns) >= _SHORTEST_FINGERPRINT and is_uniform.mean() >= _SHARE_OF_UNIFORM_BAGS
    return columns if is_fingerprint else columns[:0]


class VectorRidge(NamedTuple):
    kernel: Kernel
    anchors: Array
    coefficients: Array
    intercept: float

    def __call__(self, bags: Bags) -> Array:
        return self.kernel(self.kernel.vectors(bags), self.anchors) @ self.coefficients + self.intercept


def fit_vector_ridge(kernels: list[Kernel], bags: Bags, search: KernelSearch) -> Fit:
    """With the best of kernels that share their vectors, on the targets and held-out bags of ``search``."""
    chosen = search.judged
    anchors = kernels[0].vectors(bags if search.is_dual else bags[chosen])
    problem = search.targets[chosen], search.strengths, search.rows(chosen), search.judge
    fits = [(kernel, kernel_ridge(kernel(anchors, anchors), *problem)) for kernel in kernels]
    kernel, ridge = min(fits, key=lambda fit: fit[1].loss)
    if not search.is_dual:
        # Nyström's features. An anchor is fitted better than a new bag is, so none is of a judged group.
        groups = search.prototypes.train.groups.of
        others = np.flatnonzero(~np.isin(groups, groups[chosen]))
        others = others if len(others) >= len(chosen) else np.arange(len(bags))  # the groups are large
        anchors = kernel.vectors(bags[others[sample(len(others), _MOST_ANCHORS)]])
        values, axes = linalg.eigh(kernel(anchors, anchors))
        is_kept = values > _LEAST_EIGENVALUE * values[-1]
        basis = axes[:, is_kept] / np.sqrt(values[is_kept])
        ridge = search.streamed(lambda part: kernel(kernel.vectors(part), anchors) @ basis, ridge, bags)
        ridge = ridge._replace(coefficients=basis @ ridge.coefficients)
    held_out = np.full(len(bags), np.nan)
    held_out[chosen] = ridge.held_out[:, 0]
    predictor = VectorRidge(kernel, anchors, ridge.coefficients[:, 0], float(ridge.intercepts[0]))
    return Fit(predictor, held_out, {"alpha": ridge.strength})
