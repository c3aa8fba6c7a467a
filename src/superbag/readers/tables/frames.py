"""The table in a DataFrame or a Parquet file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import decoding
from superbag.readers.tables.table import LIST_JOINER, Table


def parquet_table(path: Path) -> Table:
    with decoding("a Parquet file"), path.open("rb") as file:
        parquet = pq.ParquetFile(file)
        groups = [parquet.metadata.row_group(index) for index in range(parquet.metadata.num_row_groups)]
        limits.check_values(
            sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        )
        limits.check_unpacked_size(path, sum(group.total_byte_size for group in groups))
        frame = parquet.read().to_pandas(integer_object_nulls=True)
    return frame_table(frame)


def frame_table(frame: pd.DataFrame) -> Table:
    """Named index levels count as columns, and a column of vectors as many."""
    if frame.columns.nlevels > 1:
        raise InputError("Its columns have several levels of names. Flatten them to one.")
    limits.check_count(frame.shape[1], limits.MAX_COLUMNS, "columns")
    has_header = list(frame.columns) != list(range(frame.shape[1]))
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame, has_header = frame.reset_index(levels), True
    filled = frame.notna().any(axis=1).to_numpy()
    if not filled.all():
        frame = frame[filled]
    names, columns = [], []
    for number, (name, series) in enumerate(frame.items(), 1):
        called = str(name).strip() if has_header else str(number)
        if (vectors := _vectors(series, called)) is None:
            names.append(called)
            columns.append(_column(series))
        else:
            names.extend(f"{called}[{index}]" for index in range(vectors.shape[1]))
            columns.extend(map(pa.array, vectors.T))
    return Table(names, columns, np.flatnonzero(filled) + 1, has_header, "row")


def _vectors(series: pd.Series, name: str) -> Array | None:
    """The matrix in a column whose cells are vectors of floats, such as embeddings."""
    first = next(iter(series), None) if series.dtype == object else None
    if (
        not isinstance(first, list | np.ndarray)
        or not len(first)
        or not isinstance(first[0], float | np.floating)
    ):
        return None
    try:
        matrix = np.stack(series.tolist())
        return matrix.astype(np.float32 if matrix.dtype in (np.float16, np.float32) else np.float64)
    except ValueError as error:
        raise InputError(
            f"The cells of column {name!r} are not all vectors of {len(first)} numbers."
        ) from error


def _column(series: pd.Series) -> Any:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype.kind in "fiub":
        return pa.array(series.astype(np.float32) if series.dtype == np.float16 else series)
    if isinstance(series.dtype, pd.StringDtype):
        return pa.array(series, pa.large_string())
    return pa.array([_text(cell) for cell in series], pa.large_string())


def _text(cell: Any) -> str | None:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "".join(f"{item}{LIST_JOINER}" for item in cell) or LIST_JOINER
    return None if pd.isna(cell) else str(cell)
