"""The user's own word for each instance, such as its cell type, from the ``annotation_column``."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.readers.columns import Columns
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import Role
from superbag.readers.tables.table import Table

# How R and NumPy write a gap. Words such as "unknown" stay, since they are the names of cell types too.
_GAPS = ("NA", "nan", "NaN")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")  # pandas writes cluster 3 so, in a column with gaps


def set_annotation_aside(columns: Columns, options: ReadOptions) -> None:
    """Keep the column from becoming a feature. Any other role, such as the patient's, stays."""
    found = columns.table.require(as_names(options.annotation_column), "annotation_column")
    if found and (columns[Role.TEXT] or columns[Role.SMILES]):
        raise InputError("annotation_column= does not apply to documents or molecules.")
    for column in found:
        name = columns.table.names[column]
        if options.recipe is None and column in columns[Role.FEATURE] and not columns.feature_names:
            raise InputError(f"keep_columns= and annotation_column= both name {name!r}.")
        if not _is_feature_of_model(columns, column, options):
            columns.give([column], Role.LEFT_OUT, "annotation_column= names it")


def _is_feature_of_model(columns: Columns, column: int, options: ReadOptions) -> bool:
    if columns.table.has_header:
        return column in columns.table.find_all(options.remembered_features or ())
    # Without names, it is one if the model needs every column that is left.
    return len(columns.free()) == options.remembered("columns").get("n_features")


def read_annotations(table: Table, options: ReadOptions) -> Array | None:
    """A string for each row, with "" for a gap. None if no column is asked for."""
    found = table.find_all(as_names(options.annotation_column))
    if not found:
        return None
    codes, texts = pd.factorize(table.texts(found[0]))
    return np.array([_one_spelling(text) for text in texts])[codes]


def _one_spelling(text: str) -> str:
    if text in _GAPS:
        return ""
    return text.removesuffix(".0") if _WHOLE_FLOAT.fullmatch(text) else text
