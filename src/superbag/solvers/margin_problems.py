"""M3I's margin problems: the metrics of Eq. 7 and the coefficients of Eq. 10, on the triplets of Eq. 6.

Each problem's ``solve`` runs L-BFGS on a hinge with a rounded corner. ``interior_point`` solves them exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.core.resources import GIB, thread_map
from superbag.solvers.lbfgs import Gradients, minimise
from superbag.solvers.moments import Moments

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1  # the roles that a class can have for a bag
SMALLEST_WEIGHT = 1e-12  # Eq. 10 asks for w > 0
_CLOSE_ENOUGH = 0.01  # the gap at which L-BFGS-B has converged
_WORTH_THREADS = 5_000_000  # entries of the metrics, times bags
_LBFGS_BYTES_PER_ENTRY = 20 * 4  # about twenty copies of the metrics in float32

# The rounding of the hinge's corner. Each of these numbers of iterations affords one more stage.
_ITERATIONS_FOR_STAGES = (100, 300, 1000)
_FIRST_SMOOTHING, _SMOOTHING_FACTOR = 0.5, 0.08


class Solution(NamedTuple):
    point: Array
    objectives: list[float]  # the lowest exact objective after each evaluation
    converged: bool
    bound: float = 0.0  # no point has a lower objective
    needs_slack: bool = True  # if not, the point is as good at any higher C
    # (anchors, K): the triplets that bore on it, as a start for a like problem.
    contested: Array | None = None

    def with_convergence(self, tol: float) -> Solution:
        """Converged if its gap is at most ``tol``."""
        return self._replace(converged=bool(self.gap <= tol))

    @property
    def gap(self) -> float:
        """The largest share of the objective that a better point could still save."""
        objective = self.objectives[-1]
        return 0.0 if objective <= self.bound else 1 - self.bound / objective


@dataclass(frozen=True, eq=False)
class MetricProblem:
    """Minimise (sum of distances from each bag's own classes) + C * (sum of slacks) over M_k = L_k L_k'.

    Writing M = LL' keeps each metric positive semidefinite without an eigendecomposition.
    """

    moments: Sequence[Moments]
    roles: Array
    bag_weights: Array | None = None

    @cached_property
    def costs(self) -> Array:
        """What each bag's terms are multiplied by."""
        return np.ones(len(self.roles)) if self.bag_weights is None else self.bag_weights

    def _per_class(self, method: str, transforms: Array, *more: Array) -> Array:
        def apply(k: int) -> Array:
            return getattr(self.moments[k], method)(transforms[k], *(values[k] for values in more))

        classes = range(len(self.moments))
        is_large = transforms.size * len(self.roles) > _WORTH_THREADS
        return np.stack(thread_map(apply, classes) if is_large else [apply(k) for k in classes])

    def distances(self, transforms: Array) -> Array:
        return np.ascontiguousarray(self._per_class("distances", transforms).T, dtype=float)

    def objective(
        self, transforms: Array, C: float, smoothing: float
    ) -> tuple[float, float, Callable[[], Array]]:
        """The exact objective, the one with a rounded hinge, and a function for its gradient in L."""
        distances, own = self.distances(transforms), self.roles == POSITIVE
        exact, rounded, slopes = hinge(distances, self.roles, smoothing, self.costs)
        pulls = own * self.costs[:, None]
        pull = float((distances * pulls)[own].sum())
        return (
            pull + C * exact,
            pull + C * rounded,
            partial(self._per_class, "gradient", transforms, (pulls + C * slopes).T),
        )

    def at_margin_scale(self, transforms: Array) -> Array:
        """Rescale each class's metric so that its mean distance is the margin, 1."""
        known = self.roles != IGNORED
        means = (self.distances(transforms) * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return (transforms.T / np.sqrt(np.where(means > 1e-30, means, 1)).astype(transforms.dtype)).T

    def solve(self, start: Array, C: float, max_iter: int) -> Solution:
        """L-BFGS on ever sharper roundings of the hinge."""
        # Each L_k is optimised in units of its starting size, which differs by class in the summed distance.
        sizes = np.sqrt((start**2).sum(axis=tuple(range(1, start.ndim)), keepdims=True))
        sizes[sizes == 0] = 1
        best = _BestPoint(start)

        def evaluate(smoothing: float, points: Array, _: Array) -> tuple[Array, Gradients]:
            transforms = points.reshape(start.shape) * sizes
            exact, rounded, gradient = self.objective(transforms, C, smoothing)
            best.offer(transforms, exact)
            unit = (1 + C) * len(self.roles)
            return np.array([rounded / unit]), lambda: (gradient() * (sizes / unit)).reshape(1, -1)

        points = (start / sizes).reshape(1, -1)
        for smoothing, steps in _smoothing_schedule(max_iter):
            first_step = 0.2 * np.sqrt(len(start))
            points, _, converged = minimise(
                partial(evaluate, smoothing), points, max_iter=steps, tol=1e-6, first_step=first_step
            )
        return Solution(best.point, best.objectives, converged)


def is_too_large_for_full_metrics(n_classes: int, n_features: int, budget: float) -> bool:
    """Whether L-BFGS's state for K full matrices exceeds ``budget`` GiB."""
    return _LBFGS_BYTES_PER_ENTRY * n_classes * n_features**2 > budget * GIB


@dataclass(frozen=True, eq=False)
class WeightProblem:
    """Minimise |w - 1|^2 / 2 + C * (sum of slacks), where D_ik = w_k' d_ki.

    Attributes
    ----------
    table : array of shape (N, sum of m_k)
        The vectors d_ki, class after class.
    edges : int array of shape (K + 1,)
        Where each class's columns start.
    roles : int8 array of shape (N, K)
        Whether a class is positive, negative or ignored for a bag.
    bag_weights : array of shape (N,), optional
    """

    table: Array
    edges: Array
    roles: Array
    bag_weights: Array | None = None

    @cached_property
    def costs(self) -> Array:
        """What each bag's terms are multiplied by."""
        return np.ones(len(self.roles)) if self.bag_weights is None else self.bag_weights

    def objective(self, w: Array, C: float, smoothing: float) -> tuple[float, float, Array]:
        """The exact objective, the one with a rounded hinge, and the latter's gradient."""
        exact, rounded, pull = _slack(
            self.table, self.edges, self.roles, self.costs, w.astype(self.table.dtype), smoothing
        )
        penalty = (w - 1) @ (w - 1) / 2
        return penalty + C * exact, penalty + C * rounded, w - 1 + C * pull.astype(float)

    def solve(self, C: float, max_iter: int) -> Solution:
        """L-BFGS-B on ever sharper roundings of the hinge.

        It also ends when it stalls, so converged means provably within 1% of the optimum.
        """
        w = np.ones(self.table.shape[1])
        best, floor = _BestPoint(w), 0.0

        def evaluate(point: Array, smoothing: float) -> tuple[float, Array]:
            exact, rounded, gradient = self.objective(point, C, smoothing)
            best.offer(point, exact)
            return rounded, gradient

        for smoothing, steps in _smoothing_schedule(max_iter):
            options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-9, "gtol": 1e-9, "maxls": 50}
            bounds = Bounds(SMALLEST_WEIGHT, np.inf)
            result = minimize(evaluate, w, (smoothing,), "L-BFGS-B", jac=True, bounds=bounds, options=options)
            w = result.x
            # The penalty's curvature of 1 bounds what any further step could gain.
            step = np.minimum(result.jac, w - SMALLEST_WEIGHT)
            floor = max(floor, result.fun - (result.jac - step / 2) @ step)
        return Solution(best.point, best.objectives, False, float(floor)).with_convergence(_CLOSE_ENOUGH)


@compiled(fastmath=True)
def _slack(
    table: Array, edges: Array, roles: Array, costs: Array, w: Array, smoothing: float
) -> tuple[float, float, Array]:
    """Slack and its gradient in one pass over the table: a bag's row is reused while it is in the cache."""
    exact = rounded = 0.0
    gradient = np.zeros_like(w)
    distances, slopes = np.empty(len(edges) - 1), np.empty(len(edges) - 1)
    for bag in range(len(table)):
        for k in range(len(distances)):
            row, weights = table[bag, edges[k] : edges[k + 1]], w[edges[k] : edges[k + 1]]
            total = w.dtype.type(0)
            for j in range(len(row)):
                total += row[j] * weights[j]
            distances[k] = total
        bag_exact, bag_rounded = _bag_hinge(distances, roles[bag], smoothing, slopes)
        exact += costs[bag] * bag_exact
        rounded += costs[bag] * bag_rounded
        for k in range(len(distances)):
            if slopes[k] != 0:
                row, part = table[bag, edges[k] : edges[k + 1]], gradient[edges[k] : edges[k + 1]]
                slope = w.dtype.type(costs[bag] * slopes[k])
                for j in range(len(row)):
                    part[j] += slope * row[j]
    return exact, rounded, gradient


@compiled()
def hinge(distances: Array, roles: Array, smoothing: float, bag_weights: Array) -> tuple[float, float, Array]:
    """The weighted sum of :func:`_bag_hinge` over the bags, without an N x K x K array."""
    exact = rounded = 0.0
    slopes = np.empty(distances.shape)
    for bag in range(len(distances)):
        bag_exact, bag_rounded = _bag_hinge(distances[bag], roles[bag], smoothing, slopes[bag])
        exact += bag_weights[bag] * bag_exact
        rounded += bag_weights[bag] * bag_rounded
        slopes[bag] *= bag_weights[bag]
    return exact, rounded, slopes


@compiled(fastmath=True)
def _bag_hinge(distances: Array, roles: Array, smoothing: float, slopes: Array) -> tuple[float, float]:
    """One bag's sum over (p, n) of max(0, 1 + D_p - D_n): exact, and with the corner rounded.

    The corner is a parabola over ``smoothing``. Writes the rounded sum's gradient to ``slopes``.
    """
    exact = rounded = 0.0
    slopes[:] = 0
    for p in range(len(roles)):
        if roles[p] == POSITIVE:
            for n in range(len(roles)):
                slack = 1 + distances[p] - distances[n]
                if roles[n] == NEGATIVE and slack > 0:
                    slope = min(slack / smoothing, 1.0)
                    exact += slack
                    rounded += slope * (slack - slope * smoothing / 2)
                    slopes[p] += slope
                    slopes[n] -= slope
    return exact, rounded


def triplets_per_bag(roles: Array) -> Array:
    return (roles == POSITIVE).sum(axis=1) * (roles == NEGATIVE).sum(axis=1)


def _smoothing_schedule(max_iter: int) -> list[tuple[float, int]]:
    """(smoothing, iterations) stages. A sharper corner pays only when there are iterations to spare."""
    n_stages = int(np.searchsorted(_ITERATIONS_FOR_STAGES, max_iter, side="right")) + 1
    return [(_FIRST_SMOOTHING * _SMOOTHING_FACTOR**stage, max_iter // n_stages) for stage in range(n_stages)]


class _BestPoint:
    """Keeps the point with the lowest exact objective while a solver works on the rounded one."""

    def __init__(self, start: Array) -> None:
        self.point = start
        self.objectives: list[float] = []

    def offer(self, point: Array, objective: float) -> None:
        if not self.objectives or objective < self.objectives[-1]:
            self.point = point.copy()
            self.objectives.append(float(objective))
        else:
            self.objectives.append(self.objectives[-1])
