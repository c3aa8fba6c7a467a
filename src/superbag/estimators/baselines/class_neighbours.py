"""Each instance's nearest neighbour in each class's super-bag."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags, content_keys
from superbag.core.compiling import compiled
from superbag.core.groups import Groups
from superbag.distances import nearest_rows
from superbag.distances.geometry import instance_spacing

_TIE = 1e-7  # of the typical distance
_CELLS_PER_PASS = 10_000_000
_SMOOTHING = 0.5  # bags, added to each count


@dataclass(frozen=True, eq=False)
class ClassPools:
    """The training instances by class.

    Each has one more coordinate than a query, tiny and rising with its row, so that the first of equally
    near instances wins however the distances round.
    """

    lifted: Bags
    Y: Array

    @classmethod
    def of(cls, bags: Bags, Y: Array) -> Self:
        lift = np.sqrt(np.linspace(0, _TIE * instance_spacing(bags), len(bags.instances)))
        return cls(bags.with_instances(np.column_stack([bags.instances, lift])), Y)

    def neighbours(self, bags: Bags, own: Array | None = None, groups: Groups | None = None) -> Array:
        """(K, instances) rows of the training instances.

        ``own`` says which training bag each of ``bags`` is. That bag is left out, with its group of
        training bags, and a class that has no other bag gets the row -1.
        """
        found = np.empty((self.Y.shape[1], len(bags.instances)), np.int64)
        group_of = (groups or Groups.singletons(len(self.Y))).of
        left_out = np.full(len(bags.instances), -1) if own is None else group_of[own][bags.owners]
        step = max(1, _CELLS_PER_PASS // len(self.Y))
        for start in range(0, len(bags.instances), step):
            part = slice(start, start + step)
            probes = np.pad(bags.instances[part].astype(np.float64), ((0, 0), (0, 1)))
            table, rows = nearest_rows(probes, self.lifted, probes_are_new=own is None)
            found[:, part] = _nearest_by_class(table, rows, self.Y, group_of, left_out[part])
        return found

    def support(self, bags: Bags) -> Array:
        """(N, K): the naive Bayes log-odds against the best class, from instances seen exactly in training.

        The nearest neighbour stands for a class's density. Where classes hold the very same instance, as
        with tokens, that density is the share of a class's bags that hold it.
        """
        keys, holders = self._holders
        asked = content_keys(np.ascontiguousarray(bags.instances, dtype=float))
        places = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        rows = np.flatnonzero(keys[places] == asked)
        sizes = self.Y.sum(axis=0)
        evidence = np.tile(np.log(sizes + _SMOOTHING), (len(bags), 1))
        shares = (holders[places[rows]].toarray() + _SMOOTHING) / (sizes + 2 * _SMOOTHING)
        np.add.at(evidence, bags.owners[rows], np.log(shares))
        return evidence - evidence.max(axis=1, keepdims=True)

    @cached_property
    def _holders(self) -> tuple[Array, sparse.csr_array]:
        """A rising key for each distinct training instance, and how many bags of each class hold it."""
        instances = np.ascontiguousarray(self.lifted.instances[:, :-1], dtype=float)
        keys, distinct = np.unique(content_keys(instances), return_inverse=True)
        held = sparse.csr_array((np.ones(len(distinct)), (distinct, self.lifted.owners))).sign()
        return keys, held @ sparse.csr_array(self.Y, dtype=float)

    def residuals(self, bags: Bags, rows: Array) -> Array:
        """Each instance less its neighbour in one class."""
        residuals = self.lifted.instances[rows, :-1]
        return np.subtract(bags.instances, residuals, out=residuals)

    def squared_lengths(self, bags: Bags, neighbours: Array) -> Array:
        """(instances, K): the squared lengths of the residuals."""
        return _squared_lengths(np.asarray(bags.instances), self.lifted.instances, neighbours)


@compiled()
def _nearest_by_class(table: Array, rows: Array, Y: Array, group_of: Array, left_out: Array) -> Array:
    found = np.full((Y.shape[1], table.shape[1]), -1)
    for label in range(len(found)):
        least, where = np.full(table.shape[1], np.inf), found[label]
        for bag in np.flatnonzero(Y[:, label]):
            for j in range(len(least)):
                is_nearer = (table[bag, j] < least[j]) & (left_out[j] != group_of[bag])
                where[j] = rows[bag, j] if is_nearer else where[j]
                least[j] = table[bag, j] if is_nearer else least[j]
    return found


@compiled(fastmath={"reassoc", "contract"})
def _squared_lengths(instances: Array, pool: Array, neighbours: Array) -> Array:
    lengths = np.empty((len(instances), len(neighbours)))
    for row, instance in enumerate(instances):
        for label in range(len(neighbours)):
            neighbour, total = pool[neighbours[label, row]], 0.0
            for f in range(len(instance)):
                total += (instance[f] - neighbour[f]) ** 2
            lengths[row, label] = total
    return lengths
