"""Which parser a table needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import pandas as pd

from superbag.readers.options import ReadOptions
from superbag.readers.tables.delimited import delimited_rows, find_delimiter, without_comments
from superbag.readers.tables.frames import frame_table, parquet_table
from superbag.readers.tables.headers import DataTest, table_from_rows
from superbag.readers.tables.table import Row, Table
from superbag.readers.tables.workbooks import workbook_table

DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")


def load_table(
    source: Path | pd.DataFrame,
    known: Collection[str],
    is_data: DataTest,
    options: ReadOptions,
    mend: Callable[[Iterable[Row]], Iterable[Row]] = iter,
) -> Table:
    """``mend`` may change the rows of a text file before they must fit into columns."""
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    if source.suffix.lower() in PARQUET_SUFFIXES:
        return parquet_table(source)
    if source.suffix.lower() in WORKBOOK_SUFFIXES:
        return workbook_table(source, known, is_data, options)
    holds_prose = bool(options.text_column or options.remembered("columns").get("text_column"))
    delimiter = find_delimiter(source, holds_prose=holds_prose)
    rows = without_comments(delimited_rows(source, delimiter), known, delimiter)
    return table_from_rows(mend(rows), known, is_data, delimiter)
