"""The outer folds, which every method shares, and each fold's super-bags."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.labels import check_labels, deal_folds, encode_labels
from superbag.core.super_bags import SuperBags
from superbag.estimators.scaling import BagScaler


class Split(NamedTuple):
    train: Array
    test: Array


def split_bags(data: BagData, *, folds: int, repeats: int, seed: int) -> list[Split]:
    """The official split if there is one; else shuffled, stratified folds that keep each group whole."""
    if data.is_test is not None:
        return [Split(np.flatnonzero(~data.is_test), np.flatnonzero(data.is_test))]
    Y = encode_labels(check_labels(data.y, len(data.bags)))[1]
    groups = np.arange(len(Y)) if data.groups is None else pd.factorize(data.groups)[0]
    grouped = np.zeros((groups.max() + 1, Y.shape[1]), dtype=bool)
    np.logical_or.at(grouped, groups, Y)
    if len(grouped) < folds:
        unit = "bags" if data.groups is None else "groups"
        raise InputError(
            f"{folds} folds need at least {folds} {unit}; there are {len(grouped)}. Lower folds=."
        )
    dealt = (
        deal_folds(grouped, folds, np.random.default_rng([seed, repeat]))[groups] for repeat in range(repeats)
    )
    return [
        Split(np.flatnonzero(of != fold), np.flatnonzero(of == fold)) for of in dealt for fold in range(folds)
    ]


@dataclass(frozen=True, eq=False)
class Fold:
    """What a method gets: training super-bags, and test bags without their labels."""

    train: SuperBags
    test: Bags
    digest: str

    @classmethod
    def build(cls, bags: Bags, y: Array, split: Split, scaler: BagScaler) -> Fold:
        train = SuperBags.build(scaler.fit_transform(bags[split.train]), y[split.train])
        test = scaler.transform(bags[split.test])
        digest = hashlib.sha256(repr((train.classes.tolist(), train.label_dtype, test.n_features)).encode())
        for array in (
            train.bags.instances,
            train.bags.offsets,
            train.instance_order,
            train.Y,
            train.seen,
            test.instances,
            test.offsets,
        ):
            digest.update(repr((array.shape, array.dtype)).encode())
            digest.update(np.ascontiguousarray(array).data)
        return cls(train, test, digest.hexdigest())


@dataclass(frozen=True, eq=False)
class Study:
    """A data set made ready for the training nodes.

    Attributes
    ----------
    folds : dict
        For each scaling that a selected method needs, a fold per split.
    memos : dict
        By a fold's digest, the costly steps that one method leaves for the next.
    """

    data: BagData
    splits: list[Split]
    folds: dict[str, list[Fold]]
    memos: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def build(cls, data: BagData, splits: list[Split], scales: Collection[str]) -> Study:
        """Vocabularies, imputation and scalers see the training bags of each fold alone."""
        assert data.y is not None
        folds: dict[str, list[Fold]] = {scale: [] for scale in scales}
        for number, split in enumerate(splits):
            bags = data.bags if data.refit is None else data.refit(split.train)
            for scale in scales:
                try:
                    folds[scale].append(Fold.build(bags, data.y, split, BagScaler(scale, blocks=data.blocks)))
                except InputError as error:
                    raise InputError(f"In the training bags of fold {number}: {error}") from error
        return cls(data, splits, folds)

    def __deepcopy__(self, memo: dict[int, Any]) -> Study:
        # A runner copies each node's inputs, but the methods are meant to share tables and memos.
        return self
