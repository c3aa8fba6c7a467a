"""What may give the label away, and may be fine: a telling feature, the size of the bags, or their site."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import gammaln, ndtri, pdtrc

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags, sample
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.lazy_bags import AnyBags, LazyBags, sample_of
from superbag.core.residue import rank_correlations
from superbag.core.spelling import name_key
from superbag.core.targets import encode_labels
from superbag.metrics.classes import auc
from superbag.readers import known_names
from superbag.tasks import CLASSIFICATION, READ_AS_CLASSES, targets_of, task_of

_FALSE_ALARMS = 0.01  # the chance that some column of pure noise parts the classes
_STRAY_SHARE = 0.02  # of the rarer side's bags may be mislabelled, and a column still gives the label
_SCREENED_BAGS = 12  # of each side; only columns that nearly part these are read in full
_SCREENED_ROWS, _MOST_CODES, _MOST_CODE_COLUMNS = 2048, 32, 16
_LEAST_AUC, _LEAST_SPEARMAN = 0.7, 0.4  # of a column that is worth a word
_MOST_TARGETS, _MOST_NAMED, _FOLDS, _MOST_LEVELS, _MOST_BAGS = 10, 8, 5, 10, 5000
_SIZE = ""  # no column has this name
_FEWEST_DISTINCT_TARGETS, _LEAST_CORRELATION, _RANKED_BAGS = 15, 0.9995, 500
_DISTINCT_SHARE = 0.6  # of a measurement's values, at the least
_SUMMARIES = (
    lambda bags, values: np.maximum.reduceat(values, bags.offsets[:-1]),
    lambda bags, values: np.minimum.reduceat(values, bags.offsets[:-1]),
    Bags.mean,
)


class LeakWarning(UserWarning):
    """A column gives the label away, or is a counter, and so was left out or should be checked."""


_MOST_COMPARED, _RARE_OUTCOME = 1500, 0.1  # bags; and the share of them that one patient may have
_TIMES_CHANCE, _CHANCE_OF_RELATIVES = 4, 1e-4


def telling_features(data: BagData, names: Sequence[str]) -> Iterator[str]:
    """A sentence for each kind."""
    if data.y is None or len(data.bags) < 2:
        return
    if data.task not in READ_AS_CLASSES:
        drawn = sample(len(data.bags), _RANKED_BAGS)
        means = _means(data.bags, drawn)
        if copies := np.flatnonzero(rank_like_targets(data.y[drawn], means)).tolist():
            yield (
                f"Features that rank the bags as the target does: {listed(names[c] for c in copies)}. "
                "If they are the target in other units, leave them out with ignore_columns=."
            )
        return
    found = _telling_columns(data)
    # A cytometer's intensities come in steps, so they repeat although they were measured.
    suspects = [] if "cytometry" in data.recipe else found
    if like_labels := [names[column] for column in suspects if _repeats_values(sample_of(data.bags), column)]:
        yield (
            f"Features that give the label away: {listed(like_labels)}. Each bag's maximum, mean or "
            "count of them is enough, as it is of instance labels. Leave them out with ignore_columns=."
        )
    if measured := [names[column] for column in found if names[column] not in like_labels]:
        yield (
            f"A threshold on any one of these features parts the classes: {listed(measured)}. All is "
            "well if they were measured; if they were derived from the labels, give ignore_columns=."
        )


def _means(bags: AnyBags, chosen: Array) -> Array:
    if isinstance(bags, LazyBags):
        return bags.outline[chosen, 0].astype(np.float32)
    return np.array([bags[bag].mean(axis=0, dtype=float) for bag in chosen], np.float32)


def refuse_ungrouped_patients(data: BagData) -> None:
    """A patient's slides look alike and have one time. Held out singly, each is predicted from the others.

    A hazard makes similar bags end at similar times, but at the very same no more often than at the next.
    """
    assert data.y is not None
    if len(np.unique(data.y, axis=0)) == len(data.y):
        return
    # Both load scikit-learn, which is slow, and which reading does not otherwise need.
    from sklearn.metrics import euclidean_distances

    from superbag.core.copies import with_copies_joined, with_near_copies_joined

    copies = with_copies_joined(Groups.singletons(len(data.y)), data.bags)  # which are held out together
    chosen = with_near_copies_joined(copies, data.bags, targets_of(data).strata).firsts
    outcomes = Groups(np.unique(data.y[chosen], axis=0, return_inverse=True)[1].ravel())
    is_small = outcomes.sizes[outcomes.of] <= _RARE_OUTCOME * _MOST_COMPARED
    if is_small.sum() < 2:
        return
    chosen = chosen[is_small][outcomes[is_small].sample(_MOST_COMPARED, np.random.default_rng(0))]
    times, events = data.y[chosen].T
    steps = np.unique(times, return_inverse=True)[1]
    _, outcome, sizes = np.unique(2 * steps + events, return_inverse=True, return_counts=True)
    means = _means(data.bags, chosen).astype(float)
    spreads = np.where(np.ptp(means, axis=0) > 0, means.std(axis=0), np.inf)
    distances = euclidean_distances((means - means.mean(axis=0)) / spreads)
    np.fill_diagonal(distances, np.inf)
    nearest, chances = distances.argmin(axis=1), (sizes[outcome] - 1) / len(chosen)
    is_rare = (chances > 0) & (chances <= _RARE_OUTCOME) & (distances.min(axis=1) > 0)
    is_same = is_rare & (outcome[nearest] == outcome)
    is_next = is_rare & (abs(steps[nearest] - steps) == 1) & (events[nearest] == events)
    # Each is halved: two bags are often each other's nearest, and a time has two neighbours.
    found, expected = is_same.sum() // 2, max(chances[is_rare].sum(), is_next.sum() / 2) / 2
    if found > _TIMES_CHANCE * expected and pdtrc(found - 1, expected) < _CHANCE_OF_RELATIVES:
        pair = data.bag_ids[chosen[[is_same.argmax(), nearest[is_same.argmax()]]]]
        raise InputError(
            f"Many bags look alike and have the very same time, such as {listed(pair)}. If they are one "
            "patient's, a model would be scored on patients that it has seen. Name the patients with "
            "group_column=. If each bag is its own patient, give group_column=False."
        )


def rank_like_targets(y: Array, columns: Array) -> Array:
    """A mask of the columns that have a rank correlation of nearly 1 or -1 with some target."""
    is_copy = np.zeros(columns.shape[1], bool)
    for target in np.atleast_2d(y.T):
        is_known = ~np.isnan(target)
        if len(np.unique(target[is_known])) >= _FEWEST_DISTINCT_TARGETS:
            is_copy |= abs(rank_correlations(target[is_known], columns[is_known])) > _LEAST_CORRELATION
    return is_copy


def confounders(data: BagData, columns: Mapping[str, pd.Series]) -> tuple[list[str], Array | None]:
    """A sentence each on bag size and on the columns, if they alone predict the label. And each bag's site.

    ``columns`` have a value for each bag, by its id. The sites are the levels of the most telling one.
    """
    values = {name: cells.reindex(data.bag_ids) for name, cells in columns.items()}
    values = {name: cells for name, cells in values.items() if _is_site(name) or not _is_label(cells, data)}
    strengths = _strengths(data, {_SIZE: pd.Series(data.bags.sizes), **values})
    measure, sentences = "an AUC of" if data.task == CLASSIFICATION else "a rank correlation of", []
    if len((task := task_of(data)).names) > 1 and task.positive is None:
        measure += " up to"  # that of the class or target that it predicts best
    if size := strengths.pop(_SIZE, None):
        sentences.append(
            f"Bag size alone predicts the label, with {measure} {size:.2f}. If the sizes come from how "
            "the samples were collected, a model that does no better may have learned only that."
        )
    found = sorted(strengths, key=lambda name: (not _is_site(name), -strengths[name]))[:_MOST_NAMED]
    if found:
        figures = ", ".join(f"{name!r} with {measure} {strengths[name]:.2f}" for name in found)
        sentences.append(
            f"A column alone predicts the label: {figures}. If it is a site or a batch, a model may learn "
            "that in place of the label. To hold out whole sites, name it in group_column=."
        )
    site = next((name for name in found if values[name].nunique() <= _MOST_LEVELS), None)
    return sentences, None if site is None else np.array([f"{site} {level}" for level in values[site]])


def _is_site(name: str) -> bool:
    return bool(re.fullmatch(known_names.SITES, name_key(name)))


def _is_label(cells: pd.Series, data: BagData) -> bool:
    """Under another name, or in other units. That it predicts itself is no news."""
    assert data.y is not None
    if data.task not in READ_AS_CLASSES:
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        is_known = np.isfinite(numbers)
        return bool(rank_like_targets(data.y[is_known], numbers[is_known, None])[0])
    return is_one_to_one(cells, data.y)


def is_one_to_one(cells: pd.Series, y: Array) -> bool:
    pairs = pd.DataFrame(y).assign(cells=cells.to_numpy()).dropna().drop_duplicates()
    return len(pairs) == pairs["cells"].nunique() == len(pairs.drop(columns="cells").drop_duplicates())


def _strengths(data: BagData, columns: Mapping[str, pd.Series]) -> dict[str, float]:
    """Of those that predict some target well, and too well for chance: their AUC or rank correlation."""
    groups = Groups.checked(data.groups, len(data.bags))
    targets = task_of(data).as_numbers(targets_of(data).truth).astype(float)
    are_classes, folds = data.task == CLASSIFICATION, groups.shuffle(_FOLDS, np.random.default_rng(0))
    is_binary = are_classes and np.asarray(data.y).ndim == 1 and targets.shape[1] == 2
    commonest = np.argsort(-(np.nan_to_num(targets) != 0).sum(axis=0), kind="stable")
    targets = targets[:, commonest[: 1 if is_binary else _MOST_TARGETS]]
    least_z, strengths = -ndtri(_FALSE_ALARMS / (2 * len(columns) * targets.shape[1])), dict[str, float]()
    is_drawn = np.isin(np.arange(len(targets)), sample(len(targets), _MOST_BAGS, np.random.default_rng(0)))
    for (name, all_cells), all_targets in product(columns.items(), targets.T):
        is_known = is_drawn & ~np.isnan(all_targets)
        cells, target = all_cells[is_known], all_targets[is_known]
        if cells.nunique() < 2:
            continue
        held_out, scores = _scores(cells, target, folds[is_known], is_number=name == _SIZE)
        # Bags of one group agree by no chance, so only the groups count.
        if rank_correlations(target, held_out)[0] * np.sqrt(len(set(groups.of[is_known])) - 1) > least_z:
            strength = auc(target > 0, scores) if are_classes else rank_correlations(target, scores)[0]
            if strength >= (_LEAST_AUC if are_classes else _LEAST_SPEARMAN):
                strengths[name] = max(strengths.get(name, 0), strength)
    return strengths


def _scores(cells: pd.Series, target: Array, folds: Array, *, is_number: bool) -> tuple[Array, Array]:
    """A number itself, in the direction of the target; or a level's mean target. The first are held out."""
    numbers = pd.to_numeric(cells, errors="coerce")
    if is_number or numbers.nunique() > _MOST_LEVELS:
        filled = numbers.fillna(numbers.median()).to_numpy(float)
        return (filled * np.sign(rank_correlations(target, filled)),) * 2
    rows = pd.DataFrame({"level": pd.factorize(cells)[0], "fold": folds, "target": target - target.mean()})
    in_level, in_fold = (rows.groupby(keys)["target"] for keys in (["level"], ["level", "fold"]))
    total, count = (in_level.transform(how) - in_fold.transform(how) for how in ("sum", "count"))
    held_out = (total / (count + 1)).to_numpy()
    # The mean of a large level does not flatter, whereas pooled folds understate it.
    return held_out, in_level.transform("mean").to_numpy() if cells.nunique() <= _MOST_LEVELS else held_out


