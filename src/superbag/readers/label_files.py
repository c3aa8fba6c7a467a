"""Labels from a table of their own, with a row per bag or per patient."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed
from superbag.core.spelling import name_key
from superbag.readers.bag_labels import is_flag_column, labelled_rows
from superbag.readers.grouping import Grouping
from superbag.readers.id_matching import Matcher
from superbag.readers.label_tables import load_label_table
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.splits import column_sides, obvious_split_column, with_split
from superbag.readers.tables.columns import BAG_NAMES, LABEL_NAMES, named_columns, obvious_column
from superbag.readers.tables.numbers import find_decimal
from superbag.readers.tables.table import LIST_JOINER, Table

_ID_NAMES = (*BAG_NAMES, "id", "file", "filename", "image", "image_id", "slide", "slide_id", "document")
_PATIENT_NAMES = ("patient", "patient_id", "case", "case_id", "subject", "subject_id")
_REMEMBERED = ("label_columns", "group_column", "split_column")
_NUMBERED_LABEL = re.compile(r"(label|class|tag)\d+")


class _Match(NamedTuple):
    """Rows of the file, and the bag of each. ``patients`` is a column whose ids stand for several bags."""

    column: int
    rows: Array
    bags: Array
    patients: int | None = None

    @property
    def n_bags(self) -> int:
        return len(set(self.bags))


def with_label_file(data: BagData, options: ReadOptions) -> BagData:
    """``data`` with the labels, and any groups, weights and split, of ``options.label_file``."""
    if options.label_file is None:
        return data
    return with_labels(data, label_file_contents(data.bag_ids.tolist(), options), options)


def with_labels(data: BagData, labels: dict[str, Any], options: ReadOptions) -> BagData:
    """The bags of ``data`` that ``labels["bag_ids"]`` holds, with their part of each of its fields."""
    places = pd.Index(labels["bag_ids"]).get_indexer(pd.Index(data.bag_ids))
    options.check_some_are_left((places >= 0).sum())
    fields = {
        name: values[places[places >= 0]] if isinstance(values, np.ndarray) else values
        for name, values in labels.items()
    }
    sides, fields["recipe"] = fields.pop("sides", None), data.recipe | fields.get("recipe", {})
    data = replace(data.subset(places >= 0), **fields)
    return data if sides is None or not options.labelled else with_split(data, sides, options)


def label_file_contents(
    bag_ids: list[str], options: ReadOptions, files: Sequence[Path] | None = None
) -> dict[str, Any]:
    """What ``options.label_file`` says of the bags, for :func:`with_labels`."""
    path, matcher = Path(str(options.label_file)), Matcher(bag_ids, files)
    with blaming(f"label file {path}"):
        table = _load(matcher, options)
        options = _with_remembered(options, table)
        match = _best_match(table, options, matcher)
        ids = table.texts(match.column)
        if len(absent := np.setdiff1d(np.arange(len(bag_ids)), match.bags)):
            lacking = [bag_ids[bag] for bag in absent]
            message = (
                f"It has no row for bag {listed(lacking, 5)}. "
                f"Its column {table.names[match.column]!r} holds {listed(ids, 3)}."
            )
            if not len(match.bags):
                raise InputError(message)
            options.leave_out(lacking, "The label file has no row for it.", message)
        bags, owners = np.unique(match.bags, return_inverse=True)
        fields = _fields(table, match, Grouping(owners, np.array(bag_ids)[bags]), options)
    if len(unused := np.delete(ids, match.rows)):
        warnings.warn(
            f"{len(unused):,} of the {len(ids):,} rows of {path} have no bag: {listed(unused, 5)}.",
            stacklevel=2,
        )
    return fields


def count_named(bag_ids: list[str], options: ReadOptions) -> int:
    """How many of these ids the label file holds."""
    matcher = Matcher(bag_ids)
    with blaming(f"label file {options.label_file}"):
        table = _load(matcher, options)
    return max(len(set(matcher.pairs(table.texts(column))[1])) for column in range(len(table.names)))


def _load(matcher: Matcher, options: ReadOptions) -> Table:
    named = [*as_names(options.bag_column or options.label_key), *as_names(options.label_columns)]
    known = [name for name in (*named, *_ID_NAMES, *LABEL_NAMES) if not name.isdigit()]
    return load_label_table(Path(str(options.label_file)), known, matcher, options)


def _with_remembered(options: ReadOptions, table: Table) -> ReadOptions:
    """The training data's options hold for the columns that this file has too."""
    found: dict[str, Any] = {}
    for option, value in options.remembered("label_file").items():
        is_present = option == "label_separator" or len(table.find_all(as_names(value))) == len(
            as_names(value)
        )
        if option in (*_REMEMBERED, "label_separator") and getattr(options, option) is None and is_present:
            found[option] = value
    return replace(options, **found)


