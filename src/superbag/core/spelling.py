"""Spellings that mean the same: of a yes or no, of a class, of a column's name and of an option."""

from __future__ import annotations

import csv
import io
import re
import unicodedata

WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9]\d{0,17}))(?:[.,]0{0,2}|\.0*)?")
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""  # as Python's repr writes text
OFF_FLAGS = {"group_column": "--no-groups", "split_column": "--no-split"}  # how the commands spell False
_SPACING = re.compile(r"(?<!\d)[\s_]+|[\s_]+(?!\d)|[\u200b\ufeff]")
_FLAGS = {"0": 0, "-1": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}


def flag(text: str) -> int | None:
    whole = WHOLE_NUMBER.fullmatch(text)
    return _FLAGS.get(str(int(whole[1])) if whole else text.lower())


def class_key(name: str) -> str:
    """What names that differ only in case or spacing have in common. 1_11 and 11_1 differ."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name)).casefold().rstrip(".")


def name_key(name: str) -> str:
    """What the spellings of a name have in common: ``Bag ID``, ``bag-id`` and ``bag_id`` give one key."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFC", name)).casefold()


def csv_row(cells: list[str]) -> str:
    """Names as a command's option takes them."""
    row = io.StringIO()
    csv.writer(row).writerow(cells)
    return row.getvalue().removesuffix("\r\n")
