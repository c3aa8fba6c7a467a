"""From the label cells of rows to the labels of bags."""

from __future__ import annotations

import re
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import flag
from superbag.core.targets import REGRESSION_ADVICE
from superbag.readers.bag_measurements import bag_measurements
from superbag.readers.grouping import Grouping
from superbag.readers.label_spellings import (
    classes_of,
    is_missing_name,
    refuse_lists,
    warn_of_doubtful_classes,
    with_lists_joined,
    with_na_as_missing,
)
from superbag.readers.options import ReadOptions
from superbag.readers.tables.numbers import MISSING
from superbag.readers.tables.table import LIST_JOINER

Labels: TypeAlias = tuple[Array, tuple[str, ...] | None]  # y, and the names of its columns if it has any

_FRACTION = re.compile(r"-?(0|[1-9]\d*)[.,]0*[1-9]\d*")
_MAX_FRACTIONAL_CLASSES = 50


class _UnlabelledError(InputError):
    def __init__(self, column: str, grouping: Grouping, bags: Array) -> None:
        super().__init__(f"Column {column!r} has no label for bag {listed(grouping.bag_ids[bags], 3)}.")
        self.bags = bags


def labelled_rows(cells: dict[str, Array], grouping: Grouping, options: ReadOptions) -> tuple[Array, Labels]:
    """A mask of the rows that stay, and their bags' labels. Only ``skip_bad`` lets a bag go."""
    rows = np.ones(len(grouping.owners), bool)
    try:
        return rows, bag_labels(cells, grouping, options)
    except _UnlabelledError as error:
        rows = ~np.isin(grouping.owners, error.bags)
        words = {word for texts in cells.values() for word in texts[~rows] if word and is_missing_name(word)}
        advice = f" {listed(sorted(words))} marks a missing one, unless you give label_separator=''."
        advice = advice if words and not options.has_numeric_targets else ""
        options.leave_out(grouping.bag_ids[error.bags], "It has no label.", f"{error}{advice}")
    options.check_some_are_left(rows.sum())
    remaining = {name: texts[rows] for name, texts in cells.items()}
    rows[rows.copy()], labels = labelled_rows(remaining, grouping.keeping(rows), options)
    return rows, labels


def bag_labels(cells: dict[str, Array], grouping: Grouping, options: ReadOptions) -> Labels:
    """``cells`` holds the text of each label column: one of classes or of lists, or several of 0 and 1."""
    if options.has_numeric_targets:
        values = bag_measurements(cells, grouping, options)
        if (is_blank := np.isnan(values).all(axis=1)).any():
            raise _UnlabelledError(next(iter(cells)), grouping, np.flatnonzero(is_blank))
        return (values, tuple(cells)) if len(cells) > 1 else (values[:, 0], None)
    rule, literally = options.on_label_conflict, options.label_separator == ""
    if len(cells) > 1:
        limits.check_count(len(cells), limits.MAX_LABELS, "labels")
        columns = [_flag_column(name, texts, grouping, rule) for name, texts in cells.items()]
        return np.column_stack(columns), tuple(cells)
    ((name, texts),) = cells.items()
    codes, distinct = pd.factorize(texts)
    spellings = list(distinct) if literally else with_lists_joined(list(distinct))
    if options.skip_bad and not literally:
        spellings = with_na_as_missing(spellings)
    separator = LIST_JOINER if any(LIST_JOINER in text for text in spellings) else options.label_separator
    if separator == LIST_JOINER and (vectors := _flag_vectors(spellings)) is not None:
        columns_by_name = {f"{name}[{k}]": column[codes] for k, column in enumerate(vectors.T)}
        return bag_labels(columns_by_name, grouping, options)
    if separator or rule == "union":
        return _label_sets(name, codes, spellings, grouping, separator, rule)
    if separator is None:
        refuse_lists(name, spellings)
    if len(fractions := list(filter(_FRACTION.fullmatch, spellings))) > _MAX_FRACTIONAL_CLASSES:
        raise InputError(
            f"Column {name!r} holds measurements, not classes: {listed(fractions, 3)}. {REGRESSION_ADVICE}"
        )
    recode, classes = classes_of(spellings, literally=literally)
    y = classes[_one_per_bag(name, recode[codes], classes, grouping, rule)]
    warn_of_doubtful_classes(np.unique(y), f"in column {name!r}")
    return y, None


def typed_classes(names: list[str]) -> Array:
    """The names of class folders: as integers if all are whole numbers, or else as text."""
    codes, classes = classes_of(names, literally=True)
    warn_of_doubtful_classes(classes, "among the folders")
    return np.array(names) if (codes < 0).any() else classes[codes]


def is_flag_column(texts: Array) -> bool:
    return all(flag(text) is not None for text in pd.unique(texts) if text.lower() not in MISSING)


def _flag_vectors(spellings: list[str]) -> Array | None:
    """A row of cells for each spelling, if all are lists of one length such as [0, 1, 0]."""
    lists = [[item.strip() for item in text.split(LIST_JOINER)[:-1]] for text in spellings]
    lengths = {len(items) for items in lists if items}
    if len(lengths) != 1 or (length := lengths.pop()) < 2 or LIST_JOINER in spellings:
        return None
    vectors = np.array([items or [""] * length for items in lists], object)
    return vectors if is_flag_column(vectors.ravel()) else None


def _one_per_bag(name: str, codes: Array, classes: Array, grouping: Grouping, rule: str) -> Array:
    """Each bag's class code. An empty cell defers to the bag's other rows, as under a merged cell."""
    rows = pd.DataFrame({"bag": grouping.owners, "code": codes})[codes >= 0]
    votes = rows.groupby(["bag", "code"], sort=False).size().reset_index(name="votes")
    if len(unlabelled := np.setdiff1d(np.arange(len(grouping.bag_ids)), votes["bag"])):
        raise _UnlabelledError(name, grouping, unlabelled)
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
    flags = [-1 if text.lower() in MISSING else flag(text) for text in spellings]
    if None in flags:
        row = int((codes == flags.index(None)).argmax())
        raise InputError(
            f"Bag {grouping.bag_of(row)!r} has {texts[row]!r} in column {name!r}, "
            "but each of several label columns must hold 0 or 1. For measurements, give task='regression'."
        )
    if {"0", "-1"} <= set(spellings):
        raise InputError(f"Column {name!r} holds both 0 and -1, so it is unclear which means absent.")
    return _one_per_bag(name, np.array(flags)[codes], np.arange(2), grouping, rule).astype(np.int64)


def _label_sets(
    name: str, codes: Array, spellings: list[str], grouping: Grouping, separator: str | None, rule: str
) -> Labels:
    # An empty cell is a bag without labels; NA is a bag whose labels nobody knows.
    is_unknown = np.array([bool(text) and is_missing_name(text) for text in spellings])
    if (all_unknown := np.bincount(grouping.owners, ~is_unknown[codes]) == 0).any():
        raise _UnlabelledError(name, grouping, np.flatnonzero(all_unknown))
    spellings = ["" if unknown else text for text, unknown in zip(spellings, is_unknown, strict=True)]
    sets = [
        tuple(sorted({part.strip() for part in (text.split(separator) if separator else [text])} - {""}))
        for text in spellings
    ]
    position = {label: index for index, label in enumerate(sorted(set().union(*sets)))}
    if not position:
        raise InputError(f"Column {name!r} holds no labels.")
    limits.check_count(len(position), limits.MAX_LABELS, "labels")
    limits.check_values(len(grouping.bag_ids) * len(position))
    warn_of_doubtful_classes(position, f"in column {name!r}")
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
