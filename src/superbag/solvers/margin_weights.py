"""M3I Eq. 10: significance coefficients by maximum margin."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import Bounds, minimize

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.solvers.triplets import BestPoint, Solution, bag_hinge, smoothing_schedule

SMALLEST_WEIGHT = 1e-12  # Eq. 10 asks for w > 0
_CLOSE_ENOUGH = 0.01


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
        best, floor = BestPoint(w), 0.0

        def evaluate(point: Array, smoothing: float) -> tuple[float, Array]:
            exact, rounded, gradient = self.objective(point, C, smoothing)
            best.offer(point, exact)
            return rounded, gradient

        for smoothing, steps in smoothing_schedule(max_iter):
            options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-9, "gtol": 1e-9, "maxls": 50}
            bounds = Bounds(SMALLEST_WEIGHT, np.inf)
            result = minimize(evaluate, w, (smoothing,), "L-BFGS-B", jac=True, bounds=bounds, options=options)
            w = result.x
            # The penalty's curvature of 1 bounds what any further step could gain.
            step = np.minimum(result.jac, w - SMALLEST_WEIGHT)
            floor = max(floor, result.fun - (result.jac - step / 2) @ step)
        return Solution(best.point, best.objectives, False, float(floor)).judged(_CLOSE_ENOUGH)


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
        bag_exact, bag_rounded = bag_hinge(distances, roles[bag], smoothing, slopes)
        exact += costs[bag] * bag_exact
        rounded += costs[bag] * bag_rounded
        for k in range(len(distances)):
            if slopes[k] != 0:
                row, part = table[bag, edges[k] : edges[k + 1]], gradient[edges[k] : edges[k + 1]]
                slope = w.dtype.type(costs[bag] * slopes[k])
                for j in range(len(row)):
                    part[j] += slope * row[j]
    return exact, rounded, gradient
