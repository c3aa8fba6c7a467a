"""The table in an Excel workbook."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import decoding, listed
from superbag.core.spelling import name_key
from superbag.readers.options import ReadOptions
from superbag.readers.tables.headers import HEAD_ROWS, DataTest, filled_rows, named_header, table_from_rows
from superbag.readers.tables.table import Row, Table

_EXCEL_ROWS = 1_048_576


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
        yield number, [_text(cell, decimal) for cell in cells]


def _text(cell: Any, decimal: str | None) -> str:
    value = cell.value
    if isinstance(value, float):  # spelled like the numbers that the sheet holds as text
        return repr(value).removesuffix(".0").replace(".", decimal or ".")
    if type(value) is int and set(cell.number_format) == {"0"}:  # an id that is shown as 007
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)
