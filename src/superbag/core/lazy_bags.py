"""Bags that are read when they are asked for, so that memory does not depend on how many there are."""

from __future__ import annotations

import hashlib
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from superbag.core import limits
from superbag.core.bags import Array, Bags, BagSequence, called, check_finite, offsets_of, quota, sample
from superbag.core.errors import InputError
from superbag.core.shared_work import digest_of

MOST_HELD_VALUES = 2**26  # up to here, bags are simply held in memory
_SAMPLE_VALUES, _FEWEST_SAMPLED = 2**25, 8
_BATCH_VALUES = 2**23
_OUTLINE_ROWS = 3  # the mean, the minimum and the maximum

# From an (n, d) array to another. It treats each row by itself, and leaves its argument as it is.
Step: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Source:
    """Where lazy bags come from: ``read(i)`` gives bag i, which messages call ``bag_ids[i]``."""

    read: Callable[[int], Array]
    sizes: Array
    n_features: int
    dtype: np.dtype
    bag_ids: Sequence[str] | range

    def bag(self, number: int) -> Array:
        bag, expected = self.read(number), (int(self.sizes[number]), self.n_features)
        if bag.shape != expected:
            raise InputError(
                f"{called(number, self.bag_ids)} had the shape {expected}, and now has {bag.shape}. "
                "Bags that do not stay in memory are read several times, and must be the same each time."
            )
        return np.ascontiguousarray(bag, self.dtype)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.sizes, self.n_features, self.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "survey"}


