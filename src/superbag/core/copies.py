"""Bags that repeat each other, exactly or nearly. A copy left in training flatters a held-out bag's score.

``with_copies_joined`` and ``with_near_copies_joined`` put the copies of a bag into one group, so that they
are held out together. ``originals``, ``without_copies`` and ``copies_in_group`` let them count only once.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import euclidean_distances

from superbag.core.bags import Array, Bags, content_keys, sample
from superbag.core.groups import Groups
from superbag.core.lazy_bags import AnyBags, LazyBags, sample_of
from superbag.core.pooling import pool
from superbag.core.sentinels import find_sentinels, without_sentinels

STRAY_SHARE = 0.03  # so few copies cannot flatter a score
_FEWEST_DISTINCT_BAGS = 10  # below this, bags that repeat are the values of a category, not copies
_ROUNDING = 64  # last digits: noise in proportion to a constant feature's computed spread moves a few
_UPPER_QUARTILE = 0.75

# Samples and passes that bound the work.
_EXAMINED_BAGS, _ROWS_FOR_SPREAD, _COMPARED_INSTANCES = 256, 5000, 32
_CELLS_PER_PASS = 2**23

# Near copies within a group.
_LARGEST_GROUP_OF_COPIES = 64  # a larger group is a site, whose bags may be alike by chance
_ALIKE = 0.4  # of the median distance between bags
_JITTER = 1 / 4  # how far an instance moves in a copy, at most, over the distance to the next one of its bag

# Near copies in different groups.
_GAP = 1 / 3  # a near copy's distance, at most, over that of the nearest bag that is none
_SLIGHT_GAP, _PAIRED = 3 / 4, 1 / 2  # the same, for a copy whose instances are that much nearer than others
_ORDINARY = 1 / 4  # that bag's distance, at least, over the median: among few features any bag has near ones
_MOST_UNPAIRED_COPIES = 24  # a larger set may be a kind of bag, unless its instances pair off
_FEWEST_PAIRS, _FEWEST_PAIRED_VALUES = 3, 16  # smaller bags pair off by chance
_TELLING_SHARE = 1 / 4  # of some class's bags: with so many clear gaps, they are not chance
_FEWEST_SETS = 5  # of near copies, for any groups to be joined


def exact_copies(bags: AnyBags) -> Groups:
    """A group for each distinct bag. The order of a bag's instances does not matter.

    A handful of bags that repeat throughout are not copies: new bags will repeat them too.
    """
    copies = Groups.named(bags.bag_digests if isinstance(bags, LazyBags) else _first_equals(bags))
    return Groups.singletons(len(bags)) if are_categories(copies.count, len(bags)) else copies


def _first_equals(bags: Bags) -> Array:
    keys = content_keys(bags.instances)
    highest = Groups.named(np.maximum.reduceat(keys, bags.offsets[:-1]))
    firsts: dict[bytes, int] = {}
    original = np.arange(len(bags))
    for bag in np.flatnonzero(highest.sizes[highest.of] > 1):
        order = np.argsort(keys[bags.offsets[bag] : bags.offsets[bag + 1]])
        content = bags[bag][order] + 0.0  # makes -0 into 0
        original[bag] = firsts.setdefault(hashlib.blake2b(content.tobytes()).digest(), int(bag))
    return original


def are_categories(n_distinct: int, n_bags: int) -> bool:
    return n_distinct < _FEWEST_DISTINCT_BAGS and 2 * n_distinct <= n_bags


def with_copies_joined(groups: Groups, bags: AnyBags) -> Groups:
    """``groups``, merged wherever two of them hold the same bag."""
    return _joined_by(groups, exact_copies(bags))


def _joined_by(groups: Groups, copies: Groups) -> Groups:
    """``groups``, merged wherever a set of ``copies`` lies in two of them."""
    if copies.are_single_bags:
        return groups
    joined = _linked(groups.count + copies.count, groups.of, groups.count + copies.of)[groups.of]
    # A bag that most patients have, such as a blank tile, would chain them all into one group.
    is_chained = joined.sizes.max() > max(len(groups.of) / 2, groups.sizes.max() + copies.sizes.max())
    return groups if is_chained else joined


def _linked(count: int, firsts: Array, seconds: Array) -> Groups:
    """Groups of ``count`` items, in which each of ``firsts`` is with the matching one of ``seconds``."""
    links = sparse.coo_array((np.ones(len(firsts)), (firsts, seconds)), (count, count))
    return Groups.named(connected_components(links, directed=False)[1])


def originals(bags: AnyBags, groups: Groups) -> Array:
    """For each bag, the one that stands for it: among exact copies, and jittered ones within a group.

    It is the one with the least noise. If only a rare class was jittered, noise would mark that class.
    """
    copies = exact_copies(bags)
    return _jittered_from(bags, groups)[copies.firsts[copies.of]]


def without_copies(bags: AnyBags, groups: Groups) -> AnyBags:
    """One bag of each set of exact copies, and of near copies within a group."""
    kept = exact_copies(bags).firsts
    if not groups.are_single_bags:
        # By content, so that the order of the input does not decide which copy stays.
        drawn = sample_of(bags)
        kept = kept[np.argsort(drawn.sum(content_keys(drawn.instances))[kept], kind="stable")]
        kept = kept[np.unique(_jittered_from(bags[kept], groups[kept]))]
        kept = np.sort(kept[np.unique(copies_in_group(bags[kept], groups[kept])[1])])
    return bags if len(kept) == len(bags) else bags[kept]


def copies_in_group(bags: AnyBags, groups: Groups) -> tuple[Array, Array]:
    """How many bags of its own group are nearly the same as each bag, itself included; and the first."""
    counts, firsts = np.ones(len(bags)), np.arange(len(bags))
    for members, alike in _alike_in_groups(bags, groups):
        counts[members], firsts[members] = alike.sum(axis=1), members[alike.argmax(axis=1)]
    return counts, firsts


def _alike_in_groups(bags: AnyBags, groups: Groups) -> Iterator[tuple[Array, Array]]:
    """For each small group with bags that are nearly the same: its bags, and which pairs those are."""
    if groups.are_single_bags or groups.count == 1:
        return
    bags = _without_sentinels(bags)
    pooled = _summaries(bags, _spread(bags))
    reach = _ALIKE * np.median(pdist(pooled[groups.firsts[sample(groups.count, _EXAMINED_BAGS)]]))
    for of_one_size in groups.by_size():
        for members in of_one_size if of_one_size.shape[1] <= _LARGEST_GROUP_OF_COPIES else ():
            distances = pdist(pooled[members])
            if (distances <= reach).any():
                yield members, squareform(distances) <= reach


def _jittered_from(bags: AnyBags, groups: Groups) -> Array:
    """For each bag, the one of its group that it is a jittered copy of, or else itself."""
    standing_for, alike_groups = np.arange(len(bags)), list(_alike_in_groups(bags, groups))
    if not alike_groups:
        return standing_for
    spread = _spread(bags)
    for members, alike in alike_groups:
        if len(np.unique(bags.sizes[members])) == len(members):  # spares reading lazy bags
            continue
        is_free = np.ones(len(members), bool)
        for centre in _cleanest_first(bags, members, alike, spread):
            if not is_free[centre]:
                continue
            is_free[centre] = False
            is_as_large = bags.sizes[members] == bags.sizes[members[centre]]
            others = np.flatnonzero(is_free & is_as_large & alike[centre])
            if len(others):
                jittered = others[_are_jittered(bags, members[centre], members[others], spread)]
                standing_for[members[jittered]], is_free[jittered] = members[centre], False
    return standing_for


def _cleanest_first(bags: AnyBags, members: Array, alike: Array, spread: Array) -> Array:
    """An original lies amid its copies. Of just two, it has more repeated values, such as a sparse zero."""
    # Means alone: noise pushes every copy's minimum and maximum the same way.
    means = np.array([bags[bag].mean(axis=0, dtype=float) for bag in members]) / spread
    off_centre = (squareform(pdist(means)) * alike).sum(axis=1) / alike.sum(axis=1)
    repeats = np.array([(bags[bag] == bags[bag].min(axis=0)).sum() for bag in members])
    return np.lexsort((-repeats, off_centre))


def _are_jittered(bags: AnyBags, original: int, others: Array, spread: Array) -> Array:
    """Whose instances pair off with the original's. Those of a patient's slides do not, however alike."""
    moves, spacing = _moves(bags, original, others, spread)
    return moves <= _JITTER * spacing


def _moves(bags: AnyBags, original: int, others: Array, spread: Array) -> tuple[Array, float]:
    """The mean distance from the original's instances to each other bag; and to their own neighbours."""
    instances = bags[original]
    compared = np.argsort(content_keys(instances))[sample(len(instances), _COMPARED_INSTANCES)]
    origin = instances[compared[0]]  # products of numbers far from zero would round the distances away
    probes = (instances[compared] - origin) / spread

    def distances_to(bag: int) -> Array:
        return euclidean_distances(probes, (bags[bag] - origin) / spread)

    within = distances_to(original)
    # An instance is not its own neighbour. A lone one gets the usual distance between two instances.
    within[np.arange(len(compared)), compared] = np.sqrt(2 * np.isfinite(spread).sum())
    moves = np.array([distances_to(other).min(axis=1).mean() for other in others])
    return moves, within.min(axis=1).mean()


