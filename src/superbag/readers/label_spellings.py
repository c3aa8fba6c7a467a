"""What the text of a label means: a number, a flag, a list, a name, or nothing."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import decoding, listed
from superbag.core.spelling import WHOLE_NUMBER, class_key
from superbag.readers.tables.numbers import MISSING
from superbag.readers.tables.table import LIST_JOINER

NUMBERING = "numbering"  # the part of a recipe that says which two classes became 0 and 1

# These may be classes: North America, sodium, or a severity of "none".
_PERHAPS_MISSING = re.compile(
    r"na|none|unknown|missing|n\.[ad]\.?|'?[-.]+|\[?(not (available|applicable|reported)|unknown)\]?",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"\[(.*)\]|(?:c|set)?\((.*)\)|\{(.*)\}", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_NUMPY_SCALAR = re.compile(r"np\.\w+\((.*?)\)")
_NUMBERS = re.compile(r"[-+\d.\s]+")


def is_missing_name(text: str) -> bool:
    return text.lower() in MISSING and not _PERHAPS_MISSING.fullmatch(text)


def with_na_as_missing(spellings: list[str]) -> list[str]:
    """For one who asks to skip unlabelled bags, R's NA marks those."""
    return ["N/A" if text == "NA" else text for text in spellings]


def classes_of(spellings: list[str], *, literally: bool = False) -> tuple[Array, Array]:
    """Each spelling's class, -1 where it is missing, and the sorted classes."""
    present = [text for text in spellings if text.lower() not in MISSING]
    values: dict[str, object]
    if all(whole := [WHOLE_NUMBER.fullmatch(text) for text in present]):
        values = {match[0]: int(match[1]) for match in whole if match}
    elif all(text.lower() in ("true", "false") for text in present):
        values = {text: text.lower() == "true" for text in present}
    else:
        values = {text: text for text in spellings if text and (literally or not is_missing_name(text))}
    classes = np.unique(np.array(list(values.values())))
    code = {value: index for index, value in enumerate(classes.tolist())}
    return np.array([code.get(values.get(text), -1) for text in spellings]), classes


def renumbered(y: Any, zero_and_one: list[int] | None) -> Any:
    """Whole numbers, with those of a pair as 0 and 1. Any other keeps its own, unless that is taken."""
    if zero_and_one is None:
        return y
    is_other = ~np.isin(y, zero_and_one)
    if zero_and_one != [-1, 1] and np.isin(y[is_other], (0, 1)).any():  # of flags, 0 is what -1 is
        raise InputError(
            f"It has the classes {listed(np.unique(y))}, but training had {listed(zero_and_one)}. "
            "Number them as in training."
        )
    return np.where(is_other, y, y == zero_and_one[1]).astype(np.int64)


def warn_of_doubtful_classes(classes: Iterable[object], place: str) -> None:
    """Only warnings, as genotypes such as AA and Aa do differ."""
    names, seen = list(map(str, classes)), dict[str, str]()
    twins = [(first, name) for name in names if (first := seen.setdefault(class_key(name), name)) != name]
    if twins:
        pairs = "; ".join(f"{first!r} and {name!r}" for first, name in twins[:8])
        warnings.warn(f"{pairs} {place} count as two classes.", stacklevel=2)
    if doubtful := list(filter(_PERHAPS_MISSING.fullmatch, names)):
        warnings.warn(
            f"{listed(doubtful)} {place} counts as a class. If it marks a missing label, give skip_bad=, "
            "which leaves out the bags whose label is NA or empty.",
            stacklevel=2,
        )


def with_lists_joined(spellings: list[str]) -> list[str]:
    """Lists as Python, NumPy, JSON or R write them, spelled as a DataFrame's lists are."""
    contents = {text: _content(text) for text in spellings if text.lower() not in MISSING}
    found = [content for content in contents.values() if content is not None]
    has_quoted_items = any(_QUOTED.match(content) for content in found)
    # Brackets alone make no list: "[control]" is a name, and "(0, 5]" an interval.
    has_several = any("," in content or not content or _NUMBERS.fullmatch(content) for content in found)
    if not (has_quoted_items or (has_several and len(found) == len(contents))):
        return spellings
    return [text if (content := contents.get(text)) is None else _joined(content) for text in spellings]


def _content(text: str) -> str | None:
    match = _BRACKETED.fullmatch(text)
    return match and _NUMPY_SCALAR.sub(r"\1", match[match.lastindex or 0]).strip()


def _joined(content: str) -> str:
    if _QUOTED.match(content):
        with decoding("a list of labels"):
            quoted = _QUOTED.findall(content)
            items = [json.loads(item) if item[0] == '"' else ast.literal_eval(item) for item in quoted]
    else:
        items = content.split() if _NUMBERS.fullmatch(content) else content.split(",")
    return "".join(f"{item}{LIST_JOINER}" for item in items) or LIST_JOINER


def refuse_lists(name: str, spellings: list[str]) -> None:
    """A label is taken for a list if one of its parts turns up in another label too."""
    for mark in ";|,":
        parts = {text: {part.strip() for part in text.split(mark)} - {""} for text in spellings}
        # Commas also occur in names that share a part: "carcinoma, ductal" and "carcinoma, lobular".
        uses = Counter(part for text in spellings for part in parts[text] if mark != "," or part == text)
        for text in spellings:
            if mark in text and any(uses[part] > (mark != ",") for part in parts[text]):
                raise InputError(
                    f"The label {text!r} in column {name!r} looks like a list. Pass label_separator={mark!r} "
                    "to split it, or label_separator='' to keep it as one class."
                )
