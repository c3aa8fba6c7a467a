"""Bags that repeat each other exactly. A held-out bag whose copy stays in training flatters every score."""

from __future__ import annotations

import hashlib

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from superbag.core.bags import Array, Bags, content_keys
from superbag.core.groups import Groups

_FEWEST_DISTINCT_BAGS = 10  # below this, bags that repeat are the values of a category, not copies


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
    return Groups.singletons(len(bags)) if are_categories(copies.count, len(bags)) else copies


def are_categories(n_distinct: int, n_bags: int) -> bool:
    return n_distinct < _FEWEST_DISTINCT_BAGS and 2 * n_distinct <= n_bags


def with_copies_joined(groups: Groups, bags: Bags) -> Groups:
    """``groups``, merged wherever two of them hold the same bag."""
    return joined_by(groups, exact_copies(bags))


def joined_by(groups: Groups, copies: Groups) -> Groups:
    """``groups``, merged wherever a set of ``copies`` lies in two of them."""
    if copies.are_single_bags:
        return groups
    joined = linked(groups.count + copies.count, groups.of, groups.count + copies.of)[groups.of]
    # A bag that most patients have, such as a blank tile, would chain them all into one group.
    is_chained = joined.sizes.max() > max(len(groups.of) / 2, groups.sizes.max() + copies.sizes.max())
    return groups if is_chained else joined


def linked(count: int, firsts: Array, seconds: Array) -> Groups:
    """Groups of ``count`` items, in which each of ``firsts`` is with the matching one of ``seconds``."""
    links = sparse.coo_array((np.ones(len(firsts)), (firsts, seconds)), (count, count))
    return Groups.named(connected_components(links, directed=False)[1])
