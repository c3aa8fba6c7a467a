"""Scores for the instances of large bags, from learners that have only ever seen whole ones.

A lone instance is nothing like such a bag, so scoring it as one would say little, or the opposite.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import in_passes
from superbag.core.training_set import TrainingSet
from superbag.distances.table import nearest_rows, squared_distances
from superbag.estimators.codebook.centres import Centres, sampled_rows
from superbag.estimators.codebook.columns import BLOCKS, CLOSENESS, EXTREMES, MEANS, SHARES
from superbag.estimators.codebook.learners import CodebookFit

_SMALL_BAG = 16  # instances; one of these is still like a bag
_EXAMINED_INSTANCES, _EXAMINED_VALUES = 10_000, 2**22
_SHARPNESS = 5  # a power of the covariances, which leaves little of those that chance gives
_SOFTNESS = 0.5  # of the mean squared distance from an instance to its centre
_LEAST_SPREAD = 1e-9
_LEAST_IMPORTANCE = 1e-3  # keeps the ranking of a model that has found nothing


def are_large(train: TrainingSet[Any]) -> bool:
    return bool(train.whole.sizes.mean() > _SMALL_BAG)


@dataclass(frozen=True, eq=False)
class Patterns:
    """What goes with the targets in the blocks that decide, as a function of one instance.

    Covariances are taken, not a learner's weights, some of which only cancel noise (Haufe et al., 2014).

    Attributes
    ----------
    by_centre : array of shape (C, K)
        An instance gets the mean over the centres near it, by a Gaussian of this ``width``.
    by_feature : array of shape (3, d, K)
        Weights on each scaled feature's negative part, its positive part, and its square.
    """

    centres: Centres
    width: float
    by_centre: Array
    by_feature: Array

    @classmethod
    def of(cls, fit: CodebookFit, weights: Array, train: TrainingSet[Any], others: float = 0.0) -> Patterns:
        """Each block counts by the variance of its learners' scores, under these ``weights``.

        The shares also stand for ``others``, the spread of the scores of learners that have no block.
        """
        centres, examined = fit.centres, _examined(train.bags)
        distances = squared_distances(centres.placed(examined), centres.points)
        width = max(_SOFTNESS * float(distances.min(axis=1).mean()), _LEAST_SPREAD)
        shares = train.weights / train.weights.sum()
        targets = fit.targets - shares @ fit.targets
        pulls = shares[:, None] * targets / np.sqrt(shares @ targets**2).clip(_LEAST_SPREAD)
        by_centre = np.zeros((len(centres.points), targets.shape[1]))
        by_feature = np.zeros((3, train.bags.n_features, targets.shape[1]))
        blocks = np.array([learner.head.block for learner in fit.learners])
        variances = {
            block: spread(np.tensordot(weights * (blocks == block), fit.held_out, 1)) ** 2
            for block in BLOCKS
            if block == SHARES or weights[blocks == block].any()
        }
        variances[SHARES] += others**2
        for block, variance in variances.items():
            pattern = _sharpened(fit.rows(block).T @ pulls)
            part = cls(centres, width, *_spread_out(fit, block, pattern))
            factor = variance / sum(variances.values()) / spread(part.of_instances(examined))
            by_centre += factor * part.by_centre
            by_feature += factor * part.by_feature
        return cls(centres, width, by_centre, by_feature)

    def __call__(self, bags: Bags) -> Array:
        return bags.mean(self.of_instances(bags.instances))

    def of_instances(self, instances: Array) -> Array:
        return in_passes(self._of_piece, instances, len(self.centres.points))

    def _of_piece(self, instances: Array) -> Array:
        scores = np.zeros((len(instances), self.by_centre.shape[1]))
        if self.by_centre.any():
            distances = squared_distances(self.centres.placed(instances), self.centres.points)
            scores += softmax(distances / -self.width, axis=1) @ self.by_centre.astype(distances.dtype)
        if self.by_feature.any():
            scaled = self.centres.scaled(instances)
            below, above, squared = self.by_feature.astype(scaled.dtype)
            scores += scaled.clip(max=0) @ below + scaled.clip(min=0) @ above + scaled**2 @ squared
        return scores


def _sharpened(covariances: Array) -> Array:
    strongest = abs(covariances).max(axis=0).clip(_LEAST_SPREAD)
    return strongest * (covariances / strongest) ** _SHARPNESS


def _spread_out(fit: CodebookFit, block: str, pattern: Array) -> tuple[Array, Array]:
    """From a value for each column of a block to values by centre and by feature."""
    n_features, populations = fit.summary.sums.shape[1], fit.columns.populations
    by_centre = np.zeros((populations.shape[1], pattern.shape[1]))
    by_feature = np.zeros((3, n_features, pattern.shape[1]))
    below, above, squared = by_feature
    if block == SHARES:
        by_centre = populations.T @ pattern / populations.sum(axis=0).clip(1)[:, None]
    elif block == CLOSENESS:
        by_centre = pattern
    elif block == MEANS:
        below[:] = above[:] = pattern
    elif block == EXTREMES:
        below[:], above[:] = pattern[:n_features], pattern[n_features:]
    else:
        squared[:] = pattern[:-1] + pattern[-1] / n_features
    return by_centre, by_feature


class Part(NamedTuple):
    """A function of lone instances, and the held-out scores of the learners that it stands for."""

    score: Callable[[Bags], Array]
    held_out: Array


class InstanceSum(NamedTuple):
    """Each part counts by the variance of its learners' scores. The mean instance gets 0.

    The sum varies about as much among instances as those scores do among bags.
    """

    parts: Sequence[Callable[[Bags], Array]]
    factors: Sequence[float]
    intercepts: Array | float

    @classmethod
    def of(cls, parts: Sequence[Part], bags: Bags) -> InstanceSum:
        examined = _examined(bags)
        lone = Bags.from_sizes(examined, [len(examined)]).singly()
        scores = [part.score(lone).reshape(len(lone), -1) for part in parts]
        variances = np.array([spread(part.held_out) for part in parts]) ** 2
        total = max(spread(np.sum([part.held_out for part in parts], axis=0)), _LEAST_IMPORTANCE)
        factors = (total * variances / variances.sum() / [spread(own) for own in scores]).tolist()
        intercepts = -np.tensordot(factors, scores, 1).mean(axis=0)
        return cls([part.score for part in parts], factors, intercepts)

    def __call__(self, bags: Bags) -> Array:
        """(T, K): a row per instance."""
        lone = bags.singly()
        scores = [part(lone).reshape(len(lone), -1) for part in self.parts]
        return np.tensordot(self.factors, scores, 1) + self.intercepts


def exemplars(centres: Centres, train: TrainingSet[Any], rng: np.random.Generator) -> Array:
    """(C, 2): the bag and the place of a training instance near each centre, which stands for it."""
    rows = sampled_rows(train.bags, rng)
    points = centres.placed_rows(train.bags, rows)
    return train.origins(rows[nearest_rows(centres.points, Bags.from_sizes(points, [len(rows)]))[1][0]])


def centre_influence(centres: Centres, bags: Bags, scores: Array) -> Array:
    """(N, C): each centre's part in the mean score of each bag's instances."""
    totals = np.zeros((len(bags), len(centres.points)))
    np.add.at(totals, (bags.owners, centres.nearest(bags.instances)), scores)
    return totals / bags.sizes[:, None]


def _examined(bags: Bags) -> Array:
    count = min(_EXAMINED_INSTANCES, _EXAMINED_VALUES // bags.n_features)
    return bags.instances[sample(len(bags.instances), count, np.random.default_rng(0))]


def spread(scores: Array) -> float:
    """The root mean variance of the columns."""
    return max(float(np.sqrt(np.nanvar(scores, axis=0).mean())), _LEAST_SPREAD)
