"""CSV, TSV and tables parted by spaces. The first rows give the layout, and Arrow parses the rest."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import decoding, text_lines
from superbag.readers.tables.headers import (
    HEAD_ROWS,
    DataTest,
    Layout,
    filled_rows,
    find_layout,
    has_known_name,
    is_number,
    table_from_rows,
)
from superbag.readers.tables.table import Row, Table

Mend: TypeAlias = Callable[[Iterable[Row]], Iterable[Row]]

_BATCH_CHARACTERS, _FEWEST_BATCH_ROWS = 4 * limits.MIB, 64
_DELIMITERS = "\t;,|"  # the earlier wins a tie: decimal commas can split rows evenly too
_SPACE = " "
_COMMENT = re.compile(r"[#%]+(\s+|$|(?=[^\W\d]))")  # "#12" is an id
_SVMLIGHT = re.compile(r"[^\s,;|]+(\s+(qid|\d+):[-+.\deE]+)+\s*(#.*)?")


def delimited_table(
    path: Path, known: Collection[str], is_data: DataTest, delimiter: str, mend: Mend | None = None
) -> Table:
    """``mend`` may change the rows of a list, such as one of ids with their labels, to make them a table."""
    rows = _without_comments(_rows(text_lines(path), delimiter), known, delimiter)
    head = list(islice(rows, HEAD_ROWS))
    is_quoted = next(content_lines(path), "").startswith('"')
    if is_quoted or mend is None:  # R quotes its names. Without them, a short header may be a list's.
        head = _with_row_names(head, known, delimiter, is_quoted)
    if mend is not None:
        mended = _with_row_names(list(mend(chain(head, rows))), known, delimiter, is_quoted)
        return table_from_rows(mended, known, is_data, delimiter)
    layout = find_layout(head, known, is_data, delimiter)
    if not layout.body:
        raise InputError("It has no rows of data.")
    lines, batches = [], []
    with ThreadPoolExecutor(1) as parser:  # Arrow parses one batch while the next is read
        for numbers, records in _batches(_records(path, layout, delimiter)):
            lines += numbers
            limits.check_values(len(lines) * len(layout.names))
            batches.append(parser.submit(_parsed, records, len(layout.names), delimiter))
    return layout.table(pa.concat_tables([batch.result() for batch in batches]).columns, np.array(lines))


def _records(path: Path, layout: Layout, delimiter: str) -> Iterator[tuple[int, str]]:
    """Each row's line number and text. Arrow would take a comment or a stray quote in silence."""
    numbered = islice(enumerate(text_lines(path), 1), layout.body[0][0] - 1, None)
    blanks, width = f'{delimiter} \t\n\xa0"', len(layout.names)
    for number, line in numbered:
        if delimiter == _SPACE:
            line = _SPACE.join(line.split()) + "\n"
        if not line.strip(blanks):
            continue
        if _count_cells(line, delimiter) == width and line.lstrip()[0] not in "#%":
            yield number, line
            continue
        _, cells = next(_rows(chain([line], (text for _, text in numbered)), delimiter, number))
        if any(map(str.strip, cells)) and not _is_remark(cells, layout.names, delimiter):
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in layout.fitted((number, cells))[1])
            yield number, delimiter.join(quoted) + "\n"


def _count_cells(line: str, delimiter: str) -> int | None:
    """None unless every pair of quotes holds a whole cell."""
    if '"' not in line:
        return line.count(delimiter) + 1
    *parts, rest = line.split('"')
    # Up to the last quote, with one mark for each quoted cell: it needs a delimiter on either side.
    bare, n_quoted = delimiter + '"'.join([*parts[::2], rest[:1].strip("\n") or delimiter]), len(parts) / 2
    if bare.count(f'{delimiter}"') == bare.count(f'"{delimiter}') == n_quoted:
        return bare.count(delimiter) - 1 + rest.count(delimiter)
    return None


def _batches(records: Iterable[tuple[int, str]]) -> Iterator[tuple[list[int], list[str]]]:
    numbers, texts, size = [], [], 0
    for number, text in records:
        numbers.append(number)
        texts.append(text)
        if (size := size + len(text)) > _BATCH_CHARACTERS and len(texts) >= _FEWEST_BATCH_ROWS:
            yield numbers, texts
            numbers, texts, size = [], [], 0
    if texts:
        yield numbers, texts


def _parsed(records: list[str], width: int, delimiter: str) -> Any:
    """As text, since an id keeps its leading zeros, and the decimal mark is not yet known."""
    names, content = list(map(str, range(width))), "".join(records).encode()
    with decoding("a table"):
        return pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(content), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )


def content_lines(path: Path) -> Iterator[str]:
    return (line for line in text_lines(path) if line.strip() and not _COMMENT.match(line.lstrip()))


