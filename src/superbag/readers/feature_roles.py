"""Which numeric columns are no features, by their values: counters, ids, and what gives the label away."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import gammaln

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import name_key
from superbag.readers.columns import LABELS, MOST_NAMED, PATIENTS, PERHAPS_PATIENTS
from superbag.readers.leaks import LeakWarning, rank_like_targets
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import DATA, LABEL_FILE, REMEMBERED, Plan, Role

_FEWEST_ROWS, _FEWEST_BAGS = 20, 10  # fewer may rise by chance
_FEWEST_REPEATS = 3  # rows beyond their bags' first, to show that a column is constant within bags
_SCREENED_ROWS = 256
_COUNTER_BY_CHANCE, _COPY_BY_CHANCE = 1e-4, 0.03
_ID_ENDING = re.compile(
    r"(.*[\W_])?(?i:id|idx|uid)|.*[a-z](ID|Id)|(X|\.\.)(\.\d+)?|(?i:row|slide|image|sample)"
)
_IDS = re.compile(
    r"index|level0|k?fold|(row|slide|image|file|sample|specimen|object|cell|bag)(id|no|nr|num|number|index)"
)
_ENDPOINTS = r"(os|[a-z]{1,3}fs|dss|css|pfi|dfi)"
_EVENTS = re.compile(
    rf".*(event|dead|death|died|deceased|alive|vital|mortal|censor|surviv|relaps|recur|progress).*"
    rf"|{_ENDPOINTS}(status|ind\w*)?|(fu|surv)?stat(us)?|outcome|e"
)
_UNITS = r"(time|days?|weeks?|months?|mos?|years?|yrs?|duration)"
_FOLLOW_UP = re.compile(
    rf".*(surv|follow|{_UNITS}to(?!birth|diag|initial|coll)|lastcontact).*|tte|{_UNITS}{_ENDPOINTS}"
    rf"|({_ENDPOINTS}|fu|obs\w*|event|death|relapse|recurrence|progression|censor\w*)(in)?{_UNITS}+"
)
_TIME_OF = re.compile(rf"{_UNITS}+(to|until)(?P<to>.+)|(?P<of>.+?)(free)?{_UNITS}+")
_POSITIONS = re.compile(
    r"(coords?|tile|patch|centroid|cent(er|re)|pos|position|inner|locationcenter)?[xy](pos|coord|centroid|[u\u03bc]m|px)?"
)
_TIMES = re.compile(rf"{_UNITS}+|{_ENDPOINTS}|t")


def with_settled_features(data: BagData, options: ReadOptions, names: Sequence[str] | None = None) -> BagData:
    """``names`` are a table's for its features. Arrays have had no plan, so they get theirs here."""
    plan, n_features, is_table = options.plan, data.bags.n_features, names is not None
    if names is None:
        names = data.bags.feature_names or [f"feature_{column + 1}" for column in range(n_features)]
        plan.give(DATA, names, Role.FEATURE, "it has no other role")
    ignored = set() if is_table else _ignored_of_arrays(data.bags, names, options)
    if options.is_training_data and len(data.bags) > 1:
        ignored |= _judged_by_values(data, list(names), ignored, options)
    if not ignored:
        return data
    gone = sorted(ignored)
    if not is_table:
        plan.recipe["ignored"] = {"features": gone, "of": n_features}
    kept_names = data.bags.feature_names and tuple(np.delete(names, gone).tolist())
    return replace(
        data, bags=Bags(np.delete(data.bags.instances, gone, axis=1), data.bags.offsets, kept_names)
    )


def feature_names(data: BagData, plan: Plan) -> Sequence[str]:
    """As the options take them."""
    return data.bags.feature_names or sorted(
        plan.names(DATA, Role.FEATURE), key=lambda name: (len(name), name)
    )


