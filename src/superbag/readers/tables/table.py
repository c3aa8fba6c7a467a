"""A table of cells, whatever file it came from."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import name_key

Row: TypeAlias = tuple[int, Sequence[Any]]  # a line number and its cells

LIST_JOINER = "\x1f"  # between the items of a cell that held a list
_CELLS_PER_BATCH = 1_000_000
_SCIENTIFIC = re.compile(r"[-+]?\d(\.\d+[eE]|e)[-+](0\d|1[0-4])")  # as numpy.savetxt writes every number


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

    def require(self, name: str | int, option: str) -> int:
        column = self.find(str(name))
        if column is None:
            numbered = "" if self.has_header else " It has no header, so its columns go by number."
            raise InputError(
                f"{option}= names {name!r}, but the columns are {listed(self.names, 12)}.{numbered}"
            )
        return column

    def texts(self, column: int) -> Array:
        """A column as trimmed text, with "" for an empty cell."""
        cells = pc.utf8_trim(self.columns[column].cast(pa.large_string()), " \t\r\n\xa0")
        cells = pc.fill_null(cells, "")
        distinct = pc.unique(cells)
        spelled = np.array([_plainly(text) for text in distinct.to_pylist()], object)
        return spelled[pc.index_in(cells, distinct).to_numpy()]

    def take(self, rows: Array) -> Table:
        """The rows at these positions."""
        return replace(self, columns=[cells.take(rows) for cells in self.columns], lines=self.lines[rows])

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
