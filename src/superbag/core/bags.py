"""Ragged bags, held as one instance array plus offsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from superbag.core.errors import InputError

Array: TypeAlias = NDArray[Any]
BagsLike: TypeAlias = Any  # whatever check_bags accepts
BagIds: TypeAlias = Sequence[str | int] | None

_ROWS_PER_CHECK = 65_536


class BagSequence(Sequence):
    """What bags in memory and bags on disk share: ``offsets`` say which instances each bag holds."""

    instances: Array
    offsets: Array
    n_features: int
    feature_names: tuple[str, ...] | None

    @property
    def n_instances(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_values(self) -> int:
        return self.n_instances * self.n_features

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
        counts = f"{len(self)} bags, {self.n_instances} instances, {self.n_features} features"
        return f"{type(self).__name__}({counts})"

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
        count = self.n_instances
        ones = np.ones(count, values.dtype)
        return sparse.csr_array((ones, np.arange(count), self.offsets), shape=(len(self), count)) @ values

    def mean(self, values: Array) -> Array:
        """Average an array that has a row per instance within each bag."""
        return (self.sum(values).T / self.sizes.astype(values.dtype)).T

    def spans(self, max_instances: int) -> Iterator[slice]:
        """Runs of whole bags, each with at most ``max_instances`` instances unless it is one bag."""
        return spans_of(self.offsets, max_instances)


@dataclass(frozen=True, eq=False, repr=False)
class Bags(BagSequence):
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
        return cls(instances, offsets_of(sizes), feature_names)

    @property
    def n_features(self) -> int:  # type: ignore[override]
        return self.instances.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.instances.dtype

    def with_columns(self, columns: Any, feature_names: tuple[str, ...] | None) -> Bags:
        return Bags(self.instances[:, columns], self.offsets, feature_names)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            index = range(len(self))[key]
            return self.instances[self.offsets[index] : self.offsets[index + 1]]
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            return Bags(self.instances[offsets[0] : offsets[-1]], offsets - offsets[0], self.feature_names)
        return Bags.from_sizes(self.instances[self.rows(key)], self.sizes[key], self.feature_names)


def offsets_of(sizes: Any) -> Array:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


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


def quota(sizes: Array, most_instances: float) -> int:
    """The most instances of a bag at which bags of these sizes together stay within ``most_instances``."""
    sizes = np.sort(sizes)
    # With each size in turn as the quota: the instances of smaller bags, and how many bags share the rest.
    smaller, n_larger = np.cumsum(sizes) - sizes, np.arange(len(sizes), 0, -1)
    return int(np.max((most_instances - smaller) / n_larger))


def called(index: int, bag_ids: BagIds) -> str:
    name = index if bag_ids is None else bag_ids[index]
    return f"bag {name}" if isinstance(name, int) else f"bag {str(name)!r}"


def check_finite(bags: Bags, bag_ids: BagIds, gap_advice: str = "") -> None:
    for start in range(0, len(bags.instances), _ROWS_PER_CHECK):
        finite = np.isfinite(bags.instances[start : start + _ROWS_PER_CHECK])
        if not finite.all():
            row, column = np.argwhere(~finite)[0] + (start, 0)
            bag = int(bags.owners[row])
            is_gap = np.isnan(bags.instances[row, column])
            what, advice = ("a missing value (NaN)", gap_advice) if is_gap else ("infinity", "")
            feature = repr(bags.feature_names[column]) if bags.feature_names else column
            raise InputError(
                f"{called(bag, bag_ids)} holds {what} at instance {row - bags.offsets[bag]}, "
                f"feature {feature}. {advice}".strip()
            )
