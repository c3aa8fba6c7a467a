"""What the SVM methods share: a Gaussian width and a cost, chosen on inner folds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import GRID, Rule, as_grid
from superbag.core.resources import require_memory
from superbag.distances import typical_distance
from superbag.distances.table import gaussian, in_float64, squared_distances
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.tuning import choose
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.svm import svm_path

VECTOR_WIDTHS = (16.0, 4.0, 1.0, 0.25)
COSTS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


class KernelClassifier(BagClassifier):
    """One SVM per label on a kernel between bags."""

    _rules: ClassVar[dict[str, Rule]] = {"width": GRID, "C": GRID}
    _balanced: ClassVar[bool] = False

    width: float | Sequence[float]
    C: float | Sequence[float]
    cv: int

    @property
    def _weighs_loss(self) -> bool:
        return True

    def _fit_machines(
        self, kernel_at: Callable[[float], Array], train: SuperBags, rng: np.random.Generator
    ) -> float:
        """Tune and fit, given the training kernel as a function of the width. Returns the width."""
        widths, costs = as_grid(self.width), sorted(as_grid(self.C))
        path = partial(svm_path, balanced=self._balanced)

        def trial(fit: Array, labels: Array, held: Array) -> Iterator[Array]:
            for kernel in map(kernel_at, widths):
                across = kernel[np.ix_(held, fit)]
                for machines in path(kernel[np.ix_(fit, fit)], labels, costs, weights=train.weights[fit]):
                    yield machines.scores(across)

        width, cost = choose(list(product(widths, costs)), trial, train.targets, self.cv, rng, train)
        (self._machines,) = path(kernel_at(width), train.targets, [cost], weights=train.weights)
        self.best_params_.update(width=width, C=cost)
        return width


class EmbeddingClassifier(KernelClassifier):
    """Map each bag to one vector, and fit Gaussian SVMs to those."""

    def _fit_embedding(self, train: SuperBags, rng: np.random.Generator) -> Array:
        """Learn the map, and return the training bags' vectors."""
        return self._embed(in_float64(train.bags))

    def _embed(self, bags: Bags) -> Array:
        raise NotImplementedError

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        require_memory(24 * len(train.bags) ** 2, f"{type(self).__name__}'s kernel between bags")
        self._vectors = self._fit_embedding(train, rng)
        distances = squared_distances(self._vectors, self._vectors).astype(np.float32)
        unit = typical_distance(distances)
        self._width = unit * self._fit_machines(lambda w: gaussian(distances, w * unit), train, rng)

    def _scores(self, bags: Bags) -> Array:
        distances = squared_distances(self._embed(in_float64(bags)), self._vectors)
        return self._machines.scores(gaussian(distances, self._width))
