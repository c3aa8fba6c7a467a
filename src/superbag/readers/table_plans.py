"""The plan of a table that has a row per instance.

Without a header it is taken for label, bag id, features, and is refused where that cannot be.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import name_key
from superbag.readers import known_names
from superbag.readers.columns import OPTIONS, Columns, Convention, optional_roles, remembered_columns
from superbag.readers.covariates import follow_covariates
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import DATA, USUAL_NAME, Plan, Role
from superbag.readers.splits import follow_split_name
from superbag.readers.survival import follow_outcome_names
from superbag.readers.tables.headers import is_number
from superbag.readers.tables.table import Table
from superbag.tasks import SURVIVAL

_BY_CONVENTION, _OTHER_LABELS = "the format puts it there", "it holds other labels"
_SCAFFOLD = "scaffold"  # as a group column that a table of molecules lacks, it is computed
_REMEMBERED = [role for role in OPTIONS if role is not Role.FEATURE]
SMILES_NAME_LABEL = 3  # the columns of a table of molecules
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]\d+)?")
_ENOUGH_BAGS_TO_TELL = 10


def plan_table(table: Table, options: ReadOptions, convention: Convention) -> Columns:
    """An option comes first, then the recipe, then a usual name, then the format's convention."""
    columns, recipe = Columns(table, options.plan), options.remembered("columns")
    is_chemical = options.smiles_column is not None or bool(recipe.get("smiles_column"))
    if not table.has_header:
        convention, recipe = _headerless_convention(table, options, is_chemical)
    elif not recipe.get("has_header"):
        recipe = {}
    wants_scaffolds = name_key(str(options.group_column)) == _SCAFFOLD and table.find(_SCAFFOLD) is None
    in_label_file = [] if options.label_file is None else [Role.LABEL]
    roles = [
        role for role in OPTIONS if role not in in_label_file and not (role is Role.GROUP and wants_scaffolds)
    ]
    # The ignored columns may be the label file's, and a copy of its labels must not become a feature.
    columns.follow_options(options, roles, optional_roles(options) + [Role.LEFT_OUT for _ in in_label_file])
    if in_label_file:
        copies = [*recipe.get("label_columns", ()), *as_names(table.has_header and options.label_columns)]
        columns.give(table.find_all(copies), Role.UNUSED, _OTHER_LABELS)
    follow_covariates(columns, options)
    columns.take_features(recipe.get("features"))
    columns.follow_recipe(recipe, _REMEMBERED)
    if not columns.feature_names:  # ahead of the usual names, as SET is a gene too
        annotations = table.find_all(as_names(options.annotation_column))
        features = [column for column in convention.features if column not in annotations]
        columns.give(features, Role.FEATURE, _BY_CONVENTION)
    _follow_names(columns, options, convention)
    if not (columns[Role.TEXT] or convention.features) and (is_chemical or not options.remembered("columns")):
        _plan_molecules(columns, options, is_chemical)
    _check_roles(columns, options)
    had_scaffolds = options.remembered("scaffolds") and options.labelled and options.group_column is None
    if (wants_scaffolds or had_scaffolds) and columns[Role.SMILES]:
        options.plan.give(DATA, [_SCAFFOLD], Role.GROUP, "it is computed from the structures")
        options.plan.recipe["scaffolds"] = {"by": "murcko"}
    elif wants_scaffolds:
        table.require([_SCAFFOLD], "group_column")
    return columns


def _follow_names(columns: Columns, options: ReadOptions, convention: Convention) -> None:
    columns.follow_name(Role.BAG, known_names.BAGS)
    if not columns[Role.BAG]:
        columns.give([convention.bag], Role.BAG, _BY_CONVENTION)
    if options.label_file is None and not columns[Role.LABEL]:
        columns.follow_recipe(options.remembered("label_file"), [Role.LABEL])
        if len(convention.labels) < 2 and options.task != SURVIVAL:
            columns.follow_name(Role.LABEL, known_names.LABELS)
        if not columns[Role.LABEL] and options.task != SURVIVAL:
            columns.give(convention.labels, Role.LABEL, _BY_CONVENTION)
    if options.label_file is None:
        follow_outcome_names(columns, options)
    follow_split_name(columns, options)
    if not columns[Role.COORDINATE]:
        columns.give(convention.coordinates, Role.COORDINATE, _BY_CONVENTION)
    columns.give([convention.instance], Role.INSTANCE, "it differs on every row")
    if columns.table.has_header:
        columns.give(convention.labels, Role.UNUSED, _OTHER_LABELS)
    columns.leave_out_ids()


def _plan_molecules(columns: Columns, options: ReadOptions, is_chemical: bool) -> None:
    table = columns.table
    found = columns.names(columns.free(known_names.SMILES) or columns.free(known_names.OTHER_SMILES))
    numbers = (column for column in columns.free() if is_number(table.texts(column)[0]))
    if found and columns[Role.BAG] and not is_chemical and next(numbers, None) is not None:
        raise InputError(
            "It has both SMILES and columns of numbers. To learn from the structures, give "
            f"smiles_column={found[0]!r}; from the numbers, give ignore_columns={found}."
        )
    columns.follow_name(Role.SMILES, known_names.SMILES)
    columns.follow_name(Role.SMILES, known_names.OTHER_SMILES)
    if is_chemical and not columns[Role.SMILES]:
        raise columns.ask_for("the SMILES", Role.SMILES)
    if not columns[Role.SMILES] or columns[Role.BAG]:
        return
    patterns = known_names.MOLECULES if table.has_header else ["2"]
    has_structure = table.texts(columns[Role.SMILES][0]) != ""
    for column in (column for pattern in patterns for column in columns.free(pattern)):
        names = table.texts(column)[has_structure]
        if all(names) and (options.joins_replicates or len(set(names)) == len(names)):
            columns.give([column], Role.BAG, USUAL_NAME if table.has_header else _BY_CONVENTION)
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


def note_layout(columns: Columns, options: ReadOptions) -> None:
    """For ``table_recipe``. A molecule's name is not kept, as names need not tell new molecules apart."""
    options.plan.recipe["columns"] = {
        "has_header": columns.table.has_header,
        "width": len(columns.table.names),
        "label_separator": options.label_separator,
        "features": columns.feature_names,
        **({"bag_column": []} if columns[Role.SMILES] and options.bag_column is None else {}),
    }


def table_recipe(plan: Plan) -> dict[str, Any]:
    recipe = remembered_columns(plan, DATA, _REMEMBERED) | plan.recipe["columns"]
    kept = set(plan.names(DATA, Role.FEATURE))
    features = [name for name in recipe["features"] if name in kept]
    return recipe | {
        "features": features if features and recipe["has_header"] else None,
        "n_features": len(features),
    }


def _headerless_convention(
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
