"""Large bags cut down to the instances that a similarity model can afford: the salient, and a fair sample."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags, content_keys, sample

_WORK = 6e10  # instances squared, times the cost of a distance: a few seconds for all the scalings
_OVERHEAD = 32  # what a distance costs beside its features
_SMALLEST_LIMIT = 32
_SALIENT_SHARE = 1 / 4


def size_limit(bags: Bags) -> int | None:
    """The largest bag size at which the table of distances is affordable; None if all bags stay whole."""
    affordable = np.sqrt(_WORK / (bags.n_features + _OVERHEAD))
    sizes = np.sort(bags.sizes)
    # With each size in turn as the limit: the instances of smaller bags, and how many bags share the rest.
    smaller, n_larger = np.cumsum(sizes) - sizes, np.arange(len(sizes), 0, -1)
    limit = max(int(np.max((affordable - smaller) / n_larger)), _SMALLEST_LIMIT)
    return limit if limit < sizes[-1] else None


def thinned_rows(bags: Bags, salience: Array, limit: int) -> Array:
    """Rising rows, at most ``limit`` of each bag. The order of a bag's instances does not matter."""
    is_kept = np.repeat(bags.sizes <= limit, bags.sizes)
    n_salient = int(_SALIENT_SHARE * limit)
    for bag in np.flatnonzero(bags.sizes > limit):
        by_content = bags.offsets[bag] + np.argsort(content_keys(bags[bag]))
        salient = np.argsort(-salience[by_content], kind="stable")[:n_salient]
        others = np.delete(by_content, salient)
        is_kept[by_content[salient]] = is_kept[others[sample(len(others), limit - n_salient)]] = True
    return np.flatnonzero(is_kept)


def evenly_thinned(bags: Bags, limit: int) -> Bags:
    """At most ``limit`` of each bag's instances, in an order that depends on their values alone."""
    by_content = np.lexsort((content_keys(bags.instances), bags.owners))
    sizes = np.minimum(bags.sizes, limit)
    kept = Bags.from_sizes(np.empty((sizes.sum(), 0)), sizes)
    owners = kept.owners
    evenly_spaced = (np.arange(len(owners)) - kept.offsets[owners]) * bags.sizes[owners] // sizes[owners]
    return kept.with_instances(bags.instances[by_content[bags.offsets[owners] + evenly_spaced]])
