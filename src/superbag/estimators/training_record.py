"""What a model remembers of its training bags: enough to know them again, and to tell unfamiliar ones."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from superbag.core.bags import Array, Bags, BagsLike, sample
from superbag.core.copies import are_categories
from superbag.core.groups import Groups
from superbag.core.lazy_bags import LazyBags
from superbag.core.targets import ClassTargets, Targets
from superbag.core.validation import check_bags, check_in_batches
from superbag.core.weights import check_weights
from superbag.estimators.kernel.thinning import evenly_thinned
from superbag.estimators.novelty import MOST_HELD_OUT_BAGS, Novelty, thinned

_MOST_INSTANCES, _MOST_SLOW_INSTANCES = 50_000, 2000  # which keeps this a small part of a fit
_FEWEST_BAGS, _MOST_BAGS = 4, 60
_MOST_WAITING_VALUES = 2**21  # of bags that are scored together
_TOWARD_TELLING = 1 / 3  # new bags of either kind lie nearer to the middle than training bags do
_OF_VALUES = (0.02, 0.5, 0.98)
_DIRECTIONS = 3
_VALUES_PER_PIECE = 2**17  # in float64, these stay in the processor's cache
_ROUNDING = 1e-5  # relative: what storing a bag again, as text or float32, may change
_NEAR = 1 / 8  # of the way to the next training bag; in six dimensions chance hardly ever comes so near
_FEWEST_FOR_NEAR, _LEAST_VARIANCE = 12, 1e-6
_NUMBERED = re.compile(r"(.*?)(\d+)(\.\w+)?")
_GAP = 3  # a numbering has gaps where bags were left out, or went to the other side of a split
_DIGEST_BYTES = 8


def score_levels(model: Any, bag_at: Callable[[int], Bags], targets: Targets) -> Array:
    """(K, 3): for each class, an ordinary score, the least that speaks for the class, and a telling one.

    Zero will not do as the second: some methods score every lone instance above it, or below.
    Of other tasks they are the median, and a low and a high value as far from it. ``targets`` are those of
    ``bag_at(0)`` on.
    """
    is_slow = getattr(model[-1], "_scores_instances_slowly", True)
    budget = _MOST_SLOW_INSTANCES if is_slow else _MOST_INSTANCES
    drawn: list[int] = []
    waiting: list[Array] = []
    scores: list[Array] = []
    for bag in _in_turns(targets.strata)[:_MOST_BAGS]:
        instances = evenly_thinned(bag_at(bag), budget // 2).instances
        if len(drawn) >= _FEWEST_BAGS and sum(map(len, scores + waiting)) + len(instances) > budget:
            break
        if sum(own.size for own in waiting) > _MOST_WAITING_VALUES:
            scores, waiting = scores + model.instance_scores(waiting), []
        drawn.append(bag)
        waiting.append(instances)
    scores = [own.reshape(len(own), -1) for own in scores + model.instance_scores(waiting)]
    if not isinstance(targets, ClassTargets):
        low, median, high = np.quantile(np.vstack(scores), _OF_VALUES, axis=0)
        reach = np.maximum(high - median, median - low)  # a narrower half would show its noise in full colour
        return np.column_stack([median - reach, median, median + reach])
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


def signatures_of(batches: Iterable[Bags], weights: Array) -> Array:
    """A row per bag that ignores the order of its instances: its size, and moments of a few projections."""
    columns = np.arange(1, len(weights) + 1)[:, None]
    # Not random, so that no later NumPy can draw other directions than a stored model's.
    directions = np.sin(columns**2 * np.sqrt(2 + np.arange(_DIRECTIONS))) * weights[:, None]
    parts = []
    for bags in batches:
        pieces = np.array_split(bags.instances, bags.instances.size // _VALUES_PER_PIECE + 1)
        projected = np.vstack([piece.astype(float) @ directions for piece in pieces])
        parts.append(np.column_stack([bags.sizes, bags.mean(projected), np.sqrt(bags.mean(projected**2))]))
    return np.vstack(parts)


class TrainingRecord(NamedTuple):
    """It holds no training instance, label or name.

    Attributes
    ----------
    signatures : array of shape (N, 7)
        A row per training bag. One that had no weight has the size 0, and so matches nothing.
    weights : array of shape (d,)
        For ``signatures_of``: one over each feature's magnitude.
    score_levels : array of shape (K, 3), optional
        See :func:`score_levels`.
    """

    signatures: Array
    weights: Array
    novelty: Novelty | None
    score_levels: Array | None

    @classmethod
    def of(
        cls,
        model: Any,
        bags: BagsLike,
        targets: Targets,
        groups: Any,
        sample_weight: Any,
    ) -> TrainingRecord:
        """After the model's fit, which has checked the arguments."""
        first = check_bags(bags[:1])
        names = first.feature_names
        batches = partial(check_in_batches, bags, n_features=first.n_features, feature_names=names, long=True)
        if isinstance(bags, LazyBags):  # spares a pass
            extremes = list(abs(bags.outline).max(axis=1))
        else:
            extremes = [
                np.maximum(part.instances.max(axis=0), -part.instances.min(axis=0)) for part in batches()
            ]
        largest = np.max(extremes, axis=0).astype(float)
        weights = 1 / np.where(largest > 0, largest, 1)
        signatures = signatures_of(batches(), weights)
        signatures[check_weights(sample_weight, len(bags)) == 0] = 0
        # One of each set of copies, in an order that depends on their content alone.
        counted = np.flatnonzero(signatures[:, 0])
        distinct = counted[
            np.unique(signatures[counted, 1:].astype(np.float32), axis=0, return_index=True)[1]
        ]

        def bag_at(bag: int) -> Bags:
            return check_bags(bags[bag : bag + 1], feature_names=names)

        drawn = distinct[sample(len(distinct), MOST_HELD_OUT_BAGS)]
        few = check_bags([thinned(bag_at(bag))[0] for bag in drawn])
        novelty = Novelty.fit(few, targets[drawn].strata, Groups.checked(groups, len(bags))[drawn])
        levels = None
        if hasattr(model, "instance_scores") and hasattr(model[-1], "_label_names"):  # it is one of ours
            shuffled = np.random.default_rng(0).permutation(distinct)
            levels = score_levels(model, lambda place: bag_at(shuffled[place]), targets[shuffled])
        return cls(signatures, weights, novelty, levels)

    def has_seen(self, batches: Iterable[Bags]) -> Array:
        """For each bag, whether it is a training bag, or nearly one.

        A handful of bags that repeat throughout are not known again: new bags will repeat them too.
        """
        new, known = signatures_of(batches, self.weights), self.signatures[self.signatures[:, 0] > 0]
        distinct = np.unique(known.astype(np.float32), axis=0)
        if are_categories(len(distinct), len(known)):
            return np.zeros(len(new), bool)
        return (self._matches(new, known) >= 0) | _are_near(new, distinct.astype(float))

    def found_among(self, batches: Iterable[Bags]) -> dict[int, int]:
        """From each training bag that is among these bags to its position there."""
        matches = self._matches(self.signatures, signatures_of(batches, self.weights))
        return {origin: bag for origin, bag in enumerate(matches.tolist()) if bag >= 0}

    def _matches(self, wanted: Array, among: Array) -> Array:
        units = _ROUNDING * np.maximum(np.abs(self.signatures).mean(axis=0), _ROUNDING)
        units[0] = 0.5  # sizes must be equal
        tree = KDTree(np.nan_to_num(among / units))
        gaps, nearest = tree.query(np.nan_to_num(wanted / units), p=np.inf, distance_upper_bound=1)
        return np.where(np.isfinite(gaps), nearest, -1)


