"""The control that shows what chance is."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.super_bags import SuperBags
from superbag.estimators.base import BagClassifier


class Prior(BagClassifier):
    """Score every bag by the label frequencies, and predict the labels that most training bags have.

    Examples
    --------
    >>> Prior().fit([[[0]], [[1]], [[2]]], ["a", "b", "b"]).predict([[[0]]]).tolist()
    ['b']
    """

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._frequencies = train.Y.mean(axis=0)

    def _scores(self, bags: Bags) -> Array:
        return np.tile(self._frequencies - 0.5, (len(bags), 1))

    def _label_sets(self, scores: Array) -> Array:
        return scores > 0
