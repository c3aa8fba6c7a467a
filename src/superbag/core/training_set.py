"""What every method learns from: bags, their targets, their groups and their weights."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from superbag.core.bags import Array, Bags, content_keys
from superbag.core.copies import (
    STRAY_SHARE,
    copies_in_group,
    originals,
    with_copies_joined,
    with_near_copies_joined,
)
from superbag.core.covariates import check_covariates, rows_of
from superbag.core.groups import Groups
from superbag.core.lazy_bags import AnyBags, LazyBags, sample_of
from superbag.core.residue import residue_columns
from superbag.core.shared_work import SharedWork, digest_of
from superbag.core.targets import Targets
from superbag.core.weights import check_weights, with_mean_one

SomeTargets = TypeVar("SomeTargets", bound=Targets)

_LARGE = 2**27  # values: half a GiB in float32


def is_large(bags: AnyBags) -> bool:
    """Whether a copy of the bags, or a further fit on them, is worth avoiding."""
    return bags.n_values > _LARGE


@dataclass(frozen=True, eq=False)
class TrainingSet(Generic[SomeTargets]):
    """Bags and their instances are sorted by content, so their order affects no tie, fold or random start.

    A set that :func:`is_large` keeps its order, which spares a copy. The order then acts as a seed does.

    Attributes
    ----------
    bags : Bags
        The bags that have a positive weight, sorted. A feature that varied by rounding alone is constant.
        Of lazy bags it holds a sample of each.
    whole : Bags or LazyBags
        The same bags, with all their instances. Go through them with ``batches_of``.
    y : Targets
    groups : Groups
        At least two. Copies of a bag, exact or near, are in one.
    declared_groups : Groups
        The same, before copies were joined.
    weights : array of shape (N,)
        Positive. An ordinary bag weighs about 1.
    shares : array of shape (N,)
        How much of a bag each one is: 1, or 1/m for each of m copies. ``weights`` include it.
    bag_order, instance_order : int arrays
        Where each sorted bag and instance stood in the input.
    input_offsets : int array
        The offsets of the bags as they were given.
    has_near_copies : bool
        Whether groups were joined for near copies.
    covariates : DataFrame, optional
        A row for each bag, as the user gave it.
    """

    bags: Bags
    y: SomeTargets
    groups: Groups
    declared_groups: Groups
    weights: Array
    shares: Array
    bag_order: Array
    instance_order: Array
    input_offsets: Array
    shared: SharedWork = field(default_factory=SharedWork)
    has_near_copies: bool = False
    lazy: LazyBags | None = None  # the whole bags, if ``bags`` is a sample of them
    covariates: pd.DataFrame | None = None

    @property
    def whole(self) -> AnyBags:
        return self.bags if self.lazy is None else self.lazy

    @classmethod
    def arrange(
        cls,
        bags: AnyBags,
        y: SomeTargets,
        groups: Any = None,
        sample_weight: Any = None,
        shared: SharedWork | None = None,
        covariates: Any = None,
    ) -> Self:
        """From checked bags and targets, and the groups, weights and covariates as a user gives them."""
        covariates = check_covariates(covariates, len(bags))
        declared, weights = Groups.checked(groups, len(bags)), check_weights(sample_weight, len(bags))
        if isinstance(bags, LazyBags):
            bags.check_finite()
        ordered, bag_order, instance_order = _sorted(sample_of(bags), y.values, weights)
        y, declared, lazy = y[bag_order], _at_least_two(declared[bag_order]), None
        if isinstance(bags, LazyBags):
            lazy = bags[bag_order]
            instance_order = bags.offsets[bag_order[ordered.owners]] + bags.sample_places[instance_order]
        # Ranks and trees would learn from residue too, whatever a scaler did.
        if len(residue := residue_columns(ordered, y.values)):
            flatten = partial(_with_constants, residue, np.median(ordered.instances[:, residue], axis=0))
            ordered = replace(ordered, instances=flatten(ordered.instances))
            lazy = None if lazy is None else lazy.changed(flatten, lazy.feature_names)
        whole = ordered if lazy is None else lazy
        with_exact = with_copies_joined(declared, whole)
        joined = with_near_copies_joined(with_exact, whole, y.strata, were_given=groups is not None)
        return cls(
            ordered,
            y,
            joined if joined.count > 1 else declared,
            declared,
            with_mean_one(weights[bag_order]),
            np.ones(len(ordered)),
            bag_order,
            instance_order,
            bags.offsets,
            shared or SharedWork(),
            has_near_copies=joined.count < with_exact.count,
            lazy=lazy,
            covariates=rows_of(covariates, bag_order),
        )

    @classmethod
    def like(cls, other: TrainingSet[Any], y: SomeTargets) -> Self:
        """Another's bags in their order, with these targets."""
        parts = {each.name: getattr(other, each.name) for each in fields(TrainingSet)}
        parts["y"] = y
        return cls(**parts)

    def subset(self, chosen: Array) -> Self:
        """Some of the bags, as a training set of their own."""
        bags, groups = self.bags[chosen], self.groups[chosen]
        return replace(
            self,
            bags=bags,
            y=self.y[chosen],
            groups=groups if groups.count > 1 else Groups.singletons(len(bags)),
            declared_groups=self.declared_groups[chosen],
            weights=self.weights[chosen],
            shares=self.shares[chosen],
            bag_order=self.bag_order[chosen],
            instance_order=self.instance_order[self.bags.rows(chosen)],
            lazy=None if self.lazy is None else self.lazy[chosen],
            covariates=rows_of(self.covariates, chosen),
        )

    def thinned(self, rows: Array) -> Self:
        """All the bags, with only these of their instances."""
        return replace(self, bags=self.bags.keeping(rows), instance_order=self.instance_order[rows])

    def with_copies_counted_once(self) -> Self:
        """Copies tell nothing new, so together they weigh as one bag.

        Of exact or jittered copies with equal targets and covariates, one is kept. Other alike bags of a
        group all stay.
        """
        standing_for, train = originals(self.whole, self.groups), self
        is_copy = standing_for != np.arange(len(self.bags))
        if is_copy.any():
            rows = np.column_stack([standing_for, self.y.values])
            if self.covariates is not None:
                rows = np.column_stack(
                    [rows, *(pd.factorize(cells)[0] for _, cells in self.covariates.items())]
                )
            kinds = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
            originals_first = np.argsort(is_copy, kind="stable")
            kept = originals_first[np.unique(kinds[originals_first], return_index=True)[1]]
            # Copies whose targets differ keep their proportions.
            counts = np.bincount(kinds)
            parts = counts / np.bincount(standing_for)[standing_for[kept]]
            weights = np.bincount(kinds, self.weights) / counts
            order = np.argsort(kept)
            train = replace(self.subset(kept[order]), weights=weights[order], shares=parts[order])
        shares = train.shares / np.where(train.shares < 1, 1, copies_in_group(train.whole, train.groups)[0])
        return (
            self
            if train is self and (shares == 1).all()
            else replace(train, shares=shares)._weighing(train.weights)
        )

    def with_stray_copies_apart(self) -> Self:
        """For the papers' protocol, whose folds ignore copies. A few cannot flatter a score; many can."""
        n_joined = self.declared_groups.count - self.groups.count
        are_stray = 0 < n_joined <= STRAY_SHARE * self.declared_groups.count
        return replace(self, groups=self.declared_groups) if are_stray else self

    def _weighing(self, weights: Array) -> Self:
        """With these weights for whole bags, scaled so that the total is the number of whole bags."""
        relative = weights / weights.max() * self.shares
        return replace(self, weights=relative * (self.shares.sum() / relative.sum()))

    def weights_among(self, chosen: Array) -> Array:
        """The weights of some bags, scaled so that an ordinary one of those weighs about 1."""
        weights = self.weights[chosen]
        return weights * (self.shares[chosen].sum() / weights.sum()) if len(weights) else weights

    @cached_property
    def strata(self) -> Array:
        """(N, S): the classes that have bags, or the ranges of a continuous target."""
        return self.y.strata[:, self.y.strata.any(axis=0)]

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def digest(self) -> str:
        """Equal for two sets only if a method would learn the same from both."""
        arrays = self.bags.instances, self.bags.offsets, self.y.values, self.groups.of
        of_whole_bags = [] if self.lazy is None else [self.lazy.bag_digests]
        return digest_of([*arrays, self.weights, self.shares, *of_whole_bags])

    def held_out(self, n_folds: int, rng: np.random.Generator) -> list[Array]:
        """Masks of the bags that each inner fold holds out. A group is held out whole."""
        folds = self.groups.deal(self.y.strata, n_folds, rng)
        return [folds == fold for fold in range(min(n_folds, self.groups.count))]

    def origins(self, rows: Array) -> Array:
        """(len(rows), 2): each of these instances' bag and its place in that bag, as the user gave them."""
        bags = self.bag_order[self.bags.owners[rows]]
        return np.column_stack([bags, self.instance_order[rows] - self.input_offsets[bags]])

    def in_input_order(self, values: Array) -> Array:
        """Rows per sorted instance, in the input's order; 0 for the bags that were left out."""
        reordered = np.zeros((self.input_offsets[-1], *values.shape[1:]), values.dtype)
        reordered[self.instance_order] = values
        return reordered


