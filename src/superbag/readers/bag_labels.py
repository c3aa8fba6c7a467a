"""From the label cells of rows to the labels of bags."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions
from superbag.readers.tables.numbers import MISSING
from superbag.readers.tables.table import LIST_JOINER

Labels: TypeAlias = tuple[Array, tuple[str, ...] | None]  # y, and the names of its columns if it has any

_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9]\d{0,17}))(?:[.,]0{0,2}|\.0*)?")
_FRACTION = re.compile(r"-?(0|[1-9]\d*)[.,]0*[1-9]\d*")
_MAX_FRACTIONAL_CLASSES = 50
_FLAGS = {"0": 0, "-1": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}


def bag_labels(cells: dict[str, Array], grouping: Grouping, options: ReadOptions) -> Labels:
    """``cells`` holds the text of each label column: one of classes or of lists, or several of 0 and 1."""
    rule = options.on_label_conflict
    if len(cells) > 1:
        limits.check_count(len(cells), limits.MAX_LABELS, "labels")
        columns = [_flag_column(name, texts, grouping, rule) for name, texts in cells.items()]
        return np.column_stack(columns), tuple(cells)
    ((name, texts),) = cells.items()
    codes, spellings = pd.factorize(texts)
    separator = LIST_JOINER if any(LIST_JOINER in text for text in spellings) else options.label_separator
    if separator or rule == "union":
        return _label_sets(name, codes, list(spellings), grouping, separator, rule)
    if separator is None:
        _refuse_lists(name, list(spellings))
    if len(fractions := list(filter(_FRACTION.fullmatch, spellings))) > _MAX_FRACTIONAL_CLASSES:
        raise InputError(
            f"Column {name!r} holds measurements, not classes: {listed(fractions, 3)}. "
            "Turn them into classes, for example by a threshold."
        )
    recode, classes = _classes(list(spellings))
    y = classes[_one_per_bag(name, recode[codes], classes, grouping, rule)]
    _warn_of_near_twins(name, np.unique(y))
    return y, None


def typed_classes(names: list[str]) -> Array:
    """Class names as integers if all are whole numbers, or else as text."""
    codes, classes = _classes(names)
    return np.array(names) if (codes < 0).any() else classes[codes]


def is_flag_column(texts: Array) -> bool:
    return all(_flag(text) is not None for text in pd.unique(texts) if text)


def _flag(text: str) -> int | None:
    whole = _WHOLE_NUMBER.fullmatch(text)
    return _FLAGS.get(str(int(whole[1])) if whole else text.lower())


def _classes(spellings: list[str]) -> tuple[Array, Array]:
    """Each spelling's class, -1 where it is missing, and the sorted classes."""
    present = [text for text in spellings if text.lower() not in MISSING]
    values: dict[str, object]
    if all(whole := [_WHOLE_NUMBER.fullmatch(text) for text in present]):
        values = {match[0]: int(match[1]) for match in whole if match}
    elif all(text.lower() in ("true", "false") for text in present):
        values = {text: text.lower() == "true" for text in present}
    else:  # among names, "NA" and "None" may well be classes
        values = {text: text for text in spellings if text not in ("", "?")}
    classes = np.unique(np.array(list(values.values())))
    code = {value: index for index, value in enumerate(classes.tolist())}
    return np.array([code.get(values.get(text), -1) for text in spellings]), classes


def _refuse_lists(name: str, spellings: list[str]) -> None:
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


def _warn_of_near_twins(name: str, classes: Iterable[object]) -> None:
    """Only a warning, as genotypes such as AA and Aa do differ."""
    seen: dict[str, str] = {}
    for label in map(str, classes):
        twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            warnings.warn(f"{twin!r} and {label!r} in column {name!r} count as two classes.", stacklevel=2)
            return


