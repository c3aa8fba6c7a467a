"""Which numeric columns are no features, by their values: counters, ids, and what gives the label away."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import gammaln

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.lazy_bags import AnyBags, LazyBags, sample_of
from superbag.core.spelling import flag, is_missing, name_key
from superbag.core.validation import long_batch
from superbag.readers import known_names
from superbag.readers.columns import MOST_NAMED, Columns
from superbag.readers.grouping import Grouping
from superbag.readers.leaks import LeakWarning, is_one_to_one, rank_like_targets
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import DATA, LABEL_FILE, NO_OTHER_ROLE, REMEMBERED, Plan, Role
from superbag.readers.survival import EVENTS, is_named_like_an_outcome

_FEWEST_ROWS, _FEWEST_BAGS = 20, 10  # fewer may rise by chance
_FEWEST_REPEATS = 3  # rows beyond their bags' first, to show that a column is constant within bags
_SCREENED_ROWS, _FEWEST_WHOLE_BAGS = 256, 2
_COUNTER_BY_CHANCE, _COPY_BY_CHANCE = 1e-4, 0.03
# By the name as it is written, in which "acid" has no such ending. R calls old row names X, and readr ...1.
_ID_ENDING = re.compile(
    r"(.*[\W_])?(?i:id|idx|uid)|.*[a-z]I[Dd]|(X|\.\.)(\.\d+)?|(?i:row|slide|image|sample)"
)


def with_settled_features(data: BagData, options: ReadOptions, names: Sequence[str] | None = None) -> BagData:
    """``names`` are a table's for its features. Arrays have had no plan, so they get theirs here."""
    plan, n_features, is_table = options.plan, data.bags.n_features, names is not None
    if names is None:
        names = data.bags.feature_names or [f"feature_{column + 1}" for column in range(n_features)]
        plan.give(DATA, names, Role.FEATURE, NO_OTHER_ROLE)
    ignored = set() if is_table else _ignored_of_arrays(data.bags, names, options)
    if options.is_training_data and len(data.bags) > 1:
        ignored |= _judged_by_values(data, list(names), ignored, options)
    if not ignored:
        return data
    gone = sorted(ignored)
    if not is_table:
        plan.recipe["ignored"] = {"features": gone, "of": n_features}
    kept_names = data.bags.feature_names and tuple(np.delete(names, gone).tolist())
    if isinstance(data.bags, Bags):
        return replace(
            data, bags=Bags(np.delete(data.bags.instances, gone, axis=1), data.bags.offsets, kept_names)
        )
    narrow = data.bags.with_columns(np.delete(np.arange(n_features), gone), kept_names)
    # They are sampled anew, or what was left out would still decide the draw, and hide copies.
    return replace(data, bags=narrow.joined(list(np.arange(len(narrow))[:, None]), data.bag_ids.tolist()))


def leave_out_worded_copies(columns: Columns, grouping: Grouping, y: Array) -> None:
    """A column of words, such as the diagnosis beside its code, never reaches the matrix of features."""
    found = []
    for column in columns[Role.FEATURE] if y.ndim == 1 and len(y) >= _FEWEST_BAGS else ():
        word = columns.table.columns[column][0].as_py()
        if isinstance(word, str) and word[:1].isalpha() and flag(word) is None and not is_missing(word):
            words = grouping.common_values(columns.table, column)
            if words is not None and 1 < words.nunique() <= len(y) / 2 and is_one_to_one(words, y):
                found.append(columns.table.names[column])
    if 0 < len(found) < len(columns.feature_names):
        columns.feature_names = [name for name in columns.feature_names if name not in found]
        columns.plan.give(DATA, found, Role.LEFT_OUT, "such columns give the label away")
        warnings.warn(
            f"Left out the words that give the label away: {listed(found)}.", LeakWarning, stacklevel=2
        )


