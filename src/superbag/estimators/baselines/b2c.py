"""B2C: the bag-to-class distance, known as naive Bayes nearest neighbour."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.super_bags import SuperBags
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.class_neighbours import ClassPools

_REACHES = (1.0, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2.0)


class B2C(BagClassifier):
    """Classify by the mean squared distance from a bag's instances to their neighbours in each class.

    After Boiman, Shechtman and Irani (CVPR 2008). Nothing is learned, and scores are negated distances.
    With a label matrix, a bag gets its nearest label and all that are less than ``best_params_["reach"]``
    times as far. That factor has the lowest Hamming loss on the training bags, each measured without its
    own instances.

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
            self._fit_reach(train.bags, neighbours, train.Y)

    def _fit_reach(self, bags: Bags, neighbours: Array, Y: Array) -> None:
        distances = np.where(has_neighbours(bags, neighbours), self._distances(bags, neighbours), np.inf)
        self.best_params_["reach"] = min(_REACHES, key=lambda reach: np.sum(_within(distances, reach) != Y))

    def _distances(self, bags: Bags, neighbours: Array) -> Array:
        return bags.mean(self._pools.squared_lengths(bags, neighbours))

    def _scores(self, bags: Bags) -> Array:
        return -self._distances(bags, self._pools.neighbours(bags))

    def _label_sets(self, scores: Array) -> Array:
        return _within(-scores, self.best_params_["reach"])


def _within(distances: Array, reach: float) -> Array:
    chosen = distances < (reach - 1e-9) * distances.min(axis=1, keepdims=True)
    chosen[np.arange(len(distances)), distances.argmin(axis=1)] = True
    return chosen


def has_neighbours(bags: Bags, neighbours: Array) -> Array:
    """(N, K): false where a training bag is its class's only one."""
    return neighbours[:, bags.offsets[:-1]].T >= 0
