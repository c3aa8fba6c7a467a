"""From the rows of a text file or a sheet to a table, past titles and empty rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.spelling import is_missing, name_key
from superbag.readers.tables.table import Row, Table, stack_rows

DataTest: TypeAlias = Callable[[list[Sequence[str]]], bool]  # do these first rows start without a header?

HEAD_ROWS = 60
_PUBCHEM_NOTES = re.compile(
    r"RESULT_(TYPE|DESCR|UNIT|IS_ACTIVE_CONCENTRATION.*|ATTR_.*)"
)  # below an assay's header
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?")


class Layout(NamedTuple):
    """``body`` holds the first rows of data. A row needs cells up to the last column that has a name."""

    names: list[str]
    has_header: bool
    body: list[Row]
    delimiter: str | None

    def fitted(self, row: Row) -> Row:
        """With a cell for each column. The rows of a sheet, which has no delimiter, may stop short."""
        (line, cells), width = row, len(self.names)
        if len(cells) == width:
            return row
        filled = self.names if self.has_header else self.body[0][1]
        if (self.delimiter and any(map(str.strip, filled[len(cells) :]))) or any(
            map(str.strip, cells[width:])
        ):
            advice = (
                " A value that holds the delimiter, as 1,5 does, needs quotes." if len(cells) > width else ""
            )
            raise InputError(
                f"Line {line} has {len(cells)} cells ({str(cells[0])[:40]!r}...), "
                f"but the table has {width} columns.{advice}"
            )
        return line, [*cells[:width], *[""] * (width - len(cells))]

    def table(self, columns: list[Any], lines: Array) -> Table:
        """Without empty columns that have no name, such as the one after a trailing delimiter."""
        whole = Table(
            self.names, columns, lines, self.has_header, "line" if self.delimiter else "row", self.delimiter
        )
        kept = list(range(len(self.names)))
        if self.has_header:
            kept = [column for column in kept if self.names[column] or whole.texts(column).any()]
        else:  # an empty column between others is a feature whose values are missing
            for end in (0, -1):
                while (
                    not any(cells[kept[end]].strip() for _, cells in map(self.fitted, self.body))
                    and not whole.texts(kept[end]).any()
                ):
                    kept.pop(end)
        names = [self.names[column] for column in kept] if self.has_header else self.names[: len(kept)]
        return replace(whole, names=names, columns=[columns[column] for column in kept])


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def has_known_name(cells: Sequence[str], known: Collection[str]) -> bool:
    return not set(map(name_key, known)).isdisjoint(map(name_key, cells))


def named_header(head: list[Row], known: Collection[str]) -> int | None:
    """The row that holds a known column name and is fuller than every row above it."""
    counts = _fullness(head)
    fullest = min(1, max(counts, default=0) - 1)
    for index, (_, cells) in enumerate(head):
        if counts[index] > fullest and 2 * counts[index] >= max(counts) and has_known_name(cells, known):
            return index
        fullest = max(fullest, counts[index])
    return None


def starts_with_instance(rows: list[Sequence[str]]) -> bool:
    """Whether the first row reads as label, bag id and features, and not as the names of those."""
    first = [cell.strip() for cell in rows[0]]
    features = [cell for cell in first[2:] or first[1:] if not is_missing(cell)]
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
    remaining = filled_rows(rows)
    layout = find_layout(list(islice(remaining, HEAD_ROWS)), known, is_data, delimiter)
    return layout.table(*stack_rows(map(layout.fitted, chain(layout.body, remaining)), len(layout.names)))


def find_layout(head: list[Row], known: Collection[str], is_data: DataTest, delimiter: str | None) -> Layout:
    """From the first filled rows. ``known`` holds names that mark the header."""
    if not head:
        raise InputError("It is empty.")
    head = _with_one_header_row(head, known)
    start, has_header = named_header(head, known), True
    if start is None:
        start = _first_full_row(head)
        has_header = not is_data([cells for _, cells in head[start:]])
        if not has_header:
            _check_titles(head[:start])
    first, body = head[start][1], head[start + has_header :]
    width = len(first) if delimiter else max(len(cells) for _, cells in head[start:])
    limits.check_count(width, limits.MAX_COLUMNS, "columns")
    names = ["".join(first[c : c + 1]).strip() if has_header else str(c + 1) for c in range(width)]
    return Layout(
        names, has_header, [row for row in body if not _PUBCHEM_NOTES.fullmatch(row[1][0])], delimiter
    )


def _with_one_header_row(head: list[Row], known: Collection[str]) -> list[Row]:
    """CellProfiler names the objects in a first row, and their measurements in a second."""
    if len(head) < 2:
        return head
    (_, objects), (line, names) = head[:2]
    has_repeats = len(set(objects)) < len(objects) == len(names) and all(objects)
    if not has_repeats or any(map(is_number, [*objects, *names])) or named_header(head[1:], known) != 0:
        return head
    uses = Counter(names)
    full_names = [f"{of}_{name}" if uses[name] > 1 else name for of, name in zip(objects, names, strict=True)]
    return [(line, full_names), *head[2:]]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _fullness(head: list[Row]) -> list[int]:
    """The filled cells of each row. The corner counts, which pandas and R leave empty above the row names."""
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    for index, ((_, cells), (_, below)) in enumerate(pairwise(head)):
        counts[index] += not cells[0].strip() and bool(below[0].strip()) and counts[index] == len(below) - 1
    return counts


def _first_full_row(head: list[Row]) -> int:
    counts = _fullness(head)
    return next(index for index, count in enumerate(counts) if 2 * count > max(counts))


def _check_titles(rows: list[Row]) -> None:
    for line, cells in rows:
        if _fullness([(line, cells)])[0] > 1 and any(map(is_number, cells)):
            raise InputError(
                f"Line {line} is mostly empty, and may be a title or data. Add a header row, or remove it."
            )