def content_order(bags: Bags, targets: Array, weights: Array) -> tuple[Array, Array]:
    """The bags of positive weight, and their instances, in an order that depends on their values alone."""
    keys = content_keys(bags.instances)
    within = np.lexsort((keys, bags.owners))
    bag_keys = bags.sum(keys[within])
    kept = np.flatnonzero(weights > 0)
    order = kept[np.argsort(bag_keys[kept], kind="stable")]
    # Equal bags go by their labels; a label is known by the bags that have it, not by its name.
    label_keys = np.einsum("i,ik->k", np.sin(bag_keys[order]) + 2, targets[order]).astype(np.float32)
    order = np.lexsort((weights, np.einsum("ik,k->i", targets, label_keys, dtype=float), bag_keys))
    order = order[weights[order] > 0]
    return order, within[bags.rows(order)]


def _sorted(bags: Bags, targets: Array, weights: Array) -> tuple[Bags, Array, Array]:
    """The bags in ``content_order``, unless they are large; and the order of bags and of instances."""
    if is_large(bags) and weights.all() and bags.instances.flags.c_contiguous:
        bag_order, instance_order = np.arange(len(bags)), np.arange(len(bags.instances))
        instances = np.asarray(bags.instances).view()
        instances.flags.writeable = False  # they are the caller's
    else:
        bag_order, instance_order = content_order(bags, targets, weights)
        instances = bags.instances[instance_order]
    return Bags.from_sizes(instances, bags.sizes[bag_order], bags.feature_names), bag_order, instance_order


def _with_constants(columns: Array, values: Array, instances: Array) -> Array:
    instances = instances.copy()
    instances[:, columns] = values
    return instances


def _at_least_two(groups: Groups) -> Groups:
    if groups.count > 1 or groups.are_single_bags:
        return groups
    warnings.warn(
        "All bags are in one group, so no group can be held out. The model is tuned on single bags, and "
        "may be too sure of a new group.",
        stacklevel=2,
    )
    return Groups.singletons(len(groups.of))
