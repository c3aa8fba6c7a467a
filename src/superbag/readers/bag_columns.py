"""What the columns of a table or a label file say of whole bags: labels, groups, covariates and so on."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.covariates import rows_of
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import class_key
from superbag.readers import covariates, known_names
from superbag.readers.columns import MOST_NAMED, Columns
from superbag.readers.continuous_targets import qualified_cells
from superbag.readers.grouping import Grouping
from superbag.readers.labels import is_flag_column, labelled_rows
from superbag.readers.options import ReadOptions
from superbag.readers.plan import NO_OTHER_ROLE, Role
from superbag.readers.splits import column_sides, with_split
from superbag.readers.survival import refuse_censored_times
from superbag.readers.tables.table import LIST_JOINER, find_decimal
from superbag.tasks import SURVIVAL

NO_GROUPS = "To turn that off, give group_column=False."


def bag_fields(
    columns: Columns, grouping: Grouping, options: ReadOptions, n_labels: int = 0
) -> dict[str, Any]:
    """For ``with_fields``. Bags to predict keep their labels if all have them, in ``n_labels`` columns."""
    table, fields = columns.table, dict[str, Any]()
    if options.is_training_data:  # one that nothing uses may be the site
        spare, sites = [*columns[Role.LEFT_OUT], *columns.free()], set(table.matching(known_names.SITES))
        for column in sorted(spare, key=lambda column: column not in sites)[:MOST_NAMED]:
            if (values := grouping.common_values(table, column)) is not None:
                columns.plan.spare[columns.place, table.names[column]] = values
    refuse_censored_times(columns, grouping, options)
    if columns[Role.LABEL] and options.labelled:
        rows, fields = _label_fields(columns, grouping, options)
        table, grouping = table.keeping(rows), grouping.keeping(rows)
    elif len(columns[Role.LABEL]) >= max(n_labels, 1):
        with suppress(InputError):  # they often carry blanks or placeholders
            _, fields = _label_fields(columns, grouping, replace(options, skip_bad=False))
    needs_groups = (
        options.labelled or options.group_column or options.merge_groups or options.remembered("merged")
    )
    if columns[Role.GROUP] and needs_groups and options.group_column is not False:
        if options.group_column is None:
            groups = grouping.common_values(table, columns[Role.GROUP][0])
            fields["groups"] = None if groups is None else _group_names(groups)
        else:
            fields["groups"] = grouping.groups(table, columns[Role.GROUP][0])
    if columns[Role.WEIGHT] and options.weight_column is not None:
        fields["sample_weight"] = grouping.weights(table, columns[Role.WEIGHT][0], options.decimal)
    if columns[Role.SPLIT] and options.labelled:
        fields["sides"] = column_sides(table, columns[Role.SPLIT][0], grouping)
    if columns[Role.COVARIATE]:
        fields["covariates"] = covariates.bag_covariates(columns, table, grouping, options)
    columns.give(columns.free(), Role.UNUSED, NO_OTHER_ROLE)
    return fields | {"bag_ids": grouping.bag_ids}


def _label_fields(columns: Columns, grouping: Grouping, options: ReadOptions) -> tuple[Array, dict[str, Any]]:
    table, labels = columns.table, columns[Role.LABEL]
    if options.has_numeric_targets:
        options = replace(
            options, decimal=options.decimal or find_decimal(table, [*labels, *columns[Role.FEATURE]])
        )
    if options.has_numeric_targets and options.task != SURVIVAL:
        cells = qualified_cells(columns, grouping, options)
    else:
        cells = {table.names[column]: table.texts(column) for column in labels}
        are_numbered = len(cells) > 1 and set(labels) <= set(table.matching(known_names.NUMBERED_LABELS))
        if are_numbered and not all(map(is_flag_column, cells.values())):  # each holds a label's name
            cells = {
                "labels": np.array(
                    [LIST_JOINER.join([*row, ""]) for row in zip(*cells.values(), strict=True)]
                )
            }
    rows, (y, names) = labelled_rows(cells, grouping, options)
    return rows, {"y": y, "label_names": names, "labels_are_listed": names is not None and len(cells) == 1}


def with_fields(data: BagData, fields: dict[str, Any], options: ReadOptions) -> BagData:
    """The bags of ``data`` that ``fields["bag_ids"]`` holds, with their part of each field."""
    places = pd.Index(fields["bag_ids"]).get_indexer(pd.Index(data.bag_ids))
    options.check_some_are_left((places >= 0).sum())
    parts = {
        name: values[places[places >= 0]] if isinstance(values, np.ndarray) else values
        for name, values in fields.items()
    }
    sides = parts.pop("sides", None)
    data = data.subset(places >= 0)
    if (own := rows_of(parts.get("covariates"), places[places >= 0])) is not None:
        parts["covariates"] = covariates.joined(data.covariates, own)
    data = replace(data, **parts)
    return data if sides is None or not options.labelled else with_split(data, sides, options)


def with_groups(data: BagData, options: ReadOptions) -> BagData:
    """Unless groups are named: a column of patients, some of whom have several bags, in whichever table."""
    plan = options.plan
    if options.group_column is False:
        for place, name in plan.patients:
            if name in plan.names(place, Role.UNUSED):
                plan.give(place, [name], Role.LEFT_OUT, "it names patients, and group_column=False")
        return replace(data, groups=None)
    is_named = options.group_column is not None or any(is_group for _, _, is_group in plan.decisions)
    if is_named or not (options.labelled or options.merge_groups):
        return data
    patients = {key: values.reindex(data.bag_ids) for key, values in plan.patients.items()}
    repeating = {key: values for key, values in patients.items() if 1 < values.nunique() < values.count()}
    if any(_disagree(*pair) for pair in combinations(repeating.values(), 2)):
        raise InputError(
            f"Several bags share a value of each of {listed(name for _, name in repeating)}, but not the "
            "same bags. Name the groups with group_column=, or give group_column=False."
        )
    if not repeating:
        return data
    place, name = max(repeating, key=lambda key: repeating[key].count())
    if data.groups is not None and not _disagree(
        repeating[place, name], pd.Series(data.groups, data.bag_ids)
    ):
        return data
    plan.give(place, [name], Role.GROUP, "it names patients, and several bags share one")
    warnings.warn(
        f"Several bags share a value of {name!r}, so they are held out together. {NO_GROUPS}", stacklevel=2
    )
    return replace(data, groups=_group_names(repeating[place, name]))


def _disagree(first: pd.Series, second: pd.Series) -> bool:
    pairs = pd.concat([first, second], axis=1, ignore_index=True).dropna().drop_duplicates()
    return bool(pairs.nunique().min() < len(pairs))


def _group_names(patients: pd.Series) -> Array:
    """A bag without a patient is a group of its own."""
    names = patients.fillna(patients.index.to_series())
    return names.groupby(names.map(class_key).to_numpy()).transform("min").to_numpy().astype(str)