def feature_names(data: BagData, plan: Plan) -> Sequence[str]:
    """As the options take them."""
    return data.bags.feature_names or sorted(
        plan.names(DATA, Role.FEATURE), key=lambda name: (len(name), name)
    )


def _ignored_of_arrays(bags: AnyBags, names: Sequence[str], options: ReadOptions) -> set[int]:
    """Features go by name, or as feature_5. A plain 5 will do unless it may mean a label file's column."""
    spellings = {f"feature{column + 1}": column for column in range(len(names))}
    if options.label_file is None:
        spellings |= {str(column + 1): column for column in range(len(names))}
    spellings |= {name_key(name): column for column, name in enumerate(names)}
    named = as_names(options.ignore_columns)
    unknown = [name for name in named if name_key(name) not in spellings]
    if unknown and options.label_file is None and "bag_tables" not in options.plan.recipe:
        raise InputError(
            f"ignore_columns= names {listed(unknown, MOST_NAMED)}, but it has {len(names)} other features."
        )
    ignored = {spellings[key] for key in map(name_key, named) if key in spellings}
    options.plan.give(DATA, (names[column] for column in ignored), Role.LEFT_OUT, "ignore_columns= names it")
    remembered = options.remembered("ignored")
    # Named ones are matched later, and new files may lack the columns already.
    if remembered.get("of") == len(names) and not bags.feature_names:
        options.plan.give(
            DATA, (names[column] for column in remembered["features"]), Role.LEFT_OUT, REMEMBERED
        )
        ignored.update(remembered["features"])
    return ignored


def _judged_by_values(data: BagData, names: list[str], ignored: set[int], options: ReadOptions) -> set[int]:
    """The columns to leave out. The plan gets those, and the ones that stay but deserve a word."""
    bags, plan = data.bags, options.plan
    kept = set(map(name_key, as_names(options.keep_columns)))
    own = set(plan.names(DATA, Role.FEATURE))  # a nominal column's flags are not among them
    free = [
        c for c, name in enumerate(names) if c not in ignored and name in own and name_key(name) not in kept
    ]
    of_bags, gone = _constant_within_bags(bags, free), set[int]()
    reasons = _reasons(data, names, free, of_bags, plan)
    is_nothing_left = len(ignored.union(*reasons.values())) == len(names)
    for reason, columns in reasons.items():
        found = [names[column] for column in columns if column not in gone]
        if found and is_nothing_left:
            plan.findings.append(f"It has no features but those that {reason}: {listed(found)}.")
        elif found:
            gone.update(columns)
            plan.give(DATA, found, Role.LEFT_OUT, f"such columns {reason}")
            advice = f"To use them, give keep_columns={found}."
            warnings.warn(
                f"Left out the columns that {reason}: {listed(found)}. {advice}", LeakWarning, stacklevel=2
            )
    has_repeats = (bags.sizes - 1).sum() >= _FEWEST_REPEATS
    constant = [column for column in of_bags if column not in gone and has_repeats]
    _mention([names[column] for column in constant], "constant within each bag", "ignore_columns", plan)
    if bags.feature_names:  # one may be the site
        plan.spare |= {(DATA, names[c]): pd.Series(of_bags[c], data.bag_ids) for c in constant[:MOST_NAMED]}
    places = [
        names[c] for c in free if c not in gone and re.fullmatch(known_names.POSITIONS, name_key(names[c]))
    ]
    if len(places) == 2 < len(names) and "z" not in map(name_key, names):
        _mention(places, "named like positions", "coordinate_columns", plan)
    return gone


