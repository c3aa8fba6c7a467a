"""The training instances that a model measures bags against: all of them, or a bounded sample."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags
from superbag.core.resources import GIB
from superbag.core.training_set import TrainingSet
from superbag.distances import nearest_rows, nearest_table
from superbag.estimators.super_bags import SuperBags

Training = TypeVar("Training", bound=TrainingSet[Any])

_FEWEST, _MOST = 64, 4096
_MOST_COMPLETE = 50_000  # a few huge bags have a small table, but its time is quadratic in the instances


class PrototypeWarning(UserWarning):
    """The training set was too large to keep every instance."""


@dataclass(frozen=True, eq=False)
class Prototypes(Generic[Training]):
    """The rows ``rows`` of the training instances."""

    train: Training
    rows: Array
    holds_table: bool = True

    @classmethod
    def every(cls, train: Training) -> Prototypes[Training]:
        return cls(train, np.arange(len(train.bags.instances)))

    @classmethod
    def within(
        cls,
        train: Training,
        budget: float,
        rng: np.random.Generator,
        *,
        streamed: bool = False,
        tapered_to: float | None = None,
        salience: Array | None = None,
        most_bags_held: float = np.inf,
    ) -> Prototypes[Training]:
        """Every instance if their table fits in ``budget`` GiB, else a sample with a share for each class.

        A ``streamed`` learner holds no table, but a few float64 matrices of prototypes x prototypes.
        ``tapered_to`` is the count that a learner has time for, which falls gradually as the set grows. The
        instances of the highest ``salience`` make up a quarter of the sample. With more bags than
        ``most_bags_held`` the sample shrinks no further, and its table is not held but computed in parts.
        """
        total = len(train.bags.instances)
        in_time = _MOST_COMPLETE if tapered_to is None else max(tapered_to, _MOST)
        n_held = min(len(train.bags), most_bags_held)
        affordable = min(budget * GIB / (n_held * train.bags.instances.itemsize), in_time)
        if streamed:
            affordable = min(np.sqrt(budget * GIB / 64), _MOST)
        most = _MOST if tapered_to is None else total
        count = max(int(np.clip(affordable, _FEWEST, most)), 4 * train.strata.shape[1])
        if max(affordable, count) >= total:
            return cls.every(train)
        priority = rng.random(total)
        quota = count // (4 * train.strata.shape[1])
        for members in train.strata[train.bags.owners].T:
            rows = np.flatnonzero(members)
            priority[rows[np.argsort(priority[rows])[:quota]]] -= 1
        if salience is not None:
            priority[np.argsort(-salience, kind="stable")[: count // 4]] -= 1
        warnings.warn(
            f"Measuring bags against {count} prototypes of the {total} training instances, to bound the time "
            f"and stay within memory_budget={budget:g} GiB.",
            PrototypeWarning,
            stacklevel=2,
        )
        return cls(train, np.sort(np.argpartition(priority, count)[:count]), n_held == len(train.bags))

    @property
    def is_complete(self) -> bool:
        return len(self.rows) == len(self.train.bags.instances)

    @cached_property
    def instances(self) -> Array:
        return self.train.bags.instances if self.is_complete else self.train.bags.instances[self.rows]

    @cached_property
    def owners(self) -> Array:
        return self.train.bags.owners[self.rows]

    @property
    def table(self: Prototypes[SuperBags]) -> Array:
        """(N, P): the distance from each prototype to each training bag."""
        return self.train.table if self.is_complete else self._sampled_table

    def distances_to(self: Prototypes[SuperBags], bags: Array, columns: Array | None = None) -> Array:
        """These training bags' rows of the table, or some ``columns`` of them."""
        if self.holds_table:
            return self.table[bags] if columns is None else self.table[bags[:, None], columns]
        return nearest_table(
            self.instances if columns is None else self.instances[columns], self.train.bags[bags]
        )

    @cached_property
    def _sampled_table(self) -> Array:
        return nearest_table(self.instances, self.train.bags)

    def gather(self, weights: Array) -> Array:
        """From (T, K) weights to (P, K): each instance hands its weights to the nearest prototype.

        All classes then share the prototypes, so the background that they have in common cancels.
        """
        return weights if self.is_complete else self._cells @ weights

    @cached_property
    def _cells(self) -> sparse.csr_array:
        instances, as_one_bag = self.train.bags.instances, Bags.from_sizes(self.instances, [len(self.rows)])
        parts = np.array_split(instances, len(instances) // 65_536 + 1)
        nearest = np.concatenate([nearest_rows(part, as_one_bag)[1][0] for part in parts])
        entries = np.ones(len(nearest)), (nearest, np.arange(len(nearest)))
        return sparse.csr_array(entries, shape=(len(self.rows), len(nearest)))

    @property
    def origins(self) -> Array:
        return self.train.origins(self.rows)
