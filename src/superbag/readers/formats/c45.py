"""Bags from C4.5 files: ``.names`` declares the columns of ``.data``, whose last is the class."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import blaming, sibling, text_lines
from superbag.readers.columns import Convention
from superbag.readers.long_tables import bags_from_table, instance_name_column
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.tables.table import Row, Table, stack_rows

_DECLARATION = re.compile(r"([^:]+):(.*)")


def read_c45(path: Path, options: ReadOptions) -> BagData:
    """Read the pair that ``path`` is one of. The first attribute, unless it is continuous, names the bag."""
    data_path, names_path = sibling(path, ".data"), sibling(path, ".names")
    with blaming(names_path.name):
        names, kinds = _declarations(names_path)
    with blaming(data_path.name):
        table = Table([*names, "class"], *stack_rows(_rows(data_path, len(names) + 1), len(names) + 1))
    ignored = [name for name, kind in zip(names, kinds, strict=True) if kind == "ignore"]
    options = replace(options, ignore_columns=[*as_names(options.ignore_columns), *ignored])
    worded = [column for column, kind in enumerate(kinds) if kind not in ("continuous", "ignore")]
    instance = instance_name_column(table, worded[1:])
    return bags_from_table(table, options, Convention(0 if 0 in worded else None, [len(names)], instance))


def _content(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines without their comments and closing full stops."""
    for number, line in enumerate(text_lines(path), 1):
        if content := line.partition("|")[0].strip().removesuffix("."):
            yield number, content


def _declarations(path: Path) -> tuple[list[str], list[str]]:
    matches = [match for _, line in _content(path) if (match := _DECLARATION.fullmatch(line))]
    if not matches:
        raise InputError("It declares no attributes, which C4.5 writes as 'name: continuous.'")
    return [match[1].strip() for match in matches], [match[2].strip().lower() for match in matches]


def _rows(path: Path, width: int) -> Iterator[Row]:
    for number, line in _content(path):
        cells = line.split(",")
        if len(cells) != width:
            raise InputError(
                f"Line {number} has {len(cells)} values, but the .names file declares {width} with the class."
            )
        yield number, cells
