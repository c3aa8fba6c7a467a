"""One-vs-rest support vector machines on one precomputed kernel.

scikit-learn's ``SVC`` checks and copies the kernel for every label and cannot start from the last C's
solution, which at hundreds of labels costs more than the solving.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.core.compiling import compiled

_TOLERANCE = 1e-3  # LIBSVM's
_STEPS_PER_BAG = 50


class Machines(NamedTuple):
    """Signed dual coefficients (N, K) and intercepts (K,)."""

    coefficients: Array
    intercepts: Array

    def scores(self, kernel: Array) -> Array:
        """Decision values, from the kernel between some bags (rows) and the training bags."""
        return kernel @ self.coefficients + self.intercepts


def svm_path(
    kernel: Array, Y: Array, costs: Sequence[float], *, balanced: bool, weights: Array | None = None
) -> Iterator[Machines]:
    """A machine per label for each C of the rising ``costs``.

    If ``balanced``, a positive bag's slack costs (negative count / positive count) times as much.
    ``weights`` multiply each bag's cost. A label of no bag, or of every bag, scores a constant -1 or 1.
    """
    kernel = np.ascontiguousarray(kernel, dtype=np.float32)
    coefficients = np.zeros(Y.shape[::-1])
    residuals = np.ascontiguousarray(np.where(Y.T, 1.0, -1.0))
    intercepts = residuals[:, 0].copy()
    for plain_cost in costs:
        cost = plain_cost if weights is None else plain_cost * weights
        for label in np.flatnonzero(Y.any(axis=0) & ~Y.all(axis=0)):
            positive = Y[:, label]
            weight = (~positive).sum() / positive.sum() if balanced else 1.0
            low, high = np.where(positive, 0.0, -cost), np.where(positive, cost * weight, 0.0)
            intercepts[label] = _solve(kernel, low, high, coefficients[label], residuals[label])
        yield Machines(coefficients.T.copy(), intercepts.copy())


@compiled(error_model="numpy")
def _solve(kernel: Array, low: Array, high: Array, coefficients: Array, residuals: Array) -> float:
    """Sequential minimal optimisation with second-order pair selection (Fan, Chen and Lin, JMLR 2005).

    Improves ``coefficients``, which sum to 0, and ``residuals = y - kernel @ coefficients`` in place, and
    returns the intercept.
    """
    diagonal = np.diag(kernel).astype(np.float64)
    gains = np.empty(len(kernel))
    for _ in range(_STEPS_PER_BAG * len(kernel) + 1000):
        for t in range(len(gains)):
            gains[t] = residuals[t] if coefficients[t] < high[t] else -np.inf
        i = _first_largest(gains)
        top, row = residuals[i], kernel[i]
        violations = 0
        for t in range(len(gains)):
            gap = top - residuals[t] if coefficients[t] > low[t] else 0.0
            violations += gap > _TOLERANCE
            gains[t] = gap * abs(gap) / max(diagonal[i] + diagonal[t] - 2 * row[t], 1e-9)
        if violations == 0:
            break
        j = _first_largest(gains)
        step = (top - residuals[j]) / max(diagonal[i] + diagonal[j] - 2 * row[j], 1e-9)
        step = min(step, high[i] - coefficients[i], coefficients[j] - low[j])
        coefficients[i] = high[i] if step == high[i] - coefficients[i] else coefficients[i] + step
        coefficients[j] = low[j] if step == coefficients[j] - low[j] else coefficients[j] - step
        other = kernel[j]
        for t in range(len(gains)):
            residuals[t] -= step * (np.float64(row[t]) - other[t])
    return (residuals[coefficients < high].max() + residuals[coefficients > low].min()) / 2


@compiled()
def _first_largest(values: Array) -> int:
    """``argmax`` without its test for NaN."""
    where, largest = 0, values[0]
    for index in range(1, len(values)):
        if values[index] > largest:
            where, largest = index, values[index]
    return where
