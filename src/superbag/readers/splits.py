"""A fixed split into training and test bags: from a column, from a file, or from folders' names."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed
from superbag.core.spelling import flag, is_missing
from superbag.readers import known_names
from superbag.readers.columns import Columns, note_patients
from superbag.readers.grouping import Grouping
from superbag.readers.id_matching import Match, Matcher, best_match, report_match
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import NO_OTHER_ROLE, SPLIT_FILE, USUAL_NAME, Plan, Role
from superbag.readers.tables.sources import frame_table, load_table
from superbag.readers.tables.table import Table

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_WORDS = {TRAIN: "train|training", VALIDATION: "val|valid|validation|dev", TEST: "test|testing|hold-?out"}
_SIDES = {
    side: re.compile(rf"(.*[ _-])?({words})(set|\d+|[ _-].*)?", re.IGNORECASE)
    for side, words in _WORDS.items()
}
NO_SPLIT = "To turn that off, give split_column=False."
_LABELS_OF_A_SIDE = re.compile(r"(?i).*(label|class|target)s?")


def side_of(word: str) -> str:
    """The side that a name such as Train, val2017 or test_set stands for; "" for any other."""
    sides = [side for side, pattern in _SIDES.items() if pattern.fullmatch(word)]
    return sides[0] if len(sides) == 1 else ""


def follow_split_name(columns: Columns, options: ReadOptions) -> None:
    """A column of a usual name gives the split if it holds such words. One of several folds must be named."""
    folds: list[str] = []
    for column in columns.free(f"{known_names.SPLITS}|{known_names.FOLDS}"):
        name = columns.table.names[column]
        if not {TRAIN, TEST} & set(map(side_of, set(columns.table.texts(column)))):
            continue
        is_chosen = columns[Role.SPLIT] or options.split_column is not None or options.split_file is not None
        if is_chosen or column in columns.table.matching(known_names.FOLDS):
            columns.give([column], Role.UNUSED, "it holds a split that split_column= does not name")
            folds += [] if is_chosen else [name]
        else:
            columns.give([column], Role.SPLIT, USUAL_NAME)
            if options.is_training_data:
                options.plan.notes.append(f"Column {name!r} fixes the split. {NO_SPLIT}")
    if folds and options.is_training_data and not columns[Role.SPLIT]:
        options.plan.notes.append(f"To use one of the splits {listed(folds, 3)}, name it in split_column=.")


def _row_sides(table: Table, column: int) -> Array:
    words, own = table.texts(column), side_of(table.names[column])
    if own and all(flag(word) is not None for word in set(words)):  # such as is_test
        return np.where([flag(word) == 1 for word in words], own, TEST if own == TRAIN else TRAIN)
    sides = {word: side_of(word) or word for word in set(words)}
    if not any(map(side_of, sides)):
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
    if options.split_column is False:
        return data
    if (unplaced := ~np.isin(sides, list(_WORDS))).any():
        words = listed(sorted(set(sides[unplaced]) - {""}))
        message = f"The split puts bag {listed(data.bag_ids[unplaced], 3)} in neither train, val nor test"
        message += f", but in {words}." if words else "."
        options.leave_out(data.bag_ids[unplaced], "It is on neither side of the split.", message)
        options.check_some_are_left((~unplaced).sum())
        data, sides = data.subset(~unplaced), sides[~unplaced]
    is_test = np.asarray(sides == (TEST if TEST in sides else VALIDATION))
    return replace(data, is_test=is_test if is_test.any() and not is_test.all() else None)


def with_split_file(data: BagData, options: ReadOptions, files: list[Path] | None = None) -> BagData:
    if options.split_file is None or options.split_column is False or not options.labelled:
        return data
    path, matcher = Path(options.split_file), Matcher(data.bag_ids.tolist(), files)
    with blaming(f"split file {path}"):
        table, match, sides = _split_file_rows(path, matcher, options)
        if not match.n_bags:
            raise InputError(f"It names none of the bags, but {listed(table.texts(match.column), 3)}.")
        data = with_split(data, _side_of_each_bag(sides[match.rows], match.bags, data.bag_ids), options)
    report_match(table, match, path)
    return data


def names_some(path: Path, bag_ids: list[str], options: ReadOptions) -> bool:
    """Whether a split file is one of these bags."""
    with blaming(f"split file {path}"):
        return _split_file_rows(path, Matcher(bag_ids), replace(options, plan=Plan()))[1].n_bags > 0


def _split_file_rows(path: Path, matcher: Matcher, options: ReadOptions) -> tuple[Table, Match, Array]:
    """Its table, with a row for each id; the bags of the rows; and their sides."""
    known = [*as_names(options.split_column), "train", "test", *known_names.SPLIT_NAMES]
    table = load_table(path, known, lambda _: False, ReadOptions())
    if options.split_column is None:
        table = with_sides_in_rows(table, matcher)
    columns = Columns(table, options.plan, SPLIT_FILE)
    columns.follow_options(options, [Role.SPLIT])
    columns.follow_name(Role.SPLIT, known_names.SPLITS)
    columns.follow_name(Role.SPLIT, known_names.FOLDS)
    if not columns[Role.SPLIT]:
        columns.give(
            [c for c in columns.free() if side_of(table.names[c])][:1], Role.SPLIT, "it flags a side"
        )
    if not columns[Role.SPLIT] or not columns.free():
        raise InputError(
            f"Expected the columns train and test, or ids and a column that split_column= names; "
            f"it has {table.listing}."
        )
    named = columns.free(known_names.SLIDES) or [column for column in columns.free() if table.names[column]]
    match = best_match(columns, matcher, named[:1] or columns.free())
    columns.give([match.column], Role.BAG, "its ids match the bags")
    if match.n_bags:
        note_patients(columns, matcher.keep_rows(columns, match), options)
    columns.give(columns.free(), Role.UNUSED, NO_OTHER_ROLE)
    return table, match, _row_sides(table, columns[Role.SPLIT][0])


def with_sides_in_rows(table: Table, matcher: Matcher) -> Table:
    """CLAM gives each side a column of ids or of flags, and TransMIL adds one of their labels."""
    sided = {column: side for column, name in enumerate(table.names) if (side := side_of(name))}
    labels = {
        side: column for column, side in sided.items() if _LABELS_OF_A_SIDE.fullmatch(table.names[column])
    }
    sides = {column: side for column, side in sided.items() if column not in labels.values()}
    if len(sides) < 2:
        return table
    are_flags = all(flag(word) is not None for column in sides for word in set(table.texts(column)))
    others = [table.texts(column) for column in range(len(table.names)) if column not in sided]
    ids = (
        max(reversed(others), key=lambda texts: matcher.match(texts).n_bags) if are_flags and others else None
    )
    parts = []
    for column, side in sides.items():
        part = pd.DataFrame({"id": table.texts(column), "split": side})
        if ids is not None:
            part["id"] = np.where(part["id"].map(flag) == 1, ids, "")
        if labels:
            part["label"] = table.texts(labels[side]) if side in labels else ""
        parts.append(part[~part["id"].map(is_missing)])
    return frame_table(pd.concat(parts))
