"""Bags from a table that has a row per instance, by its plan."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers import known_names
from superbag.readers.annotations import read_annotations, set_annotation_aside
from superbag.readers.bag_columns import bag_fields, with_fields
from superbag.readers.columns import (
    MOST_NAMED,
    Columns,
    Convention,
    note_patients,
)
from superbag.readers.feature_roles import feature_names, leave_out_worded_copies, with_settled_features
from superbag.readers.grouping import Grouping
from superbag.readers.imputation import IMPUTE_ADVICE
from superbag.readers.label_files import label_file_fields
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import Role
from superbag.readers.table_plans import check_assumed_layout, note_layout, plan_table
from superbag.readers.tables.headers import starts_with_instance
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table, feature_matrix, find_decimal

_TOTALS = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def read_table(source: Path | pd.DataFrame, options: ReadOptions) -> BagData:
    keys, recipe = ("bag_column", "text_column", "smiles_column"), options.remembered("columns")
    named = [name for key in keys for name in as_names(getattr(options, key))]
    usual = [
        *(name for key in keys for name in recipe.get(key, ())),
        *known_names.BAG_NAMES,
        *known_names.LABEL_NAMES,
        *known_names.SMILES_NAMES,
    ]
    known = [name for name in named or usual if not name.isdigit()]

    def is_data(rows: list[Sequence[str]]) -> bool:
        return bool(named and not known) or starts_with_instance(rows)

    return bags_from_table(load_table(source, known, is_data, options), options, Convention())


def bags_from_table(table: Table, options: ReadOptions, convention: Convention) -> BagData:
    """The labels come first, so that the cells of a bag that is left out need not be sound."""
    options, label_file_options = _share_options(table, options)
    columns = plan_table(table, options, convention)
    grouping = _grouping(columns, options)
    note_patients(columns, grouping, options)
    set_annotation_aside(columns, options)
    if convention.features:
        columns.name_features()
    elif not (columns[Role.TEXT] or columns[Role.SMILES]):
        columns.take_rest_as_features()
    if options.has_numeric_targets and options.labelled and options.decimal is None and columns[Role.LABEL]:
        options = replace(options, decimal=find_decimal(table, columns[Role.LABEL] + columns[Role.FEATURE]))
    from_file = {}
    if options.label_file is not None:
        from_file = label_file_fields(grouping.bag_ids.tolist(), label_file_options, key=options.bag_column)
        grouping = _keeping(columns, grouping, from_file["bag_ids"], options)
    own = bag_fields(columns, grouping, options, len(options.remembered("columns").get("label_columns", ())))
    grouping = _keeping(columns, grouping, own["bag_ids"], options)
    if options.is_training_data and not convention.categories:
        leave_out_worded_copies(columns, grouping, (from_file or own)["y"])
    note_layout(columns, options)
    data = with_fields(_instances(columns, grouping, options, convention), own, options)
    data = with_fields(data, from_file, options) if from_file else data
    if columns[Role.FEATURE]:
        data = with_settled_features(data, options, data.bags.feature_names or columns.feature_names)
        if not (options.impute or options.remembered("imputation") or options.skip_bad):
            _refuse_gaps(data, columns, grouping)
    return data


def _grouping(columns: Columns, options: ReadOptions) -> Grouping:
    table = columns.table
    if columns[Role.BAG]:
        is_optional = bool(columns[Role.SMILES]) and options.bag_column is None
        grouping = Grouping.by_column(table, columns[Role.BAG][0], numbers_gaps=is_optional)
    elif columns[Role.SMILES] and options.joins_replicates:
        from superbag.readers.molecule_rows import structure_ids  # needs RDKit

        grouping = Grouping.of(structure_ids(table.texts(columns[Role.SMILES][0])))
    else:
        grouping = Grouping.of(np.arange(1, len(table.lines) + 1))
    check_assumed_layout(columns, grouping, options)
    if not options.labelled or options.has_numeric_targets:  # among classes, its missing label gives it away
        _refuse_totals(table, grouping)
    if not (columns[Role.TEXT] and options.skip_bad):
        return grouping
    has_text = np.bincount(grouping.owners, table.texts(columns[Role.TEXT][0]) != "") > 0
    options.leave_out(grouping.bag_ids[~has_text], "It holds no text.", "")
    return _keeping(columns, grouping, grouping.bag_ids[has_text], options)


def _keeping(columns: Columns, grouping: Grouping, bag_ids: Array, options: ReadOptions) -> Grouping:
    """Cut the table down to these bags."""
    options.check_some_are_left(len(bag_ids))
    if len(bag_ids) == len(grouping.bag_ids):
        return grouping
    rows = np.isin(grouping.bag_ids, bag_ids)[grouping.owners]
    columns.table = columns.table.keeping(rows)
    return grouping.keeping(rows)


def _instances(columns: Columns, grouping: Grouping, options: ReadOptions, convention: Convention) -> BagData:
    """The bags without their labels."""
    table = columns.table
    if columns[Role.SMILES]:
        from superbag.readers.molecule_rows import MoleculeRows  # needs RDKit

        return MoleculeRows(table, columns[Role.SMILES][0], grouping, options).bags()
    if columns[Role.TEXT]:
        from superbag.features.text import bags_from_documents  # slow to import

        texts = ["\n\n".join(paragraphs) for paragraphs in grouping.bags(table.texts(columns[Role.TEXT][0]))]
        return bags_from_documents(
            texts, grouping.bag_ids, None, embedding=options.embedding, recipe=options.feature_recipe
        )
    declared = options.remembered("columns").get("categories") or convention.categories
    categories = {name: list(declared[name]) for name in columns.feature_names if name in declared}
    names = [name for name in columns.feature_names if name not in categories]
    rows = feature_matrix(table, table.find_all(names), options.decimal, grouping.bag_of)
    if categories:
        options.plan.recipe["columns"]["categories"] = categories
        rows = np.hstack([rows, _flags(table, categories)])
        names += [f"{name}={value}" for name, values in categories.items() for value in values]
    data = BagData(grouping.bags(rows, tuple(names) if table.has_header else None), None, grouping.bag_ids)
    if columns[Role.INSTANCE]:
        data = replace(
            data, instance_names=table.texts(columns[Role.INSTANCE][0]).astype(str)[grouping.order]
        )
    if len(columns[Role.COORDINATE]) == 2:
        places = feature_matrix(table, columns[Role.COORDINATE], options.decimal, grouping.bag_of)
        data = replace(data, coordinates=places[grouping.order])
    of_instances = [c for c in table.matching(known_names.INSTANCE_LABELS) if c not in columns[Role.LABEL]]
    if of_instances:
        data = replace(data, instance_classes=table.texts(of_instances[0])[grouping.order])
    if (annotations := read_annotations(table, options)) is not None:
        data = replace(data, annotations=annotations[grouping.order])
    return data


def _flags(table: Table, categories: Mapping[str, Sequence[str]]) -> Array:
    """A 0/1 feature for each value of each nominal column."""
    limits.check_values(len(table.lines) * sum(map(len, categories.values())))
    parts = []
    for name, values in categories.items():
        cells = table.texts(table.require([name], "recipe")[0])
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


def _refuse_gaps(data: BagData, columns: Columns, grouping: Grouping) -> None:
    is_missing = np.isnan(data.bags.instances)
    if not is_missing.any():
        return
    table, names = columns.table, np.array(feature_names(data, columns.plan))
    instance, feature = divmod(int(is_missing.argmax()), data.bags.n_features)
    if (column := table.find(names[feature])) is None:
        return  # a nominal one, which the last check names
    bag = data.bags.owners[instance]
    row = np.flatnonzero(grouping.bag_ids[grouping.owners] == data.bag_ids[bag])[
        instance - data.bags.offsets[bag]
    ]
    written = f", {text!r}" if (text := table.texts(column)[row]) else ""
    message = f"Bag {grouping.bag_of(row)!r} has a missing value{written} at {table.place(row, column)}."
    if len(others := names[is_missing.any(axis=0) & (names != names[feature])]):
        message += f" Values are also missing in {listed(others, MOST_NAMED)}."
    if len(empty := names[is_missing.all(axis=0)]):
        message += f" To leave out the empty columns, give ignore_columns={empty.tolist()}."
    raise InputError(f"{message} {IMPUTE_ADVICE}")


def _share_options(table: Table, options: ReadOptions) -> tuple[ReadOptions, ReadOptions]:
    """The options for the table, and those for its label file."""
    if options.label_file is None:
        if options.label_separator is None:
            options = replace(options, label_separator=options.remembered("columns").get("label_separator"))
        return options, options
    # These columns may be in either table.
    shared = [
        name for name in ("group_column", "weight_column", "split_column") if as_names(getattr(options, name))
    ]
    in_table = [name for name in shared if table.find_all(as_names(getattr(options, name)))]
    for_table: dict[str, Any] = dict.fromkeys({*shared} - {*in_table})
    for_labels: dict[str, Any] = dict.fromkeys(
        [*in_table, "bag_column", *([] if table.delimiter else ["sheet"])]
    )
    return (
        replace(options, **for_table),
        replace(options, ignore_columns=options.ignore_columns if table.has_header else None, **for_labels),
    )


def instance_name_column(table: Table, worded: list[int]) -> int | None:
    """The first column that is declared as words and differs on every row, like Musk's conformations."""
    return next((column for column in worded if len(set(table.texts(column))) == len(table.lines)), None)