def _repeats_values(bags: Bags, column: int) -> bool:
    cells = bags.instances[sample(len(bags.instances), _SCREENED_ROWS), column]
    return len(np.unique(cells)) < _DISTINCT_SHARE * len(cells)


def _telling_columns(data: BagData) -> list[int]:
    assert data.y is not None
    bags, Y = data.bags, encode_labels(data.y)[1]
    Y = Y[:, 1:] if data.y.ndim == 1 and Y.shape[1] == 2 else Y[:, Y.any(axis=0) & ~Y.all(axis=0)]
    # Bags of one group may be near copies, which agree by no chance.
    firsts = Groups.checked(data.groups, len(bags)).firsts
    chances = 2 * Y.shape[1] * _chance_of_one_order(Y[firsts].sum(axis=0), len(firsts))
    found: list[int] = []
    if codes := _code_columns(drawn := sample_of(bags)):
        summaries, columns = _summaries_of_codes(drawn, codes)
        found += _parting(summaries, columns, Y[:, chances * len(columns) < _FALSE_ALARMS])
    Y = Y[:, chances * len(_SUMMARIES) * bags.n_features < _FALSE_ALARMS]
    if len(candidates := _screened(bags, Y)):
        narrow = bags.with_columns(candidates, None)
        found += sorted(_parting(_summaries(narrow), np.tile(candidates, len(_SUMMARIES)), Y))
    return list(dict.fromkeys(found))


def _chance_of_one_order(positives: Array, total: int) -> Array:
    """1 / C(total, positives): that a column of noise puts all positive bags above all others."""
    return np.exp(gammaln(positives + 1) + gammaln(total - positives + 1) - gammaln(total + 1))


def _summaries(bags: AnyBags) -> Array:
    """(N, 3 d). The mean is rounded, or a constant's would vary with the bag's size."""
    if isinstance(bags, LazyBags):
        return bags.outline.reshape(len(bags), -1).astype(np.float32)
    values = bags.instances.astype(float)
    return np.hstack([summary(bags, values) for summary in _SUMMARIES]).astype(np.float32)


def _screened(bags: AnyBags, Y: Array) -> Array:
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
