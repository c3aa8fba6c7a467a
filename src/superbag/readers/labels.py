"""From the label cells of rows to the labels of bags.

A cell may mean a number, a flag, a list, a name or nothing.
"""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import decoding, listed
from superbag.core.spelling import QUOTED, WHOLE_NUMBER, class_key, flag, is_missing
from superbag.core.targets import REGRESSION_ADVICE
from superbag.readers.continuous_targets import bag_targets
from superbag.readers.grouping import Grouping
from superbag.readers.options import SKIP_ADVICE, ReadOptions, as_names
from superbag.readers.survival import bag_follow_up
from superbag.readers.tables.table import LIST_JOINER
from superbag.tasks import SURVIVAL

Labels: TypeAlias = tuple[Array, tuple[str, ...] | None]  # y, and the names of its columns if it has any

_FRACTION = re.compile(r"-?(0|[1-9]\d*)[.,]0*[1-9]\d*")
_MAX_FRACTIONAL_CLASSES = 50
NUMBERING = "numbering"  # the part of a recipe that says which two classes became 0 and 1

_DOUBTFUL = re.compile(r"(?i:none)|Na")  # perhaps a severity, or sodium
# Before plans, no other words were missing, and these two only among numbers.
_MISSING_BEFORE_PLANS, _DOUBTFUL_BEFORE_PLANS = (
    ("", "?", "n/a", "#n/a", "<na>", "nan", "null"),
    ("na", "none"),
)
_BRACKETED = re.compile(r"\[(.*)\]|(?:c|set)?\((.*)\)|\{(.*)\}", re.DOTALL)
_QUOTED = re.compile(QUOTED)
_NUMPY_SCALAR = re.compile(r"np\.\w+\((.*?)\)")
_NUMBERS = re.compile(r"[-+\d.\s]+")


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
        words = sorted(
            {word for texts in cells.values() for word in texts[~rows] if word and is_missing(word)}
        )
        advice = SKIP_ADVICE
        if words and len(cells) == 1 and not options.has_numeric_targets:
            advice = (
                f"{listed(words)} marks a missing one. If it is a class, give keep_labels={words}. {advice}"
            )
        options.leave_out(grouping.bag_ids[error.bags], "It has no label.", error, advice)
    options.check_some_are_left(rows.sum())
    remaining = {name: texts[rows] for name, texts in cells.items()}
    rows[rows.copy()], labels = labelled_rows(remaining, grouping.keeping(rows), options)
    return rows, labels


