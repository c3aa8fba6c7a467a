"""A fixed split into training and test bags: from a column, from a file, or from folders' names."""

from __future__ import annotations

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed
from superbag.core.spelling import flag
from superbag.readers.grouping import Grouping
from superbag.readers.id_matching import Matcher
from superbag.readers.options import ReadOptions
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_WORDS = {TRAIN: "train|training", VALIDATION: "val|valid|validation|dev", TEST: "test|testing|hold-?out"}
_SIDES = {
    side: re.compile(rf"(.*[ _-])?({words})(set|\d+|[ _-].*)?", re.IGNORECASE)
    for side, words in _WORDS.items()
}
_COLUMN_NAMES = ("split", "set", "subset", "partition")


def side_of(word: str) -> str:
    """The side that a name such as Train, val2017 or test_set stands for; "" for any other."""
    sides = [side for side, pattern in _SIDES.items() if pattern.fullmatch(word)]
    return sides[0] if len(sides) == 1 else ""


def obvious_split_column(table: Table) -> int | None:
    """A column of a usual name that holds such words."""
    for column in table.find_all(_COLUMN_NAMES):
        if {TRAIN, TEST} & set(map(side_of, set(table.texts(column)))):
            return column
    return None


def _row_sides(table: Table, column: int) -> Array:
    words, own = table.texts(column), side_of(table.names[column])
    if own and all(flag(word) is not None for word in set(words)):  # such as is_test
        return np.where([flag(word) == 1 for word in words], own, TEST if own == TRAIN else TRAIN)
    sides = {word: side_of(word) for word in set(words)}
    if not any(sides.values()):
        raise InputError(f"Column {table.names[column]!r} holds {listed(sorted(sides))}, not train and test.")
    return np.array([sides[word] for word in words])


def column_sides(table: Table, column: int, grouping: Grouping) -> Array:
    return _side_of_each_bag(_row_sides(table, column), grouping.owners, grouping.bag_ids)


def _side_of_each_bag(sides: Array, owners: Array, bag_ids: Array) -> Array:
    sides, owners = sides[sides != ""], owners[sides != ""]
    of_bags = np.full(len(bag_ids), "", object)
    of_bags[owners] = sides
    if (torn := of_bags[owners] != sides).any():
        raise InputError(f"Bag {listed(np.unique(bag_ids[owners[torn]]), 3)} is on two sides of the split.")
    return of_bags


def with_split(data: BagData, sides: Array, options: ReadOptions) -> BagData:
    """Validation bags are trained on, since a fit holds out its own. Without test bags, they are those."""
    if (unplaced := sides == "").any():
        message = f"The split puts bag {listed(data.bag_ids[unplaced], 3)} in neither train, val nor test."
        options.leave_out(data.bag_ids[unplaced], "It is on neither side of the split.", message)
        options.check_some_are_left((~unplaced).sum())
        data, sides = data.subset(~unplaced), sides[~unplaced]
    is_test = np.asarray(sides == (TEST if TEST in sides else VALIDATION))
    return replace(data, is_test=is_test if is_test.any() and not is_test.all() else None)


def with_split_file(data: BagData, options: ReadOptions, files: list[Path] | None = None) -> BagData:
    """CLAM's files have a column for each side, of ids or of flags. Others have an id and a side a row."""
    path, matcher = Path(str(options.split_file)), Matcher(data.bag_ids.tolist(), files)
    with blaming(f"split file {path}"):
        table = load_table(path, ["train", "test", *_COLUMN_NAMES], lambda _: False, ReadOptions())
        ids, sides = _ids_and_sides(table, matcher)
        rows, bags = max(matcher.pairs(ids), matcher.patient_pairs(ids), key=lambda pairs: len(set(pairs[1])))
        if not len(rows):
            raise InputError(f"It names none of the bags, but {listed(filter(None, ids), 3)}.")
        data = with_split(data, _side_of_each_bag(sides[rows], bags, data.bag_ids), options)
    if unused := list(filter(None, np.delete(ids, rows))):
        warnings.warn(f"{len(unused):,} id(s) in {path} have no bag: {listed(unused, 5)}.", stacklevel=2)
    return data


def _ids_and_sides(table: Table, matcher: Matcher) -> tuple[Array, Array]:
    named = {column: side for column, name in enumerate(table.names) if (side := side_of(name))}
    cells = {column: table.texts(column) for column in range(len(table.names))}
    are_flags = all(flag(word) is not None for column in named for word in set(cells[column]))
    if len(named) > 1 and not are_flags:
        return np.concatenate([cells[c] for c in named]), np.repeat(list(named.values()), len(table.lines))
    split = next(iter(named), obvious_split_column(table))
    others = [texts for column, texts in cells.items() if column != split and column not in named]
    if split is None or not others:
        raise InputError(
            f"Expected the columns train and test, or ids and a column split; it has {listed(table.names)}."
        )
    ids = max(
        reversed(others),
        key=lambda texts: len(set(matcher.patient_pairs(texts)[1]) | set(matcher.pairs(texts)[1])),
    )
    if len(named) < 2:
        return ids, _row_sides(table, split)
    sides = [
        np.where([flag(word) == 1 for word in cells[column]], side, "") for column, side in named.items()
    ]
    return np.tile(ids, len(named)), np.concatenate(sides)
