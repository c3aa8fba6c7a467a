"""A table without a header is read as label, bag id, features. Here it is refused where that cannot be."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions
from superbag.readers.tables.columns import Roles
from superbag.readers.tables.table import Table

_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]\d+)?")
_ENOUGH_BAGS_TO_TELL = 10


def layout_text(columns: dict[str, Any]) -> str:
    """What the numbered columns of a recipe were taken for."""
    parts = [f"column {number} as a label" for number in columns["label_columns"]]
    parts += [f"column {number} as the bag id" for number in columns["bag_column"]]
    if smiles := columns.get("smiles_column"):
        return f"no header, so it is read with {', '.join([f'column {smiles[0]} as SMILES', *parts])}"
    return f"no header, so it is read with {', '.join(parts)} and the rest as features"


def check_assumed_layout(table: Table, roles: Roles, grouping: Grouping, options: ReadOptions) -> None:
    has_own_labels = bool(roles.labels) and options.labelled
    is_stated = options.bag_column is not None and (options.label_columns or not has_own_labels)
    if table.has_header or is_stated or roles.bag is None:
        return
    objection = _objection_to_ids(grouping)
    if has_own_labels and not objection and roles.smiles is None:
        objection = _objection_to_labels(table.texts(roles.labels[0]), grouping, options)
    if objection:
        raise InputError(
            f"It has {layout_text(roles.recipe)}. But {objection}. Give the columns' numbers, from 1, "
            "with bag_column= and label_columns=, or add a header. Each row must be one instance."
        )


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
