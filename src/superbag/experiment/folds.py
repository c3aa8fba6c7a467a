"""The outer folds, which every method shares, and what a method gets of each."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.copies import with_copies_joined
from superbag.core.errors import InputError
from superbag.core.groups import Groups
from superbag.core.labels import check_labels, encode_labels
from superbag.core.shared_work import SharedWork, digest_of
from superbag.core.targets import ClassTargets
from superbag.core.weights import check_weights
from superbag.estimators.scaling import BagScaler


class Split(NamedTuple):
    train: Array
    test: Array


def groups_of(data: BagData, *, join_copies: bool) -> Groups:
    groups = Groups.checked(data.groups, len(data.bags))
    return with_copies_joined(groups, data.bags) if join_copies else groups


def split_bags(
    data: BagData, *, folds: int, repeats: int, seed: int, join_copies: bool = False
) -> list[Split]:
    """The official split if there is one; else shuffled, stratified folds that keep each group whole.

    ``join_copies`` keeps exact copies together too, which the published protocols do not.
    """
    if data.is_test is not None:
        return [Split(np.flatnonzero(~data.is_test), np.flatnonzero(data.is_test))]
    Y = encode_labels(check_labels(data.y, len(data.bags)))[1]
    groups = groups_of(data, join_copies=join_copies)
    if groups.count < folds:
        unit = "distinct bags" if groups.count < len(Y) else "bags"
        unit = unit if data.groups is None else "groups"
        raise InputError(
            f"{folds} folds need at least {folds} {unit}; there are {groups.count}. Lower folds=."
        )
    dealt = (groups.deal(Y, folds, np.random.default_rng([seed, repeat])) for repeat in range(repeats))
    return [
        Split(np.flatnonzero(of != fold), np.flatnonzero(of == fold)) for of in dealt for fold in range(folds)
    ]


@dataclass(frozen=True, eq=False)
class Fold:
    """What a method gets: scaled training data, and test bags without their labels."""

    train: BagData
    test: Bags
    digest: str
    shared: SharedWork = field(default_factory=SharedWork)

    @classmethod
    def build(cls, data: BagData, split: Split, scaler: BagScaler) -> Fold:
        train = data.training_part(split.train)
        weights = check_weights(train.sample_weight, len(train.bags))
        targets, groups = _targets_of(train), Groups.checked(train.groups, len(train.bags))
        if targets.are_all_alike:
            label = targets.labels[:1].tolist()[0]
            raise InputError(f"Every bag has the same label, {label!r}: a single class is too few.")
        scaler.fit(train.bags, groups=train.groups, sample_weight=train.sample_weight)
        bags, test = scaler.transform(train.bags), scaler.transform(data.bags[split.test])
        numbers = [
            bags.instances,
            bags.offsets,
            targets.values,
            groups.of,
            weights,
            test.instances,
            test.offsets,
        ]
        given = train.groups is not None, train.sample_weight is not None
        content = (
            digest_of(numbers),
            targets.classes.tolist(),
            targets.labels.dtype.str,
            targets.is_matrix,
            given,
        )
        return cls(replace(train, bags=bags), test, hashlib.sha256(repr(content).encode()).hexdigest())

    @property
    def targets(self) -> ClassTargets:
        return _targets_of(self.train)


def _targets_of(data: BagData) -> ClassTargets:
    return ClassTargets(check_labels(data.y, len(data.bags)), data.label_names)


@dataclass(frozen=True, eq=False)
class Study:
    """A data set made ready for the training nodes.

    Attributes
    ----------
    folds : dict
        For each scaling that a selected method needs, a fold per split.
    """

    data: BagData
    splits: list[Split]
    folds: dict[str, list[Fold]]

    @classmethod
    def build(cls, data: BagData, splits: list[Split], scales: Collection[str]) -> Study:
        """Vocabularies, imputation and scalers see the training bags of each fold alone."""
        ClassTargets.checked(data.y, len(data.bags))  # once, and not as every method's failure
        counts = check_weights(data.sample_weight, len(data.bags)) > 0
        splits = [Split(train[counts[train]], test) for train, test in splits]
        folds: dict[str, list[Fold]] = {scale: [] for scale in scales}
        for number, split in enumerate(splits):
            fitted = data if data.refit is None else replace(data, bags=data.refit(split.train))
            for scale in scales:
                try:
                    folds[scale].append(Fold.build(fitted, split, BagScaler(scale, blocks=data.blocks)))
                except InputError as error:
                    raise InputError(f"In the training bags of fold {number}: {error}") from error
        return cls(data, splits, folds)

    def __deepcopy__(self, memo: dict[int, Any]) -> Study:
        # A runner copies each node's inputs, but the methods are meant to share their costly steps.
        return self
