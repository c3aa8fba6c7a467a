"""Which parser a table needs."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from superbag.readers.options import ReadOptions
from superbag.readers.tables.delimited import delimited_rows, find_delimiter
from superbag.readers.tables.frames import frame_table, parquet_table
from superbag.readers.tables.headers import DataTest, table_from_rows
from superbag.readers.tables.table import Table
from superbag.readers.tables.workbooks import workbook_table

DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")


def load_table(
    source: Path | pd.DataFrame, known: Collection[str], is_data: DataTest, options: ReadOptions
) -> Table:
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    if source.suffix.lower() in PARQUET_SUFFIXES:
        return parquet_table(source)
    if source.suffix.lower() in WORKBOOK_SUFFIXES:
        return workbook_table(source, known, is_data, options)
    delimiter = find_delimiter(source)
    return table_from_rows(delimited_rows(source, delimiter), known, is_data, delimiter)
