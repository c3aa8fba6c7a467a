"""A training set as a classifier sees it: with classes, and each class's super-bag."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from superbag.core.bags import Array, BagsLike
from superbag.core.errors import InputError
from superbag.core.shared_work import digest_of
from superbag.core.targets import ClassTargets, warn_of_labels_per_instance
from superbag.core.training_set import TrainingSet
from superbag.core.validation import check_lazily
from superbag.core.weights import ClassWeight, class_weights
from superbag.distances import nearest_table

_NEGLIGIBLE_RATIO = 1.1  # a few stray copies are not worth an offset


@dataclass(frozen=True, eq=False)
class SuperBags(TrainingSet[ClassTargets]):
    """Training bags by class (Eq. 1 of both papers). A method's ``_fit`` gets one.

    Attributes
    ----------
    bags : Bags
        The training bags, sorted by content.
    Y : bool array of shape (N, K)
        Membership, for the classes that have at least one bag.
    targets : bool array
        The columns of ``Y`` that a one-vs-rest learner fits: two classes are one problem.
    weights : array of shape (N,)
        How much each bag counts in a loss: about 1 for an ordinary bag.
    groups : Groups
        ``held_out(n_folds, rng)`` gives the masks of inner folds that keep each group whole.
    class_factors : array of shape (K,) or None
        Weights on the classes that are not in ``weights``, and are left to the decision rule.
    """

    class_factors: Array | None = None

    @classmethod
    def build(
        cls, bags: BagsLike, y: Any, groups: Any = None, sample_weight: Any = None, covariates: Any = None
    ) -> SuperBags:
        """From the arguments of ``fit``."""
        checked = check_lazily(bags)
        targets = ClassTargets.checked(y, len(checked))
        if targets.names is None:
            warn_of_labels_per_instance(targets.labels.shape, checked.sizes)
        train = cls.arrange(
            checked, targets, groups, sample_weight, getattr(bags, "shared", None), covariates
        )
        if train.y.are_all_alike:
            counted = "Every bag" if len(train.bags) == len(checked) else "Every bag of positive weight"
            label = train.y.labels[:1].tolist()[0]
            raise InputError(f"{counted} has the same label, {label!r}: a single class is too few.")
        return train

    def weighed(self, class_weight: ClassWeight, *, in_loss: bool, counts_copies_once: bool) -> SuperBags:
        """The set that a method learns from.

        Copies still make their class more common, but only for the decision rule: in a loss they would
        be fitted at the cost of the other bags. A bag that has several labels cannot carry their weights.
        """
        train = self.with_copies_counted_once() if counts_copies_once else self.with_stray_copies_apart()
        if self.multilabel:
            factors = class_weights(class_weight, train.y, train.weights)[self.seen]
            return replace(train, class_factors=factors) if (factors != 1).any() else train
        wanted = class_weights(class_weight, self.y, self.weights) * (self.weights @ self.Y)
        factors = wanted / (train.weights @ train.Y)
        if class_weight is None and factors.max() / factors.min() < _NEGLIGIBLE_RATIO:
            return train
        if class_weight is not None and in_loss:
            return train._weighing(train.weights / train.shares * (train.Y @ factors))
        return replace(train, class_factors=factors)

    def reversed(self) -> SuperBags:
        """Of two classes, with the first in the place of the second."""
        factors = None if self.class_factors is None else self.class_factors[::-1]
        return replace(self, y=ClassTargets(self.y.values[:, 0]), class_factors=factors)

    @property
    def classes(self) -> Array:
        return self.y.classes

    @cached_property
    def seen(self) -> Array:
        """Which of ``classes`` are columns of ``Y``."""
        return self.y.values.sum(axis=0) > 0

    @cached_property
    def Y(self) -> Array:
        return self.y.values[:, self.seen]

    @property
    def multilabel(self) -> bool:
        return self.y.is_matrix

    @property
    def label_dtype(self) -> str | None:
        """The type of a multi-label ``y``; None if each bag has one class."""
        return self.y.labels.dtype.str if self.multilabel else None

    @property
    def targets(self) -> Array:
        return self.Y if self.multilabel or self.Y.shape[1] > 2 else self.Y[:, 1:]

    @cached_property
    def membership(self) -> Array:
        """(T, K): whether each instance is in each super-bag."""
        return self.Y[self.bags.owners]

    def weighed_in_class(self, values: Array) -> Array:
        """(T, K) values, each times its bag's weight over the mean weight in that class.

        A class whose whole weight grew would have a larger sum of distances, and so be predicted less.
        """
        if not self.is_weighted:
            return values
        class_means = self.weights @ self.Y / (self.shares @ self.Y)
        return values * self.weights[self.bags.owners, None] / class_means

    @cached_property
    def means(self) -> Array:
        """(N, d): each bag's mean instance."""
        return self.bags.mean(self.bags.instances)

    @cached_property
    def table(self) -> Array:
        """(N, T): the distance from each instance to each bag, shared by all who train on these bags."""
        key = digest_of([self.bags.instances, self.bags.offsets])
        self.shared.asked_for.add(key)
        if key not in self.shared.tables:
            table = nearest_table(self.bags.instances, self.bags)
            table[self.bags.owners, np.arange(table.shape[1])] = 0
            self.shared.tables[key] = table
        return self.shared.tables[key]

    def __getstate__(self) -> dict[str, Any]:
        # Another process recomputes the table faster than it could receive it.
        return {name: value for name, value in vars(self).items() if name != "table"}