def bag_labels(cells: dict[str, Array], grouping: Grouping, options: ReadOptions) -> Labels:
    """``cells`` holds the text of each label column: one of classes or of lists, or several of 0 and 1."""
    if options.task == SURVIVAL:
        values, time_name, event_name = bag_follow_up(cells, grouping, options)
        if (is_missing_part := np.isnan(values).any(axis=1)).any():
            name = time_name if np.isnan(values[:, 0]).any() else event_name
            raise _UnlabelledError(name, grouping, np.flatnonzero(is_missing_part))
        return values, (time_name, "event")
    if options.has_numeric_targets:
        values = bag_targets(cells, grouping, options)
        if (is_blank := np.isnan(values).all(axis=1)).any():
            raise _UnlabelledError(next(iter(cells)), grouping, np.flatnonzero(is_blank))
        return (values, tuple(cells)) if len(cells) > 1 else (values[:, 0], None)
    rule, literally = options.on_label_conflict, options.label_separator == ""
    if options.joins_replicates:
        raise InputError(
            f"on_label_conflict={rule!r} is for numbers. Give task='regression', or another rule."
        )
    if len(cells) > 1:
        limits.check_count(len(cells), limits.MAX_LABELS, "labels")
        if others := [name for name, texts in cells.items() if not is_flag_column(texts)]:
            odd = (
                next(text for text in cells[name] if not is_flag_column(np.array([text]))) for name in others
            )
            found = ", ".join(f"{text!r} in column {name!r}" for text, name in zip(odd, others, strict=True))
            raise InputError(
                f"It has {found}, but each of several label columns must hold 0 or 1. "
                "For measurements, give task='regression'."
            )
        return _label_matrix(cells, grouping, rule), tuple(cells)
    ((name, texts),) = cells.items()
    codes, distinct = pd.factorize(texts)
    spellings = list(distinct) if literally else with_lists_joined(list(distinct))
    separator = LIST_JOINER if any(LIST_JOINER in text for text in spellings) else options.label_separator
    if separator == LIST_JOINER and (vectors := _flag_vectors(spellings)) is not None:
        columns_by_name = {f"{name}[{k}]": column[codes] for k, column in enumerate(vectors.T)}
        return bag_labels(columns_by_name, grouping, options)
    if separator or rule == "union":
        return _label_sets(name, codes, spellings, grouping, separator, options)
    if separator is None:
        refuse_lists(name, spellings)
    if len(fractions := list(filter(_FRACTION.fullmatch, spellings))) > _MAX_FRACTIONAL_CLASSES:
        raise InputError(
            f"Column {name!r} holds measurements, not classes: {listed(fractions, 3)}. {REGRESSION_ADVICE}"
        )
    missing = missing_among(spellings, options)
    if (is_blank := np.bincount(grouping.owners, ~np.isin(spellings, list(missing))[codes]) == 0).any():
        raise _UnlabelledError(name, grouping, np.flatnonzero(is_blank))
    counts = {
        text: count for text, count in zip(spellings, np.bincount(codes), strict=True) if text not in missing
    }
    class_of = classes_of(counts, f"in column {name!r}", options)
    classes = np.unique(np.array(list(class_of.values())))
    recode = pd.Index(classes).get_indexer([class_of.get(text) for text in spellings])
    return classes[_one_per_bag(name, recode[codes], classes, grouping, rule)], None


def is_flag_column(texts: Array) -> bool:
    return all(flag(text) is not None for text in pd.unique(texts) if not is_missing(text))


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


def _label_matrix(cells: dict[str, Array], grouping: Grouping, rule: str) -> Array:
    """Whole numbers; or floats, with NaN where a bag was not tested for a label."""
    matrix = np.column_stack([_flag_column(name, texts, grouping, rule) for name, texts in cells.items()])
    if not (is_untested := np.isnan(matrix)).any():
        return matrix.astype(np.int64)
    if not (matrix == 0).any() and (matrix == 1).any():
        raise InputError(
            f"The columns {listed(cells)} have empty cells but no 0, so those may mean absent or untested. "
            "Write 0 where a label is absent."
        )
    if is_untested.all(axis=1).any():
        raise _UnlabelledError(next(iter(cells)), grouping, np.flatnonzero(is_untested.all(axis=1)))
    return matrix


def _flag_column(name: str, texts: Array, grouping: Grouping, rule: str) -> Array:
    codes, spellings = pd.factorize(texts)
    flags = [-1 if is_missing(text) else flag(text) for text in spellings]
    if {"0", "-1"} <= set(spellings):
        raise InputError(f"Column {name!r} holds both 0 and -1, so it is unclear which means absent.")
    row_flags, column = np.array(flags)[codes], np.full(len(grouping.bag_ids), np.nan)
    if (is_tested := row_flags >= 0).any():
        tested = grouping.keeping(is_tested)
        column[np.unique(grouping.owners[is_tested])] = _one_per_bag(
            name, row_flags[is_tested], np.arange(2), tested, rule
        )
    return column