class _Gap(NamedTuple):
    """A bag, its nearest bags up to a sudden rise in the distances, and the first one past that."""

    bag: int
    before: Array
    after: int
    is_clear: bool


def with_near_copies_joined(groups: Groups, bags: AnyBags, Y: Array, *, were_given: bool = False) -> Groups:
    """``groups``, merged wherever two of them hold nearly the same bag. ``Y`` is the (N, K) label matrix.

    A bag's near copies are its nearest bags up to a gap in the distances between pooled features. That can
    also happen by chance. So either a good part of some class has a clear gap, or the copies' instances
    pair off with the bag's. Only the second overrules groups that ``were_given``. A sample of the bags
    shows whether the search among all is needed.
    """
    if len(bags) < 2 * _FEWEST_SETS or _are_of_few_kinds(bags):
        return groups
    bags = _without_sentinels(bags)  # or bags with the same gaps look alike
    spread = _spread(bags)
    pooled, examined = _summaries(bags, spread), sample(len(bags), _EXAMINED_BAGS)
    gaps = list(_gaps(pooled, groups, examined))
    # A tight class is one such set too, so there must be more sets than classes.
    fewest_sets = max(_FEWEST_SETS, Y.shape[1] + 1)
    if _count_sets(gaps) < fewest_sets:
        return groups
    clear = [gap for gap in gaps if gap.is_clear and not were_given]
    twinned = Y[[gap.bag for gap in clear]].sum(axis=0)
    is_telling = (twinned >= _TELLING_SHARE * Y[examined].sum(axis=0)) & (twinned >= 2 * _FEWEST_SETS)
    are_common = is_telling.any() and _count_sets(clear) >= fewest_sets

    def confirmed(candidates: Iterable[_Gap]) -> list[_Gap]:
        return [gap for gap in candidates if (are_common and gap.is_clear) or _pair_off(bags, gap, spread)]

    copies = confirmed(gaps)
    if _count_sets(copies) < fewest_sets or len(copies) <= 2 * STRAY_SHARE * len(examined):
        return groups
    copies += confirmed(_gaps(pooled, groups, np.delete(np.arange(len(bags)), examined)))
    firsts = np.repeat([gap.bag for gap in copies], [len(gap.before) for gap in copies])
    return _joined_by(groups, _linked(len(bags), firsts, np.concatenate([gap.before for gap in copies])))