def _best_match(table: Table, options: ReadOptions, matcher: Matcher) -> _Match:
    """Ids of bags in an expected column, or in any other; failing those, ids of their patients."""
    expected = named_columns(table, options.bag_column, "bag_column")
    shared = as_names(options.label_key) if table.has_header else []
    expected = (
        expected or table.find_all(shared) or table.find_all(BAG_NAMES) or table.find_all(_ID_NAMES) or [0]
    )
    # Numbers in other columns, such as ages, may equal ids by chance.
    others = [c for c in range(len(table.names)) if not all(map(str.isdecimal, filter(None, table.texts(c))))]
    others = [c for c in others if c not in table.find_all([*LABEL_NAMES, *as_names(options.label_columns)])]

    def best(columns: list[int], *, of_patients: bool) -> _Match:
        find = matcher.patient_pairs if of_patients else matcher.pairs
        matches = [_Match(c, *find(table.texts(c)), c if of_patients else None) for c in columns]
        return max(matches, key=lambda match: match.n_bags)

    match = best(expected, of_patients=False)
    if 2 * match.n_bags > len(matcher.ids):
        return match
    elsewhere = best([*expected, *others], of_patients=False)
    # A column that repeats itself may be the diagnosis, after which slides are often named.
    distinct = [c for c in others if options.bag_column is None and pd.Index(table.texts(c)).is_unique]
    by_patient = best([*expected, *distinct], of_patients=True)
    if by_patient.n_bags > elsewhere.n_bags:
        return by_patient
    named_patients = options.bag_column is not None and elsewhere.column != match.column
    return elsewhere._replace(patients=match.column) if named_patients else elsewhere


def _repeated_patients(table: Table, grouping: Grouping, ignored: list[int]) -> int | None:
    """A column of patients, some of whom have several bags. Folds that parted those would flatter."""
    columns = [
        column
        for column in sorted(set(table.find_all(_PATIENT_NAMES)) - set(ignored))
        if 1 < len(set(table.texts(column)) - {""}) < len(set(grouping.owners[table.texts(column) != ""]))
    ]
    if len({pd.factorize(table.texts(column))[0].tobytes() for column in columns}) > 1:
        names = listed(table.names[column] for column in columns)
        raise InputError(
            f"Several bags share a value of each of {names}. Name the groups with group_column=."
        )
    if not columns:
        return None
    name = table.names[columns[0]]
    warnings.warn(
        f"Several bags share a value of {name!r} in the label file, so they are held out together. "
        f"To turn that off, give ignore_columns={name!r}.",
        stacklevel=2,
    )
    return columns[0]


def _fields(table: Table, match: _Match, grouping: Grouping, options: ReadOptions) -> dict[str, Any]:
    ignored = table.find_all(as_names(options.ignore_columns))
    group = named_columns(table, options.group_column, "group_column")
    weight = named_columns(table, options.weight_column, "weight_column")
    split = named_columns(table, options.split_column, "split_column")
    obvious = obvious_split_column(table)
    if obvious is not None and obvious not in [*ignored, *table.find_all(as_names(options.label_columns))]:
        split = split or [obvious]
    table = table.take(match.rows)
    spare = {match.column, match.patients, *group, *weight, *split, *ignored}
    fields: dict[str, Any] = {"y": None, "label_names": None}
    try:
        cells = _label_cells(table, options, spare)
        if options.has_numeric_targets:
            options = replace(options, decimal=options.decimal or find_decimal(table, table.find_all(cells)))
        rows, (fields["y"], fields["label_names"]) = labelled_rows(
            cells, grouping, replace(options, skip_bad=options.skip_bad and options.labelled)
        )
        fields["labels_are_listed"] = fields["label_names"] is not None and len(cells) == 1
        table, grouping = table.take(np.flatnonzero(rows)), grouping.keeping(rows)
    except InputError:
        if options.labelled:  # for bags to predict, the file may give their patients alone
            raise
    fields["bag_ids"] = grouping.bag_ids
    if group:
        fields["groups"] = grouping.groups(table, group[0])
    elif match.patients is not None:
        fields["groups"] = grouping.groups(table, match.patients)
    elif options.labelled and (patients := _repeated_patients(table, grouping, ignored)) is not None:
        names = table.texts(patients)[grouping.first_rows]
        fields["groups"] = np.where(names == "", grouping.bag_ids, names).astype(str)
        options = replace(options, group_column=table.names[patients])  # for the recipe
    if weight:
        fields["sample_weight"] = grouping.weights(table, weight[0], options.decimal)
    if split and options.labelled:
        fields["sides"] = column_sides(table, split[0], grouping)
    given = {option: as_names(getattr(options, option)) for option in _REMEMBERED if table.has_header}
    remembered: dict[str, Any] = {option: names for option, names in given.items() if names}
    remembered |= {} if options.label_separator is None else {"label_separator": options.label_separator}
    return fields | ({"recipe": {"label_file": remembered}} if remembered else {})


def _label_cells(table: Table, options: ReadOptions, spare: set[int | None]) -> dict[str, Array]:
    chosen = named_columns(table, options.label_columns, "label_columns")
    chosen = chosen or obvious_column(table, LABEL_NAMES, "label_columns")
    others = [column for column, name in enumerate(table.names) if column not in spare and name]
    numbered = [column for column in others if _NUMBERED_LABEL.fullmatch(name_key(table.names[column]))]
    if not chosen and (len(others) == 1 or all(is_flag_column(table.texts(column)) for column in others)):
        chosen = table.find_all(table.names[column] for column in others)
    if not (chosen := chosen or numbered):
        raise InputError(f"Name the labels with label_columns=. The columns are {listed(table.names, 12)}.")
    if table.names[chosen[-1] + 1 : chosen[-1] + 2] == [""]:
        raise InputError(
            f"Column {chosen[-1] + 2} has values but no name. If they are further labels, call the columns "
            "label1, label2 and so on."
        )
    cells = {table.names[column]: table.texts(column) for column in chosen}
    # Each holds a label's name.
    if (
        chosen == numbered
        and not options.has_numeric_targets
        and not all(map(is_flag_column, cells.values()))
    ):
        return {
            "labels": np.array([LIST_JOINER.join([*row, ""]) for row in zip(*cells.values(), strict=True)])
        }
    return cells
