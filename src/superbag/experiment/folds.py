"""The outer folds, dealt or read from a table, which every method shares; and what a method gets of each."""

from __future__ import annotations

import hashlib
import unicodedata
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.copies import with_copies_joined, with_near_copies_joined
from superbag.core.covariates import rows_of
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed
from superbag.core.groups import Groups
from superbag.core.lazy_bags import AnyBags, LazyBags
from superbag.core.shared_work import BagList, SharedWork, digest_of
from superbag.core.weights import check_weights
from superbag.core.writing import inert
from superbag.estimators.scaling import BagScaler
from superbag.readers import known_names
from superbag.readers.options import ReadOptions
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table
from superbag.tasks import targets_of


class Split(NamedTuple):
    train: Array
    test: Array


def groups_of(data: BagData, *, join_copies: bool) -> Groups:
    groups = Groups.checked(data.groups, len(data.bags))
    if not join_copies:
        return groups
    groups = with_copies_joined(groups, data.bags)
    return with_near_copies_joined(
        groups, data.bags, targets_of(data).strata, were_given=data.groups is not None
    )


def split_bags(
    data: BagData, *, folds: int, repeats: int, seed: int, join_copies: bool = False
) -> list[Split]:
    """The official split if there is one; else shuffled, stratified folds that keep each group whole.

    ``join_copies`` keeps exact and near copies together too, which the published protocols do not.
    """
    if data.is_test is not None:
        is_test = _unseen_test_bags(data, data.is_test) if join_copies else data.is_test
        return [Split(np.flatnonzero(~data.is_test), np.flatnonzero(is_test))]
    Y = targets_of(data).strata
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


def _unseen_test_bags(data: BagData, is_test: Array) -> Array:
    """A mask of the test bags of a fixed split, but for those that share a group or a copy with training."""
    groups = groups_of(data, join_copies=True).of
    is_seen = is_test & np.isin(groups, groups[~is_test])
    finding = f"{is_seen.sum():,} of {is_test.sum():,} test bags have a copy or their group in training"
    if (is_seen == is_test).all():
        raise InputError(f"{finding}, so none is left to score. Give another split, or no group_column=.")
    if is_seen.any():
        warnings.warn(f"{finding}, and are not scored: {listed(data.bag_ids[is_seen], 5)}.", stacklevel=1)
    return is_test & ~is_seen


def repeat_numbers(splits: list[Split]) -> list[int]:
    """Which repeat each split belongs to: a new one starts where a bag is tested again."""
    numbers, repeat = [], 0
    tested: set[int] = set()
    for split in splits:
        if split.test[0] in tested:
            repeat, tested = repeat + 1, set()
        tested.update(split.test.tolist())
        numbers.append(repeat)
    return numbers


def as_trained(data: BagData, splits: list[Split]) -> list[Split]:
    """The splits without the training bags that have no weight."""
    counts = check_weights(data.sample_weight, len(data.bags)) > 0
    return [Split(train[counts[train]], test) for train, test in splits]


def trainable(data: BagData, splits: list[Split]) -> list[Split]:
    """``as_trained``, with the labels checked once, and not as every method's failure."""
    targets = targets_of(data)
    targets.check_kind()
    splits = as_trained(data, splits)
    for number, split in enumerate(splits):
        with blaming(f"In the training bags of fold {number}"):
            if len(split.train) == 0:
                raise InputError("No bag has a weight above 0.")
            targets[split.train].check_vary()
    return splits