def _reasons(
    data: BagData, names: list[str], free: list[int], of_bags: dict[int, Array], plan: Plan
) -> dict[str, list[int]]:
    """The columns to leave out, by what they do. ``of_bags`` holds those that are constant within bags."""
    glance, are_rows = sample_of(data.bags).instances[:_SCREENED_ROWS], data.bags.sizes.max() == 1
    is_whole = ((glance == np.round(glance)) & np.isfinite(glance)).all(axis=0)
    of_rows, numbers = [], []
    first_bags = cache(partial(_first_bags, data.bags))  # read only if a column may count
    for column in filter(is_whole.__getitem__, free):
        key = name_key(names[column])
        is_patient = re.fullmatch(known_names.PATIENTS, key) and not re.fullmatch(
            known_names.PERHAPS_PATIENTS, key
        )
        is_id = bool(is_patient or re.fullmatch(known_names.NUMBERS, key))
        # A type_id is a category, unless it tells bags or their rows apart. Beside Y, X is a position.
        may_be_id = bool(_ID_ENDING.fullmatch(names[column])) and not (key == "x" and "Y" in names)
        if column not in of_bags:
            of_rows += [column] if is_id or _counts_rows(first_bags(), column, may_be_id) else []
        elif is_id or may_be_id or _counts(of_bags[column], _FEWEST_ROWS if are_rows else _FEWEST_BAGS):
            numbers.append(column)
            if is_patient:
                plan.patients.setdefault(
                    (DATA, names[column]), pd.Series(of_bags[column], data.bag_ids).map("{:.0f}".format)
                )
    labels = [name_key(label) for place in (DATA, LABEL_FILE) for label in plan.names(place, Role.LABEL)]
    times = [c for c in of_bags if _is_follow_up(names[c], labels)]
    outcomes = []
    if EVENTS in plan.recipe:  # of survival. Another endpoint, too, is known only after follow-up
        outcomes = [c for c in of_bags if is_named_like_an_outcome(names[c], of_bags[c])]
        outcomes += _copies_of_label(replace(data, y=np.asarray(data.y)[:, 1].astype(int)), of_bags)
    copies = (
        "rank the bags as the target does" if np.asarray(data.y).dtype.kind == "f" else "give the label away"
    )
    return {
        copies: _copies_of_label(data, of_bags),
        "count the rows": numbers if are_rows else of_rows,
        "number the bags or their groups": numbers,
        "hold the follow-up time of the label's event": times,
        "hold an outcome of the follow-up": outcomes,
    }


def _mention(names: list[str], what: str, option: str, plan: Plan) -> None:
    if names:
        plan.give(DATA, names, Role.FEATURE, f"{NO_OTHER_ROLE}, though {what}")
        plan.notes.append(
            f"These features are {what}: {listed(names, 20)}. To leave them out, give {option}=."
        )


def _first_bags(bags: AnyBags) -> Bags:
    """All that are in memory. Of lazy ones a few whole bags show a counter, which their sample would hide."""
    if isinstance(bags, Bags):
        return bags
    first = next(bags.spans(long_batch(bags.n_features)))
    return bags[: max(first.stop, _FEWEST_WHOLE_BAGS)].unchecked()


def _constant_within_bags(bags: AnyBags, columns: list[int]) -> dict[int, Array]:
    """Each bag's value in those that vary only between bags."""
    if isinstance(bags, LazyBags):  # their extremes tell as much
        outline = bags.outline
        bags = Bags.from_sizes(np.vstack(list(outline)), np.full(len(outline), outline.shape[1]))
    glance = bags[int(bags.sizes.argmax())][:_SCREENED_ROWS]
    may_be = ~(np.fmax.reduce(glance) > np.fmin.reduce(glance))
    found = {}
    for column in filter(may_be.__getitem__, columns):
        cells = np.ascontiguousarray(bags.instances[:, column])
        high, low = (extreme.reduceat(cells, bags.offsets[:-1]) for extreme in (np.fmax, np.fmin))
        if not (high > low).any() and np.fmax.reduce(high) > np.fmin.reduce(low):
            found[column] = high
    return found


