"""Ragged bags, held as one instance array plus offsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
BagsLike: TypeAlias = Any  # whatever check_bags accepts


@dataclass(frozen=True, eq=False, repr=False)
class Bags(Sequence):
    """A sequence of ``(n_i, d)`` arrays: bag ``i`` is ``instances[offsets[i]:offsets[i + 1]]``.

    ``instances`` may be memory-mapped; a bag or a slice of bags is a view of it.

    Examples
    --------
    >>> bags = Bags(np.zeros((5, 2)), np.array([0, 2, 5]))
    >>> [bag.shape for bag in bags]
    [(2, 2), (3, 2)]
    """

    instances: Array
    offsets: Array
    feature_names: tuple[str, ...] | None = None

    @classmethod
    def from_sizes(cls, instances: Array, sizes: Any, feature_names: tuple[str, ...] | None = None) -> Bags:
        """Cut consecutive rows into bags of the given sizes."""
        return cls(instances, np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64), feature_names)

    @property
    def n_features(self) -> int:
        return self.instances.shape[1]

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> Array:
        """The bag of each instance."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"Bags({len(self)} bags, {len(self.instances)} instances, {self.n_features} features)"

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            index = range(len(self))[key]
            return self.instances[self.offsets[index] : self.offsets[index + 1]]
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            return Bags(self.instances[offsets[0] : offsets[-1]], offsets - offsets[0], self.feature_names)
        return Bags.from_sizes(self.instances[self.rows(key)], self.sizes[key], self.feature_names)

    def rows(self, chosen: Any) -> Array:
        """The rows of ``instances`` that the chosen bags (indices or a mask) hold, in that order."""
        sizes = self.sizes[chosen]
        return np.repeat(self.offsets[:-1][chosen] - (np.cumsum(sizes) - sizes), sizes) + np.arange(
            sizes.sum()
        )

    def with_instances(self, instances: Array) -> Bags:
        """The same grouping over other features."""
        return Bags(instances, self.offsets)

    def keeping(self, rows: Array) -> Bags:
        """The same bags with only these instances: rising rows, at least one of every bag."""
        return Bags(self.instances[rows], np.searchsorted(rows, self.offsets), self.feature_names)

    def singly(self) -> Bags:
        """Each instance as a bag of its own."""
        return Bags(self.instances, np.arange(len(self.instances) + 1))

    def split(self, values: Array) -> list[Array]:
        """Cut an array that has a row per instance into one array per bag."""
        return np.split(values, self.offsets[1:-1])

    def sum(self, values: Array) -> Array:
        """Add up an array that has a row per instance within each bag."""
        count = len(self.instances)
        ones = np.ones(count, values.dtype)
        return sparse.csr_array((ones, np.arange(count), self.offsets), shape=(len(self), count)) @ values

    def mean(self, values: Array) -> Array:
        """Average an array that has a row per instance within each bag."""
        return (self.sum(values).T / self.sizes.astype(values.dtype)).T

    def spans(self, max_instances: int) -> Iterator[slice]:
        """Runs of whole bags, each with at most ``max_instances`` instances unless it is one bag."""
        return spans_of(self.offsets, max_instances)


def spans_of(offsets: Array, max_instances: int) -> Iterator[slice]:
    start = 0
    while start < len(offsets) - 1:
        stop = int(np.searchsorted(offsets, offsets[start] + max_instances, side="right")) - 1
        yield slice(start, stop := max(stop, start + 1))
        start = stop


def content_keys(instances: Array) -> Array:
    """A number per row that depends on the row's values alone, so that equal rows get equal keys."""
    direction = np.random.default_rng(0).uniform(1, 2, instances.shape[1])
    return np.einsum("ij,j->i", instances, direction)


def sample(count: int, limit: int, rng: np.random.Generator | None = None) -> Array:
    """Rising indices of at most ``limit`` of ``count`` items: drawn by ``rng``, or evenly spaced."""
    if count <= limit:
        return np.arange(count)
    if rng is None:
        return np.arange(limit) * count // limit
    return np.sort(rng.choice(count, limit, replace=False))
