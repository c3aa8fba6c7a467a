"""The parameterised class-to-bag distance that all seven methods learn a case of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import thread_map
from superbag.distances import nearest_table, typical_distance
from superbag.distances.table import least_in_bags, repeated_rows


def transform_instances(instances: Array, transform: Array) -> Array:
    """Apply L, where M = LL': a (d, r) matrix, or the (d,) diagonal of one."""
    transform = transform.astype(instances.dtype, copy=False)
    return instances * transform if transform.ndim == 1 else instances @ transform


def saturate(table: Array, width: float) -> Array:
    """``width * (1 - exp(-d / width))``: d itself for near neighbours, at most ``width`` for far ones."""
    if np.isinf(width):
        return table
    saturated = table * (-1 / width)
    np.exp(saturated, out=saturated)
    saturated -= 1
    saturated *= -width
    return saturated


@dataclass(frozen=True, eq=False)
class ClassDistance:
    """D(S_k, X) = sum_j w_jk min over x in X of (s_j - x)' M_k (s_j - x): M3I Eq. 5, ISD Eq. 4 and 13.

    Attributes
    ----------
    instances : array of shape (T, d)
        The training instances s_j.
    weights : array of shape (T, K)
        w_jk, which is 0 outside super-bag k.
    transforms : array of shape (K, d, r) or (K, d), optional
        L_k, where M_k = L_k L_k'. The identity if None.
    width : float
        Where elementary distances saturate; infinite in both papers.
    baseline : array of shape (K,), optional
        What a decision subtracts from D, where learned weights have shifted it.
    """

    instances: Array
    weights: Array
    transforms: Array | None = None
    width: float = np.inf
    baseline: Array | float = 0.0

    def members(self, k: int) -> Array:
        return self._members[k]

    @cached_property
    def _members(self) -> list[Array]:
        return [np.flatnonzero(column) for column in np.ascontiguousarray((self.weights != 0).T)]

    def elementary(self, k: int, bags: Bags) -> Array:
        """(N, m_k): Eq. 2 for super-bag k, unsaturated."""
        probes = self.instances[self.members(k)]
        if self.transforms is None:
            return nearest_table(probes, bags)
        transform = self.transforms[k]  # into the space where M_k is Euclidean
        moved = bags.with_instances(transform_instances(bags.instances, transform))
        return nearest_table(transform_instances(probes, transform), moved)

    def elementary_by_class(self, bags: Bags) -> Callable[[int], Array]:
        """``elementary`` for any class. If most instances are copies, as tokens are, each counts once."""
        if (repeats := repeated_rows(bags.instances)) is None:
            return partial(self.elementary, bags=bags)
        distinct, copies = repeats
        alone = Bags(bags.instances[distinct], np.arange(len(distinct) + 1))
        return lambda k: least_in_bags(self.elementary(k, alone), copies, bags.offsets)

    def _merged(self, distinct: Array, copies: Array) -> ClassDistance:
        """The same distance, where each distinct instance has the weight of all its copies."""
        merging = sparse.csr_array((np.ones(len(copies)), (copies, np.arange(len(copies)))))
        return replace(self, instances=self.instances[distinct], weights=merging @ self.weights)

    def __call__(self, bags: Bags) -> Array:
        """(N, K) distances; NaN for a class whose super-bag is empty."""
        if self.transforms is None:
            return from_table([self], nearest_table(self.instances, bags))[0]
        return self.under([self], bags)[0]

    def under(self, models: Sequence[ClassDistance], bags: Bags) -> Array:
        """(models, N, K) distances under models that share these super-bags and metrics."""
        if (repeats := repeated_rows(self.instances)) is not None:
            return self._merged(*repeats).under([model._merged(*repeats) for model in models], bags)
        elementary = self.elementary_by_class(bags)

        def columns(k: int) -> list[Array]:
            table = elementary(k)
            return [model._total(k, table) for model in models]

        return self._mark_empty(np.stack(thread_map(columns, range(self.weights.shape[1])), axis=-1))

    def _mark_empty(self, distances: Array) -> Array:
        return np.where(self.weights.any(axis=0), distances.astype(float), np.nan)

    def _total(self, k: int, table: Array) -> Array:
        return saturate(table, self.width) @ self.weights[self.members(k), k].astype(table.dtype)

    def background(self, k: int, owners: Array) -> Array:
        """(m_k,): the mean distance from each instance of class k to some training bags that lack the class.

        ``owners`` tells which bag each of ``instances`` came from.
        """
        bags = Bags(self.instances, np.flatnonzero(np.diff(owners, prepend=-1, append=-1)))
        has = bags.sum(self.weights[:, k]) > 0
        lacking = np.flatnonzero(~has | has.all())
        return self.elementary(k, bags[lacking[sample(len(lacking), 64)]]).mean(axis=0)

    def capped(self, bags: Bags, caps: list[Array]) -> Array:
        """(N, K) distances, where no elementary distance of class k exceeds its entry of ``caps[k]``."""
        return np.column_stack(
            [self._total(k, np.minimum(self.elementary(k, bags), cap)) for k, cap in enumerate(caps)]
        )

    def typical(self, bags: Bags) -> float:
        """The median elementary distance to a few of the bags."""
        few = bags[sample(len(bags), 64)]
        if self.transforms is None:
            return typical_distance(nearest_table(self.instances[sample(len(self.instances), 2048)], few))
        tables = thread_map(self.elementary_by_class(few), range(len(self.transforms)))
        return typical_distance(np.hstack(tables))


def from_table(models: Sequence[ClassDistance], table: Array) -> Array:
    """(models, N, K) distances of Euclidean models, given the table of their instances."""
    distances = []
    for width, alike in groupby(models, key=lambda model: model.width):
        saturated = saturate(table, width)
        distances += [
            model._mark_empty(saturated @ model.weights.astype(table.dtype, copy=False)) for model in alike
        ]
    return np.array(distances)


def mean_distance(models: Sequence[ClassDistance], bags: Bags) -> Array:
    """(N, K): D less its baseline, averaged over those of the models that have the class.

    The models share their ``instances``, so Euclidean ones share a table.
    """
    if models[0].transforms is None:
        distances = from_table(models, nearest_table(models[0].instances, bags))
    else:
        distances = np.array([model(bags) for model in models])
    return np.nanmean([each - model.baseline for each, model in zip(distances, models, strict=True)], axis=0)
