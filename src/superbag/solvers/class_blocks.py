"""One class's variables in M3I Eq. 7 or Eq. 10, as the interior-point method sees them.

In both problems a class's distances are linear in its variables, and only the triplets join the classes.
A bag's *pull* on a class is the sum of the multipliers that want it farther, less those that want it nearer.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigvalsh

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.solvers.cones import Orthant, Semidefinite, Step
from superbag.solvers.moments import DiagonalMoments, FullMoments, NeighbourMoments
from superbag.solvers.outer_products import OuterProducts

# Eq. 7 charges nothing for a direction in which a class's own bags do not vary, so many metrics tie. This
# share of each feature's moment over all bags is added to the charge, which picks a small one.
TIE_BREAK = 1e-7
_UNSEEN = 1e-12  # relative variance of a direction in which no bag differs from the super-bag
# In margins. At the prior, unlike super-bags' sums are so far apart that levelling them takes ten steps.
_FIRST_DISTANCE = 300.0
_GRAM_ROUNDING = 8  # in units of the last digit; added to its diagonal, this keeps a Gram matrix definite


class Floor(NamedTuple):
    """A class's part in the dual bound: ``share`` of the multipliers is feasible, and adds ``value``."""

    share: float
    value: float


class Block(Protocol):
    @property
    def cone(self) -> Orthant | Semidefinite: ...

    def point(self) -> Array:
        """w_k, or L_k."""

    def penalty(self) -> float:
        """The class's term of the objective, beside the slack."""

    def distances(self) -> Array:
        """To every bag."""

    def floor(self, pulls: Array) -> Floor: ...

    def linearise(self, bags: Array, pulls: Array) -> Array:
        """Prepare Newton steps. Returns how a pull on each of ``bags`` moves the distance to each."""

    def drift(self, change: Array) -> Array:
        """How ``change`` moves the distances to those bags, if no pull changes."""

    def step(self, change: Array, more_pulls: Array) -> Step: ...


class _TableBlock:
    """Positive variables x whose distances are ``table @ x``."""

    curvature: float

    def __init__(self, table: Array, cone: Orthant) -> None:
        self.table, self.cone = table, cone

    def _slope(self) -> Array:
        raise NotImplementedError

    def distances(self) -> Array:
        return _product(self.table, self.cone.primal)

    def linearise(self, bags: Array, pulls: Array) -> Array:
        x, multipliers = self.cone.primal, self.cone.dual
        self._residual = self._slope() - _pulled(self.table, pulls) - multipliers
        self._freedom = np.sqrt(x / (self.curvature * x + multipliers))
        self._rows = self.table[bags] * self._freedom
        return self._rows @ self._rows.T

    def drift(self, change: Array) -> Array:
        return self._rows @ self._unpulled(change)

    def step(self, change: Array, more_pulls: Array) -> Step:
        primal = self._freedom * (self._unpulled(change) + more_pulls @ self._rows)
        return Step(primal, (change - self.cone.dual * primal) / self.cone.primal)

    def _unpulled(self, change: Array) -> Array:
        return self._freedom * (change / self.cone.primal - self._residual)


class WeightBlock(_TableBlock):
    """Eq. 10's w_k, which starts at its prior or below it."""

    curvature = 1.0

    def __init__(self, table: Array, product: float) -> None:
        mean_distance = float(table.sum(dtype=float)) / len(table)
        weights = np.full(table.shape[1], _FIRST_DISTANCE / max(mean_distance, _FIRST_DISTANCE))
        super().__init__(table, Orthant(weights, product / weights))

    def _slope(self) -> Array:
        return self.cone.primal - 1

    def point(self) -> Array:
        return self.cone.primal

    def penalty(self) -> float:
        return float(self._slope() @ self._slope()) / 2

    def floor(self, pulls: Array) -> Floor:
        pulled = _pulled(self.table, pulls)
        w = np.maximum(1 + pulled, 0)
        return Floor(1.0, float((w - 1) @ (w - 1) / 2 - w @ pulled))


class DiagonalBlock(_TableBlock):
    """The diagonal of Eq. 7's M_k. ``own`` is each bag's weight if it has the class, else 0."""

    curvature = 0.0

    def __init__(self, moments: FullMoments, own: Array, product: float) -> None:
        diagonals = DiagonalMoments.of(moments).diagonals
        totals = diagonals.sum(axis=0)
        self._seen = _varies(totals, moments)
        table = diagonals[:, self._seen]
        self._charge = np.maximum(own @ table, 0) + TIE_BREAK * totals[self._seen]
        super().__init__(table, Orthant(product / self._charge, self._charge))

    def _slope(self) -> Array:
        return self._charge

    def point(self) -> Array:
        roots = np.zeros(len(self._seen))
        roots[self._seen] = np.sqrt(self.cone.primal)
        return roots

    def penalty(self) -> float:
        return float(self._charge @ self.cone.primal)

    def floor(self, pulls: Array) -> Floor:
        return Floor(1 / (_pulled(self.table, pulls) / self._charge).max(initial=1), 0.0)


