"""Columns that are no features, whatever they are called: instance labels, and the numbers of rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags, sample
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.residue import rank_correlations
from superbag.core.targets import encode_labels
from superbag.tasks import CLASSIFICATION, targets_of

_FALSE_ALARMS = 0.01  # the chance that some column of pure noise parts the classes
_STRAY_SHARE = 0.02  # of the rarer side's bags may be mislabelled, and a column still gives the label
_SCREENED_BAGS = 12  # of each side; only columns that nearly part these are read in full
_SCREENED_ROWS, _MOST_CODES, _MOST_CODE_COLUMNS = 2048, 32, 16
_FEWEST_COUNTED_ROWS = 20
_FEWEST_DISTINCT_TARGETS, _LEAST_CORRELATION, _RANKED_BAGS = 15, 0.9995, 500
_DISTINCT_SHARE = 0.6  # of a measurement's values, at the least
_SUMMARIES = (
    lambda bags, values: np.maximum.reduceat(values, bags.offsets[:-1]),
    lambda bags, values: np.minimum.reduceat(values, bags.offsets[:-1]),
    Bags.mean,
)


class LeakWarning(UserWarning):
    """A column gives the label away, or numbers the rows."""


def find_leaks(data: BagData) -> Iterator[str]:
    """A sentence for each kind. Features that superbag extracted itself are passed over."""
    if "kind" in data.recipe or len(data.bags) < 2:
        return
    if counters := _counters(data.bags):
        yield f"Features that count the rows: {_names(data, counters)}. Leave them out with ignore_columns=."
    if data.task != CLASSIFICATION:
        if data.y is not None and (copies := [c for c in _copies_of_targets(data) if c not in counters]):
            yield (
                f"Features that rank the bags as the target does: {_names(data, copies)}. If they are the "
                "target in other units, leave them out with ignore_columns=."
            )
        return
    found = [] if data.y is None else [c for c in _telling_columns(data) if c not in counters]
    if like_labels := [column for column in found if _repeats_values(data.bags, column)]:
        yield (
            f"Features that give the label away: {_names(data, like_labels)}. Each bag's maximum, mean or "
            "count of them is enough, as it is of instance labels. Leave them out with ignore_columns=."
        )
    if measured := [column for column in found if column not in like_labels]:
        yield (
            f"A threshold on any one of these features parts the classes: {_names(data, measured)}. All is "
            "well if they were measured; if they were derived from the labels, give ignore_columns=."
        )


def _copies_of_targets(data: BagData) -> list[int]:
    """The columns whose means have a rank correlation of nearly 1 or -1 with some target."""
    drawn = sample(len(data.bags), _RANKED_BAGS)
    means = np.array([data.bags[bag].mean(axis=0, dtype=float) for bag in drawn], np.float32)
    is_copy = np.zeros(data.bags.n_features, bool)
    for target in targets_of(data).values[drawn].T:
        is_known = ~np.isnan(target)
        if len(np.unique(target[is_known])) >= _FEWEST_DISTINCT_TARGETS:
            is_copy |= abs(rank_correlations(target[is_known], means[is_known])) > _LEAST_CORRELATION
    return np.flatnonzero(is_copy).tolist()


def _repeats_values(bags: Bags, column: int) -> bool:
    cells = bags.instances[sample(len(bags.instances), _SCREENED_ROWS), column]
    return len(np.unique(cells)) < _DISTINCT_SHARE * len(cells)


def _names(data: BagData, columns: list[int]) -> str:
    """As ``ignore_columns`` takes them."""
    if names := data.bags.feature_names:
        return listed(names[column] for column in columns)
    if numbers := data.recipe.get("columns", {}).get("feature_numbers"):
        return listed(numbers[column] for column in columns)
    ignored = data.recipe.get("ignored", {"features": [], "of": data.bags.n_features})
    originals = np.delete(np.arange(ignored["of"]), ignored["features"])
    return listed(f"feature_{originals[column] + 1}" for column in columns)


def _counters(bags: Bags) -> list[int]:
    """Columns of consecutive whole numbers in any order, within each bag or throughout."""
    steps = np.flatnonzero(np.diff(bags.owners) == 0) if bags.sizes.max() > 1 else np.arange(len(bags) - 1)
    if len(steps) + 1 < _FEWEST_COUNTED_ROWS:
        return []
    largest = bags[int(bags.sizes.argmax())] if bags.sizes.max() > 1 else bags.instances
    few = np.sort(largest[:_FEWEST_COUNTED_ROWS], axis=0)
    candidates = np.flatnonzero((few == np.round(few)).all(axis=0) & (few[1:] > few[:-1]).all(axis=0))
    return [int(column) for column in candidates if _is_counter(bags, bags.instances[:, column], steps)]


def _is_counter(bags: Bags, cells: Array, steps: Array) -> bool:
    """``steps`` are the rows that are followed by one of the same bag."""
    if np.ptp(cells) == len(cells) - 1 and (np.diff(np.sort(cells)) == 1).all():
        return True
    spans = np.maximum.reduceat(cells, bags.offsets[:-1]) - np.minimum.reduceat(cells, bags.offsets[:-1])
    if (spans != bags.sizes - 1).any():  # spares most columns the sorting
        return False
    return bool((np.diff(cells[np.lexsort((cells, bags.owners))])[steps] == 1).all())


def _telling_columns(data: BagData) -> list[int]:
    assert data.y is not None
    bags, Y = data.bags, encode_labels(data.y)[1]
    Y = Y[:, 1:] if data.y.ndim == 1 and Y.shape[1] == 2 else Y[:, Y.any(axis=0) & ~Y.all(axis=0)]
    # Bags of one group may be near copies, which agree by no chance.
    firsts = Groups.checked(data.groups, len(bags)).firsts
    chances = 2 * Y.shape[1] * _chance_of_one_order(Y[firsts].sum(axis=0), len(firsts))
    found: list[int] = []
    if codes := _code_columns(bags):
        summaries, columns = _summaries_of_codes(bags, codes)
        found += _parting(summaries, columns, Y[:, chances * len(columns) < _FALSE_ALARMS])
    Y = Y[:, chances * len(_SUMMARIES) * bags.n_features < _FALSE_ALARMS]
    if len(candidates := _screened(bags, Y)):
        narrow = bags.with_instances(bags.instances[:, candidates])
        found += sorted(_parting(_summaries(narrow), np.tile(candidates, len(_SUMMARIES)), Y))
    return list(dict.fromkeys(found))


def _chance_of_one_order(positives: Array, total: int) -> Array:
    """1 / C(total, positives): that a column of noise puts all positive bags above all others."""
    return np.exp(gammaln(positives + 1) + gammaln(total - positives + 1) - gammaln(total + 1))


def _summaries(bags: Bags) -> Array:
    """(N, 3 d). The mean is rounded, or a constant's would vary with the bag's size."""
    values = bags.instances.astype(float)
    return np.hstack([summary(bags, values) for summary in _SUMMARIES]).astype(np.float32)


def _screened(bags: Bags, Y: Array) -> Array:
    """The columns that part a few bags of each side, but for one."""
    sides = [
        [np.flatnonzero(side)[sample(side.sum(), _SCREENED_BAGS)] for side in (has, ~has)] for has in Y.T
    ]
    drawn = {bag for pair in sides for side in pair for bag in side}
    summary_of = {bag: _summaries(bags[bag : bag + 1])[0] for bag in drawn}
    is_candidate = np.zeros(len(_SUMMARIES) * bags.n_features, bool)
    for pair in sides:
        positives, negatives = (np.array([summary_of[bag] for bag in side]) for side in pair)
        is_candidate |= _are_apart(positives, negatives, strays=int(min(map(len, pair)) == _SCREENED_BAGS))
    return np.unique(np.flatnonzero(is_candidate) % bags.n_features)


def _parting(summaries: Array, columns: Array, Y: Array) -> list[int]:
    """The columns of which some summary gives some label."""
    gives = np.zeros(len(columns), bool)
    for has in Y.T:
        gives |= _are_apart(summaries[has], summaries[~has], int(_STRAY_SHARE * min(has.sum(), (~has).sum())))
    return columns[gives].tolist()


def _are_apart(first: Array, second: Array, strays: int) -> Array:
    """For each column, whether a threshold parts the rows of two arrays, but for some strays of each."""
    first, second = np.sort(first, axis=0), np.sort(second, axis=0)
    return (first[strays] > second[-1 - strays]) | (second[strays] > first[-1 - strays])


def _code_columns(bags: Bags) -> list[int]:
    """Columns of a few whole numbers. Where there are many, as of counts, they are the features."""
    rows = bags.instances[sample(len(bags.instances), _SCREENED_ROWS)]
    whole = np.flatnonzero((rows == np.round(rows)).all(axis=0))
    if len(whole) > _MOST_CODE_COLUMNS:
        return []
    return [int(column) for column in whole if 1 < len(np.unique(bags.instances[:, column])) <= _MOST_CODES]


def _summaries_of_codes(bags: Bags, codes: list[int]) -> tuple[Array, Array]:
    """How often each bag has each value of each column, as a count and as a share; and whose each is."""
    summaries, columns = [], []
    for column in codes:
        cells = bags.instances[:, column]
        counts = bags.sum((cells[:, None] == np.unique(cells)).astype(np.float32))
        summaries += [counts, counts / bags.sizes[:, None]]
        columns += [column] * (2 * counts.shape[1])
    return np.hstack(summaries), np.array(columns)
