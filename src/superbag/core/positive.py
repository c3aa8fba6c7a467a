"""Which of two classes is the positive one: the one that a user looks for, as a disease or an activity."""

from __future__ import annotations

import re
from collections.abc import Sequence

from superbag.core.bags import Array

_YES = re.compile(r"\+?1(\.0*)?|true|yes|t|y|pos|positive|\+")
_NO = re.compile(r"0(\.0*)?|-1(\.0*)?|false|no|n|-")
_CONTROL_WORDS = frozenset(
    {
        *("absent", "background", "baseline", "benign", "control", "controls", "ctl", "ctr", "ctrl"),
        *("decoy", "decoys", "hc", "healthy", "inactive", "inactives", "inert", "mock", "neg", "negative"),
        *("negatives", "none", "normal", "normals", "other", "others", "placebo", "reference", "sham"),
        *("unaffected", "untreated", "vehicle", "well", "wild", "wildtype", "wt"),
    }
)
_NEGATING_WORDS = ("no", "non", "not", "without")
_NEGATING_PREFIXES = (*_NEGATING_WORDS, "un", "in", "ab")
NOT = "not "  # before a lone label, it names the bags that lack it


def default_positive(names: Sequence[str], counts: Array | None = None) -> int:
    """Its position: 1, true or yes; else the class opposite a control; else the rarer; else the second.

    >>> [default_positive(names) for names in (["case", "control"], ["active", "inactive"], ["a", "b"])]
    [0, 0, 1]
    """
    keys = [name.strip().casefold() for name in names]
    first, second = ("".join(_words(key)) for key in keys)
    for marks_positive in (
        [_YES.fullmatch(key) is not None for key in keys],
        [not is_control(key) for key in keys],
        [not _negates(first, second), not _negates(second, first)],
        [not _starts_with_negation(key) for key in keys],
        [not key.endswith("-") for key in keys],  # HER2-
    ):
        if sum(marks_positive) == 1:
            return marks_positive.index(True)
    return 0 if counts is not None and counts[0] < counts[1] else 1


def is_control(name: str) -> bool:
    """Whether a class is called what controls usually are."""
    key = name.strip().casefold()
    has_word = not _CONTROL_WORDS.isdisjoint(_words(key)) and not _starts_with_negation(key)
    return has_word or _NO.fullmatch(key) is not None


def _words(key: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", key)


def _starts_with_negation(key: str) -> bool:
    return len(words := _words(key)) > 1 and words[0] in _NEGATING_WORDS


def _negates(name: str, other: str) -> bool:
    return any(name == prefix + other for prefix in _NEGATING_PREFIXES)
