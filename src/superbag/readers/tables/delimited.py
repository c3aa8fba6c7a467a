"""The rows of text files: CSV, TSV, or parted by spaces."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import text_lines
from superbag.core.spelling import name_key
from superbag.readers.tables.headers import HEAD_ROWS, filled_rows
from superbag.readers.tables.table import Row

_DELIMITERS = "\t;,|"  # the earlier wins a tie: decimal commas can split rows evenly too
_SPACE = " "
_COMMENT = re.compile(r"[#%]+(\s+|$|(?=[^\W\d]))")  # "#12" is an id
_SVMLIGHT = re.compile(r"[^\s,;|]+(\s+(qid|\d+):[-+.\deE]+)+\s*(#.*)?")


def _content(path: Path) -> Iterator[str]:
    return (line for line in text_lines(path) if line.strip() and not _COMMENT.match(line.lstrip()))


def find_delimiter(path: Path, *, holds_prose: bool = False) -> str:
    """The delimiter that cuts most of the first rows into the same number of cells; a space if none does."""

    def widths(delimiter: str) -> Counter[int]:
        found: Counter[int] = Counter()
        with suppress(csv.Error):  # quotes rarely parse under the wrong delimiter
            for cells in islice(_reader(_content(path), delimiter), HEAD_ROWS):
                found[len(cells)] += 1
        return found

    def even_rows(delimiter: str) -> int:
        return max((count for width, count in widths(delimiter).items() if width > 1), default=0)

    best = max(_DELIMITERS, key=even_rows)
    rows = widths(best)
    is_mostly_uncut = rows[1] > rows.total() - rows[1]
    return _SPACE if is_mostly_uncut and not holds_prose and even_rows(_SPACE) > even_rows(best) else best


def refuse_svmlight(path: Path) -> None:
    if _SVMLIGHT.fullmatch(next(_content(path), "").strip()):
        raise InputError(
            "It is in svmlight format (index:value pairs), which is not read. Save it as a table with the "
            "columns bag, label and the features; scikit-learn's load_svmlight_file reads the plain form."
        )


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    if delimiter == _SPACE:  # columns are lined up with any number of spaces and tabs
        lines = (_SPACE.join(line.split()) for line in lines)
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


def without_comments(rows: Iterable[Row], known: Collection[str], delimiter: str) -> Iterator[Row]:
    """Drop lines that start with # or %. The last before the data may be the header, as NumPy writes it."""
    keys = {name_key(name) for name in known}

    def has_known_name(cells: Sequence[str]) -> bool:
        return not keys.isdisjoint(map(name_key, cells))

    def is_comment(cells: Sequence[str]) -> bool:
        mark = _COMMENT.match(cells[0])
        if mark is None:
            return False
        return (
            delimiter == _SPACE
            or len(cells) == 1
            or bool(mark[1])
            or has_known_name([cells[0][mark.end() :]])
        )

    remaining, above = filled_rows(rows), None
    while (first := next(remaining, None)) and is_comment(first[1]):
        above = first
    if first is None:
        return
    if above and not has_known_name(first[1]):
        names = [_COMMENT.sub("", above[1][0], count=1), *above[1][1:]]
        if delimiter == _SPACE:
            names = _SPACE.join(names).replace(",", _SPACE).split()
        elif not has_known_name(names[:1]):
            names = list(above[1])  # "% fat" may be a name
        if len(names) == len(first[1]) and has_known_name(names):
            yield above[0], names
    width = 0
    for line, cells in chain([first], remaining):
        # A full row is data, even if its first cell is a heading in Markdown.
        if not (is_comment(cells) and (delimiter == _SPACE or len(cells) < width)):
            width = width if len(cells) <= width else sum(map(bool, cells))
            yield line, cells
