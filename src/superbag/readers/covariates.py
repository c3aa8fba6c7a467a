"""Covariates from the table, the label file or both: a value for each bag, as a number or as text."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.spelling import name_key
from superbag.readers.columns import Columns
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import DATA, LABEL_FILE, REMEMBERED, Role
from superbag.readers.survival import is_named_like_a_time
from superbag.readers.tables.table import Table, find_decimal, numbers_in
from superbag.tasks import SURVIVAL

_FEWEST_MEASURED = 10  # different numbers; with more, a word among them is a fault and no category


def follow_covariates(columns: Columns, options: ReadOptions) -> None:
    """Each may be in either table. One may also give the groups, or be a feature of a trained model."""
    table = columns.table
    named = table.find_all(as_names(options.covariate_columns))
    if labels := [column for column in named if column in columns[Role.LABEL]]:
        raise InputError(
            f"covariate_columns= names {listed(columns.names(labels))}, which is to be predicted."
        )
    remembered = [c for c in table.find_all((options.recipe or {}).get("covariates", ())) if c not in named]
    columns.give(remembered, Role.COVARIATE, REMEMBERED, again=True)
    columns.give(named, Role.COVARIATE, "covariate_columns= names it", again=True)


def bag_covariates(columns: Columns, table: Table, grouping: Grouping, options: ReadOptions) -> pd.DataFrame:
    """A column of floats where all cells are numbers, and else of text. NaN marks a missing value."""
    found = {}
    for column in columns[Role.COVARIATE]:
        name = table.names[column]
        if (cells := grouping.common_values(table, column)) is None:
            raise InputError(
                f"Column {name!r} differs between the rows of a bag, but it takes one value a bag."
            )
        texts = pa.array(cells.fillna("").to_numpy(object), pa.large_string())
        values, is_word = numbers_in(texts, options.decimal or find_decimal(table, [column]))
        are_truths = cells.dropna().str.lower().isin(["true", "false"]).any()
        if is_word.any() and len(np.unique(values[~np.isnan(values)])) > max(_FEWEST_MEASURED, is_word.sum()):
            raise InputError(
                f"Column {name!r} holds numbers, but bag {cells.index[is_word][0]!r} has "
                f"{cells[is_word].iloc[0]!r}. Write a number there, or leave the cell empty."
            )
        found[name] = cells.reset_index(drop=True) if is_word.any() or are_truths else values
    return pd.DataFrame(found)


def joined(first: pd.DataFrame | None, second: pd.DataFrame) -> pd.DataFrame:
    """Of a covariate that both tables have, the second's counts."""
    if first is None:
        return second
    repeated = [name for name in first if name_key(name) in map(name_key, second)]
    return pd.concat([first.drop(columns=repeated), second], axis=1)


def with_checked_covariates(data: BagData, options: ReadOptions) -> BagData:
    """In the order in which they were named. Whether those of training are there is for the model to say."""
    present = {} if data.covariates is None else {name_key(name): name for name in data.covariates}
    named = as_names(options.covariate_columns)
    if absent := [name for name in named if name_key(name) not in present]:
        spare = [name for place in (LABEL_FILE, DATA) for name in options.plan.names(place, Role.UNUSED)]
        advice = f"Unused columns are {listed(spare, 30)}." if spare else "Put it there."
        raise InputError(f"{listed(absent)} is no column of the table, nor of a label_file=. {advice}")
    if data.covariates is None:
        return data
    names = list(dict.fromkeys([*(present[name_key(name)] for name in named), *data.covariates]))
    if options.is_training_data and options.task == SURVIVAL:
        for name in filter(is_named_like_a_time, names):
            warnings.warn(
                f"The covariate {name!r} is named like a follow-up time. If it is not known when follow-up "
                "starts, it gives the outcome away.",
                stacklevel=2,
            )
    return replace(data, covariates=data.covariates[names], recipe=data.recipe | {"covariates": names})


def of_groups(covariates: pd.DataFrame | None, groups: Groups, names: pd.Index) -> pd.DataFrame | None:
    """A row for each group, whose bags must agree. ``names`` are the groups'."""
    if covariates is None:
        return None
    by_group = covariates.groupby(groups.of)
    for name, counts in by_group.nunique().items():
        if (counts > 1).any():
            raise InputError(f"The bags of group {listed(names[counts > 1], 3)} differ in their {name!r}.")
    return by_group.first().reset_index(drop=True)
