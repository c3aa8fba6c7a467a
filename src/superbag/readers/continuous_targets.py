"""From the target cells of rows to the continuous targets of bags, without bounds or mixed units."""

from __future__ import annotations

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import class_key, is_missing, name_key
from superbag.readers import known_names
from superbag.readers.columns import Columns
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions
from superbag.readers.plan import Role
from superbag.readers.tables.headers import is_number
from superbag.readers.tables.table import numbers_in

_BOUND = re.compile(r"[\"'\s]*[<>≤≥]")
_SIGN = re.compile(r"[\"'\s<>=≤≥~]*")
_GLANCE = 100  # rows that show whether a column holds numbers
_BOUNDS_ADVICE = "A bound is no measurement: put a number in its place, or leave bounds out with skip_bad=."


def qualified_cells(columns: Columns, grouping: Grouping, options: ReadOptions) -> dict[str, Array]:
    """Each target's text. A bound's sign is in its cell, or in one such as ChEMBL's Standard Relation."""
    table, cells, faults = columns.table, {}, []
    for target in columns[Role.LABEL]:
        texts = table.texts(target)
        is_exact = ~np.isin(texts, list(filter(is_missing, set(texts))))
        for column in [target, *_qualifying(columns, target, known_names.RELATIONS)]:
            is_bound = is_exact & np.isin(
                signs := table.texts(column), list(filter(_BOUND.match, set(signs)))
            )
            if is_bound.any():
                texts, is_exact = np.where(is_bound, "", texts), is_exact & ~is_bound
                bags = listed(grouping.bag_ids[np.unique(grouping.owners[is_bound])])
                found = f"bounds of {bags}, such as {listed(signs[is_bound][:1])} in {table.names[column]!r}."
                if options.skip_bad:
                    warnings.warn(f"Left out the {found}", stacklevel=2)
                else:
                    faults.append(f"It has the {found} {_BOUNDS_ADVICE}")
        for column in _qualifying(columns, target, known_names.UNITS):
            units, owners = table.texts(column)[is_exact], grouping.owners[is_exact]
            keys = pd.Series(units).map(lambda unit: class_key(unit).replace("\u03bc", "u"))
            if keys.nunique() > 1:
                bags = listed(grouping.bag_ids[np.unique(owners[keys != keys.mode()[0]])])
                faults.append(
                    f"Column {table.names[column]!r} holds the units {listed(pd.unique(units))}: "
                    f"{bags} differ from the rest. Convert the values to one unit, or remove those rows."
                )
        cells[table.names[target]] = texts
    if faults:
        raise InputError(" ".join(faults))
    return cells


def _qualifying(columns: Columns, target: int, pattern: str) -> list[int]:
    """The columns of such a name that are the target's: "Ki units" is Ki's, a lone "units" anyone's."""
    table, keys = columns.table, list(map(name_key, columns.table.names))
    taken = {*columns[Role.LABEL], *columns[Role.FEATURE], *columns[Role.LEFT_OUT]}
    first_rows = np.arange(min(len(table.lines), _GLANCE))
    named = [column for column in table.matching(f".*({pattern})") if column not in taken]
    is_log, found = bool(re.fullmatch(known_names.LOGARITHMS, keys[target])), []
    for column in named:
        stem = re.sub(f"({pattern})$", "", keys[column])
        alike = (c for c, key in enumerate(keys) if stem and key.startswith(stem) and c not in named)
        owners = [
            c for c in alike if c == target or any(map(is_number, table.only(c).take(first_rows).texts(0)))
        ]
        is_free = not owners and (len(named) == 1 or abs(column - target) == 1)
        # A logarithm of a bound is a bound, but it has no units.
        if target in owners or (pattern == known_names.RELATIONS and len(named) == 1 if is_log else is_free):
            found.append(column)
    if pattern == known_names.RELATIONS:  # signs need no name beside the target
        beside = {target - 1, target + 1} & set(range(len(keys))) - taken - set(named)
        found += [column for column in beside if all(map(_SIGN.fullmatch, set(table.texts(column))))]
    return found


def bag_targets(cells: dict[str, Array], grouping: Grouping, options: ReadOptions) -> Array:
    """(N, K) floats, with NaN where no row of a bag has a value. ``cells`` holds each column's text."""
    if (rule := options.on_label_conflict) in ("majority", "union"):
        raise InputError(f"on_label_conflict={rule!r} is for classes. Give mean, median, max or first.")
    limits.check_count(len(cells), limits.MAX_LABELS, "targets")
    targets, faults, advice = [], [], ""
    for name, texts in cells.items():
        values, is_bad = numbers_in(pa.array(texts, pa.large_string()), options.decimal or ".")
        is_bad |= np.isinf(values)
        if is_bad.any():
            row = int(is_bad.argmax())
            faults.append(f"bag {grouping.bag_of(row)!r} has {texts[row][:60]!r} in column {name!r}")
            advice = " For classes, give task='classification'." if np.isnan(values).all() else advice
        targets.append(pd.Series(values).groupby(grouping.owners))
    if faults:
        raise InputError(
            f"A regression needs numeric targets, but {', and '.join(faults)}, "
            f"which is not a finite number.{advice}"
        )
    for (name, texts), by_bag in zip(cells.items(), targets, strict=True):
        if rule == "error" and (is_torn := by_bag.max() > by_bag.min()).any():
            bag = int(is_torn.argmax())
            raise InputError(
                f"The rows of bag {str(grouping.bag_ids[bag])!r} disagree on the target in column {name!r}: "
                f"{listed(dict.fromkeys(filter(None, texts[grouping.owners == bag])), 4)}. Mend them, or "
                "pick a rule with on_label_conflict= (mean, median, max or first)."
            )
    return np.column_stack([by_bag.agg("max" if rule == "error" else rule) for by_bag in targets])