def _counts_rows(bags: Bags, column: int, may_be_id: bool) -> bool:
    """Throughout the table, or from a start in each bag."""
    glance = bags[0][:_SCREENED_ROWS, column]
    if len(np.unique(glance)) < len(glance):  # spares most columns the rest
        return False
    cells, is_same_bag = np.ascontiguousarray(bags.instances[:, column]), np.diff(bags.owners) == 0
    high, low = (extreme.reduceat(cells, bags.offsets[:-1]) for extreme in (np.maximum, np.minimum))
    is_consecutive = (high - low == bags.sizes - 1).all() and is_same_bag.sum() >= _FEWEST_ROWS - 1
    # Out of order and without a name, it may as well be a position along a protein.
    is_consecutive = is_consecutive and (bags.feature_names or (np.diff(cells)[is_same_bag] > 0).all())
    if (may_be_id or is_consecutive) and np.diff(cells[np.lexsort((cells, bags.owners))])[is_same_bag].all():
        return True
    return _counts(cells, _FEWEST_ROWS)


def _counts(values: Array, fewest: int) -> bool:
    """Whether whole numbers rise or fall throughout, or all differ though they lie too close for chance."""
    count, span, steps = len(np.unique(values)), float(np.ptp(values)) + 1, np.diff(values)
    if count < fewest or not np.isfinite(span):
        return False
    if count < len(values):
        return bool(np.isin(steps, (0, 1)).all())  # the numbers of patients, in order
    all_differ = np.log1p(-np.arange(count) / max(span, count)).sum()
    return bool((steps > 0).all() or (steps < 0).all() or all_differ < np.log(_COUNTER_BY_CHANCE))


def _copies_of_label(data: BagData, of_bags: dict[int, Array]) -> list[int]:
    """The columns whose value follows from the bag's label, more surely than any would by chance."""
    if data.y is None or not of_bags:
        return []
    columns, values = np.array(list(of_bags)), np.column_stack(list(of_bags.values()))
    if data.y.dtype.kind == "f" and not np.isin(data.y[~np.isnan(data.y)], (0, 1)).all():
        return columns[rank_like_targets(data.y, values)].tolist()
    labels = data.y.reshape(len(data.y), -1).T
    n_values = pd.DataFrame(values[:_SCREENED_ROWS]).nunique()
    copies = set()
    for label in labels:
        classes = pd.factorize(label, use_na_sentinel=False)[0]
        _, firsts = np.unique(classes, return_index=True)
        gaps = abs(values[:_SCREENED_ROWS] - values[firsts[classes[:_SCREENED_ROWS]]])
        may_be = np.flatnonzero(~(gaps > 0).any(axis=0))
        for column in may_be if 2 * len(firsts) <= len(label) else ():
            pairs = pd.DataFrame({"class": classes, "value": values[:, column]}).dropna()
            orders = gammaln(len(pairs) + 1) - gammaln(pairs["value"].value_counts() + 1).sum()
            by_chance = np.log(2 * max((n_values <= len(firsts)).sum(), 1) * len(labels)) - orders
            if pairs.groupby("class")["value"].nunique().max() == 1 and by_chance < np.log(_COPY_BY_CHANCE):
                copies.add(int(columns[column]))
    return sorted(copies)


def _is_follow_up(name: str, labels: list[str]) -> bool:
    """Those who died were followed for less long, and a new patient has no such time yet."""
    key = re.sub(r"[()\[\]]", "", name_key(name))
    stems = {label.removesuffix("status").removesuffix("event") for label in labels}
    if (named_after := re.fullmatch(known_names.TIME_TO_SOMETHING, key)) and (
        named_after["to"] or named_after["of"]
    ) in stems:
        return True
    if any(re.fullmatch(known_names.EVENTS, label) for label in labels):
        return bool(re.fullmatch(known_names.FOLLOW_UPS, key) or re.fullmatch(known_names.TIMES, key))
    return bool(re.fullmatch(known_names.FOLLOW_UPS, key)) and all(
        re.fullmatch(f"{known_names.LABELS}|target|y", label) for label in labels
    )
