"""Bags that repeat each other. A held-out bag whose copy stays in training flatters every score."""

from __future__ import annotations

import hashlib

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from superbag.core.bags import Array, Bags, content_keys, sample
from superbag.core.groups import Groups
from superbag.core.pooling import pool

_FEWEST_DISTINCT_BAGS = 10  # below this, bags that repeat are the values of a category, not copies

_LARGEST_GROUP_OF_COPIES = 64  # a larger group is a site, whose bags may be alike by chance
_ALIKE = 0.4  # of the median distance between bags

_EXAMINED_BAGS, _ROWS_FOR_SPREAD = 256, 5000
_MOST_NEAR_COPIES = 24
_GAP = 1 / 3  # a near copy's distance, at most, over that of the nearest bag that is none
_ORDINARY = 1 / 4  # that bag's distance, at least, over the median: among few features any bag has near ones
_TELLING_SHARE = 1 / 4  # of some class's bags
_FEWEST_SETS = 5


def exact_copies(bags: Bags) -> Groups:
    """A group for each distinct bag. The order of a bag's instances does not matter.

    A handful of bags that repeat throughout are not copies: new bags will repeat them too.
    """
    keys = content_keys(bags.instances)
    highest = Groups.named(np.maximum.reduceat(keys, bags.offsets[:-1]))
    firsts: dict[bytes, int] = {}
    original = np.arange(len(bags))
    for bag in np.flatnonzero(highest.sizes[highest.of] > 1):
        order = np.argsort(keys[bags.offsets[bag] : bags.offsets[bag + 1]])
        content = bags[bag][order] + 0.0  # makes -0 into 0
        original[bag] = firsts.setdefault(hashlib.blake2b(content.tobytes()).digest(), int(bag))
    copies = Groups.named(original)
    is_categorical = copies.count < _FEWEST_DISTINCT_BAGS and 2 * copies.count <= len(bags)
    return Groups.singletons(len(bags)) if is_categorical else copies


def with_copies_joined(groups: Groups, bags: Bags) -> Groups:
    """``groups``, merged wherever two of them hold the same bag."""
    copies = exact_copies(bags)
    if copies.are_single_bags:
        return groups
    n_nodes = groups.count + copies.count
    links = sparse.coo_array((np.ones(len(bags)), (groups.of, groups.count + copies.of)), (n_nodes, n_nodes))
    joined = Groups.named(connected_components(links, directed=False)[1][groups.of])
    # A bag that most patients have, such as a blank tile, would chain them all into one group.
    is_chained = joined.sizes.max() > max(len(bags) / 2, groups.sizes.max() + copies.sizes.max())
    return groups if is_chained else joined


def copies_in_group(bags: Bags, groups: Groups) -> tuple[Array, Array]:
    """How many bags of its own group are nearly the same as each bag, itself included; and the first."""
    counts, originals = np.ones(len(bags)), np.arange(len(bags))
    if groups.are_single_bags or groups.count == 1:
        return counts, originals
    pooled = _summaries(bags)
    leaders = np.unique(groups.of, return_index=True)[1]
    reach = _ALIKE * np.median(pdist(pooled[leaders[sample(len(leaders), _EXAMINED_BAGS)]]))
    for of_one_size in groups.by_size():
        for members in of_one_size if of_one_size.shape[1] <= _LARGEST_GROUP_OF_COPIES else ():
            alike = squareform(pdist(pooled[members])) <= reach
            counts[members], originals[members] = alike.sum(axis=1), members[alike.argmax(axis=1)]
    return counts, originals


def without_copies(bags: Bags, groups: Groups) -> Bags:
    """One bag of each set of exact copies, and of near copies within a group."""
    kept = np.unique(exact_copies(bags).of, return_index=True)[1]
    if not groups.are_single_bags:
        # By content, so that the order of the input does not decide which copy stays.
        kept = kept[np.argsort(bags.sum(content_keys(bags.instances))[kept], kind="stable")]
        kept = np.sort(kept[np.unique(copies_in_group(bags[kept], groups[kept])[1])])
    return bags if len(kept) == len(bags) else bags[kept]


def near_copies(bags: Bags, groups: Groups, Y: Array) -> tuple[int, int] | None:
    """Two bags of different groups that are nearly the same, if a good part of some class is like that.

    Bags are compared by their pooled features. A bag's near copies are its nearest bags up
    to a sudden gap in the distances. ``Y`` is the (N, K) label matrix.
    """
    n_nearest = min(_MOST_NEAR_COPIES + 1, len(bags) // 2)
    if n_nearest < _FEWEST_SETS:
        return None
    examined = sample(len(bags), _EXAMINED_BAGS)
    pooled = _summaries(bags)
    lengths = np.vecdot(pooled, pooled)
    squares = lengths - 2 * pooled[examined] @ pooled.T
    twins, sets = {}, set()
    for bag, row in zip(examined, squares, strict=True):
        distances = np.sqrt(np.maximum(row + lengths[bag], 0))
        ordinary = _ORDINARY * np.median(distances)
        distances[groups.of == groups.of[bag]] = np.inf
        nearest = np.argpartition(distances, n_nearest)[:n_nearest]
        nearest = nearest[np.argsort(distances[nearest])]
        nearer, farther = distances[nearest[:-1]], distances[nearest[1:]]
        is_gap = (nearer < _GAP * farther) & (farther > ordinary) & np.isfinite(farther)
        if is_gap.any():
            twins[int(bag)] = int(nearest[0])
            sets.add(min(bag, nearest[: is_gap.argmax() + 1].min()))
    # A tight class is one such set too, so there must be more sets than classes.
    if len(sets) < max(_FEWEST_SETS, Y.shape[1] + 1):
        return None
    twinned = Y[list(twins)].sum(axis=0)
    is_telling = (twinned >= _TELLING_SHARE * Y[examined].sum(axis=0)) & (twinned >= 2 * _FEWEST_SETS)
    return next(iter(twins.items())) if is_telling.any() else None


def _summaries(bags: Bags) -> Array:
    """Pooled bags, centred, in units of each feature's spread among instances.

    Their own spread would magnify noise: the minimum of a sparse feature hardly varies.
    """
    rows = bags.instances[sample(len(bags.instances), _ROWS_FOR_SPREAD)]
    spread = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0, dtype=float), np.inf)
    pooled = pool(bags)
    centred = (pooled - pooled.mean(axis=0, dtype=float)).reshape(len(bags), -1, bags.n_features)
    return (centred / spread).reshape(len(bags), -1).astype(np.float32)
