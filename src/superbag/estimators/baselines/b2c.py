"""B2C: the bag-to-class distance, known as naive Bayes nearest neighbour."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.class_neighbours import ClassPools
from superbag.estimators.super_bags import SuperBags

_REACHES = (1.0, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2.0)
_TIE_BREAK = 1e-12  # of a bag's largest distance, per unit of log-odds


class B2C(BagClassifier):
    """Classify by the mean squared distance from a bag's instances to their neighbours in each class.

    Nothing is learned, and scores are negated distances. With a label matrix, a bag gets its nearest label
    and all that are less than ``best_params_["reach"]`` times as far. That factor has the lowest Hamming
    loss on the training bags, each measured without its own group's instances. Classes at the same
    distance, as they are on tokens, are ranked by naive Bayes.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A weight per class. It shifts the scores, by as much as suits held-out bags.

    References
    ----------
    Boiman, Shechtman and Irani. In Defense of Nearest-Neighbor Based Image Classification. CVPR 2008.

    Examples
    --------
    >>> model = B2C().fit([[[0], [1]], [[5]], [[9]]], ["a", "b", "c"])
    >>> model.decision_function([[[2], [4]]]).tolist()
    [[-5.0, -5.0, -37.0]]
    """

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._pools = ClassPools.of(train.bags, train.Y)
        if train.multilabel:
            neighbours = self._pools.neighbours(train.bags, np.arange(len(train.bags)), train.groups)
            self._fit_reach(train.bags, neighbours, train.Y, train.weights)

    def _fit_reach(self, bags: Bags, neighbours: Array, Y: Array, weights: Array) -> None:
        distances = np.where(has_neighbours(bags, neighbours), self._distances(bags, neighbours), np.inf)
        errors = [weights @ (_within(distances, reach) != Y).sum(axis=1) for reach in _REACHES]
        self.best_params_["reach"] = _REACHES[int(np.argmin(errors))]

    def _distances(self, bags: Bags, neighbours: Array) -> Array:
        return bags.mean(self._pools.squared_lengths(bags, neighbours))

    def _scores(self, bags: Bags) -> Array:
        return -self._untied(self._distances(bags, self._pools.neighbours(bags)), bags)

    def _untied(self, distances: Array, bags: Bags) -> Array:
        """Moved by too little to reorder them, so that ``support`` ranks the classes that tie."""
        sizes = np.where(np.isfinite(distances), distances, 0).max(axis=1, keepdims=True)
        return distances - _TIE_BREAK * np.where(sizes > 0, sizes, 1) * self._pools.support(bags)

    def _margins(self, scores: Array) -> Array:
        if self._label_dtype is None:
            return scores
        return scores - self.best_params_["reach"] * scores.max(axis=1, keepdims=True)

    def _label_sets(self, scores: Array) -> Array:
        return _within(-scores, self.best_params_["reach"])


def _within(distances: Array, reach: float) -> Array:
    chosen = distances < (reach - 1e-9) * distances.min(axis=1, keepdims=True)
    chosen[np.arange(len(distances)), distances.argmin(axis=1)] = True
    return chosen


def has_neighbours(bags: Bags, neighbours: Array) -> Array:
    """(N, K): false where a training bag has all of a class in its own group."""
    return neighbours[:, bags.offsets[:-1]].T >= 0
