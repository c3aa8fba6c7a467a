"""Variables that must stay positive, with their multipliers: what an interior-point method moves.

The product of a variable and its multiplier is 0 at the optimum. A *change* is by how much a Newton step
should alter those products.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from superbag.core.bags import Array
from superbag.core.compiling import compiled

_LANCZOS_STEPS = 14
_SPANNED = 1e-4  # Lanczos's method ends once a new direction is this short
_MOST_RETREATS, _RETREAT = 10, 0.8  # a step that leaves the cone is shortened by this factor


class Step(NamedTuple):
    primal: Array
    dual: Array


class Lengths(NamedTuple):
    """The shares of a step's two parts that are taken."""

    primal: float
    dual: float


class Orthant:
    """A vector of positive numbers."""

    def __init__(self, primal: Array, dual: Array) -> None:
        self.primal, self.dual = primal, dual

    def __len__(self) -> int:
        return len(self.primal)

    def total_product(self) -> float:
        return float(self.primal @ self.dual)

    def total_product_after(self, step: Step, lengths: Lengths) -> float:
        return float((self.primal + lengths.primal * step.primal) @ (self.dual + lengths.dual * step.dual))

    def change_toward(self, target: float, predicted: Step | None = None) -> Array:
        """To bring each product to ``target``, with the second-order term of a ``predicted`` step."""
        change = target - self.primal * self.dual
        return change if predicted is None else change - predicted.primal * predicted.dual

    def longest(self, step: Step) -> Lengths:
        """How far, up to 1, each part of the step stays in the cone."""
        parts = zip((self.primal, self.dual), step, strict=True)
        return Lengths(*(1 / (-moved / now).max(initial=1) for now, moved in parts))

    def move(self, step: Step, lengths: Lengths) -> None:
        self.primal = self.primal + lengths.primal * step.primal
        self.dual = self.dual + lengths.dual * step.dual


class Semidefinite:
    """A positive definite matrix M and its multiplier S, in Nesterov and Todd's scaling.

    With R the ``basis``, M = R diag(values) R' and R' S R = diag(values). Steps are given in that basis.
    There all matrices are well conditioned, so float32 suffices for them.
    """

    def __init__(self, basis: Array, values: Array) -> None:
        self.basis, self.values = basis, values.astype(np.float32)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def root(self) -> Array:
        """L, where M = LL'."""
        return self.basis * np.sqrt(self.values)

    def total_product(self) -> float:
        return float(self.values @ self.values)

    def total_product_after(self, step: Step, lengths: Lengths) -> float:
        return float(np.vdot(*map(self._after, step, lengths)))

    def change_toward(self, target: float, predicted: Step | None = None) -> Array:
        """As the sum of the primal and the dual step that make it."""
        change = np.diag(float(target) / self.values - self.values)
        if predicted is not None:
            product = predicted.primal @ predicted.dual
            change -= (product + product.T) / np.add.outer(self.values, self.values)
        return change

    def longest(self, step: Step) -> Lengths:
        return Lengths(*map(self._longest, step))

    def move(self, step: Step, lengths: Lengths) -> None:
        if not len(self):
            return
        root, dual_root = map(self._root_after, step, lengths)
        product = dual_root.T @ root
        squares, axes = eigh(product.T @ product, driver="evd", overwrite_a=True, check_finite=False)
        # An eigenvalue below this is rounding. The next step's residual makes up for raising it.
        self.values = np.sqrt(np.maximum(squares, np.finfo(np.float32).eps * squares[-1]))
        self.basis = self.basis @ (root @ axes / np.sqrt(self.values))

    def _after(self, moved: Array, length: float) -> Array:
        after = float(length) * moved
        np.fill_diagonal(after, after.diagonal() + self.values)
        return after

    def _root_after(self, moved: Array, length: float) -> Array:
        """Cholesky's factor after the step. That is shortened if ``longest``, an estimate, was too bold."""
        for retreats in range(_MOST_RETREATS):
            after = self._after(moved, length * _RETREAT**retreats)
            root, failed = lapack.spotrf(after.T, lower=True, overwrite_a=True)
            if not failed:
                return root
        raise np.linalg.LinAlgError("Rounding left no step inside the cone.")

    def _longest(self, moved: Array) -> float:
        if not len(self):
            return 1.0
        return 1 / max(1, -lowest_eigenvalue(moved, 1 / np.sqrt(self.values)))


def lowest_eigenvalue(matrix: Array, scales: Array) -> float:
    """Of diag(scales) @ matrix @ diag(scales), in float32: Lanczos's estimate, less its residual."""
    diagonal, beside = _lanczos(matrix, scales)
    values, axes, _ = lapack.dstev(diagonal, beside[: max(len(beside) - 1, 1)])
    return float(values[0] - abs(beside[-1] * axes[-1, 0]))


@compiled(fastmath=True)
def _lanczos(matrix: Array, scales: Array) -> tuple[Array, Array]:
    """The two diagonals of the scaled matrix in an orthonormal basis of a Krylov space."""
    n, n_steps = len(scales), min(len(scales), _LANCZOS_STEPS)
    diagonal, beside = np.zeros(n_steps), np.zeros(n_steps)
    vectors = np.empty((n_steps, n), np.float32)
    vector = np.cos(np.arange(n) ** 2).astype(np.float32)  # as good as a random start
    length = np.sqrt(vector @ vector)
    for step in range(n_steps):
        vectors[step] = vector / length
        vector = scales * (matrix @ (scales * vectors[step]))
        diagonal[step] = vector @ vectors[step]
        for _ in range(2):  # rounding leaves too much after one pass
            vector -= (vectors[: step + 1] @ vector) @ vectors[: step + 1]
        beside[step] = length = np.sqrt(vector @ vector)
        if length < _SPANNED:
            return diagonal[: step + 1], beside[: step + 1]
    return diagonal, beside
