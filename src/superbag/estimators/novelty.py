"""How unlike the training bags a bag is, whatever the method."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from scipy.stats import betabinom

from superbag.core.bags import Array, Bags, sample
from superbag.core.groups import Groups
from superbag.estimators.kernel.thinning import evenly_thinned
from superbag.estimators.scaling import BagScaler

MOST_HELD_OUT_BAGS = 300
_FOLDS, _FEWEST_GROUPS = 5, 10
_MOST_INSTANCES_OF_A_BAG, _INSTANCES_PER_TABLE, _MOST_SCALER_VALUES = 128, 512, 2**22
_MOST_ANCHORS, _FEWEST_ANCHORS, _MOST_ANCHOR_VALUES = 512, 64, 2**19
# A share of the held-out bags, and the least share of new bags beyond those that is many. Among thousands,
# a few more than expected would be significant and mean little.
_MANY = ((0.99, 0.1), (0.9, 0.5))
_FALSE_ALARMS = 0.001  # the chance that so many bags like the training ones lie there
_FAR, _ORDINARY = 4, 0.98  # times the novelty at this quantile; the few above it may be faulty themselves
_FLOOR = 1e-3  # of a squared standard deviation, under a logarithm: an instance may repeat an anchor
_LEAST_UNIT = 0.05  # of a logarithm; distances of many features hardly vary


def thinned(bags: Bags) -> Bags:
    return evenly_thinned(bags, _MOST_INSTANCES_OF_A_BAG)


class Reference(NamedTuple):
    """A sample of the super-bags: standardised instances, and each one's share in each class."""

    scaler: BagScaler
    anchors: Array
    shares: Array

    @classmethod
    def of(cls, bags: Bags, Y: Array, rows: Array, n_anchors: int) -> Reference:
        """From these rows of the bags' instances."""
        rng = np.random.default_rng(0)
        for_scaler = rows[sample(len(rows), max(_MOST_SCALER_VALUES // bags.n_features, n_anchors), rng)]
        scaler = BagScaler("standard").fit([bags.instances[for_scaler]])
        rows = rows[sample(len(rows), n_anchors, rng)]
        members = Y[bags.owners[rows]]
        members = members[:, members.any(axis=0)] if members.any() else np.ones((len(rows), 1))
        anchors = (bags.instances[rows] - scaler.offset_) / scaler.divisor_
        return cls(scaler, anchors.astype(np.float32), (members / members.sum(axis=0)).astype(np.float32))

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
        n_anchors = min(affordable, fewest_instances)
        parts = []
        for is_held_out in (folds == fold for fold in range(_FOLDS)):
            reference = Reference.of(bags, Y, bags.rows(~is_held_out), n_anchors)
            parts.append(reference.measures(bags[is_held_out]))
        measures = np.vstack(parts)
        centres, high = np.quantile(measures, [0.5, 0.95], axis=0)
        units = np.maximum(high - centres, _LEAST_UNIT)
        held_out = np.sort(((measures - centres) / units).max(axis=1))
        return cls(Reference.of(bags, Y, np.arange(len(bags.instances)), n_anchors), centres, units, held_out)

    def __call__(self, bags: Bags) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return ((self.reference.measures(bags) - self.centres) / self.units).max(axis=1)

    def percentiles(self, novelties: Array) -> Array:
        """The percentage of held-out bags that are less novel."""
        return 100 * np.searchsorted(self.held_out, novelties) / len(self.held_out)

    def warn_of(self, novelties: Array) -> None:
        """Of more bags beyond the held-out ones than chance allows, or of any that lies far beyond."""
        n_far = int((novelties > _FAR * max(np.quantile(self.held_out, _ORDINARY), 1)).sum())
        findings = [(n_far, "far beyond the training bags")]
        for usual, least_share in _MANY:
            where = f"beyond {usual:.0%} of the held-out training bags"
            findings.append((self._excess(novelties, usual, least_share), where))
        count, where = max(findings, key=lambda finding: finding[0])
        if count:
            warnings.warn(
                f"{count:,} of {len(novelties):,} bags are unfamiliar: they lie {where}, so their "
                "predictions are not to be trusted. See novelty_percentile, and check the features, units "
                "and source.",
                stacklevel=4,
            )

    def _excess(self, novelties: Array, usual: float, least_share: float) -> int:
        """How many bags lie beyond the ``usual`` share of the held-out ones; 0 if that is no surprise.

        Among bags like the training ones, the count above the k-th of n held-out bags is beta-binomial.
        """
        n_usual = int(np.ceil(usual * len(self.held_out)))
        n_beyond = int((novelties > self.held_out[n_usual - 1]).sum())
        chance = betabinom.sf(n_beyond - 1, len(novelties), len(self.held_out) + 1 - n_usual, n_usual)
        return n_beyond if chance < _FALSE_ALARMS and n_beyond >= least_share * len(novelties) else 0
