"""A table without a header is read as label, bag id, features. It is refused where that cannot be."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.columns import OPTIONS, Columns, Convention
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions
from superbag.readers.plan import Role
from superbag.readers.tables.table import Table

SMILES_NAME_LABEL = 3  # the columns of a table of molecules
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]\d+)?")
_ENOUGH_BAGS_TO_TELL = 10


def headerless_convention(
    table: Table, options: ReadOptions, is_chemical: bool
) -> tuple[Convention, dict[str, Any]]:
    """And the recipe's column numbers, if they fit: those after a label column move up where it is absent."""
    recipe, width = options.remembered("columns"), len(table.names)
    numbers: dict[str, Any] = {}
    if recipe.get("has_header") is False:
        absent = [] if width == recipe["width"] else recipe.get("label_columns", [])
        present = [str(number) for number in range(1, recipe["width"] + 1) if str(number) not in absent]
        if len(present) == width and not (absent and options.labelled and options.label_file is None):
            moved = dict(zip(present, table.names, strict=True))
            numbers = {key: [moved[n] for n in recipe.get(key, ()) if n in moved] for key in OPTIONS.values()}
    if is_chemical:
        return Convention(
            labels=[2] if width == SMILES_NAME_LABEL and options.label_file is None else []
        ), numbers
    lacks_labels = not options.labelled and width - 1 == recipe.get("n_features")
    if options.label_file is not None or lacks_labels or (numbers and not numbers["label_columns"]):
        return Convention(bag=0), numbers
    return Convention(bag=1, labels=[0]) if width > 1 else Convention(), numbers


def check_assumed_layout(columns: Columns, grouping: Grouping, options: ReadOptions) -> None:
    table, has_own_labels = columns.table, bool(columns[Role.LABEL]) and options.labelled
    is_stated = options.bag_column is not None and (options.label_columns or not has_own_labels)
    if table.has_header or is_stated or not (columns[Role.BAG] or columns[Role.SMILES]):
        return
    called = {Role.SMILES: "SMILES", Role.LABEL: "a label", Role.BAG: "the bag id"}
    parts = [f"column {column + 1} as {called[role]}" for role in called for column in columns[role]]
    layout = f"It has no header, so it is read with {', '.join(parts)}"
    layout += "." if columns[Role.SMILES] else " and the rest as features."
    objection = _objection_to_ids(grouping)
    if has_own_labels and not objection and not columns[Role.SMILES]:
        objection = _objection_to_labels(table.texts(columns[Role.LABEL][0]), grouping, options)
    if has_own_labels and not objection and not options.label_columns and options.recipe is None:
        objection = _rival_label(columns, grouping)
    if objection:
        raise InputError(
            f"{layout} But {objection}. Give the columns' numbers, from 1, "
            "with bag_column= and label_columns=, or add a header. Each row must be one instance."
        )
    options.plan.notes.append(layout)


def _rival_label(columns: Columns, grouping: Grouping) -> str | None:
    """As in the layout diagnosis, bag id, label."""
    table, many_rows = columns.table, len(grouping.owners) > len(grouping.bag_ids) >= _ENOUGH_BAGS_TO_TELL
    for column in columns.free()[:1] if many_rows else ():
        values = grouping.common_values(table, column)
        if (
            values is not None
            and set(values) == {"0", "1"}
            and len(set(table.texts(columns[Role.LABEL][0]))) > 2
        ):
            return f"column {column + 1} holds a 0 or a 1 for each bag, and may be the label"
    return None


def _objection_to_ids(grouping: Grouping) -> str | None:
    fractions = list(filter(_FRACTION.fullmatch, grouping.bag_ids))
    if 2 * len(fractions) > len(grouping.owners):
        return f"the bag ids would be measurements, such as {listed(fractions, 3)}"
    return None


def _objection_to_labels(cells: Any, grouping: Grouping, options: ReadOptions) -> str | None:
    filled = cells != ""
    if options.on_label_conflict == "error" and options.label_separator is None:
        counts = np.bincount(
            [bag for bag, _ in set(zip(grouping.owners[filled], cells[filled], strict=True))]
        )
        if (counts > 1).any():
            return f"the rows of bag {listed(grouping.bag_ids[counts > 1], 1)} would differ in their label"
    classes, n_bags = list(dict.fromkeys(cells[filled])), len(grouping.bag_ids)
    if (
        n_bags < _ENOUGH_BAGS_TO_TELL
        or options.label_separator
        or options.recipe
        or options.has_numeric_targets
    ):
        return None
    are_single_rows = n_bags == len(cells)
    if 2 * len(classes) > n_bags or (are_single_rows and len(classes) > 2):
        advice = " (measurements need task='regression')" if any(map(_FRACTION.fullmatch, classes)) else ""
        return (
            f"{n_bags} bags of {len(cells)} rows in all would have the classes {listed(classes, 3)}{advice}"
        )
    return None