def find_delimiter(path: Path, *, holds_prose: bool = False) -> str:
    """The delimiter that cuts most of the first rows into the same number of cells; a space if none does."""

    def widths(delimiter: str) -> Counter[int]:
        found: Counter[int] = Counter()
        with suppress(csv.Error):  # quotes rarely parse under the wrong delimiter
            for cells in islice(_reader(content_lines(path), delimiter), HEAD_ROWS):
                found[len(cells)] += 1
        return found

    def even_rows(delimiter: str) -> int:
        return max((count for width, count in widths(delimiter).items() if width > 1), default=0)

    best = max(_DELIMITERS, key=even_rows)
    rows = widths(best)
    is_mostly_uncut = rows[1] > rows.total() - rows[1] or not rows
    return _SPACE if is_mostly_uncut and not holds_prose and even_rows(_SPACE) > even_rows(best) else best


def refuse_svmlight(path: Path) -> None:
    if _SVMLIGHT.fullmatch(next(content_lines(path), "").strip()):
        raise InputError(
            "It is in svmlight format (index:value pairs), which is not read. Save it as a table with the "
            "columns bag, label and the features; scikit-learn's load_svmlight_file reads the plain form."
        )


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    if delimiter == _SPACE:  # columns are lined up with any number of spaces and tabs
        lines = (_SPACE.join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _rows(lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
    reader, line = _reader(lines, delimiter), first_line
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + first_line
    except csv.Error as error:
        raise InputError(
            f"Line {line} has a quote that is not closed where its cell ends ({error})."
        ) from error


def _is_remark(cells: Sequence[str], header: Sequence[str], delimiter: str) -> bool:
    """Among the data. A full row is data, even if its first cell is a heading in Markdown."""
    is_short = delimiter == _SPACE or len(cells) < sum(map(bool, header))
    return is_short and _is_comment(cells, delimiter)


def _is_comment(cells: Sequence[str], delimiter: str) -> bool:
    mark = _COMMENT.match(cells[0])
    return mark is not None and (delimiter == _SPACE or len(cells) == 1 or bool(mark[1]))


def _without_comments(rows: Iterable[Row], known: Collection[str], delimiter: str) -> Iterator[Row]:
    """Drop lines that start with # or %. The last before the data may be the header, as NumPy writes it."""
    remaining = filled_rows(rows)
    head = list(islice(remaining, HEAD_ROWS))
    marked = len(list(takewhile(lambda row: row[1][0].startswith(("#", "%")), head)))
    # cBioPortal's comments are as wide as its table, and one of them gives the columns' types.
    if marked < len(head) and (
        has_known_name(head[marked][1], known) or any(cells[0] == "#STRING" for _, cells in head[:marked])
    ):
        head, marked = head[marked:], 0
    remaining, above = chain(head, remaining), None
    while (first := next(remaining, None)) and (
        _is_comment(first[1], delimiter) or (marked and has_known_name([first[1][0][1:]], known))
    ):
        above = first
    if first is None:
        return
    if above and not has_known_name(first[1], known):
        names = [_COMMENT.sub("", above[1][0], count=1), *above[1][1:]]
        if delimiter == _SPACE:
            names = _SPACE.join(names).replace(",", _SPACE).split()
        elif not has_known_name(names[:1], known):
            names = list(above[1])  # "% fat" may be a name
        if len(names) == len(first[1]) and has_known_name(names, known):
            yield above[0], names
    widest: Sequence[str] = ()
    for line, cells in chain([first], remaining):
        if not _is_remark(cells, widest, delimiter):
            widest = max(widest, cells, key=len)
            yield line, cells


def _with_row_names(head: list[Row], known: Collection[str], delimiter: str, is_quoted: bool) -> list[Row]:
    """R's ``write.table`` gives the row names no cell in the header."""
    if len(head) < 3:
        return head
    (line, header), body = head[0], [cells for _, cells in head[1:]]
    names = [cells[0] for cells in body]
    if {len(cells) for cells in body} != {len(header) + 1} or len(set(names)) < len(names):
        return head
    count_up = names == [str(number + 1) for number in range(len(names))]
    is_title = not has_known_name(header, known) and (
        len(header) == 1
        or has_known_name(body[0], known)
        or sum(map(is_number, body[0])) < sum(map(is_number, body[-1])) / 2
    )
    # Between commas, a decimal comma without its quotes makes one cell too many as well.
    is_faulty = delimiter == "," and not (is_quoted or count_up)
    ends_in_delimiter = not any(cells[-1] for cells in body) and not (is_quoted and count_up)
    if is_title or is_faulty or ends_in_delimiter or is_number(header[0]):
        return head
    return [(line, ["", *header]), *head[1:]]
