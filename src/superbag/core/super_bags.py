"""A training set as every method sees it: bags, their labels, and each class's super-bag."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from superbag.core.bags import Array, Bags, BagsLike, content_keys
from superbag.core.errors import InputError
from superbag.core.gate import check_bags
from superbag.core.labels import check_labels, deal_folds, encode_labels
from superbag.distances import nearest_table


@dataclass(frozen=True, eq=False)
class SuperBags:
    """Training bags grouped by class (Eq. 1 of both papers).

    Bags and their instances are sorted by content, so the order in which they were given affects no
    tie, no inner fold and no random start.

    Attributes
    ----------
    bags : Bags
        The training bags, sorted.
    Y : bool array of shape (N, K)
        Membership, for the classes that have at least one bag.
    classes, seen : arrays
        All classes, and which of them are columns of ``Y``.
    label_dtype : str or None
        The type of a multi-label ``y``; None if each bag has one class.
    bag_order, instance_order : int arrays
        Where each sorted bag and instance stood in the input.
    memo : dict
        Costly steps that one method leaves for the next that trains on this set.
    """

    bags: Bags
    Y: Array
    classes: Array
    seen: Array
    label_dtype: str | None
    bag_order: Array
    instance_order: Array
    memo: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def build(cls, bags: BagsLike, y: Any) -> SuperBags:
        checked = check_bags(bags)
        labels = check_labels(y, len(checked))
        classes, Y = encode_labels(labels)
        if (Y[0] == Y).all():
            raise InputError(
                f"Every bag has the same label, {labels[:1].tolist()[0]!r}: a single class is too few."
            )
        keys = content_keys(checked.instances)
        within = np.lexsort((keys, checked.owners))
        bag_keys = checked.sum(keys[within])
        bag_order = np.argsort(bag_keys, kind="stable")
        # Equal bags go by their labels; a label is known by the bags that have it, not by its name.
        label_keys = np.einsum("i,ik->k", np.sin(bag_keys[bag_order]) + 2, Y[bag_order]).astype(np.float32)
        bag_order = np.lexsort((np.einsum("ik,k->i", Y, label_keys, dtype=float), bag_keys))
        order = within[checked.rows(bag_order)]
        ordered = Bags.from_sizes(checked.instances[order], checked.sizes[bag_order], checked.feature_names)
        seen = Y.sum(axis=0) > 0
        label_dtype = labels.dtype.str if labels.ndim == 2 else None
        return cls(ordered, Y[bag_order][:, seen], classes, seen, label_dtype, bag_order, order)

    @property
    def multilabel(self) -> bool:
        return self.label_dtype is not None

    @property
    def targets(self) -> Array:
        """The columns of ``Y`` that a one-vs-rest learner fits: two classes are one problem."""
        return self.Y if self.multilabel or self.Y.shape[1] > 2 else self.Y[:, 1:]

    @cached_property
    def membership(self) -> Array:
        """(T, K): whether each instance is in each super-bag."""
        return self.Y[self.bags.owners]

    @cached_property
    def means(self) -> Array:
        """(N, d): each bag's mean instance."""
        return self.bags.mean(self.bags.instances)

    @cached_property
    def table(self) -> Array:
        """(N, T): the distance from each instance to each bag, shared by all who train on this set."""
        table = nearest_table(self.bags.instances, self.bags)
        table[self.bags.owners, np.arange(table.shape[1])] = 0
        return table

    def held_out(self, n_folds: int, rng: np.random.Generator) -> list[Array]:
        """Masks of the bags that each inner fold holds out."""
        folds = deal_folds(self.Y, n_folds, rng)
        return [folds == fold for fold in range(min(n_folds, len(folds)))]

    def in_input_order(self, values: Array) -> Array:
        """Put an array that has a row per sorted instance into the order of the input."""
        return values[np.argsort(self.instance_order)]

    def __getstate__(self) -> dict[str, Any]:
        # Another process recomputes the table faster than it could receive it.
        return {name: value for name, value in vars(self).items() if name != "table"}
