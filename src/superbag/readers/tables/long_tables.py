"""Bags from a table that has a row per instance."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.readers.bag_labels import bag_labels
from superbag.readers.grouping import Grouping
from superbag.readers.imputation import IMPUTE_ADVICE
from superbag.readers.label_files import with_label_file
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.tables.columns import Defaults, Roles, assign_roles
from superbag.readers.tables.numbers import feature_matrix
from superbag.readers.tables.table import Table

_TOTALS = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def bags_from_table(table: Table, options: ReadOptions, defaults: Defaults) -> BagData:
    options, label_file_options = _share_options(table, options)
    roles = assign_roles(table, options, defaults)
    if roles.bag is None:
        grouping = Grouping.of(np.arange(1, len(table.lines) + 1))
    else:
        grouping = Grouping.by_column(table, roles.bag)
    y, label_names = _labels(table, roles, grouping, options)
    if not options.labelled:  # elsewhere its missing label gives it away
        _refuse_totals(table, grouping)
    if roles.text is None:
        rows = feature_matrix(table, roles.features, options.decimal, grouping.bag_of)
        if not (options.impute or options.remembered("imputation")) and np.isnan(rows).any():
            row, feature = divmod(int(np.isnan(rows).argmax()), rows.shape[1])
            raise InputError(
                f"Bag {grouping.bag_of(row)!r} has a missing value at "
                f"{table.place(row, roles.features[feature])}. {IMPUTE_ADVICE}"
            )
        names = None if roles.instance is None else table.texts(roles.instance).astype(str)[grouping.order]
        bags = grouping.bags(rows, roles.feature_names)
        data = BagData(bags, y, grouping.bag_ids, label_names, instance_names=names)
    elif options.from_documents is None:
        raise InputError("A text column is read by read_bags.")
    else:
        texts = ["\n\n".join(paragraphs) for paragraphs in grouping.bags(table.texts(roles.text))]
        data = options.from_documents(texts, grouping.bag_ids, y, label_names=label_names)
    groups = None if roles.group is None else grouping.groups(table, roles.group)
    weights = None if roles.weight is None else grouping.weights(table, roles.weight, options.decimal)
    columns = {**roles.recipe, "label_separator": options.label_separator}
    data = replace(data, groups=groups, sample_weight=weights, recipe={**data.recipe, "columns": columns})
    return with_label_file(data, label_file_options)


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
    has_groups = bool(table.find_all(as_names(options.group_column)))
    has_weights = bool(table.find_all(as_names(options.weight_column)))
    # A copy of the labels in the table itself must not become a feature.
    copies = [table.names[column] for column in table.find_all(as_names(options.label_columns))]
    for_table = replace(
        options,
        label_columns=copies if table.has_header else None,
        group_column=options.group_column if has_groups else None,
        weight_column=options.weight_column if has_weights else None,
    )
    for_labels = replace(
        options,
        bag_column=None,
        sheet=None,
        ignore_columns=None,
        label_key=None if options.bag_column is None else str(options.bag_column),
        group_column=None if has_groups else options.group_column,
        weight_column=None if has_weights else options.weight_column,
    )
    return for_table, for_labels


def _labels(
    table: Table, roles: Roles, grouping: Grouping, options: ReadOptions
) -> tuple[Array | None, tuple[str, ...] | None]:
    if options.label_file is not None or not roles.labels:
        return None, None
    cells = {table.names[column]: table.texts(column) for column in roles.labels}
    if options.labelled:
        return bag_labels(cells, grouping, options)
    expected = options.remembered("columns").get("label_columns", ())
    if len(cells) >= len(expected):
        with suppress(InputError):  # bags to predict often carry blanks or placeholders
            return bag_labels(cells, grouping, options)
    return None, None


def instance_name_column(table: Table, worded: list[int]) -> int | None:
    """The first column that is declared as words and differs on every row, like Musk's conformations."""
    return next((column for column in worded if len(set(table.texts(column))) == len(table.lines)), None)