class MetricBlock:
    """Eq. 7's M_k. ``own`` is each bag's weight if it has the class, else 0.

    The steps are taken in ``dtype``, in a basis where the class's penalty is the trace of M_k. The dual
    bound and ``evaluate`` take the moments as they came, in float64, so no rounding of a step flatters them.
    """

    def __init__(self, moments: NeighbourMoments, own: Array, product: float, dtype: type) -> None:
        self._moments = moments
        self._whitening, self._charge = _whitened_charge(moments, own)
        self._whitened = OuterProducts.of(moments, dtype).in_basis(self._whitening)
        rank = self._whitening.shape[1]
        self.cone = Semidefinite(np.eye(rank, dtype=dtype) * product**0.25, np.full(rank, np.sqrt(product)))

    def point(self) -> Array:
        """L_k in the whitened basis."""
        return self.cone.root

    def in_features(self, point: Array) -> Array:
        root = self._whitening @ point
        return np.pad(root, ((0, 0), (0, len(root) - root.shape[1])))

    def evaluate(self, root: Array) -> tuple[float, Array]:
        """The penalty and the distances at L_k, given in the features' basis."""
        metric = root @ root.T
        return float(np.vdot(self._charge, metric)), self._moments.under(metric)

    def penalty(self) -> float:
        return float(np.square(self.cone.root).sum(dtype=float))

    def distances(self) -> Array:
        root = self.cone.root
        return self._whitened.under(root @ root.T)

    def floor(self, pulls: Array) -> Floor:
        pulled = self._whitening.T @ self._moments.total(pulls) @ self._whitening
        if not len(pulled):
            return Floor(1.0, 0.0)
        return Floor(1 / eigvalsh(pulled, driver="ev", check_finite=False).max(initial=1), 0.0)

    def linearise(self, bags: Array, pulls: Array) -> Array:
        basis = self.cone.basis
        settled = np.setdiff1d(np.flatnonzero(pulls), bags, assume_unique=True)  # pulled by missed margins
        pulled = np.concatenate([bags, settled])
        scaled = self._whitened.of_bags(pulled).in_basis(basis)
        multiplier = basis.T @ basis - scaled.total(pulls[pulled])
        self._residual = multiplier - np.diag(self.cone.values)
        self._scaled = scaled.first(len(bags)).in_cheaper_form()
        gram = self._scaled.gram()
        np.fill_diagonal(gram, gram.diagonal() * (1 + _GRAM_ROUNDING * float(np.finfo(basis.dtype).eps)))
        return gram

    def drift(self, change: Array) -> Array:
        return self._scaled.under(change - self._residual)

    def step(self, change: Array, more_pulls: Array) -> Step:
        dual = (self._residual - self._scaled.total(more_pulls)).astype(np.float32, copy=False)
        return Step(change - dual, dual)


def _varies(totals: Array, moments: FullMoments) -> Array:
    """Which features' ``totals`` are more than the rounding of the sums whose differences they are."""
    sums = moments.factors.sum() * np.diagonal(moments.shared)
    return totals > _UNSEEN * np.maximum(sums, _UNSEEN * totals.max())


def _whitened_charge(moments: FullMoments, own: Array) -> tuple[Array, Array]:
    """A basis of the bags' span in which P is I, and P, where <P, M> is the class's term of Eq. 7."""
    total = moments.total(np.ones(len(own)))
    sizes = np.maximum(total.diagonal(), 0)
    units = np.divide(1, np.sqrt(sizes), out=np.zeros_like(sizes), where=_varies(sizes, moments))
    variances, axes = np.linalg.eigh(total * np.outer(units, units))
    span = units[:, None] * axes[:, variances > _UNSEEN * variances.max()]
    charge = moments.total(own) + TIE_BREAK * np.diag(sizes)
    charges, axes = np.linalg.eigh(span.T @ charge @ span)
    return span @ axes / np.sqrt(np.maximum(charges, TIE_BREAK)), charge


# NumPy would first copy a float32 table to float64.
@compiled(fastmath=True)
def _product(table: Array, x: Array) -> Array:
    totals = np.empty(len(table))
    for bag in range(len(table)):
        total = 0.0
        for j in range(len(x)):
            total += table[bag, j] * x[j]
        totals[bag] = total
    return totals


@compiled(fastmath=True)
def _pulled(table: Array, pulls: Array) -> Array:
    total = np.zeros(table.shape[1])
    for bag in np.flatnonzero(pulls):
        for j in range(len(total)):
            total[j] += pulls[bag] * table[bag, j]
    return total
