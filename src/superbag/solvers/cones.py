"""Variables that must stay positive, with their multipliers: what an interior-point method moves.

The product of a variable and its multiplier is 0 at the optimum. A *change* is by how much a Newton step
should alter those products.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, eigh, lapack

from superbag.core.bags import Array

_SPREAD = 10.0  # a product this many times above or below the target counts as off centre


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
        return float(self._products_after(step, lengths).sum())

    def change_toward(self, target: float, predicted: Step | None = None) -> Array:
        """To bring each product to ``target``, with the second-order term of a ``predicted`` step."""
        change = target - self.primal * self.dual
        return change if predicted is None else change - predicted.primal * predicted.dual

    def recentred(self, change: Array, step: Step, lengths: Lengths, target: float) -> Array:
        """With Gondzio's correction, which brings the outlying products after that step near ``target``."""
        products = self._products_after(step, lengths)
        centred = np.clip(products, target / _SPREAD, target * _SPREAD)
        return change + np.maximum(centred - products, -target * _SPREAD)

    def longest(self, step: Step, limits: Lengths) -> Lengths:
        """How far, up to ``limits``, each part of the step stays in the cone."""
        parts = zip((self.primal, self.dual), step, limits, strict=True)
        return Lengths(*(1 / (-moved / now).max(initial=1 / limit) for now, moved, limit in parts))

    def move(self, step: Step, lengths: Lengths) -> None:
        self.primal = self.primal + lengths.primal * step.primal
        self.dual = self.dual + lengths.dual * step.dual

    def _products_after(self, step: Step, lengths: Lengths) -> Array:
        return (self.primal + lengths.primal * step.primal) * (self.dual + lengths.dual * step.dual)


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

    def recentred(self, change: Array, step: Step, lengths: Lengths, target: float) -> Array:
        return change  # a correction would cost an eigendecomposition

    def longest(self, step: Step, limits: Lengths) -> Lengths:
        return Lengths(*map(self._longest, step, limits))

    def move(self, step: Step, lengths: Lengths) -> None:
        primal, dual = map(self._after, step, lengths)
        root = cholesky(primal, lower=True, check_finite=False)
        squares, axes = eigh(root.T @ dual @ root, driver="evd", check_finite=False)
        if not (squares > 0).all():
            raise np.linalg.LinAlgError("Rounding took the multiplier out of its cone.")
        self.values = np.sqrt(squares)
        self.basis = self.basis @ (root @ axes / np.sqrt(self.values))

    def _after(self, moved: Array, length: float) -> Array:
        after = float(length) * moved
        np.fill_diagonal(after, after.diagonal() + self.values)
        return after

    def _longest(self, moved: Array, limit: float) -> float:
        # Most classes allow the limit, and a Cholesky factor shows that far sooner than an eigenvalue.
        if not len(self) or not lapack.spotrf(self._after(moved, limit).T, overwrite_a=True, clean=False)[1]:
            return limit
        roots = np.sqrt(self.values)
        relative = moved / np.outer(roots, roots)
        lowest = eigh(relative, eigvals_only=True, subset_by_index=(0, 0), check_finite=False)[0]
        return 1 / max(1 / limit, -float(lowest))
