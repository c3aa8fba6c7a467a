"""Bags from a table that has a row per instance: its plan, and then the reading by that plan."""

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
from superbag.core.spelling import name_key
from superbag.readers.assumed_layout import check_assumed_layout, headerless_convention
from superbag.readers.bag_columns import bag_fields, with_fields
from superbag.readers.columns import (
    BAG_NAMES,
    BAGS,
    LABEL_NAMES,
    LABELS,
    MOLECULES,
    MOST_NAMED,
    OPTIONS,
    OTHER_SMILES,
    SMILES,
    SMILES_NAMES,
    Columns,
    Convention,
    note_patients,
    optional_roles,
    remembered_columns,
)
from superbag.readers.feature_roles import feature_names, with_settled_features
from superbag.readers.grouping import Grouping
from superbag.readers.imputation import IMPUTE_ADVICE
from superbag.readers.label_files import label_file_fields
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import DATA, REMEMBERED, USUAL_NAME, Plan, Role
from superbag.readers.splits import follow_split_name
from superbag.readers.tables.headers import is_number, starts_with_instance
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table, feature_matrix, find_decimal

_TOTALS = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_SCAFFOLD = "scaffold"  # as a group column that a table of molecules lacks, it is computed
_REMEMBERED = [role for role in OPTIONS if role is not Role.FEATURE]


def read_table(source: Path | pd.DataFrame, options: ReadOptions) -> BagData:
    keys, recipe = ("bag_column", "text_column", "smiles_column"), options.remembered("columns")
    named = [name for key in keys for name in as_names(getattr(options, key))]
    usual = [*(name for key in keys for name in recipe.get(key, ())), *BAG_NAMES, *LABEL_NAMES, *SMILES_NAMES]
    known = [name for name in named or usual if not name.isdigit()]

    def is_data(rows: list[Sequence[str]]) -> bool:
        return bool(named and not known) or starts_with_instance(rows)

    return bags_from_table(load_table(source, known, is_data, options), options, Convention())


def bags_from_table(table: Table, options: ReadOptions, convention: Convention) -> BagData:
    options, label_file_options = _share_options(table, options)
    columns, options = _plan(table, options, convention)
    if columns[Role.BAG]:
        is_numbered = bool(columns[Role.SMILES]) and options.bag_column is None
        grouping = Grouping.by_column(table, columns[Role.BAG][0], numbers_gaps=is_numbered)
    elif columns[Role.SMILES] and options.joins_replicates:
        from superbag.readers.molecule_rows import structure_ids  # needs RDKit

        grouping = Grouping.of(structure_ids(table.texts(columns[Role.SMILES][0])))
    else:
        grouping = Grouping.of(np.arange(1, len(table.lines) + 1))
    check_assumed_layout(columns, grouping, options)
    if not options.labelled or options.has_numeric_targets:  # among classes, its missing label gives it away
        _refuse_totals(table, grouping)
    note_patients(columns, grouping, options)
    if not (columns[Role.TEXT] or columns[Role.SMILES]):
        columns.take_rest_as_features()
    if options.has_numeric_targets and options.labelled and options.decimal is None and columns[Role.LABEL]:
        options = replace(
            options, decimal=find_decimal(table, [*columns[Role.LABEL], *columns[Role.FEATURE]])
        )
    if columns[Role.TEXT] and options.skip_bad:
        has_text = np.bincount(grouping.owners, table.texts(columns[Role.TEXT][0]) != "") > 0
        options.leave_out(grouping.bag_ids[~has_text], "It holds no text.", "")
        grouping = _keeping(columns, grouping, grouping.bag_ids[has_text], options)
    from_file = None
    if options.label_file is not None:
        key = next(iter(as_names(options.bag_column)), None)
        from_file = label_file_fields(grouping.bag_ids.tolist(), label_file_options, key=key)
        grouping = _keeping(columns, grouping, from_file["bag_ids"], options)
    own = bag_fields(columns, grouping, options, len(options.remembered("columns").get("label_columns", ())))
    grouping = _keeping(columns, grouping, own["bag_ids"], options)
    layout: dict[str, Any] = {
        "has_header": table.has_header,
        "width": len(table.names),
        "label_separator": options.label_separator,
        "features": columns.feature_names,
    }
    if columns[Role.SMILES] and options.bag_column is None:
        layout["bag_column"] = []  # names need not tell new molecules apart
    options.plan.recipe["columns"] = layout
    data = with_fields(_instances(columns, grouping, options, convention), own, options)
    data = data if from_file is None else with_fields(data, from_file, options)
    if columns[Role.FEATURE]:
        data = with_settled_features(data, options, data.bags.feature_names or columns.feature_names)
        if not (options.impute or options.remembered("imputation") or options.skip_bad):
            _refuse_gaps(data, columns, grouping)
    return data


def table_recipe(plan: Plan) -> dict[str, Any]:
    layout, kept = plan.recipe["columns"], set(plan.names(DATA, Role.FEATURE))
    features = [name for name in layout["features"] if name in kept]
    names = remembered_columns(plan, DATA, _REMEMBERED)
    return (
        names
        | layout
        | {"features": features if features and layout["has_header"] else None, "n_features": len(features)}
    )


