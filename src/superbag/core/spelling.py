"""Spellings that mean the same: of a yes or no, a missing value, a class, a column's name and an option."""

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
# What people, spreadsheets and clinical databases write for a missing value, in lower case.
_MISSING_WORDS = (
    r"n[./]?a\.?|n[./]d\.?|nan|nat|null|none|_?missing|unknown|unk|unspecified|unavailable|undetermined|pending|"
    r"no[ _]?data|discrepancy|blank|tbd|not[ _-]?(available|applicable|reported|evaluated|evaluable|assessed|"
    r"done|performed|tested|known|specified|recorded|determined|collected|provided|measured|"
    r"allowed to collect)"
)
_DASHES = "\u2013\u2014"
MISSING = re.compile(
    rf"^([\[(<]?({_MISSING_WORDS})[\])>]?|\[completed\]|'?[-.?{_DASHES}]*|"
    r"#(n/a|value!|ref!|div/0!|num!|null!|name\?|spill!|calc!))$"
)


def is_missing(text: str) -> bool:
    return bool(MISSING.fullmatch(text.lower()))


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
