"""What the similarity models of ``auto`` can afford: fewer instances a bag, fewer axes, fewer anchors."""

from __future__ import annotations

from typing import Any

import numpy as np

from superbag.core.bags import Array, Bags, content_keys, quota, sample
from superbag.core.training_set import TrainingSet
from superbag.estimators.kernel.kernel_search import MOST_DUAL_BAGS
from superbag.estimators.kernel.scalings import REDUCED_AXES
from superbag.estimators.prototypes import Prototypes

_WORK = 6e10  # instances squared, times the cost of a distance: a few seconds for all the scalings
_OVERHEAD = 32  # what a distance costs beside its features
_SMALLEST_LIMIT = 32
_SALIENT_SHARE = 1 / 4


def is_sampled(train: TrainingSet[Any]) -> bool:
    """Whether the fit holds only a part of some bags."""
    return bool((train.bags.sizes < train.whole.sizes).any())


def size_limit(train: TrainingSet[Any]) -> int | None:
    """The largest bag size at which the table of distances is affordable; None if all bags stay whole."""
    bags = train.bags
    affordable = np.sqrt(_WORK / (bags.n_features + _OVERHEAD))
    limit, largest = max(quota(bags.sizes, affordable), _SMALLEST_LIMIT), int(bags.sizes.max())
    return min(limit, largest) if limit < largest or is_sampled(train) else None


def needs_fewer_axes(train: TrainingSet[Any]) -> bool:
    """Whether thinned bags of many features still take too long, or are of a set too large for memory."""
    bags = train.bags
    work = len(bags.instances) ** 2 * (bags.n_features + _OVERHEAD)
    return (work > _WORK or train.lazy is not None) and bags.n_features > 2 * REDUCED_AXES


def affordable_prototypes(
    train: TrainingSet[Any], memory_budget: float, rng: np.random.Generator, salience: Array | None = None
) -> Prototypes[Any]:
    """The instances that thinned bags are measured against."""
    bags = train.bags
    width = REDUCED_AXES if needs_fewer_axes(train) else bags.n_features
    count, streamed = _WORK / (len(bags.instances) * (width + _OVERHEAD)), len(bags) > MOST_DUAL_BAGS
    return Prototypes.within(
        train, memory_budget, rng, streamed=streamed, tapered_to=count, salience=salience
    )


def thinned_rows(bags: Bags, salience: Array | None, limit: int) -> Array:
    """Rising rows, at most ``limit`` of each bag: the salient, and a sample. Their order does not matter."""
    is_kept = np.repeat(bags.sizes <= limit, bags.sizes)
    n_salient = int(_SALIENT_SHARE * limit)
    for bag in np.flatnonzero(bags.sizes > limit):
        by_content = bags.offsets[bag] + np.argsort(content_keys(bags[bag]))
        salient = np.empty(0, int)
        if salience is not None:
            salient = np.argsort(-salience[by_content], kind="stable")[:n_salient]
        others = np.delete(by_content, salient)
        is_kept[by_content[salient]] = is_kept[others[sample(len(others), limit - len(salient))]] = True
    return np.flatnonzero(is_kept)


def evenly_thinned(bags: Bags, limit: int) -> Bags:
    """At most ``limit`` of each bag's instances, in an order that depends on their values alone."""
    by_content = np.lexsort((content_keys(bags.instances), bags.owners))
    sizes = np.minimum(bags.sizes, limit)
    kept = Bags.from_sizes(np.empty((sizes.sum(), 0)), sizes)
    owners = kept.owners
    evenly_spaced = (np.arange(len(owners)) - kept.offsets[owners]) * bags.sizes[owners] // sizes[owners]
    return kept.with_instances(bags.instances[by_content[bags.offsets[owners] + evenly_spaced]])
