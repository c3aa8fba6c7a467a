"""How unlike the training bags a bag is, whatever the method."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.stats import betabinom, binom
from sklearn.metrics.pairwise import euclidean_distances

from superbag.core.bags import Array, Bags, sample
from superbag.core.groups import Groups
from superbag.estimators.kernel.thinning import evenly_thinned
from superbag.estimators.scaling import BagScaler

MOST_HELD_OUT_BAGS = 300
_FOLDS, _FEWEST_GROUPS, _ALIGNED_BAGS = 5, 10, 40
_MOST_INSTANCES_OF_A_BAG, _INSTANCES_PER_TABLE, _MOST_SCALER_VALUES = 128, 512, 2**22
_MOST_ANCHORS, _FEWEST_ANCHORS, _MOST_ANCHOR_VALUES = 256, 64, 2**18
_MEMBERS, _FEWEST_MEMBERS, _CANDIDATES_PER_ANCHOR = 5, 3, 8  # instances whose mean is an anchor
# A share of the held-out bags, and the least share of new bags beyond those that is many. Among thousands,
# a few more than expected would be significant and mean little.
_MANY = ((0.99, 0.1), (0.9, 0.5))
_FALSE_ALARMS = 0.001  # the chance that so many bags like the training ones lie there
_ORDINARY = 0.98  # a quantile of the held-out bags; the few above it may be faulty themselves
_FAR, _WILD = 4, 12  # times the novelty at that quantile
# Real features have long tails, so about this share of sound bags is far, and a large file has a blank one.
_FAR_BY_CHANCE, _SURPRISING, _LEAST_WILD_SHARE = 0.01, 0.011, 0.01
_OTHER_UNITS = 2 * np.log(100)  # values a hundred times as large as those of the large training bags
_SIZE = 3  # the measure of the size of a bag's values
_FLOOR = 1e-3  # of a squared standard deviation, under a logarithm: an instance may repeat an anchor
_LEAST_UNIT = 0.05  # of a logarithm; distances of many features hardly vary


def thinned(bags: Bags) -> Bags:
    return evenly_thinned(bags, _MOST_INSTANCES_OF_A_BAG)


class Reference(NamedTuple):
    """An outline of the super-bags: standardised anchors, and each one's share in each class.

    An anchor is the mean of neighbouring instances of several groups, so that no training instance is kept.
    """

    scaler: BagScaler
    anchors: Array
    shares: Array

    @classmethod
    def of(cls, bags: Bags, Y: Array, groups: Groups, rows: Array, n_anchors: int) -> Reference:
        """From these rows of the bags' instances."""
        rng, n_candidates = np.random.default_rng(0), _CANDIDATES_PER_ANCHOR * n_anchors
        for_scaler = rows[sample(len(rows), max(_MOST_SCALER_VALUES // bags.n_features, n_candidates), rng)]
        scaler = BagScaler("standard").fit([bags.instances[for_scaler]])
        rows = rng.permutation(rows)[:n_candidates]
        points, owners = (bags.instances[rows] - scaler.offset_) / scaler.divisor_, bags.owners[rows]
        sets = _neighbouring_sets(points.astype(np.float32), groups.of[owners], n_anchors)
        anchors = np.array([points[members].mean(axis=0) for members in sets] or [np.zeros(bags.n_features)])
        shares = np.array([Y[owners[members]].mean(axis=0) for members in sets])
        shares = shares[:, shares.any(axis=0)] if shares.any() else np.ones((len(anchors), 1))
        return cls(scaler, anchors.astype(np.float32), (shares / shares.sum(axis=0)).astype(np.float32))

    def measures(self, bags: Bags) -> Array:
        """(N, 5) logarithms of mean squared distances; the higher, the more unusual.

        From the nearest class to the bag (Eq. 2 of both papers): the bag lacks what a class has.
        From the bag to the anchors: it has what no class has.
        From the bag to the centre, negated: in many dimensions, no real instance lies there.
        From the bag to zero, unscaled, and that negated: its values are blank, or in other units.
        """
        few = thinned(bags)
        return np.vstack([self._measures(few[span]) for span in few.spans(_INSTANCES_PER_TABLE)])

    def _measures(self, bags: Bags) -> Array:
        anchors, values = self.anchors.astype(float), bags.instances.astype(float)
        points = (values - self.scaler.offset_) / self.scaler.divisor_
        lengths = np.einsum("ij,ij->i", points, points)
        table = points @ (-2 * anchors.T)
        table += lengths[:, None]
        table += np.einsum("ij,ij->i", anchors, anchors)
        from_classes = np.array([own.min(axis=0) for own in bags.split(table)]) @ self.shares
        distances = np.column_stack(
            [from_classes.min(axis=1), bags.mean(table.min(axis=1)), bags.mean(lengths)]
        )
        # Values too large to square leave NaN.
        logarithms = np.log(np.nan_to_num(distances.clip(0) / bags.n_features, nan=np.inf) + _FLOOR)
        magnitudes = bags.mean(np.einsum("ij,ij->i", values, values))
        from_zero = np.log(np.maximum(magnitudes, np.finfo(float).tiny))
        return np.column_stack([logarithms * [1, 1, -1], from_zero, -from_zero])


def _neighbouring_sets(points: Array, group_of: Array, count: int) -> list[list[int]]:
    """Around each of the first points, the nearest free points of different groups.

    No point is in two sets, or it could be worked out from their means.
    """
    is_taken, sets = np.zeros(len(points), bool), []
    for distances in euclidean_distances(points[:count], points, squared=True):
        distances[is_taken] = np.inf
        members: list[int] = []
        while len(members) < _MEMBERS and np.isfinite(distances[nearest := int(distances.argmin())]):
            members.append(nearest)
            distances[group_of == group_of[nearest]] = np.inf
        if len(members) >= _FEWEST_MEMBERS:
            is_taken[members] = True
            sets.append(members)
    return sets


class Novelty(NamedTuple):
    """A bag's novelty is the largest of its measures, each in the units of the held-out bags.

    Attributes
    ----------
    centres, units : arrays of shape (5,)
        Each measure's median among held-out training bags, and the way from there to its 95th percentile.
    held_out : array
        Those bags' own novelties, sorted.
    """

    reference: Reference
    centres: Array
    units: Array
    held_out: Array

    @classmethod
    def fit(cls, bags: Bags, Y: Array, groups: Groups) -> Novelty | None:
        """None for too few groups to tell what is usual."""
        if groups.count < _FEWEST_GROUPS:
            groups = Groups.singletons(len(bags)) if groups.count == 1 else groups
            if len(bags) < _FEWEST_GROUPS or groups.count < _FOLDS:
                return None
        folds = groups.deal(Y, _FOLDS, np.random.default_rng(0))
        # Every fold's reference has as many anchors as the final one, or new bags would seem nearer.
        fewest_instances = len(bags.instances) - int(np.bincount(folds, bags.sizes).max())
        affordable = int(np.clip(_MOST_ANCHOR_VALUES // bags.n_features, _FEWEST_ANCHORS, _MOST_ANCHORS))
        n_anchors = int(np.clip(fewest_instances // _CANDIDATES_PER_ANCHOR, 1, affordable))
        final, parts = Reference.of(bags, Y, groups, np.arange(len(bags.instances)), n_anchors), []
        aligned = sample(len(bags), _ALIGNED_BAGS)
        by_final = final.measures(bags[aligned])
        for is_held_out in (folds == fold for fold in range(_FOLDS)):
            reference = Reference.of(bags, Y, groups, bags.rows(~is_held_out), n_anchors)
            # One odd anchor moves all of a reference's measures. Bags that both have seen show by how much.
            is_shared = ~is_held_out[aligned]
            offset = (
                np.median(by_final[is_shared] - reference.measures(bags[aligned[is_shared]]), axis=0)
                if is_shared.any()
                else 0
            )
            parts.append(reference.measures(bags[is_held_out]) + offset)
        measures = np.vstack(parts)
        centres, high = np.quantile(measures, [0.5, 0.95], axis=0)
        units = np.maximum(high - centres, _LEAST_UNIT)
        held_out = np.sort(((measures - centres) / units).max(axis=1))
        return cls(final, centres, units, held_out)

    def measures(self, bags: Bags) -> Array:
        """(N, 5), in the units of the held-out bags."""
        with np.errstate(over="ignore", invalid="ignore"):
            return (self.reference.measures(bags) - self.centres) / self.units

    def percentiles(self, measures: Array) -> Array:
        """The percentage of held-out bags that are less novel."""
        return 100 * np.searchsorted(self.held_out, measures.max(axis=1)) / len(self.held_out)

    def unfamiliar(self, measures: Array) -> Array:
        """A mask of the bags beyond the held-out ones, where there are more of them than chance allows."""
        novelties, ordinary = measures.max(axis=1), max(np.quantile(self.held_out, _ORDINARY), 1)
        found = measures[:, _SIZE] > ordinary + _OTHER_UNITS / self.units[_SIZE]
        if (is_wild := novelties > _WILD * ordinary).mean() >= _LEAST_WILD_SHARE:
            found |= is_wild
        is_far = novelties > _FAR * ordinary
        if binom.sf(is_far.sum() - 1, len(novelties), _FAR_BY_CHANCE) < _SURPRISING:
            found |= is_far
        for usual, least_share in _MANY:
            found |= self._in_excess(novelties, usual, least_share)
        return found

    def _in_excess(self, novelties: Array, usual: float, least_share: float) -> Array:
        """The bags beyond the ``usual`` share of the held-out ones; none if their number is no surprise.

        Among bags like the training ones, the count above the k-th of n held-out bags is beta-binomial.
        """
        n_usual = int(np.ceil(usual * len(self.held_out)))
        is_beyond = novelties > self.held_out[n_usual - 1]
        chance = betabinom.sf(is_beyond.sum() - 1, len(novelties), len(self.held_out) + 1 - n_usual, n_usual)
        return is_beyond & (chance < _FALSE_ALARMS and is_beyond.mean() >= least_share)
