"""What every classifier shares: the input gate, label forms, and prediction in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.gate import check_in_batches
from superbag.core.labels import check_labels
from superbag.core.parameters import SEED, Rule, at_least, check_parameters
from superbag.core.super_bags import SuperBags
from superbag.metrics import accuracy

LOWEST_SCORE = -1e30  # of a label that had no training bag; finite, as scikit-learn's metrics require


class BagClassifier(ClassifierMixin, BaseEstimator):
    """Base class. A method implements ``_fit`` and ``_scores``, for the classes that have training bags.

    Attributes
    ----------
    classes_ : array
        The sorted labels, or ``arange(K)`` for a label matrix.
    best_params_ : dict
        What the method chose on the training bags.
    """

    _rules: ClassVar[dict[str, Rule]] = {}

    def fit(self, bags: BagsLike, y: Any) -> Self:
        """Learn from a sequence of (n_i, d) arrays, and 1-D labels or an (N, K) 0/1 matrix."""
        return self._fit_super_bags(SuperBags.build(bags, y))

    def _fit_super_bags(self, train: SuperBags) -> Self:
        self._check_parameters()
        self.classes_ = train.classes
        self.n_features_in_ = train.bags.n_features
        self.feature_names_ = train.bags.feature_names
        self.best_params_: dict[str, Any] = {}
        self._seen = train.seen
        self._label_dtype = train.label_dtype
        self._always_labelled = bool(train.Y.any(axis=1).all())
        self._fit(train, np.random.default_rng(getattr(self, "random_state", 0)))
        return self

    def _check_parameters(self) -> None:
        check_parameters(self, {"random_state": SEED, "cv": at_least(2), **self._rules})

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _scores(self, bags: Bags) -> Array:
        """(N, K), higher is better. Two classes may be one column, which is positive for the second."""
        raise NotImplementedError

    def _label_sets(self, scores: Array) -> Array:
        """The multi-label rule: every positive score; and the top one, if no training bag lacked a label."""
        chosen = scores > 0
        chosen[np.arange(len(scores)), scores.argmax(axis=1)] |= self._always_labelled
        return chosen

    def decision_function(self, bags: BagsLike) -> Array:
        """Scores, higher is better: (N, K), or (N,) for two classes, positive for ``classes_[1]``."""
        return self._decision(self._in_batches(self._scores, bags))

    def predict(self, bags: BagsLike) -> Array:
        """Labels in the form of the training ``y``."""
        return self._labels(self.decision_function(bags))

    def score(self, bags: BagsLike, y: Any, sample_weight: Any = None) -> float:
        """The share of bags whose class, or whole set of labels, is predicted exactly."""
        predicted = self.predict(bags)
        truth = check_labels(y, len(predicted))
        if sample_weight is None:
            return accuracy(truth, predicted)
        return float(
            np.average((truth == predicted).reshape(len(truth), -1).all(axis=1), weights=sample_weight)
        )

    def _decision(self, scores: Array) -> Array:
        if self._label_dtype is None and len(self.classes_) == 2:
            return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]
        return self._all_classes(scores, LOWEST_SCORE)

    def _labels(self, decision: Array) -> Array:
        if self._label_dtype is not None:
            return self._all_classes(self._label_sets(decision[:, self._seen]), 0).astype(self._label_dtype)
        return self.classes_[(decision > 0).astype(int) if decision.ndim == 1 else decision.argmax(axis=1)]

    def _indicator(self, labels: Array) -> Array:
        """Labels of either form as an (N, K) boolean matrix."""
        return labels.astype(bool) if labels.ndim == 2 else labels[:, None] == self.classes_

    def _all_classes(self, values: Array, fill: float) -> Array:
        """Add a column of ``fill`` for each label that had no training bag."""
        widened = np.full((*values.shape[:-1], len(self.classes_)), float(fill))
        widened[..., self._seen] = values
        return widened

    def _batches(self, bags: BagsLike) -> Iterator[Bags]:
        check_is_fitted(self)
        return check_in_batches(bags, n_features=self.n_features_in_, feature_names=self.feature_names_)

    def _in_batches(self, function: Callable[[Bags], Array], bags: BagsLike) -> Array:
        return np.concatenate([function(batch) for batch in self._batches(bags)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags
