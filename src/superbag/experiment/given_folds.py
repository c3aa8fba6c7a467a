"""Folds from a table, such as an earlier run's ``predictions.csv``."""

from __future__ import annotations

import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed
from superbag.core.groups import Groups
from superbag.core.writing import inert
from superbag.experiment.folds import Split, groups_of
from superbag.readers.options import ReadOptions
from superbag.readers.tables.columns import BAG_NAMES
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table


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
    table = load_table(path, ["fold", *BAG_NAMES], lambda _: False, ReadOptions())
    ids, fold = table.find_all(BAG_NAMES), table.find("fold")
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