def _are_of_few_kinds(bags: AnyBags) -> bool:
    """With fewer distinct instances than bags, as of flags or codes, unrelated bags are often alike."""
    keys = content_keys(_some_instances(bags))
    return len(np.unique(keys)) < min(len(bags), _EXAMINED_BAGS)


def _count_sets(gaps: list[_Gap]) -> int:
    return len({min(gap.bag, gap.before.min()) for gap in gaps})


def _pair_off(bags: AnyBags, gap: _Gap, spread: Array) -> bool:
    size = bags.sizes[gap.bag]
    is_too_small = size < _FEWEST_PAIRS or size * np.isfinite(spread).sum() < _FEWEST_PAIRED_VALUES
    if is_too_small or (bags.sizes[gap.before] != size).any():
        return False
    (to_copy, to_next), spacing = _moves(bags, gap.bag, np.array([gap.before[-1], gap.after]), spread)
    return bool(to_copy < _PAIRED * min(to_next, spacing))


def _gaps(pooled: Array, groups: Groups, asked: Array) -> Iterator[_Gap]:
    """Of each asked bag whose distances to the bags of other groups have one."""
    n_nearest, lengths = min(_LARGEST_GROUP_OF_COPIES, len(pooled) // 2), np.vecdot(pooled, pooled)
    for part in np.array_split(asked, len(asked) * len(pooled) // _CELLS_PER_PASS + 1):
        for bag, row in zip(part, lengths - 2 * pooled[part] @ pooled.T, strict=True):
            distances = np.sqrt(np.maximum(row + lengths[bag], 0))
            ordinary = _ORDINARY * np.median(distances[:: len(distances) // _ROWS_FOR_SPREAD + 1])
            distances[groups.of == groups.of[bag]] = np.inf
            nearest = np.argpartition(distances, n_nearest)[:n_nearest]
            nearest = nearest[np.argsort(distances[nearest])]
            nearer, farther = distances[nearest[:-1]], distances[nearest[1:]]
            counts = (farther > ordinary) & np.isfinite(farther)
            ratios = np.divide(nearer, farther, out=np.ones_like(nearer), where=counts)
            if ratios[last := int(ratios.argmin())] < _SLIGHT_GAP:
                is_clear = ratios[last] < _GAP and last < _MOST_UNPAIRED_COPIES
                yield _Gap(int(bag), nearest[: last + 1], int(nearest[last + 1]), bool(is_clear))


def _summaries(bags: AnyBags, spread: Array) -> Array:
    """Pooled bags, centred, in units of each feature's ``spread`` among instances.

    Their own spread would magnify noise: the minimum of a sparse feature hardly varies.
    """
    pooled = bags.outline.reshape(len(bags), -1) if isinstance(bags, LazyBags) else pool(bags)
    centred = (pooled - pooled.mean(axis=0, dtype=float)).reshape(len(bags), -1, bags.n_features)
    return (centred / spread).reshape(len(bags), -1).astype(np.float32)


def _some_instances(bags: AnyBags) -> Array:
    if isinstance(bags, LazyBags):
        return bags.some_instances(_ROWS_FOR_SPREAD)
    return bags.instances[sample(bags.n_instances, _ROWS_FOR_SPREAD)]


def _without_sentinels(bags: AnyBags) -> AnyBags:
    """Lazy bags that have any are compared by their samples."""
    if isinstance(bags, LazyBags) and not find_sentinels(_some_instances(bags), may_be_scaled=True):
        return bags
    drawn = sample_of(bags)
    return drawn.with_instances(without_sentinels(drawn.instances))


def _spread(bags: AnyBags) -> Array:
    """Each feature's standard deviation; infinite for a constant one, which dividing by it then drops."""
    rows = _some_instances(bags)
    sizes = abs(rows).max(axis=0)
    # Centring leaves only the rounding of a constant feature, so the other features' size counts too.
    rounding = _ROUNDING * np.finfo(rows.dtype).eps * np.maximum(sizes, np.quantile(sizes, _UPPER_QUARTILE))
    varies = np.ptp(rows, axis=0) > rounding
    return np.where(varies, rows.std(axis=0, dtype=float), np.inf)