def _ignored_of_arrays(bags: Bags, names: Sequence[str], options: ReadOptions) -> set[int]:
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
    constant = [
        column for column in of_bags if column not in gone and (bags.sizes - 1).sum() >= _FEWEST_REPEATS
    ]
    _mention([names[column] for column in constant], "constant within each bag", "ignore_columns", plan)
    if bags.feature_names:  # one may be the site
        plan.spare |= {(DATA, names[c]): pd.Series(of_bags[c], data.bag_ids) for c in constant[:MOST_NAMED]}
    places = [names[c] for c in free if c not in gone and _POSITIONS.fullmatch(name_key(names[c]))]
    if len(places) == 2 < len(names) and "z" not in map(name_key, names):
        _mention(places, "named like positions", "coordinate_columns", plan)
    return gone


def _reasons(
    data: BagData, names: list[str], free: list[int], of_bags: dict[int, Array], plan: Plan
) -> dict[str, list[int]]:
    """The columns to leave out, by what they do. ``of_bags`` holds those that are constant within bags."""
    glance, are_rows = data.bags.instances[:_SCREENED_ROWS], data.bags.sizes.max() == 1
    is_whole = ((glance == np.round(glance)) & np.isfinite(glance)).all(axis=0)
    of_rows, numbers = [], []
    for column in filter(is_whole.__getitem__, free):
        key = name_key(names[column])
        is_patient = re.fullmatch(PATIENTS, key) and not re.fullmatch(PERHAPS_PATIENTS, key)
        is_id = bool(is_patient or _IDS.fullmatch(key))
        # A type_id is a category, unless it tells bags or their rows apart. Beside Y, X is a position.
        may_be_id = bool(_ID_ENDING.fullmatch(names[column])) and not (key == "x" and "Y" in names)
        if column not in of_bags:
            of_rows += [column] if is_id or _counts_rows(data.bags, column, may_be_id) else []
        elif is_id or may_be_id or _counts(of_bags[column], _FEWEST_ROWS if are_rows else _FEWEST_BAGS):
            numbers.append(column)
            if is_patient:
                plan.patients.setdefault(
                    (DATA, names[column]), pd.Series(of_bags[column], data.bag_ids).map("{:.0f}".format)
                )
    labels = [name_key(label) for place in (DATA, LABEL_FILE) for label in plan.names(place, Role.LABEL)]
    times = [c for c in of_bags if _is_follow_up(names[c], labels)]
    copies = (
        "rank the bags as the target does" if np.asarray(data.y).dtype.kind == "f" else "give the label away"
    )
    return {
        copies: _copies_of_label(data, of_bags),
        "count the rows": numbers if are_rows else of_rows,
        "number the bags or their groups": numbers,
        "hold the follow-up time of the label's event": times,
    }


def _mention(names: list[str], what: str, option: str, plan: Plan) -> None:
    if names:
        plan.give(DATA, names, Role.FEATURE, f"it has no other role, though {what}")
        plan.notes.append(
            f"These features are {what}: {listed(names, 20)}. To leave them out, give {option}=."
        )


def _constant_within_bags(bags: Bags, columns: list[int]) -> dict[int, Array]:
    """Each bag's value in those that vary only between bags."""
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
    if data.y.dtype.kind == "f":
        return columns[rank_like_targets(data.y, values)].tolist()
    labels = data.y.reshape(len(data.y), -1).T
    n_values = pd.DataFrame(values[:_SCREENED_ROWS]).nunique()
    copies = set()
    for label in labels:
        classes = pd.factorize(label)[0]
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
    if (named_after := _TIME_OF.fullmatch(key)) and (named_after["to"] or named_after["of"]) in stems:
        return True
    if any(map(_EVENTS.fullmatch, labels)):
        return bool(_FOLLOW_UP.fullmatch(key) or _TIMES.fullmatch(key))
    return bool(_FOLLOW_UP.fullmatch(key)) and all(
        re.fullmatch(f"{LABELS}|target|y", label) for label in labels
    )