@dataclass(frozen=True, eq=False)
class Fold:
    """What a method gets: scaled training data, and test bags without their labels."""

    train: BagData
    test: AnyBags
    shared: SharedWork = field(default_factory=SharedWork)
    test_covariates: pd.DataFrame | None = None

    @classmethod
    def build(cls, data: BagData, split: Split, scaler: BagScaler) -> Fold:
        train = data.training_part(split.train)
        values = targets_of(train).values
        scaler.fit(train.bags, values, groups=train.groups, sample_weight=train.sample_weight)
        train = replace(train, bags=scaler.transform(train.bags))
        test = scaler.transform(data.bags[split.test])
        return cls(train, test, test_covariates=rows_of(data.covariates, split.test))

    @cached_property
    def without_covariates(self) -> Fold:
        if self.test_covariates is None:
            return self
        return replace(self, train=replace(self.train, covariates=None), test_covariates=None)

    @cached_property
    def digest(self) -> str:
        train, n_bags = self.train, len(self.train.bags)
        targets = targets_of(train)
        numbers = [
            *(array for bags in (train.bags, self.test) for array in _content_of(bags)),
            *(
                targets.values,
                Groups.checked(train.groups, n_bags).of,
                check_weights(train.sample_weight, n_bags),
            ),
        ]
        labels = train.task, targets.labels.dtype.str, targets.labels.ndim, targets.labels.tolist()
        given = train.groups is not None, train.sample_weight is not None, train.classes
        tables = [table.to_csv() for table in (train.covariates, self.test_covariates) if table is not None]
        return hashlib.sha256(repr((digest_of(numbers), labels, given, tables)).encode()).hexdigest()

    def training_input(self, *, lazily: bool = False) -> tuple[Any, Any]:
        """Bags and labels for ``fit``. Each call gets its own, since an estimator may write to them.

        Bags on disk stay there for an estimator that takes them ``lazily``.
        """
        return self._input(self.train.bags, lazily), targets_of(self.train).labels.copy()

    def test_input(self, *, lazily: bool = False) -> Any:
        return self._input(self.test, lazily)

    def _input(self, bags: AnyBags, lazily: bool) -> Any:
        if isinstance(bags, LazyBags):
            return bags if lazily else BagList(bags.loaded(), self.shared)
        return BagList(bags, self.shared)


def _content_of(bags: AnyBags) -> list[Array]:
    return [np.array(bags.digest)] if isinstance(bags, LazyBags) else [bags.instances, bags.offsets]


@dataclass(frozen=True, eq=False)
class MaskedFold(Fold):
    """For a whole model of ours, scaler included, on data that may fill the memory.

    ``train`` and ``test`` both hold all the bags, uncopied. The ``tested`` ones have the weight 0.
    """

    tested: Array = field(kw_only=True)

    @classmethod
    def of(cls, data: BagData, split: Split) -> MaskedFold:
        weights = check_weights(data.sample_weight, len(data.bags))
        weights[split.test] = 0
        refitted = data.refitted(split.train)
        return cls(
            replace(refitted, sample_weight=weights),
            refitted.bags,
            test_covariates=rows_of(data.covariates, split.test),
            tested=split.test,
        )

    def training_input(self, *, lazily: bool = False) -> tuple[Any, Any]:
        return self.train.bags, self.train.named_y

    def test_input(self, *, lazily: bool = False) -> AnyBags:
        return self.test[self.tested]


def scaled_folds(data: BagData, splits: list[Split], scale: str) -> list[Fold]:
    """Vocabularies, imputation and scalers see the training bags of each fold alone."""
    folds = []
    for number, split in enumerate(splits):
        fitted = data.refitted(split.train)
        with blaming(f"In the training bags of fold {number}"):
            folds.append(Fold.build(fitted, split, BagScaler(scale, blocks=data.blocks)))
    return folds


@dataclass(frozen=True, eq=False)
class TrainingFolds:
    """Each fold's training and test bags, by their numbers.

    The scaled bags take several times the data's space. So they are made when the first method asks for
    them, are shared with the next ones, and are never stored.
    """

    splits: list[Split]
    _scaled: dict[str, list[Fold]] = field(default_factory=dict, repr=False)

    @property
    def scales(self) -> Collection[str]:
        """Those that a method has asked for so far."""
        return self._scaled.keys()

    def scaled(self, data: BagData, scale: str) -> list[Fold]:
        if scale not in self._scaled:
            self._scaled[scale] = scaled_folds(data, self.splits, scale)
        return self._scaled[scale]

    def __deepcopy__(self, memo: dict[int, Any]) -> TrainingFolds:
        # A runner copies each node's inputs, but the methods are meant to share their costly steps.
        return self


