"""What mi-SVM and MI-SVM share: a Gaussian SVM on instances, whose best instance scores a bag."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import GRID, Rule, as_grid, at_least
from superbag.core.weights import ClassWeight
from superbag.distances import typical_distance
from superbag.distances.table import gaussian, in_float64, squared_distances
from superbag.estimators.baselines.landmarks import (
    KernelFeatures,
    distances_among,
    distances_to,
    draw_landmarks,
)
from superbag.estimators.baselines.one_sided import OneSided
from superbag.estimators.baselines.tuning import choose
from superbag.estimators.explanation import InstanceScoring
from superbag.estimators.prototypes import PrototypeWarning
from superbag.estimators.super_bags import SuperBags

_MOST_CELLS = 2**25  # of the table of instances x landmarks
_MOST_CACHED_CELLS = 2**26
_FEWEST_LANDMARKS = 64


def best_scores(bags: Bags, scores: Array) -> Array:
    """The largest in each bag of an array that has a row per instance."""
    return np.maximum.reduceat(scores, bags.offsets[:-1])


def best_rows(bags: Bags, scores: Array) -> Array:
    """The row of each bag's highest score; the first of equals."""
    tops = np.flatnonzero(scores == best_scores(bags, scores)[bags.owners])
    return tops[np.searchsorted(tops, bags.offsets[:-1])]


class InstanceSVM(OneSided, InstanceScoring):
    """One machine per label. A subclass says how it is fitted, given each instance's kernel features."""

    _rules: ClassVar[dict[str, Rule]] = {
        "width": GRID,
        "C": GRID,
        "n_landmarks": at_least(1),
        "max_iter": at_least(1),
    }

    def __init__(
        self,
        *,
        width: float | Sequence[float] = (128.0, 1.0, 0.125),
        C: float | Sequence[float] = (0.3, 10.0),
        n_landmarks: int = 512,
        max_iter: int = 10,
        cv: int = 3,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.width = width
        self.C = C
        self.n_landmarks = n_landmarks
        self.max_iter = max_iter
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    @property
    def _weighs_loss(self) -> bool:
        return True

    def _alternate(self, features: Bags, is_positive: Array, costs: Array, rng: np.random.Generator) -> Array:
        """The linear weights for one label, from each bag's label and cost."""
        raise NotImplementedError

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        landmarks = train.bags.instances[draw_landmarks(train, self._landmark_count(train), rng)]
        distances, among_landmarks = distances_to(landmarks, train.bags.singly()), distances_among(landmarks)
        unit = typical_distance(among_landmarks)
        widths, costs = as_grid(self.width), as_grid(self.C)
        # Inner folds share the features of each width, unless those would take too much memory.
        fit_together = len(widths) * distances.size <= _MOST_CACHED_CELLS

        @lru_cache(maxsize=len(widths) if fit_together else 0)
        def features_at(width: float) -> KernelFeatures:
            return KernelFeatures.build(distances, among_landmarks, width * unit)

        def trial(fit: Array, labels: Array, held: Array) -> Iterator[Array]:
            for width in widths:
                features = train.bags.with_instances(features_at(width).values)
                known, new = features[fit], features[held]
                for cost in costs:
                    weights = self._weights(known, labels, cost * train.weights[fit], rng)
                    yield best_scores(new, new.instances @ weights)

        width, cost = choose(list(product(widths, costs)), trial, train.targets, self.cv, rng, train)
        features = features_at(width)
        as_bags = train.bags.with_instances(features.values)
        weights = self._weights(as_bags, train.targets, cost * train.weights, rng)
        self._machines = features.as_machines(weights)
        self._landmarks = landmarks[features.used]
        self._width = width * unit
        self.best_params_.update(width=width, C=cost)

    def _landmark_count(self, train: SuperBags) -> int:
        total = len(train.bags.instances)
        affordable = max(_MOST_CELLS // total, _FEWEST_LANDMARKS)
        if affordable < min(self.n_landmarks, total):
            warnings.warn(
                f"{type(self).__name__} approximates the kernel of {total} training instances on "
                f"{affordable} landmarks, not {self.n_landmarks}, to bound its memory.",
                PrototypeWarning,
                stacklevel=2,
            )
        return min(self.n_landmarks, affordable)

    def _weights(self, features: Bags, Y: Array, costs: Array, rng: np.random.Generator) -> Array:
        """A column per label. One of no bag, or of every bag, scores a constant -1 or 1."""
        weights = np.zeros((features.n_features, Y.shape[1]), np.float32)
        for label, is_positive in enumerate(Y.T):
            if is_positive.any() and not is_positive.all():
                weights[:, label] = self._alternate(features, is_positive, costs, rng)
            else:
                weights[-1, label] = 1 if is_positive.all() else -1
        return weights

    def _instance_scores(self, bags: Bags) -> Array:
        distances = squared_distances(in_float64(bags).instances, self._landmarks.astype(np.float64))
        return self._machines.scores(gaussian(distances, self._width))

    def _scores(self, bags: Bags) -> Array:
        return best_scores(bags, self._instance_scores(bags))
