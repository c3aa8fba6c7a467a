"""Bags from a table that has a row per instance."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.bag_labels import Labels, bag_labels, labelled_rows
from superbag.readers.grouping import Grouping
from superbag.readers.imputation import IMPUTE_ADVICE
from superbag.readers.label_files import label_file_contents, with_labels
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.splits import column_sides, with_split
from superbag.readers.tables.assumed_layout import check_assumed_layout
from superbag.readers.tables.columns import Defaults, Roles, assign_roles
from superbag.readers.tables.numbers import feature_matrix, find_decimal
from superbag.readers.tables.table import Table

_TOTALS = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def bags_from_table(table: Table, options: ReadOptions, defaults: Defaults) -> BagData:
    options, label_file_options = _share_options(table, options)
    roles = assign_roles(table, options, defaults)
    if options.has_numeric_targets and options.labelled and options.decimal is None and roles.labels:
        options = replace(options, decimal=find_decimal(table, [*roles.labels, *roles.features]))
    if roles.bag is None:
        grouping = Grouping.of(np.arange(1, len(table.lines) + 1))
    else:
        grouping = Grouping.by_column(table, roles.bag)
    check_assumed_layout(table, roles, grouping, options)
    if not options.labelled or options.has_numeric_targets:  # among classes, its missing label gives it away
        _refuse_totals(table, grouping)
    if roles.text is not None and options.skip_bad:
        table, grouping = _keeping(
            table, grouping, _rows_of_bags_with_text(table, roles.text, grouping, options)
        )
    if options.label_file is not None:
        from_file = label_file_contents(grouping.bag_ids.tolist(), label_file_options)
        rows, labels = np.isin(grouping.bag_ids, from_file["bag_ids"])[grouping.owners], None
    else:
        rows, labels = _labels(table, roles, grouping, options)
    table, grouping = _keeping(table, grouping, rows)
    if roles.smiles is None:
        data = _bags(table, roles, grouping, options, defaults)
    else:
        data, rows = _molecules(table, roles, grouping, options)
        if labels is not None:
            labels = labels[0][np.unique(grouping.owners[rows])], labels[1]
        table, grouping = _keeping(table, grouping, rows)
    if labels is not None:
        are_listed = labels[1] is not None and len(roles.labels) == 1
        data = replace(data, y=labels[0], label_names=labels[1], labels_are_listed=are_listed)
    if roles.group is not None:
        data = replace(data, groups=grouping.groups(table, roles.group))
    if roles.weight is not None:
        data = replace(data, sample_weight=grouping.weights(table, roles.weight, options.decimal))
    if roles.split is not None and options.labelled:
        data = with_split(data, column_sides(table, roles.split, grouping), options)
    return data if options.label_file is None else with_labels(data, from_file, options)


def _keeping(table: Table, grouping: Grouping, rows: Array) -> tuple[Table, Grouping]:
    return (table, grouping) if rows.all() else (table.take(np.flatnonzero(rows)), grouping.keeping(rows))


def _rows_of_bags_with_text(table: Table, column: int, grouping: Grouping, options: ReadOptions) -> Array:
    has_text = np.bincount(grouping.owners, table.texts(column) != "") > 0
    options.leave_out(grouping.bag_ids[~has_text], "It holds no text.", "")
    options.check_some_are_left(has_text.sum())
    return has_text[grouping.owners]


def _molecules(table: Table, roles: Roles, grouping: Grouping, options: ReadOptions) -> tuple[BagData, Array]:
    """The bags without their labels, and a mask of the rows that they are made of."""
    from superbag.readers.tables.molecule_rows import MoleculeRows

    assert roles.smiles is not None
    molecules = MoleculeRows(table, roles.smiles, grouping, options)
    data = molecules.bags(by_scaffold=roles.groups_by_scaffold)
    columns = {**roles.recipe, "label_separator": options.label_separator}
    return replace(data, recipe={**data.recipe, "columns": columns}), molecules.usable


def _bags(
    table: Table, roles: Roles, grouping: Grouping, options: ReadOptions, defaults: Defaults
) -> BagData:
    """The bags without their labels."""
    columns = {**roles.recipe, "label_separator": options.label_separator}
    if roles.text is not None:
        if options.from_documents is None:
            raise InputError("A text column is read by read_bags.")
        texts = ["\n\n".join(paragraphs) for paragraphs in grouping.bags(table.texts(roles.text))]
        data = options.from_documents(texts, grouping.bag_ids, None)
        return replace(data, recipe={**data.recipe, "columns": columns})
    declared = options.remembered("columns").get("categories") or defaults.categories
    categories = {name: list(declared[name]) for name in roles.feature_names or () if name in declared}
    numeric = [column for column in roles.features if table.names[column] not in categories]
    rows, names = feature_matrix(table, numeric, options.decimal, grouping.bag_of), roles.feature_names
    if not (options.impute or options.remembered("imputation") or options.skip_bad) and np.isnan(rows).any():
        row, feature = divmod(int(np.isnan(rows).argmax()), rows.shape[1])
        raise InputError(
            f"Bag {grouping.bag_of(row)!r} has a missing value at "
            f"{table.place(row, numeric[feature])}. {IMPUTE_ADVICE}"
        )
    if not table.has_header:
        columns["feature_numbers"] = [column + 1 for column in numeric]
    if categories:
        columns["categories"] = categories
        rows = np.hstack([rows, _flags(table, categories)])
        flag_names = (f"{name}={value}" for name, values in categories.items() for value in values)
        names = (*(table.names[column] for column in numeric), *flag_names)
    data = BagData(grouping.bags(rows, names), None, grouping.bag_ids, recipe={"columns": columns})
    if roles.instance is not None:
        data = replace(data, instance_names=table.texts(roles.instance).astype(str)[grouping.order])
    if roles.coordinates:
        places = feature_matrix(table, list(roles.coordinates), options.decimal, grouping.bag_of)
        data = replace(data, coordinates=places[grouping.order])
    return data


def _flags(table: Table, categories: Mapping[str, Sequence[str]]) -> Array:
    """A 0/1 feature for each value of each nominal column."""
    limits.check_values(len(table.lines) * sum(map(len, categories.values())))
    parts = []
    for name, values in categories.items():
        cells = table.texts(table.require(name, "recipe"))
        if unknown := set(cells) - {"", *values}:
            raise InputError(f"Column {name!r} holds {listed(sorted(unknown))}; expected {listed(values)}.")
        parts.append(np.where(cells[:, None] == "", np.nan, cells[:, None] == np.array(values, object)))
    return np.hstack(parts)


def _refuse_totals(table: Table, grouping: Grouping) -> None:
    last = grouping.bag_of(-1)
    if _TOTALS.fullmatch(last) and (grouping.owners == grouping.owners[-1]).sum() == 1:
        raise InputError(
            f"The last {table.line_word}, {last!r}, looks like a row of totals. Remove it, or rename the bag."
        )


def _share_options(table: Table, options: ReadOptions) -> tuple[ReadOptions, ReadOptions]:
    """The options for the table, and those for its label file."""
    if options.label_file is None:
        separator = options.remembered("columns").get("label_separator")
        if options.label_separator is None:
            options = replace(options, label_separator=separator)
        return options, options
    # These columns may be in either table.
    shared = {name: getattr(options, name) for name in ("group_column", "weight_column", "split_column")}
    in_table = {name for name, column in shared.items() if table.find_all(as_names(column))}
    # A copy of the labels in the table itself must not become a feature.
    copies = [table.names[column] for column in table.find_all(as_names(options.label_columns))]
    for_table: dict[str, Any] = dict.fromkeys(shared.keys() - in_table)
    for_labels: dict[str, Any] = dict.fromkeys([*in_table, "bag_column", "sheet"])
    return (
        replace(options, label_columns=copies if table.has_header else None, **for_table),
        replace(
            options,
            ignore_columns=options.ignore_columns if table.has_header else None,
            label_key=None if options.bag_column is None else str(options.bag_column),
            **for_labels,
        ),
    )


def _labels(
    table: Table, roles: Roles, grouping: Grouping, options: ReadOptions
) -> tuple[Array, Labels | None]:
    """Which rows stay, and the labels of their bags."""
    cells = {table.names[column]: table.texts(column) for column in roles.labels}
    if options.labelled:
        return labelled_rows(cells, grouping, options)
    every_row = np.ones(len(table.lines), bool)
    if cells and len(cells) >= len(options.remembered("columns").get("label_columns", ())):
        with suppress(InputError):  # bags to predict often carry blanks or placeholders
            return every_row, bag_labels(cells, grouping, options)
    return every_row, None


def instance_name_column(table: Table, worded: list[int]) -> int | None:
    """The first column that is declared as words and differs on every row, like Musk's conformations."""
    return next((column for column in worded if len(set(table.texts(column))) == len(table.lines)), None)