def _label_sets(
    name: str,
    codes: Array,
    spellings: list[str],
    grouping: Grouping,
    separator: str | None,
    options: ReadOptions,
) -> Labels:
    # An empty cell is a bag without labels; NA is a bag whose labels nobody knows.
    rule = options.on_label_conflict
    is_unknown = np.isin(spellings, list(missing_among(spellings, options) - {""}))
    if (all_unknown := np.bincount(grouping.owners, ~is_unknown[codes]) == 0).any():
        raise _UnlabelledError(name, grouping, np.flatnonzero(all_unknown))
    spellings = ["" if unknown else text for text, unknown in zip(spellings, is_unknown, strict=True)]
    parts = [
        {part.strip() for part in (text.split(separator) if separator else [text])} - {""}
        for text in spellings
    ]
    spelled = with_one_spelling(
        Counter(part for each in parts for part in each), f"in column {name!r}", options
    )
    sets = [tuple(sorted({spelled[part] for part in each})) for each in parts]
    position = {label: index for index, label in enumerate(sorted(set().union(*sets)))}
    if not position:
        raise InputError(f"Column {name!r} holds no labels.")
    limits.check_count(len(position), limits.MAX_LABELS, "labels")
    limits.check_values(len(grouping.bag_ids) * len(position))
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


def missing_among(spellings: Sequence[str], options: ReadOptions) -> set[str]:
    """Those that stand for no label."""
    words = set(filter(is_missing, spellings)) - set(as_names(options.keep_labels))
    doubtful = set(filter(_DOUBTFUL.fullmatch, words))
    if any(text.strip("+") == "" for text in filter(None, spellings)):
        doubtful |= {word for word in words if word and not word.strip("-")}  # a stain's negative
    if _is_older(options):
        doubtful = {word for word in words if word.lower() in _DOUBTFUL_BEFORE_PLANS}
        words = doubtful | {word for word in words if word.lower() in _MISSING_BEFORE_PLANS}
        doubtful -= {"NA"} if options.skip_bad else set()
    if _typed([text for text in spellings if text not in words]) is not None:
        return words
    return words & {""} if options.label_separator == "" else words - doubtful


def _is_older(options: ReadOptions) -> bool:
    """A model from before plans has its classes as they were written."""
    return bool(options.recipe) and not options.remembered("plan")


def _typed(texts: list[str]) -> dict[str, object] | None:
    """Their values, if all are whole numbers, or all true or false."""
    if all(whole := [WHOLE_NUMBER.fullmatch(text) for text in texts]):
        return {match[0]: int(match[1]) for match in whole if match}
    if all(text.lower() in ("true", "false") for text in texts):
        return {text: text.lower() == "true" for text in texts}
    return None


def classes_of(counts: Mapping[str, int], place: str, options: ReadOptions) -> dict[str, object]:
    """The class of each spelling: a number, a truth value or a name. ``counts`` are of their uses."""
    return _typed(list(counts)) or dict(with_one_spelling(counts, place, options))


def with_one_spelling(counts: Mapping[str, int], place: str, options: ReadOptions) -> dict[str, str]:
    """Names that differ only in case or spacing get the spelling of training, or else the commonest."""
    kept, trained = as_names(options.keep_labels), list(options.remembered("spellings"))
    are_kept = options.label_separator == "" or _is_older(options)
    alike = defaultdict(list)
    for name in sorted(counts, key=lambda name: (counts[name], name), reverse=True):
        alike[(name,) if are_kept or name in kept else class_key(name)].append(name)
    chosen = {key: names[0] for key, names in alike.items()} | {class_key(name): name for name in trained}
    if twins := [sorted(names) for names in alike.values() if len(names) > 1]:
        options.plan.recipe.setdefault("spellings", []).extend(chosen[class_key(names[0])] for names in twins)
        warnings.warn(
            f"{'; '.join(' and '.join(map(repr, names)) for names in twins[:8])} {place} count as one class. "
            f"To keep them apart, give keep_labels={[name for names in twins[:8] for name in names]}.",
            stacklevel=2,
        )
    doubtful = [name for name in counts if is_missing(name) and name.strip("-") and name not in kept]
    if doubtful and not are_kept:
        warnings.warn(
            f"{listed(doubtful)} {place} counts as a class. If it is none, remove it.", stacklevel=2
        )
    return {name: chosen[key] for key, names in alike.items() for name in names}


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


def with_lists_joined(spellings: list[str]) -> list[str]:
    """Lists as Python, NumPy, JSON or R write them, spelled as a DataFrame's lists are."""
    contents = {text: _content(text) for text in spellings if not is_missing(text)}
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
