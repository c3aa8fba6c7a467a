"""B2C: the bag-to-class distance, known as naive Bayes nearest neighbour."""

from __future__ import annotations

import numpy as np

from superbag.bags import Array, Bags
from superbag.baselines.class_neighbours import ClassPools
from superbag.methods.base import BagClassifier
from superbag.methods.decision import mean_thresholds
from superbag.super_bags import SuperBags


class B2C(BagClassifier):
    """Classify by the mean squared distance from a bag's instances to their neighbours in each class.

    After Boiman, Shechtman and Irani (CVPR 2008). Nothing is learned, and scores are negated distances.
    With a label matrix, a bag gets its nearest label, and each label to which it is nearer than that
    label's training bags are on average, each measured without its own instances.

    Attributes
    ----------
    thresholds_ : array
        Those averages, if ``y`` was a label matrix.

    Examples
    --------
    >>> model = B2C().fit([[[0], [1]], [[5]], [[9]]], ["a", "b", "c"])
    >>> model.decision_function([[[2], [4]]]).tolist()
    [[-5.0, -5.0, -37.0]]
    """

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._pools = ClassPools.of(train.bags, train.Y)
        if train.multilabel:
            neighbours = self._pools.neighbours(train.bags, own=np.arange(len(train.bags)))
            self._fit_thresholds(train.bags, neighbours, train.Y)

    def _fit_thresholds(self, bags: Bags, neighbours: Array, Y: Array) -> None:
        distances = np.where(has_neighbours(bags, neighbours), self._distances(bags, neighbours), np.nan)
        self.thresholds_ = mean_thresholds(distances, Y)

    def _distances(self, bags: Bags, neighbours: Array) -> Array:
        return bags.mean(self._pools.squared_lengths(bags, neighbours))

    def _scores(self, bags: Bags) -> Array:
        return -self._distances(bags, self._pools.neighbours(bags))

    def _label_sets(self, scores: Array) -> Array:
        return super()._label_sets(scores) | (-scores < self.thresholds_ * (1 - 1e-9))


def has_neighbours(bags: Bags, neighbours: Array) -> Array:
    """(N, K): false where a training bag is its class's only one."""
    return neighbours[:, bags.offsets[:-1]].T >= 0