def _plan(table: Table, options: ReadOptions, convention: Convention) -> tuple[Columns, ReadOptions]:
    """An option comes first, then the recipe, then a usual name, then the format's convention."""
    columns, recipe = Columns(table, options.plan), options.remembered("columns")
    is_chemical = options.smiles_column is not None or bool(recipe.get("smiles_column"))
    if not table.has_header:
        convention, recipe = headerless_convention(table, options, is_chemical)
    elif not recipe.get("has_header"):
        recipe = {}
    if wants_scaffolds := name_key(str(options.group_column)) == _SCAFFOLD and table.find(_SCAFFOLD) is None:
        options = replace(options, group_column=None)
    if options.label_file is None:
        columns.follow_options(options, OPTIONS, optional_roles(options))
    else:  # the ignored columns may be its own, and a copy of its labels must not become a feature
        columns.follow_options(
            replace(options, label_columns=None), OPTIONS, [*optional_roles(options), Role.LEFT_OUT]
        )
        copies = [
            *recipe.get("label_columns", ()),
            *as_names(options.label_columns if table.has_header else None),
        ]
        columns.give(table.find_all(copies), Role.UNUSED, "it holds other labels")
    columns.take_features(recipe.get("features"))
    columns.follow_recipe(recipe, _REMEMBERED)
    columns.follow_name(Role.BAG, BAGS)
    if not columns[Role.BAG]:
        columns.give([convention.bag], Role.BAG, "the format puts it there")
    if options.label_file is None and not columns[Role.LABEL]:
        columns.give(
            table.find_all(options.remembered("label_file").get("label_columns", ())), Role.LABEL, REMEMBERED
        )
        if len(convention.labels) < 2:
            columns.follow_name(Role.LABEL, LABELS)
        columns.give([] if columns[Role.LABEL] else convention.labels, Role.LABEL, "the format puts it there")
    follow_split_name(columns, options)
    columns.give([convention.instance], Role.INSTANCE, "it differs on every row")
    columns.give(convention.labels if table.has_header else (), Role.UNUSED, "it holds other labels")
    columns.leave_out_ids()
    if not columns[Role.TEXT] and (is_chemical or not options.remembered("columns")):
        _plan_molecules(columns, options, is_chemical)
    _check_roles(columns, options)
    if wants_scaffolds and not columns[Role.SMILES]:
        table.require([_SCAFFOLD], "group_column")
    if wants_scaffolds or (
        options.group_column is None and options.labelled and options.remembered("scaffolds")
    ):
        options.plan.give(DATA, [_SCAFFOLD], Role.GROUP, "it is computed from the structures")
        options.plan.recipe["scaffolds"] = {"by": "murcko"}
    return columns, options


def _plan_molecules(columns: Columns, options: ReadOptions, is_chemical: bool) -> None:
    table = columns.table
    found = columns.free(SMILES) or columns.free(OTHER_SMILES)
    numbers = (column for column in columns.free() if is_number(table.texts(column)[0]))
    if found and columns[Role.BAG] and not is_chemical and next(numbers, None) is not None:
        raise InputError(
            "It has both SMILES and columns of numbers. To learn from the structures, give "
            f"smiles_column={table.names[found[0]]!r}; from the numbers, "
            f"give ignore_columns={columns.names(found)}."
        )
    columns.follow_name(Role.SMILES, SMILES)
    columns.follow_name(Role.SMILES, OTHER_SMILES)
    if is_chemical and not columns[Role.SMILES]:
        raise columns.ask_for("the SMILES", Role.SMILES)
    if not columns[Role.SMILES] or columns[Role.BAG]:
        return
    patterns = MOLECULES if table.has_header else ["2"]
    for column in (column for pattern in patterns for column in columns.free(pattern)):
        names = table.texts(column)[table.texts(columns[Role.SMILES][0]) != ""]
        if all(names) and (options.joins_replicates or len(set(names)) == len(names)):
            columns.give([column], Role.BAG, USUAL_NAME if table.has_header else "the format puts it there")
            return


def _check_roles(columns: Columns, options: ReadOptions) -> None:
    if not (columns[Role.BAG] or columns[Role.TEXT] or columns[Role.SMILES]):
        raise columns.ask_for("the bag ids", Role.BAG)
    if not columns[Role.LABEL] and options.labelled and options.label_file is None:
        raise columns.ask_for("the labels", Role.LABEL, ", or give a label_file=")
    if not columns[Role.TEXT] and (trained := options.remembered("columns").get("text_column")):
        raise InputError(f"It lacks the column {trained[0]!r}. Name the text with text_column=.")
    if columns[Role.TEXT] and columns[Role.SMILES]:
        raise InputError("smiles_column= does not apply to a table of documents.")
    if options.embedding is not None and not columns[Role.TEXT]:
        raise InputError("embedding= does not apply to a table without a text_column=.")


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
