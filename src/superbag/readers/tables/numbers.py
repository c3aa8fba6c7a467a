"""Feature cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.readers.tables.table import Table

MISSING = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


def feature_matrix(
    table: Table, columns: list[int], decimal: str | None, bag_of_row: Callable[[int], str]
) -> Array:
    """The columns as floats, with NaN for a missing value."""
    limits.check_values(len(table.lines) * len(columns))
    single = all(table.columns[column].type == pa.float32() for column in columns)
    decimal = decimal or find_decimal(table, columns)
    matrix = np.empty((len(table.lines), len(columns)), np.float32 if single else np.float64)
    for position, column in enumerate(columns):
        cells = table.columns[column]
        if _is_text(table, column) and (decimal == "," or not _is_plain(cells)):
            cells = _respelled(cells, decimal)
            if (row := pc.index(pc.match_substring_regex(cells, _NUMBER), False).as_py()) >= 0:
                raise InputError(
                    f"Bag {bag_of_row(row)!r} has {table.texts(column)[row][:60]!r} at "
                    f"{table.place(row, column)}, which is not a number with the decimal mark {decimal!r}. "
                    "If the column is not a feature, name it in ignore_columns=."
                )
        matrix[:, position] = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return matrix


def numbers_in(texts: Array, decimal: str) -> tuple[Array, Array]:
    """Floats, with NaN for a missing value; and a mask of the texts that are no finite number."""
    cells = _respelled(pa.array(texts, pa.large_string()), decimal)
    is_number = pc.match_substring_regex(cells, _NUMBER)
    values = pc.if_else(is_number, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, ~pc.fill_null(is_number, True).to_numpy(zero_copy_only=False) | np.isinf(values)


def _is_text(table: Table, column: int) -> bool:
    return table.columns[column].type == pa.large_string()


def _is_plain(cells: Any) -> bool:
    try:
        cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+"


def _respelled(cells: Any, decimal: str) -> Any:
    """Numbers as Arrow parses them, and null for the missing."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\u2212", "-")
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    thousands = "[.' \xa0\u202f]" if decimal == "," else "[,' \xa0\u202f]"
    is_grouped = pc.match_substring_regex(cells, rf"^{_grouped(thousands)}({re.escape(decimal)}\d*)?$")
    if pc.any(is_grouped).as_py():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, thousands, ""), cells)
    if decimal == ",":  # a point that is left groups nothing, and must not parse
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    return cells


def find_decimal(table: Table, columns: list[int]) -> str:
    """The decimal mark of these columns' text."""
    columns = [column for column in columns if _is_text(table, column)]

    def first(pattern: str, unless: str | None = None) -> tuple[int, int] | None:
        for column in columns:
            found = pc.match_substring_regex(table.columns[column], pattern)
            if unless and pc.any(found).as_py():
                found = pc.and_not(found, pc.match_substring_regex(table.columns[column], unless))
            if (row := pc.index(found, True).as_py()) >= 0:
                return row, column
        return None

    def ending_in(mark: str) -> str:
        return rf"^\s*[-+\x{{2212}}]?[\d.,' ]*[{mark}]\d+([eE][-+]?\d+)?\s*$"

    for mark in ".,":
        if first(ending_in(mark), unless=rf"^\s*{_grouped(f'[{mark}]')}\s*$"):
            return mark
    # Where semicolons part the cells, a point may well group thousands.
    if cell := first(ending_in(".," if table.delimiter == ";" else ",")):
        raise InputError(
            f"{table.texts(cell[1])[cell[0]]!r} at {table.place(*cell)} may hold a decimal mark or a "
            "thousands separator. Give the decimal mark: decimal='.' or decimal=','."
        )
    return "."
