"""Finding one label's witnesses in one set of training bags, by turns of fitting and choosing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled
from superbag.core.groups import Groups
from superbag.estimators.witness.instance_model import MOST_POOLED, top_mean, top_rows
from superbag.estimators.witness.shortlist import Shortlist

_SEED_SHARE, _FEWEST_SEEDS, _MOST_SEEDS = 0.2, 8, 64
_MOST_WITNESSES, _MOST_PER_BAG = 256, 8
_NEW_NEGATIVES_SHARE, _FEWEST_NEW_NEGATIVES, _MOST_NEW_NEGATIVES = 0.5, 16, 64
_CONFIDENCE_POWER, _LEAST_CONFIDENCE = 4, 0.03
_STRENGTH, _BIAS = 0.15, 0.1  # of the kernel's mean diagonal
_COUNTS = (1, 3, 8, MOST_POOLED)
_LEAST_CORRELATION = 0.05  # keeps the ranking of a fit that seems to have found nothing


class Pooling(NamedTuple):
    """``slope * (the mean of a bag's n_pooled highest values) + intercept`` predicts labels of -1 and 1."""

    correlation: float
    n_pooled: int
    slope: float
    intercept: float


class Search:
    """Kernel ridge regression of 1 on the witnesses and of 0 on hard negatives, both chosen anew in turns.

    A bag's witnesses are chosen by the fit that leaves its group out. A wrong witness can then not vote for
    itself, which is what holds MI-SVM in its first guess. Bags of weight 0 take no part.
    """

    def __init__(
        self, bags: Bags, groups: Groups, has_label: Array, weights: Array, start: Array, background: Array
    ) -> None:
        """``start`` is a first score of every instance; ``background`` are the rows of ordinary ones."""
        self._bags, self._groups, self._has_label, self._weights = bags, groups, has_label, weights
        self._is_positive, self._is_negative = has_label & (weights > 0), ~has_label & (weights > 0)
        best = top_rows(start, bags.offsets, 1)[:, 0]
        n_seeds = int(np.clip(_SEED_SHARE * self._is_positive.sum(), _FEWEST_SEEDS, _MOST_SEEDS))
        self._witnesses = _highest(best[self._is_positive], start[best[self._is_positive]], n_seeds)
        self._confidence = np.ones(len(self._witnesses))
        self._n_new = int(
            np.clip(
                _NEW_NEGATIVES_SHARE * self._is_negative.sum(), _FEWEST_NEW_NEGATIVES, _MOST_NEW_NEGATIVES
            )
        )
        rivals = _highest(best[self._is_negative], start[best[self._is_negative]], self._n_new)
        self._negatives = np.union1d(rivals, background[self._is_negative[bags.owners[background]]])
        self.pooling = Pooling(0.0, 1, 0.0, 0.0)

    @property
    def support(self) -> Array:
        """The rows of the instances that the fit rests on."""
        return np.concatenate([self._witnesses, self._negatives])

    def fit(self, gram: Array) -> None:
        """Solve (G + a / w) c = t, given the kernel G among the ``support``."""
        unit = float(gram.diagonal().mean()) or 1.0
        weights = self._weights[self._bags.owners[self.support]]
        weights = weights * np.append(self._confidence, np.ones(len(self._negatives))) / weights.mean()
        self._bias = _BIAS * unit
        system = gram.astype(float) + self._bias + np.diag(_STRENGTH * unit / weights)
        self._inverse = _inverse(system)
        self.coefficients = self._inverse[:, : len(self._witnesses)].sum(axis=1)

    @property
    def intercept(self) -> float:
        return self._bias * float(self.coefficients.sum())

    def improve(self, shortlist: Shortlist, n_turns: int) -> None:
        """Choose witnesses and negatives from the shortlist ``n_turns`` times, and judge the last fit."""
        fitted, left_out = self._scores(shortlist)
        for _ in range(n_turns):
            self._choose_witnesses(left_out, shortlist)
            self._choose_negatives(fitted, shortlist)
            fitted, left_out = self._scores(shortlist)
        self.pooling = self._best_pooling(left_out, shortlist.offsets)

    def _scores(self, shortlist: Shortlist) -> tuple[Array, Array]:
        """Fit, and score the shortlist: by that fit, and by the fit without each instance's own group."""
        columns = shortlist.columns(self.support)
        self.fit(columns[:, shortlist.positions(self.support)])
        fitted = self.coefficients.astype(np.float32) @ columns + self.intercept
        return fitted, fitted - self._own_parts(columns, self._groups.of[shortlist.owners])

    def _own_parts(self, columns: Array, group_of: Array) -> Array:
        """What each instance's score owes to its own group g.

        With H the inverse of the system, leaving g out takes H[:, g] solve(H[g, g], c[g]) from c.
        """
        support_groups = self._groups.of[self._bags.owners[self.support]]
        residuals = self.coefficients / self._inverse.diagonal()
        for each in Groups.named(support_groups).by_size():
            blocks = self._inverse[each[:, :, None], each[:, None, :]]
            residuals[each] = np.linalg.solve(blocks, self.coefficients[each, None])[..., 0]
        entries = residuals, (support_groups, np.arange(len(residuals)))
        changes = sparse.csr_array(entries, shape=(self._groups.count, len(residuals))) @ self._inverse
        return (
            _own_products(changes.T.astype(np.float32, order="C"), columns, group_of)
            + self._bias * changes.sum(axis=1)[group_of]
        )

    def _best_pooling(self, left_out: Array, offsets: Array) -> Pooling:
        shares = self._weights / self._weights.sum()
        targets = 2.0 * self._has_label - 1
        target_mean = shares @ targets
        target_spread = np.sqrt(1 - target_mean**2)
        found = []
        for count in _COUNTS:
            scores = top_mean(left_out, offsets, count)
            centred = scores - shares @ scores
            spread = np.sqrt(shares @ centred**2)
            spread = spread if spread > 1e-5 else np.inf  # what is left of equal scores is rounding
            correlation = float(shares @ (centred * targets) / (spread * target_spread))
            slope = float(max(correlation, _LEAST_CORRELATION) * target_spread / spread)
            found.append(Pooling(correlation, count, slope, float(target_mean - slope * (shares @ scores))))
        return max(found, key=lambda pooling: pooling.correlation)

    def _choose_witnesses(self, left_out: Array, shortlist: Shortlist) -> None:
        """An instance of a positive bag is trusted by the share of negative bags whose best it beats."""
        best = top_rows(left_out, shortlist.offsets, _MOST_PER_BAG)
        rivals = np.sort(left_out[best[self._is_negative, 0]])
        places = best[self._is_positive]
        ranks = np.nonzero(places >= 0)[1]
        places = places[places >= 0]
        confidence = (np.searchsorted(rivals, left_out[places]) / len(rivals)) ** _CONFIDENCE_POWER
        confidence /= 1 + ranks
        kept = _highest(np.arange(len(places)), confidence, _MOST_WITNESSES)
        kept = kept[confidence[kept] > _LEAST_CONFIDENCE]
        if len(kept):
            self._witnesses, self._confidence = shortlist.rows[places[kept]], confidence[kept]

    def _choose_negatives(self, fitted: Array, shortlist: Shortlist) -> None:
        """Each turn takes on the hardest instances that are not among the negatives yet."""
        places = shortlist.positions(self._negatives)
        if shortlist.is_complete:  # the easy ones can go, since any that turns hard again will be seen
            self._negatives = self._negatives[fitted[places] > 0]
        fitted[places] = -np.inf
        best = top_rows(fitted, shortlist.offsets, 1)[self._is_negative, 0]
        self._negatives = np.union1d(
            self._negatives, shortlist.rows[_highest(best, fitted[best], self._n_new)]
        )


def _highest(items: Array, values: Array, count: int) -> Array:
    return items[np.argsort(-values, kind="stable")[:count]]


def _inverse(system: Array) -> Array:
    factor, failed = linalg.lapack.dpotrf(system, lower=True)
    if failed:  # a kernel in float32 can round to below zero
        return linalg.pinvh(system)
    lower = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    return lower + lower.T - np.diag(lower.diagonal())


@compiled(fastmath=True)
def _own_products(changes: Array, columns: Array, group_of: Array) -> Array:
    """sum_s changes[s, group_of[x]] * columns[s, x], for each instance x."""
    products = np.zeros(len(group_of), np.float32)
    for s in range(len(columns)):
        for x in range(len(group_of)):
            products[x] += changes[s, group_of[x]] * columns[s, x]
    return products
