"""The control that shows what chance is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from superbag.core.bags import Array, Bags, BagsLike
from superbag.estimators.base import BagClassifier, logit_offsets
from superbag.estimators.super_bags import SuperBags
from superbag.metrics.base import Predictions


class Prior(BagClassifier):
    """Score every bag by the label frequencies, and predict the labels that most training bags have.

    With covariates it is the logistic model of those alone, and has ``predict_proba``.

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

    _streams = _takes_covariates = True

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._frequencies = np.average(train.Y, axis=0, weights=train.weights)
        self._adjust(train, np.zeros(train.targets.shape), rng)

    @property
    def _weighs_loss(self) -> bool:
        return True

    @property
    def _counts_copies_once(self) -> bool:
        return False  # it learns nothing but how common each class is

    def _offsets_for(self, train: SuperBags) -> Array | None:
        if train.class_factors is None:
            return None
        if self._adjustments:
            return logit_offsets(train.class_factors, train)
        weighted = self._frequencies * train.class_factors
        others = 1 - self._frequencies if train.multilabel else weighted.sum() - weighted
        offsets = weighted / (weighted + others) - self._frequencies
        return np.diff(offsets) if self._is_binary else offsets

    def _scores(self, bags: Bags) -> Array:
        if self._adjustments:
            return np.zeros((len(bags), len(self._adjustments[0].intercepts)))
        return np.tile(self._frequencies - 0.5, (len(bags), 1))

    @available_if(lambda prior: bool(prior.covariate_names_))
    def predict_proba(self, bags: BagsLike, covariates: Any = None) -> Array:
        """(N, K) probabilities, after a fit with covariates."""
        return self._probabilities(self.decision_function(bags, covariates))

    def _predictions(self, outputs: Array) -> Predictions:
        probabilities = self._probabilities(outputs) if self.covariate_names_ else None
        return replace(super()._predictions(outputs), probabilities=probabilities)

    def _label_sets(self, scores: Array) -> Array:
        return scores > 0
