"""The control that forgets the instances: support vector regression on pooled bags."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.svm import SVR

from superbag.core.bags import Array, Bags, sample
from superbag.core.lazy_bags import batches_of
from superbag.core.parameters import GRID, Rule, as_grid
from superbag.core.pooling import pool
from superbag.core.resources import require_memory, thread_map
from superbag.distances import typical_distance
from superbag.distances.table import gaussian, in_float64, squared_distances
from superbag.estimators.baselines.kernel_classifier import COSTS, VECTOR_WIDTHS
from superbag.estimators.regression.base import BagRegressor, Fit
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.solvers.svm import Machines

_TUBE = 0.1  # standard deviations of the target; smaller errors cost nothing
_TOLERANCE = 1e-6  # at the usual 0.001, rounding in the features shows in the predictions
_MOST_TUNING_BAGS, _ENOUGH_HELD_OUT = 2000, 300
_BYTES_PER_PAIR = 24


class PooledMachine(NamedTuple):
    vectors: Array
    width: float
    machines: Machines

    def __call__(self, bags: Bags) -> Array:
        distances = squared_distances(pool(in_float64(bags)), self.vectors)
        return self.machines.scores(gaussian(distances, self.width))[:, 0]


class PooledSVMRegressor(BagRegressor):
    """Gaussian support vector regression on the mean, minimum and maximum of each bag.

    Parameters
    ----------
    width, C : float or list of float
        The kernel's width, in units of the median squared distance between pooled bags, and the cost of
        slack. Inner folds choose from lists.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0

    References
    ----------
    Smola and Schölkopf. A Tutorial on Support Vector Regression. Statistics and Computing, 2004.

    Examples
    --------
    >>> bags = [[[0], [x]] for x in range(20)]
    >>> PooledSVMRegressor().fit(bags, range(20)).predict([[[10], [0]]]).round().tolist()
    [10.0]
    """

    _streams = True
    _rules: ClassVar[dict[str, Rule]] = {"width": GRID, "C": GRID}

    def __init__(
        self,
        *,
        width: float | Sequence[float] = VECTOR_WIDTHS,
        C: float | Sequence[float] = COSTS,
        cv: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.width = width
        self.C = C
        self.cv = cv
        self.random_state = random_state

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        require_memory(_BYTES_PER_PAIR * len(train.bags) ** 2, f"{type(self).__name__}'s kernel between bags")
        vectors = np.vstack([pool(in_float64(batch)) for batch in batches_of(train.whole)])
        distances = squared_distances(vectors, vectors)
        unit, folds = typical_distance(distances), _tuning_folds(train, self.cv, rng)

        def machine(fitted: Array, width: float, cost: float) -> Machines:
            kernel = gaussian(distances[np.ix_(fitted, fitted)], width * unit)
            return _machine(kernel, train.target[fitted], train.weights[fitted], cost)

        def held_out_under(setting: tuple[float, float]) -> Array:
            held_out = np.full(len(vectors), np.nan)
            for fitted, held in folds:
                across = gaussian(distances[np.ix_(held, fitted)], setting[0] * unit)
                held_out[held] = machine(fitted, *setting).scores(across)[:, 0]
            return held_out

        settings = list(product(as_grid(self.width), sorted(as_grid(self.C))))
        trials = thread_map(held_out_under, settings)
        best = int(np.argmin([train.mean_squared_error(trial) for trial in trials]))
        width, cost = settings[best]
        predictor = PooledMachine(vectors, width * unit, machine(np.arange(len(vectors)), width, cost))
        return Fit(predictor, trials[best], {"width": width, "C": cost})


def _tuning_folds(train: MeasuredBags, cv: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """The bags to fit and to hold out, with bounded work."""
    folds = []
    for is_held in train.held_out(cv, rng):
        fitted = np.flatnonzero(~is_held)
        folds.append((fitted[sample(len(fitted), _MOST_TUNING_BAGS, rng)], np.flatnonzero(is_held)))
        if train.groups[np.concatenate([held for _, held in folds])].count >= _ENOUGH_HELD_OUT:
            break
    return folds


def _machine(kernel: Array, target: Array, weights: Array, cost: float) -> Machines:
    fitted = SVR(kernel="precomputed", C=cost, epsilon=_TUBE, tol=_TOLERANCE).fit(
        kernel, target, sample_weight=weights
    )
    coefficients = np.zeros((len(kernel), 1))
    coefficients[fitted.support_] = fitted.dual_coef_.T
    return Machines(coefficients, fitted.intercept_)
