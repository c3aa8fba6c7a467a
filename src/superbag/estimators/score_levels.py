"""How high instance scores are in training bags, so that one bag's can be judged without others beside it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.measurements import Measurements
from superbag.core.targets import ClassTargets
from superbag.estimators.kernel.thinning import evenly_thinned

_MOST_INSTANCES, _MOST_SLOW_INSTANCES = 50_000, 2000  # which keeps this a small part of a fit
_FEWEST_BAGS, _MOST_BAGS = 4, 60
_TOWARD_TELLING = 1 / 3  # new bags of either kind lie nearer to the middle than training bags do
_OF_VALUES = (0.02, 0.5, 0.98)


def score_levels(model: Any, bag_at: Callable[[int], Bags], targets: ClassTargets | Measurements) -> Array:
    """(K, 3): for each class, an ordinary score, the least that speaks for the class, and a telling one.

    Zero will not do as the second: some methods score every lone instance above it, or below.
    Of a regression they are a low, the median and a high value. ``targets`` are those of ``bag_at(0)`` on.
    """
    is_slow = getattr(model[-1], "_scores_instances_slowly", True)
    budget = _MOST_SLOW_INSTANCES if is_slow else _MOST_INSTANCES
    drawn: list[int] = []
    bags: list[Array] = []
    for bag in _in_turns(targets.strata)[:_MOST_BAGS]:
        instances = evenly_thinned(bag_at(bag), budget // 2).instances
        if len(drawn) >= _FEWEST_BAGS and sum(map(len, bags)) + len(instances) > budget:
            break
        drawn.append(bag)
        bags.append(instances)
    scores = [own.reshape(len(own), -1) for own in model.instance_scores(bags)]
    if isinstance(targets, Measurements):
        return np.quantile(np.vstack(scores), _OF_VALUES, axis=0).T
    has_class = model[-1]._indicator(targets.labels[drawn])
    if scores[0].shape[1] < has_class.shape[1]:  # two classes share a column
        scores = [np.hstack([-own, own]) for own in scores]
    levels = np.array([_levels([own[:, k] for own in scores], has) for k, has in enumerate(has_class.T)])
    is_known = ~np.isnan(levels[:, 0])
    if is_known.any():  # a class that the sample lacks is taken to be like the others
        levels[~is_known] = np.median(levels[is_known], axis=0)
    return levels


def _in_turns(strata: Array) -> Array:
    """All bags: the first of each stratum, then the second of each, and so on."""
    with_rest = np.column_stack([strata, ~strata.any(axis=1)])
    turns = np.where(with_rest, with_rest.cumsum(axis=0), len(strata) + 1).min(axis=1)
    return np.argsort(turns, kind="stable")


def _levels(scores: list[Array], has_class: Array) -> tuple[float, float, float]:
    if has_class.all() or not has_class.any():
        return np.nan, np.nan, np.nan
    best = np.array([own.max() for own in scores])
    ordinary = np.median(np.concatenate([scores[bag] for bag in np.flatnonzero(~has_class)]))
    by_chance, telling = np.median(best[~has_class]), np.median(best[has_class])
    least = by_chance + _TOWARD_TELLING * max(telling - by_chance, 0)
    return ordinary, max(least, 0) if telling > 0 else least, telling
