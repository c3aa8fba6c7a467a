"""A table of cells, whatever file it came from, and those cells as text or as numbers."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.resources import thread_count
from superbag.core.spelling import MISSING, is_missing, name_key

Row: TypeAlias = tuple[int, Sequence[Any]]  # a line number and its cells

LIST_JOINER = "\x1f"  # between the items of a cell that held a list
_MOST_LISTED = 30
_CELLS_PER_BATCH = 1_000_000
_SCIENTIFIC = re.compile(r"[-+]?\d(\.\d+[eE]|e)[-+](0\d|1[0-4])")  # as numpy.savetxt writes every number
_STARTS_AS_NUMBER = r"[-+<>$\s]*[\d.,]+\s*(%|[^\W\d]{0,3})$"  # such as 1,5 or <0.1 or 12 mm
_ROWS_WORTH_A_THREAD = 10_000
_COLUMNS_PER_PASS = 16  # rows of a matrix are written faster than its columns
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


def _plainly(text: str) -> str:
    """One spelling for an id or a label. A letter can be typed as one code point or as two."""
    if _SCIENTIFIC.fullmatch(text):
        return repr(float(text)).removesuffix(".0")
    return unicodedata.normalize("NFC", text)


@dataclass(frozen=True, eq=False)
class Table:
    """Arrow columns of text or numbers. Without a header the columns are named "1", "2" and so on."""

    names: list[str]
    columns: list[Any]
    lines: Array
    has_header: bool = True
    line_word: str = "line"
    delimiter: str | None = None

    def __post_init__(self) -> None:
        if len(self.lines) == 0:
            raise InputError("It has no rows of data.")

    @cached_property
    def _columns_by_key(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[name_key(name)].append(column)
        return dict(columns)

    def find(self, name: str) -> int | None:
        """The column of that name, spelled exactly or else in another case or spacing."""
        alike = self._columns_by_key.get(name_key(name), [])
        found = [column for column in alike if self.names[column] == name] or alike
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are called {name!r}. Give each its own name.")
        return found[0] if found else None

    def find_all(self, names: Iterable[str]) -> list[int]:
        """The columns of those names that are present."""
        return list(dict.fromkeys(column for name in names if (column := self.find(name)) is not None))

    def require(self, names: Sequence[str], option: str) -> list[int]:
        if absent := [name for name in names if self.find(name) is None]:
            numbered = "" if self.has_header else " It has no header, so its columns go by number."
            raise InputError(
                f"{option}= names {listed(absent, len(absent))}, "
                f"but the columns are {self.listing}.{numbered}"
            )
        return self.find_all(names)

    def matching(self, pattern: str) -> list[int]:
        """The columns whose names fit, in lower case and without spaces, underscores, hyphens and dots."""
        fits = re.compile(pattern).fullmatch
        return sorted(column for key, alike in self._columns_by_key.items() if fits(key) for column in alike)

    @property
    def listing(self) -> str:
        return listed(self.names, _MOST_LISTED)

    def texts(self, column: int) -> Array:
        """A column as trimmed text, with "" for an empty cell."""
        cells = pc.utf8_trim(self.columns[column].cast(pa.large_string()), " \t\r\n\xa0")
        cells = pc.fill_null(cells, "")
        distinct = pc.unique(cells)
        spelled = np.array([_plainly(text) for text in distinct.to_pylist()], object)
        return spelled[pc.index_in(cells, distinct).to_numpy()]

    def only(self, column: int) -> Table:
        return replace(self, names=[self.names[column]], columns=[self.columns[column]])

    def take(self, rows: Array) -> Table:
        """The rows at these positions."""
        return replace(self, columns=[cells.take(rows) for cells in self.columns], lines=self.lines[rows])

    def keeping(self, rows: Array) -> Table:
        """The rows in a mask."""
        return self if rows.all() else self.take(np.flatnonzero(rows))

    def place(self, row: int, column: int) -> str:
        return f"{self.line_word} {self.lines[row]}, column {self.names[column]!r}"


def stack_rows(rows: Iterable[Row], width: int) -> tuple[list[Any], Array]:
    """Text columns and line numbers from rows of equal width, without keeping a Python object per cell."""
    limits.check_count(width, limits.MAX_COLUMNS, "columns")
    chunks: list[list[Any]] = [[] for _ in range(width)]
    lines: list[int] = []
    remaining = iter(rows)
    while batch := list(islice(remaining, max(_CELLS_PER_BATCH // width, 64))):
        lines.extend(line for line, _ in batch)
        limits.check_values(len(lines) * width)
        cells = pa.array(list(chain.from_iterable(cells for _, cells in batch)), pa.large_string())
        by_column = cells.take(np.arange(len(cells)).reshape(-1, width).T.ravel())
        for column, chunk in enumerate(chunks):
            chunk.append(by_column.slice(column * len(batch), len(batch)))
    return [pa.chunked_array(chunk, pa.large_string()) for chunk in chunks], np.array(lines)


def feature_matrix(
    table: Table, columns: list[int], decimal: str | None, bag_of_row: Callable[[int], str]
) -> Array:
    """The columns as floats, with NaN for a missing value."""
    limits.check_values(len(table.lines) * len(columns))
    single = all(table.columns[column].type == pa.float32() for column in columns)
    decimal = decimal or find_decimal(table, columns)
    matrix = np.empty((len(table.lines), len(columns)), np.float32 if single else np.float64)
    faults: dict[int, Array] = {}
    with ThreadPoolExecutor(thread_count()) as threads:
        apply: Any = threads.map if len(matrix) > _ROWS_WORTH_A_THREAD else map
        for start in range(0, len(columns), _COLUMNS_PER_PASS):
            block = columns[start : start + _COLUMNS_PER_PASS]
            values, are_bad = zip(*apply(partial(_numbers, table, decimal), block), strict=True)
            matrix[:, start : start + len(block)] = np.transpose(values)
            faults |= {column: is_bad for column, is_bad in zip(block, are_bad, strict=True) if is_bad.any()}
    if faults:
        raise _not_numbers(table, faults, decimal, bag_of_row)
    return matrix


def _numbers(table: Table, decimal: str, column: int) -> tuple[Array, Array]:
    cells = plain = table.columns[column]
    if _is_text(table, column) and decimal == ",":
        plain = _with_decimal_point(cells)
    with suppress(pa.ArrowInvalid):  # most columns need no other respelling
        return plain.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), np.zeros(1, bool)
    return numbers_in(cells, decimal)


def _with_decimal_point(cells: Any) -> Any:
    """A point among decimal commas must not parse."""
    return pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")


def _not_numbers(
    table: Table, faults: dict[int, Array], decimal: str, bag_of_row: Callable[[int], str]
) -> InputError:
    """Only a column without any number is one to leave out. The others are features with a faulty cell."""
    rows = {column: int(is_bad.argmax()) for column, is_bad in faults.items()}
    first, *others = (f"{table.texts(c)[row][:60]!r} at {table.place(row, c)}" for c, row in rows.items())
    worded = [table.names[c] for c in faults if not _holds_numbers(table, c, faults[c])]
    message = f"Bag {bag_of_row(next(iter(rows.values())))!r} has {first}, which is not a number"
    message += f" with the decimal mark {decimal!r}."
    if faulty := [
        cell for c, cell in zip(list(rows)[1:], others, strict=True) if table.names[c] not in worded
    ]:
        message += f" Nor is {'; '.join(faulty)}."
    if worded:
        message += f" To leave out the {len(worded)} column(s) of text, give ignore_columns={worded}."
        message += " Text that describes a whole bag, such as its sex, can be in covariate_columns=."
    return InputError(message)


def _holds_numbers(table: Table, column: int, is_bad: Array) -> bool:
    texts = pd.Series(table.texts(column))
    return bool(
        texts[is_bad].str.match(_STARTS_AS_NUMBER).all() or not all(map(is_missing, set(texts[~is_bad])))
    )


def numbers_in(cells: Any, decimal: str) -> tuple[Array, Array]:
    """Arrow's text as floats, with NaN for a missing value; and a mask of the texts that are no number."""
    cells = _respelled(cells, decimal)
    is_number = pc.match_substring_regex(cells, _NUMBER)
    values = pc.if_else(is_number, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, ~pc.fill_null(is_number, True).to_numpy(zero_copy_only=False)


def _is_text(table: Table, column: int) -> bool:
    return table.columns[column].type == pa.large_string()


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+"


def _respelled(cells: Any, decimal: str) -> Any:
    """Numbers as Arrow parses them, and null for the missing."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\u2212", "-")
    cells = pc.if_else(pc.match_substring_regex(cells, MISSING.pattern), None, cells)
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    thousands = "[.' \xa0\u202f]" if decimal == "," else "[,' \xa0\u202f]"
    is_grouped = pc.match_substring_regex(cells, rf"^{_grouped(thousands)}({re.escape(decimal)}\d*)?$")
    if pc.any(is_grouped).as_py():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, thousands, ""), cells)
    return _with_decimal_point(cells) if decimal == "," else cells


def find_decimal(table: Table, columns: list[int]) -> str:
    """The decimal mark of these columns' text."""
    columns = [column for column in columns if _is_text(table, column)]

    def first(pattern: str, unless: str | None = None, holding: str = "") -> tuple[int, int] | None:
        for column in columns:
            if holding and not pc.any(pc.match_substring(table.columns[column], holding)).as_py():
                continue
            found = pc.match_substring_regex(table.columns[column], pattern)
            if unless and pc.any(found).as_py():
                found = pc.and_not(found, pc.match_substring_regex(table.columns[column], unless))
            if (row := pc.index(found, True).as_py()) >= 0:
                return row, column
        return None

    def ending_in(mark: str) -> str:
        return rf"^\s*[-+\x{{2212}}]?[\d.,' ]*[{mark}]\d+([eE][-+]?\d+)?\s*$"

    for mark in ".,":
        if first(ending_in(mark), unless=rf"^\s*{_grouped(f'[{mark}]')}\s*$", holding=mark):
            return mark
    # Where semicolons part the cells, a point may well group thousands.
    if cell := first(ending_in(".," if table.delimiter == ";" else ",")):
        raise InputError(
            f"{table.texts(cell[1])[cell[0]]!r} at {table.place(*cell)} may hold a decimal mark or a "
            "thousands separator. Give the decimal mark: decimal='.' or decimal=','."
        )
    return "."