def read_folds(path: Path, data: BagData, dataset: str) -> list[Split]:
    """The splits of a table with the columns ``bag_id`` and ``fold``, and perhaps ``repeat``."""
    with blaming(f"folds file {path}"):
        rows = _rows(path, dataset)
        rows["bag"] = rows["bag_id"].map(_positions(data))
        others = rows.loc[rows["bag"].isna(), "bag_id"].unique()
        repeats = [_fold_of_each_bag(own, data) for _, own in rows.groupby("repeat")]
        for fold_of in repeats:
            _check_groups(fold_of, data, path)
    if len(others):
        warnings.warn(f"{path} also names bags that the data lacks: {listed(others, 3)}.", stacklevel=1)
    return [
        Split(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
        for fold_of in repeats
        for fold in np.unique(fold_of)
    ]


def _rows(path: Path, dataset: str) -> pd.DataFrame:
    table = load_table(path, ["fold", *known_names.BAG_NAMES], lambda _: False, ReadOptions())
    ids, fold = table.find_all(known_names.BAG_NAMES), table.find("fold")
    if not ids or fold is None:
        raise InputError(f"It needs the columns bag_id and fold, but has {listed(table.names, 12)}.")
    rows = pd.DataFrame({"bag_id": table.texts(ids[0]), "fold": _counts(table, fold)})
    rows["repeat"] = 0 if (column := table.find("repeat")) is None else _counts(table, column)
    rows["dataset"] = "" if (column := table.find("dataset")) is None else table.texts(column)
    datasets = rows["dataset"].unique()
    if len(datasets) > 1 and dataset not in datasets:
        raise InputError(f"It has the folds of {listed(datasets)}, but none of {dataset!r}.")
    return (rows[rows["dataset"] == dataset] if len(datasets) > 1 else rows).drop_duplicates()


def _counts(table: Table, column: int) -> Array:
    """A word such as NA or train, or a -1 for "never test", would otherwise pass for one more fold."""
    texts = table.texts(column)
    numbers = pd.to_numeric(pd.Series(texts), errors="coerce")
    if (is_odd := ~((numbers >= 0) & (numbers % 1 == 0))).any():
        row = int(is_odd.argmax())
        raise InputError(f"{table.place(row, column)} holds {texts[row]!r}; expected a whole number from 0.")
    return numbers.to_numpy(int)


def _positions(data: BagData) -> dict[str, int]:
    """By each id as a table's cell gives it, with or without the apostrophe that made it inert."""
    ids = [str(bag_id) for bag_id in data.bag_ids]
    plain = {_as_cell(bag_id): bag for bag, bag_id in enumerate(ids)}
    if len(plain) < len(ids):
        raise InputError("Several bags of the data have one id, so it cannot tell their folds apart.")
    return {**{_as_cell(str(inert(bag_id))): bag for bag, bag_id in enumerate(ids)}, **plain}


def _as_cell(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _fold_of_each_bag(rows: pd.DataFrame, data: BagData) -> Array:
    rows = rows.dropna(subset="bag").drop_duplicates(["bag", "fold"])
    if (twice := rows["bag"].duplicated()).any():
        raise InputError(f"It puts bag {listed(rows['bag_id'][twice], 3)} in two folds of one repeat.")
    fold_of = rows.set_index("bag")["fold"].reindex(range(len(data.bags)))
    if (missing := fold_of.isna().to_numpy()).any():
        raise InputError(f"It gives no fold for bag {listed(data.bag_ids[missing], 5)}.")
    if fold_of.nunique() < 2:
        raise InputError("It puts all bags in one fold, which leaves none to train on.")
    return fold_of.to_numpy()


def _check_groups(fold_of: Array, data: BagData, path: Path) -> None:
    if (parted := _parted(fold_of, groups_of(data, join_copies=False))).any():
        names = dict.fromkeys(np.asarray(data.groups)[parted])
        raise InputError(
            f"It spreads the group {listed(names, 3)} over folds, which would flatter the scores."
        )
    if (parted := _parted(fold_of, groups_of(data, join_copies=True))).any():
        warnings.warn(
            f"{path} puts copies of a bag in different folds, which flatters the scores: "
            f"{listed(data.bag_ids[parted], 4)}.",
            stacklevel=1,
        )


def _parted(fold_of: Array, groups: Groups) -> Array:
    return pd.Series(fold_of).groupby(groups.of).transform("nunique").to_numpy() > 1