def _are_near(new: Array, known: Array) -> Array:
    """Which signatures lie far nearer to a known one of their size than any other known one does."""

    def means_and_deviations(signatures: Array) -> Array:
        means, roots = np.split(np.nan_to_num(signatures[:, 1:], posinf=0, neginf=0), 2, axis=1)
        return np.hstack([means, np.sqrt(np.maximum(roots - abs(means), 0)) * np.sqrt(roots + abs(means))])

    points = means_and_deviations(known)
    if len(known) < _FEWEST_FOR_NEAR:
        return np.zeros(len(new), bool)
    variances, axes = np.linalg.eigh(np.cov(points.T))
    if variances[0] <= _LEAST_VARIANCE * variances[-1]:  # of few features or lone instances, chance does too
        return np.zeros(len(new), bool)
    whitening = axes / np.sqrt(variances)
    tree = KDTree(points @ whitening)
    gaps, nearest = tree.query(np.nan_to_num(means_and_deviations(new) @ whitening))
    nearest = np.minimum(nearest, len(known) - 1)  # an infinite gap has no nearest bag
    spacings = tree.query(tree.data[nearest], k=2)[0][:, 1]
    return (gaps < _NEAR * spacings) & (new[:, 0] == known[nearest, 0]) & (new[:, 0] > 1)


class TrainingNames(NamedTuple):
    """The training bags' ids and groups, to know them again. With a ``salt`` they are digests.

    ``ids_count_up`` is None where the ids themselves can tell.
    """

    ids: Array | None
    groups: Array | None
    salt: bytes | None = None
    ids_count_up: bool | None = None

    def hashed(self) -> TrainingNames:
        """For a model file: a name can be looked up, but not read, nor tied to a training bag."""
        if self.salt is not None:
            return self
        given = [np.unique(np.asarray(names, str)).tolist() for names in self[:2] if names is not None]
        salt = hashlib.sha256(repr(given).encode()).digest()
        ids, groups = (None if names is None else np.unique(_digests(names, salt)) for names in self[:2])
        return TrainingNames(ids, groups, salt, self.ids is not None and _count_up(self.ids))

    def has_groups(self, groups: Array) -> Array:
        return self._has(self.groups, groups)

    def has_ids(self, bag_ids: Array) -> Array:
        return self._has(self.ids, bag_ids)

    def are_numbered_like(self, bag_ids: Array) -> bool:
        """Two files that both number their bags from 0 or 1 share ids, and nothing else."""
        count_up = self.ids_count_up if self.salt else self.ids is not None and _count_up(self.ids)
        return bool(count_up) and _count_up(bag_ids)

    def _has(self, known: Array | None, names: Array) -> Array:
        if known is None:
            return np.zeros(len(names), bool)
        if self.salt is None:
            return np.isin(np.asarray(names, str), np.asarray(known, str))
        return np.isin(_digests(names, self.salt), known)


def _digests(names: Array, salt: bytes) -> Array:
    digests = (
        hashlib.blake2b(str(name).encode(errors="replace"), key=salt, digest_size=_DIGEST_BYTES).digest()
        for name in names
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _count_up(bag_ids: Array) -> bool:
    numbers = [int(match[2]) for bag_id in bag_ids if (match := _NUMBERED.fullmatch(str(bag_id)))]
    return len(numbers) == len(bag_ids) and min(numbers) <= _GAP and max(numbers) <= _GAP * len(numbers)
