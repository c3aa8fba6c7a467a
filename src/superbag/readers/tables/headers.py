"""From the rows of a text file or a sheet to a table, past titles and empty rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from superbag.core.errors import InputError
from superbag.core.spelling import name_key
from superbag.readers.tables.numbers import MISSING
from superbag.readers.tables.table import Row, Table, stack_rows

DataTest: TypeAlias = Callable[[list[Sequence[str]]], bool]  # do these first rows start without a header?

HEAD_ROWS = 60
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?")


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def named_header(head: list[Row], known: Collection[str]) -> int | None:
    """The row that holds a known column name and is fuller than every row above it."""
    keys = {name_key(name) for name in known}
    counts = [_count_filled(cells) for _, cells in head]
    fullest = min(1, max(counts, default=0) - 1)
    for index, (_, cells) in enumerate(head):
        if counts[index] > fullest and 2 * counts[index] >= max(counts) and keys & set(map(name_key, cells)):
            return index
        fullest = max(fullest, counts[index])
    return None


def starts_with_instance(rows: list[Sequence[str]]) -> bool:
    """Whether the first row reads as label, bag id and features, and not as the names of those."""
    first = [cell.strip() for cell in rows[0]]
    features = [cell for cell in first[2:] or first[1:] if cell.lower() not in MISSING]
    is_numeric = features and all(map(is_number, features))
    # A bad cell does not make a header of a row of numbers.
    if not is_numeric and 2 * sum(map(is_number, first)) <= len(first):
        return False
    if len(rows) > 1 and any(
        is_number(below) and not is_number(above) and above
        for above, below in zip(first[:2], rows[1], strict=False)
    ):
        return False
    if any(first == [str(number + start) for number in range(len(first))] for start in (0, 1)):
        return len(first) < 4  # pandas and R number the columns that have no name
    # Features may be named by numbers in order, such as wavelengths, after two names that are no class.
    is_named = not any(map(is_number, first[:2])) and all(row[0].strip() != first[0] for row in rows[1:])
    return not (is_named and len(features) > 1 and are_in_order(features))


def are_in_order(cells: list[str]) -> bool:
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return False
    return bool((steps > 0).all() or (len(steps) > 2 and (steps < 0).all()))


def table_from_rows(
    rows: Iterable[Row], known: Collection[str], is_data: DataTest, delimiter: str | None = None
) -> Table:
    """``known`` holds names that mark the header. Rows of a sheet have no delimiter and may stop short."""
    remaining = filled_rows(rows)
    head = list(islice(remaining, HEAD_ROWS))
    if not head:
        raise InputError("It is empty.")
    start, has_header = named_header(head, known), True
    if start is None:
        start = _first_full_row(head)
        has_header = not is_data([cells for _, cells in head[start:]])
        if not has_header:
            _check_titles(head[:start])
    first = head[start][1]
    width = len(first) if delimiter else max(len(cells) for _, cells in head[start:])
    needed = max(column for column, cell in enumerate(first) if cell.strip()) + 1 if delimiter else 0
    body = chain(head[start + has_header :], remaining)
    columns, lines = stack_rows((_fitted(row, width, needed) for row in body), width)
    names = [
        "".join(first[column : column + 1]).strip() if has_header else str(column + 1)
        for column in range(width)
    ]
    table = Table(names, columns, lines, has_header, "line" if delimiter else "row", delimiter)
    return _without_margins(table)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _count_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _first_full_row(head: list[Row]) -> int:
    counts = [_count_filled(cells) for _, cells in head]
    return next(index for index, count in enumerate(counts) if 2 * count > max(counts))


def _check_titles(rows: list[Row]) -> None:
    for line, cells in rows:
        if _count_filled(cells) > 1 and any(map(is_number, cells)):
            raise InputError(
                f"Line {line} is mostly empty, and may be a title or data. Add a header row, or remove it."
            )


def _fitted(row: Row, width: int, needed: int) -> Row:
    line, cells = row
    if len(cells) == width:
        return row
    if len(cells) < needed or any(map(str.strip, cells[width:])):
        advice = " A value that holds the delimiter, as 1,5 does, needs quotes." if len(cells) > width else ""
        raise InputError(
            f"Line {line} has {len(cells)} cells ({str(cells[0])[:40]!r}...), "
            f"but the table has {width} columns.{advice}"
        )
    return line, [*cells[:width], *[""] * (width - len(cells))]


def _without_margins(table: Table) -> Table:
    """Drop empty columns that have no name, such as the one after a trailing delimiter."""
    kept = list(range(len(table.names)))
    if table.has_header:
        kept = [column for column in kept if table.names[column] or table.texts(column).any()]
    else:  # an empty column between others is a feature whose values are missing
        for end in (0, -1):
            while not table.texts(kept[end]).any():
                kept.pop(end)
    names = [table.names[column] for column in kept] if table.has_header else table.names[: len(kept)]
    columns = [table.columns[column] for column in kept]
    return Table(names, columns, table.lines, table.has_header, table.line_word, table.delimiter)