def _one_per_bag(name: str, codes: Array, classes: Array, grouping: Grouping, rule: str) -> Array:
    """Each bag's class code. An empty cell defers to the bag's other rows, as under a merged cell."""
    rows = pd.DataFrame({"bag": grouping.owners, "code": codes})[codes >= 0]
    votes = rows.groupby(["bag", "code"], sort=False).size().reset_index(name="votes")
    if len(unlabelled := np.setdiff1d(np.arange(len(grouping.bag_ids)), votes["bag"])):
        raise InputError(f"Column {name!r} has no label for bag {listed(grouping.bag_ids[unlabelled], 3)}.")
    if rule == "majority":
        votes = votes[votes["votes"] == votes.groupby("bag")["votes"].transform("max")]
    if rule in ("error", "majority") and (repeated := votes["bag"].duplicated()).any():
        bag = votes["bag"][repeated].iloc[0]
        raise InputError(
            f"The rows of bag {str(grouping.bag_ids[bag])!r} "
            f"{'disagree' if rule == 'error' else 'are tied'} on the label in column {name!r}: "
            f"{listed(classes[votes['code'][votes['bag'] == bag]])}. Mend them, or pick a rule with "
            "on_label_conflict= (max, majority, first or union)."
        )
    if rule == "max" and classes.dtype.kind == "U" and votes["bag"].duplicated().any():
        raise InputError(f"on_label_conflict='max' needs numbers, but {name!r} holds {listed(classes)}.")
    return votes.groupby("bag")["code"].agg("first" if rule == "first" else "max").to_numpy()


def _flag_column(name: str, texts: Array, grouping: Grouping, rule: str) -> Array:
    codes, spellings = pd.factorize(texts)
    flags = [-1 if text.lower() in MISSING else _flag(text) for text in spellings]
    if None in flags:
        row = int((codes == flags.index(None)).argmax())
        raise InputError(
            f"Bag {grouping.bag_of(row)!r} has {texts[row]!r} in column {name!r}, "
            "but each of several label columns must hold 0 or 1."
        )
    if {"0", "-1"} <= set(spellings):
        raise InputError(f"Column {name!r} holds both 0 and -1, so it is unclear which means absent.")
    return _one_per_bag(name, np.array(flags)[codes], np.arange(2), grouping, rule).astype(np.int64)


def _label_sets(
    name: str, codes: Array, spellings: list[str], grouping: Grouping, separator: str | None, rule: str
) -> Labels:
    sets = [
        tuple(sorted({part.strip() for part in (text.split(separator) if separator else [text])} - {""}))
        for text in spellings
    ]
    position = {label: index for index, label in enumerate(sorted(set().union(*sets)))}
    if not position:
        raise InputError(f"Column {name!r} holds no labels.")
    limits.check_count(len(position), limits.MAX_LABELS, "labels")
    limits.check_values(len(grouping.bag_ids) * len(position))
    _warn_of_near_twins(name, position)
    owners = grouping.owners
    if rule not in ("union", "max"):
        recode, distinct = pd.factorize(np.array([LIST_JOINER.join(labels) for labels in sets], dtype=object))
        shown = np.array([text.replace(LIST_JOINER, ", ") for text in distinct])
        # A bag whose rows are all empty has no labels; other empty rows defer to the filled ones.
        is_empty = (distinct == "")[recode[codes]]
        defers = is_empty & (np.bincount(owners, ~is_empty) > 0)[owners]
        chosen = _one_per_bag(name, np.where(defers, -1, recode[codes]), shown, grouping, rule)
        owners, codes = np.arange(len(chosen)), np.unique(recode, return_index=True)[1][chosen]
    members = sparse.lil_array((len(sets), len(position)), dtype=np.int64)
    for index, labels in enumerate(sets):
        members[index, [position[label] for label in labels]] = 1
    holders = sparse.csr_array((np.ones(len(codes)), (owners, codes)), (len(grouping.bag_ids), len(sets)))
    return ((holders @ members.tocsr()) > 0).toarray().astype(np.int64), tuple(position)