class Survey:
    """What one reading of each bag leaves in memory. The arrays take no room until they are filled.

    Attributes
    ----------
    sample, places : Bags, int array
        Each bag's sampled instances, and their places in it.
    outline, repeats : arrays
        See :class:`LazyBags`.
    digests : array of shape (N,)
        Equal for bags of the same instances, in whatever order.
    """

    def __init__(self, sizes: Array, n_features: int, dtype: np.dtype) -> None:
        sampled = np.minimum(sizes, max(quota(sizes, _SAMPLE_VALUES // n_features), _FEWEST_SAMPLED))
        self.sample = Bags.from_sizes(np.empty((sampled.sum(), n_features), dtype), sampled)
        self.places = np.empty(sampled.sum(), np.int64)
        self.outline = np.empty((len(sizes), _OUTLINE_ROWS, n_features), dtype)
        self.repeats = np.empty(len(sizes), np.int64)
        self.digests = np.empty(len(sizes), np.uint64)
        self.has = np.zeros(len(sizes), bool)

    def add(self, number: int, bag: Array) -> None:
        hashes = row_hashes(bag)
        by_content = np.argsort(hashes, kind="stable")
        digest = int.from_bytes(hashlib.blake2b(hashes[by_content].tobytes(), digest_size=8).digest())
        # A draw, not the lowest hashes: those would take all or none of an instance that repeats.
        drawn = by_content[sample(len(bag), self.sample.sizes[number], np.random.default_rng(digest))]
        rows = slice(*self.sample.offsets[number : number + 2])
        self.sample.instances[rows], self.places[rows] = bag[drawn], drawn
        with np.errstate(invalid="ignore"):  # infinities are refused later, by name
            mean, low, high = bag.mean(axis=0, dtype=float), np.fmin.reduce(bag), np.fmax.reduce(bag)
        self.outline[number] = mean.clip(low, high), low, high  # a constant's mean may be off by rounding
        self.repeats[number] = len(bag) - len(np.unique(hashes))
        self.digests[number], self.has[number] = digest, True


def row_hashes(instances: Array) -> Array:
    """64 bits for each row, from the bits of its values. Unlike a projection, they follow no feature."""
    words = np.add(instances, 0.0, order="C").view(np.uint32)  # adding 0 makes -0 into 0
    multipliers = np.frombuffer(hashlib.shake_128().digest(8 * words.shape[1]), "<u8")
    return np.einsum("ij,j->i", words, multipliers)  # it wraps around: multilinear hashing


@dataclass(frozen=True, eq=False, repr=False)
class LazyBags(BagSequence):
    """A sequence of ``(n_i, d)`` arrays that stay on disk: bag i is ``source``'s ``numbers[i]``.

    An integer gives a checked array. A slice, a mask or indices give ``LazyBags``, and read nothing.
    A pickle holds the way to read the bags, such as their paths, and no values.

    Examples
    --------
    >>> bags = LazyBags.reading(lambda i: np.full((i + 1, 2), i), [1, 2, 3], n_features=2, dtype=float)
    >>> bags[1:], bags[1].tolist()
    (LazyBags(2 bags, 5 instances, 2 features), [[1.0, 1.0], [1.0, 1.0]])
    """

    source: Source
    numbers: Array
    n_features: int
    feature_names: tuple[str, ...] | None = None
    steps: tuple[Step, ...] = ()
    gap_advice: str = ""  # ends the message about a missing value

    @classmethod
    def reading(
        cls,
        read: Callable[[int], Array],
        sizes: Any,
        *,
        n_features: int,
        dtype: Any,
        feature_names: tuple[str, ...] | None = None,
        bag_ids: Sequence[str] | None = None,
    ) -> LazyBags:
        """The bags ``read(0)``, ``read(1)`` and so on, as float32 or float64."""
        sizes = np.asarray(sizes, np.int64)
        source = Source(read, sizes, n_features, np.dtype(dtype), bag_ids or range(len(sizes)))
        return cls(source, np.arange(len(sizes)), n_features, feature_names)

    @cached_property
    def offsets(self) -> Array:  # type: ignore[override]
        return offsets_of(self.source.sizes[self.numbers])

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    def __getitem__(self, key: Any) -> Any:
        if self.is_loaded:
            return self.loaded()[key]
        if isinstance(key, int | np.integer):
            return self._subset([key]).loaded().instances
        return self._subset(key)

    def __iter__(self) -> Iterator[Array]:
        return (bag for batch in self.batches() for bag in batch)

    def _subset(self, key: Any) -> LazyBags:
        return replace(self, numbers=self.numbers[key])

    def changed(self, step: Step, feature_names: tuple[str, ...] | None) -> LazyBags:
        """With ``step`` applied to whatever is read. The sample holds the same instances as before."""
        n_features = step(np.zeros((1, self.n_features), self.dtype)).shape[1]
        return replace(self, steps=(*self.steps, step), n_features=n_features, feature_names=feature_names)

    def with_columns(self, columns: Any, feature_names: tuple[str, ...] | None) -> LazyBags:
        return self.changed(partial(np.take, indices=np.asarray(columns), axis=1), feature_names)

    def _stepped(self, instances: Array) -> Array:
        for step in self.steps:
            instances = step(instances)
        return instances

    def unchecked(self) -> Bags:
        """All the bags in memory, with any missing or infinite values."""
        limits.check_values(self.n_values, self.dtype.itemsize)
        arrays = (self._stepped(self.source.bag(number)) for number in self.numbers.tolist())
        if len(self) == 1:  # spares a copy
            return Bags(next(arrays), self.offsets, self.feature_names)
        shape = self.n_instances, self.n_features
        bags = Bags(np.empty(shape, self.dtype), self.offsets, self.feature_names)
        for bag, array in zip(bags, arrays, strict=True):
            bag[:] = array
        return bags

    def joined(self, members: Sequence[Array], bag_ids: Sequence[str]) -> LazyBags:
        """A bag for each set of these bags. The new ones get a sample of their own."""
        return LazyBags.reading(
            partial(self._joined_instances, members),
            [self.sizes[own].sum() for own in members],
            n_features=self.n_features,
            dtype=self.dtype,
            feature_names=self.feature_names,
            bag_ids=bag_ids,
        )

    def _joined_instances(self, members: Sequence[Array], number: int) -> Array:
        return self._subset(members[number]).unchecked().instances

    def batches(self, task: str = "Reading") -> Iterator[Bags]:
        """All the bags in order, checked, a few at a time. A terminal shows the progress of the ``task``."""
        with progress(len(self), task) as bar:
            for span in self.spans(_BATCH_VALUES // self.n_features):
                yield self[span] if self.is_loaded else self._subset(span).loaded()
                bar.update(span.stop - span.start)

    def loaded(self) -> Bags:
        """All the bags in memory, checked; or an ``InputError`` at once, if they would not fit."""
        if self.is_loaded:
            return Bags(self.instances, self.offsets, self.feature_names)
        bags = self.unchecked()
        check_finite(bags, [self.source.bag_ids[number] for number in self.numbers], self.gap_advice)
        return bags

    @cached_property
    def instances(self) -> Array:  # type: ignore[override]
        """As of ``Bags``. It loads them for good, so that what a program writes there counts."""
        return self.loaded().instances

    @property
    def is_loaded(self) -> bool:
        return "instances" in vars(self)

    def surveyed(self) -> Survey:
        """The source's survey, with these bags in it. All subsets share it, so each bag is read once."""
        survey = self.source.survey
        if missing := np.unique(self.numbers[~survey.has[self.numbers]]).tolist():
            with progress(len(missing), "Sampling") as bar:
                for number in missing:
                    survey.add(number, self.source.bag(number))
                    bar.update()
        return survey

    @property
    def sample(self) -> Bags:
        """The same bags, each cut to a quota by a draw that depends on its content alone. Not checked."""
        drawn = self.surveyed().sample
        if not np.array_equal(self.numbers, np.arange(len(drawn))):  # spares a copy
            drawn = drawn[self.numbers]
        return Bags(self._stepped(drawn.instances), drawn.offsets, self.feature_names)

    def some_instances(self, limit: int) -> Array:
        """At most so many instances of ``sample``, evenly spaced, without a copy of the rest."""
        drawn = self.surveyed().sample
        rows = drawn.rows(self.numbers)
        return self._stepped(drawn.instances[rows[sample(len(rows), limit)]])

    @property
    def sample_places(self) -> Array:
        """For each instance of ``sample``, its place in its whole bag."""
        survey = self.surveyed()
        return survey.places[survey.sample.rows(self.numbers)]

    @property
    def outline(self) -> Array:
        """(N, 3, d): the mean, minimum and maximum of each whole bag. The mean is NaN where it has a gap.

        The steps are applied to these three rows, which is exact for a choice of columns or a linear scaling.
        """
        rows = self.surveyed().outline[self.numbers].reshape(-1, self.source.n_features)
        return self._stepped(rows).reshape(len(self), _OUTLINE_ROWS, self.n_features)

    @property
    def repeats(self) -> Array:
        """How many of each bag's instances equal an earlier one of that bag."""
        return self.surveyed().repeats[self.numbers]

    @property
    def bag_digests(self) -> Array:
        """A number for each bag as it is read, which ignores the order of its instances."""
        return self.surveyed().digests[self.numbers]

    @property
    def digest(self) -> str:
        """Of the bags' content. The outline shows what the steps do to it."""
        return digest_of([self.bag_digests, self.offsets, self.sample_places, self.outline])

    def check_finite(self) -> None:
        """Refuse a missing or infinite value now, and not in the middle of later work."""
        is_finite = np.isfinite(self.outline).all(axis=(1, 2))
        for bag in np.flatnonzero(~is_finite):
            self._subset([bag]).loaded()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "owners"}

    def __deepcopy__(self, memo: dict[int, Any]) -> LazyBags:
        """A copy shares the source, and so is not sampled again."""
        return self.loaded()[np.arange(len(self))] if self.is_loaded else replace(self)


AnyBags: TypeAlias = Bags | LazyBags
Result = TypeVar("Result")
SomeBags = TypeVar("SomeBags", Bags, LazyBags)


def progress(n_bags: int, task: str) -> Any:
    """A bar that shows on a terminal after a second. Those of several workers would overwrite each other."""
    from tqdm import tqdm

    is_worker = multiprocessing.parent_process() is not None
    return tqdm(total=n_bags, desc=task, unit="bag", disable=is_worker or None, leave=False, delay=1)


def batches_of(bags: AnyBags) -> Iterator[Bags]:
    """All the bags in order, a few at a time. Of bags in memory these are views."""
    if isinstance(bags, LazyBags):
        return bags.batches()
    return (bags[span] for span in bags.spans(_BATCH_VALUES // bags.n_features))


def over_batches(function: Callable[[Bags], Result], bags: AnyBags) -> list[Result]:
    """``function`` of each batch. If joblib has a Dask cluster, its workers read and work on them."""
    if not hasattr(get_active_backend()[0], "client"):  # on this machine, ``function`` has threads
        return _of_batches(function, bags)
    spans = bags.spans(_BATCH_VALUES // bags.n_features)
    parts = Parallel(batch_size=1)(delayed(_of_batches)(function, bags[span]) for span in spans)
    return [result for part in parts for result in part]


def _of_batches(function: Callable[[Bags], Result], bags: AnyBags) -> list[Result]:
    return [function(batch) for batch in batches_of(bags)]


def sample_of(bags: AnyBags) -> Bags:
    """As much of each bag as is in memory."""
    return bags.sample if isinstance(bags, LazyBags) else bags
