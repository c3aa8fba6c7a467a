"""From the target cells of rows to the measurements of bags."""

from __future__ import annotations

import numpy as np
import pandas as pd

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions
from superbag.readers.tables.numbers import numbers_in

_BOUNDS = ("<", ">", "≤", "≥")


def bag_measurements(cells: dict[str, Array], grouping: Grouping, options: ReadOptions) -> Array:
    """(N, K) floats, with NaN where no row of a bag has a value. ``cells`` holds each column's text."""
    if options.on_label_conflict not in ("error", "max", "first"):
        raise InputError(
            f"on_label_conflict={options.on_label_conflict!r} is for classes. Give max or first."
        )
    limits.check_count(len(cells), limits.MAX_LABELS, "targets")
    return np.column_stack([_one_column(name, texts, grouping, options) for name, texts in cells.items()])


def _one_column(name: str, texts: Array, grouping: Grouping, options: ReadOptions) -> Array:
    values, is_bad = numbers_in(texts, options.decimal or ".")
    if is_bad.any():
        row = int(is_bad.argmax())
        advice = "For classes, give task='classification'."
        if texts[row].startswith(_BOUNDS):
            advice = "A bound is no measurement: put a number in its place, or empty the cell."
        raise InputError(
            f"A regression needs numeric targets, but bag {grouping.bag_of(row)!r} has {texts[row][:60]!r} "
            f"in column {name!r}, which is not a finite number. {advice}"
        )
    by_bag = pd.Series(values).groupby(grouping.owners)
    if options.on_label_conflict == "error" and (is_torn := by_bag.max() > by_bag.min()).any():
        bag = int(is_torn.argmax())
        raise InputError(
            f"The rows of bag {str(grouping.bag_ids[bag])!r} disagree on the target in column {name!r}: "
            f"{listed(dict.fromkeys(filter(None, texts[grouping.owners == bag])), 4)}. Mend them, or pick a "
            "rule with on_label_conflict= (max or first)."
        )
    return (by_bag.first() if options.on_label_conflict == "first" else by_bag.max()).to_numpy()
