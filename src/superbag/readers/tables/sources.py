"""The table in a file or a DataFrame: which parser it needs, and those of typed cells."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import decoding, listed, unpacked_name
from superbag.core.spelling import name_key
from superbag.readers.options import ReadOptions
from superbag.readers.tables.delimited import Mend, delimited_table, find_delimiter
from superbag.readers.tables.headers import HEAD_ROWS, DataTest, filled_rows, named_header, table_from_rows
from superbag.readers.tables.table import LIST_JOINER, Row, Table

DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")
_NO_TABLES = (
    ".npz",
    ".npy",
    ".mat",
    ".h5",
    ".h5ad",
    ".fcs",
    ".pt",
    ".pkl",
    ".rds",
    ".xls",
    ".ods",
    ".json",
    ".xlsx",
    ".parquet",
)
_EXCEL_ROWS = 1_048_576


def load_table(
    source: Path | pd.DataFrame,
    known: Collection[str],
    is_data: DataTest,
    options: ReadOptions,
    mend: Mend | None = None,
) -> Table:
    """``known`` holds names that mark the header. ``mend`` applies to the rows of a text file."""
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    if source.suffix.lower() in PARQUET_SUFFIXES:
        return parquet_table(source)
    if source.suffix.lower() in WORKBOOK_SUFFIXES:
        return workbook_table(source, known, is_data, options)
    if unpacked_name(source).suffix.lower() in _NO_TABLES:
        raise InputError("It is in no format of tables that is read here. Save it as CSV or .xlsx.")
    holds_prose = bool(options.text_column or options.remembered("columns").get("text_column"))
    return delimited_table(source, known, is_data, find_delimiter(source, holds_prose=holds_prose), mend)


def parquet_table(path: Path) -> Table:
    with decoding("a Parquet file"), path.open("rb") as file:
        parquet = pq.ParquetFile(file)
        groups = [parquet.metadata.row_group(index) for index in range(parquet.metadata.num_row_groups)]
        limits.check_values(
            sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        )
        limits.check_unpacked_size(path, sum(group.total_byte_size for group in groups))
        frame = parquet.read().to_pandas(integer_object_nulls=True)
    has_row_names = frame.index.names == [None] and frame.index.dtype.kind == "O"  # as a Series of labels has
    return frame_table(frame.rename_axis("") if has_row_names else frame)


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
    if isinstance(series.dtype, pd.CategoricalDtype):  # spells each category once, and not each cell
        categories = pa.array([_text(category) for category in series.cat.categories], pa.large_string())
        return categories.take(pa.array(series.cat.codes.to_numpy(), mask=series.isna().to_numpy()))
    if series.dtype.kind in "fiub":
        return pa.array(series.astype(np.float32) if series.dtype == np.float16 else series)
    if isinstance(series.dtype, pd.StringDtype):
        return pa.array(series, pa.large_string())
    return pa.array([_text(cell) for cell in series], pa.large_string())


def _text(cell: Any) -> str | None:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "".join(f"{item}{LIST_JOINER}" for item in cell) or LIST_JOINER
    return None if pd.isna(cell) else str(cell)


def workbook_table(path: Path, known: Collection[str], is_data: DataTest, options: ReadOptions) -> Table:
    import openpyxl  # slow to import

    limits.check_file_size(path, limits.MAX_WORKBOOK_BYTES)
    with decoding("an .xlsx workbook"), path.open("rb") as file:
        limits.check_archive(path)
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            sheets = book.worksheets
            sheet = _obvious_sheet(sheets, known) if options.sheet is None else _named(sheets, options.sheet)
            return table_from_rows(_rows(sheet, options.decimal), known, is_data)


def _named(sheets: list[Any], name: str | int) -> Any:
    by_name = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    by_name |= {name_key(sheet.title): sheet for sheet in sheets} | {sheet.title: sheet for sheet in sheets}
    sheet = by_name.get(str(name), by_name.get(name_key(str(name))))
    if sheet is None:
        raise InputError(f"sheet= names {name!r}, but the sheets are {listed(s.title for s in sheets)}.")
    return sheet


def _obvious_sheet(sheets: list[Any], known: Collection[str]) -> Any:
    heads = {
        sheet: head
        for sheet in sheets
        if sheet.sheet_state == "visible" and (head := list(islice(filled_rows(_rows(sheet)), HEAD_ROWS)))
    }
    if not heads:
        raise InputError("It is empty.")
    chosen = [sheet for sheet, head in heads.items() if named_header(head, known) is not None] or list(heads)
    if len(chosen) > 1:
        raise InputError(f"It has several sheets: {listed(s.title for s in chosen)}. Choose one with sheet=.")
    return chosen[0]


def _rows(sheet: Any, decimal: str | None = None) -> Iterator[Row]:
    sheet.reset_dimensions()  # writers often state the wrong size
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells)
        limits.check_count(count, limits.MAX_WORKBOOK_CELLS, "or more cells")
        limits.check_count(number, _EXCEL_ROWS, "or more rows")
        yield number, [_shown(cell, decimal) for cell in cells]


def _shown(cell: Any, decimal: str | None) -> str:
    value = cell.value
    if isinstance(value, float):  # spelled like the numbers that the sheet holds as text
        return repr(value).removesuffix(".0").replace(".", decimal or ".")
    if type(value) is int and set(cell.number_format) == {"0"}:  # an id that is shown as 007
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)
