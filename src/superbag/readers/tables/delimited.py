"""The rows of CSV and TSV files."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import text_lines
from superbag.readers.tables.headers import HEAD_ROWS
from superbag.readers.tables.table import Row

_DELIMITERS = "\t;,|"  # the earlier wins a tie: decimal commas can split rows evenly too


def find_delimiter(path: Path) -> str:
    """The delimiter that cuts most of the first rows into the same number of cells."""

    def even_rows(delimiter: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # quotes rarely parse under the wrong delimiter
            for cells in islice(filter(None, _reader(text_lines(path), delimiter)), HEAD_ROWS):
                widths[len(cells)] += len(cells) > 1
        return max(widths.values(), default=0)

    return max(_DELIMITERS, key=even_rows)


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def delimited_rows(path: Path, delimiter: str) -> Iterator[Row]:
    reader = _reader(text_lines(path), delimiter)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} has a quote that is not closed where its cell ends ({error})."
        ) from error
