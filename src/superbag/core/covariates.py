"""Covariates: what is known of a whole bag beside its instances, such as a patient's age and stage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import name_key

MOST_COVARIATES = 1000


def check_covariates(covariates: Any, n_bags: int) -> pd.DataFrame | None:
    """A table with a row for each bag, by position. The columns of an array are named by their numbers."""
    if covariates is None:
        return None
    try:
        table = pd.DataFrame(covariates).reset_index(drop=True).infer_objects().rename(columns=str)
    except (TypeError, ValueError) as error:
        raise InputError(f"covariates must be a table with a row for each bag. {error}") from error
    if len(table) != n_bags:
        raise InputError(f"There are {n_bags:,} bags but {len(table):,} rows of covariates.")
    if not 0 < table.shape[1] <= MOST_COVARIATES:
        raise InputError(f"Expected 1 to {MOST_COVARIATES:,} covariates; got {table.shape[1]:,}.")
    if (repeated := table.columns[table.columns.duplicated()]).size:
        raise InputError(f"Several covariates are called {listed(repeated)}.")
    return table


def named_columns(table: pd.DataFrame | None, names: Sequence[str]) -> pd.DataFrame:
    """Those that a model was trained on, whatever their order, case or spacing."""
    given = [] if table is None else table.columns.tolist()
    spellings = {name_key(name): name for name in given} | {name: name for name in given}
    found = [spellings.get(name, spellings.get(name_key(name))) for name in names]
    if table is None or None in found:
        absent = [name for name, spelling in zip(names, found, strict=True) if spelling is None]
        raise InputError(
            f"The model was trained with the covariates {listed(absent)}, which these bags lack. Put them in "
            "the table or in a label_file=, where cells may be empty. In Python, pass them as covariates."
        )
    return table[found].set_axis(list(names), axis=1)


def rows_of(table: pd.DataFrame | None, chosen: Any) -> pd.DataFrame | None:
    """Some bags' covariates, by their positions, a mask or a slice."""
    return None if table is None else table.iloc[chosen].reset_index(drop=True)
