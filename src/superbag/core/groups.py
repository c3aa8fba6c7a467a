"""Groups of bags that are held out together. Every split, inner or outer, is made here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Groups:
    """``of[i]`` is the group of bag i. Groups are numbered in the order of their first bags.

    Examples
    --------
    >>> Groups.named(["b", "a", "b"]).of.tolist()
    [0, 1, 0]
    """

    of: Array

    @classmethod
    def named(cls, names: Any) -> Groups:
        return cls(pd.factorize(np.asarray(names))[0])

    @classmethod
    def singletons(cls, n_bags: int) -> Groups:
        return cls(np.arange(n_bags))

    @classmethod
    def checked(cls, names: Any, n_bags: int) -> Groups:
        """The groups that a user gave; None makes each bag its own."""
        if names is None:
            return cls.singletons(n_bags)
        values = np.asarray(names, dtype=object)
        if values.shape not in ((n_bags,), (n_bags, 1)):
            raise InputError(
                f"groups needs one value for each of {n_bags} bags; got the shape {values.shape}."
            )
        if (missing := pd.isna(values.ravel())).any():
            raise InputError(f"The group of bag {missing.argmax()} is missing.")
        return cls.named(values.ravel())

    def __getitem__(self, chosen: Any) -> Groups:
        return Groups.named(self.of[chosen])

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.of)

    @cached_property
    def firsts(self) -> Array:
        """Each group's first bag."""
        return np.unique(self.of, return_index=True)[1]

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def are_single_bags(self) -> bool:
        return self.count == len(self.of)

    def sum(self, values: Array) -> Array:
        """Add up an array that has a row per bag within each group."""
        totals = np.zeros((self.count, *values.shape[1:]))
        np.add.at(totals, self.of, values)
        return totals

    def deal(self, Y: Array, n_folds: int, rng: np.random.Generator) -> Array:
        """A fold number per bag, stratified by the labels ``Y`` that each group's bags have."""
        return deal_folds(self.sum(Y) > 0, n_folds, rng)[self.of]

    def shuffle(self, n_folds: int, rng: np.random.Generator) -> Array:
        """A fold number per bag, regardless of labels."""
        return (rng.permutation(self.count) % n_folds)[self.of]

    def sample(self, most_bags: int, rng: np.random.Generator) -> Array:
        """Rising indices of the bags of random whole groups, at most ``most_bags`` in all."""
        order = rng.permutation(self.count)
        drawn = order[np.cumsum(self.sizes[order]) <= most_bags]
        return np.flatnonzero(np.isin(self.of, drawn))

    def by_size(self) -> Iterator[Array]:
        """For each size m above 1, an (n, m) array: the bags of each of the n groups of that size."""
        members = np.argsort(self.of, kind="stable")
        sizes = self.sizes[self.of[members]]
        for size in np.unique(sizes[sizes > 1]):
            yield members[sizes == size].reshape(-1, size)

    def redundancy(self, scores: Array, targets: Array, weights: Array) -> float:
        """How much weight says as much as one independent bag on whether (N, K) scores fit their targets.

        It is the design effect of their covariance: about m for groups of m copies of weight 1, and about 1
        for groups of unrelated bags. A loss divided by it meets its penalty at the true sample size.
        """
        if self.are_single_bags:
            return 1.0

        def centred(values: Array) -> Array:
            return values - np.average(values, axis=0, weights=weights)

        products = centred(centred(scores) * centred(targets))
        as_independent = weights @ np.sum(products**2, axis=1)
        as_grouped = np.sum(self.sum(weights[:, None] * products) ** 2)
        return max(1.0, float(as_grouped / as_independent)) if as_independent else 1.0


def deal_folds(Y: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """A shuffled fold number per bag, spreading the bags of each rarest label evenly over the folds.

    It works for any class sizes, and renaming the classes does not change it.
    """
    order = rng.permutation(len(Y))
    shuffled = Y[order]
    rank = shuffled.sum(axis=0) * len(Y) + shuffled.argmax(axis=0)
    stratum = np.where(shuffled, rank, rank.max() + 1).min(axis=1)
    folds = np.empty(len(Y), dtype=np.int64)
    folds[order[np.argsort(stratum, kind="stable")]] = np.arange(len(Y)) % n_folds
    return folds
