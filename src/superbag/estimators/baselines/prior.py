"""The control that shows what chance is."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.estimators.base import BagClassifier
from superbag.estimators.super_bags import SuperBags


class Prior(BagClassifier):
    """Score every bag by the label frequencies, and predict the labels that most training bags have.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the frequencies.

    References
    ----------
    It is to bags what scikit-learn's ``DummyClassifier(strategy="prior")`` is to rows.

    Examples
    --------
    >>> Prior().fit([[[0]], [[1]], [[2]]], ["a", "b", "b"]).predict([[[0]]]).tolist()
    ['b']
    """

    _streams = True

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._frequencies = np.average(train.Y, axis=0, weights=train.weights)

    @property
    def _weighs_loss(self) -> bool:
        return True

    @property
    def _counts_copies_once(self) -> bool:
        return False  # it learns nothing but how common each class is

    def _offsets_for(self, train: SuperBags) -> Array | None:
        if train.class_factors is None:
            return None
        weighted = self._frequencies * train.class_factors
        others = 1 - self._frequencies if train.multilabel else weighted.sum() - weighted
        offsets = weighted / (weighted + others) - self._frequencies
        return np.diff(offsets) if self._is_binary else offsets

    def _scores(self, bags: Bags) -> Array:
        return np.tile(self._frequencies - 0.5, (len(bags), 1))

    def _label_sets(self, scores: Array) -> Array:
        return scores > 0
