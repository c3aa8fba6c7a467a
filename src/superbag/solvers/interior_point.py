"""M3I Eq. 10 solved exactly, for few triplets.

The paper's distances are sums, often 100,000 times the margin of 1. That stalls L-BFGS far from the optimum,
while Newton steps are indifferent to scale.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from superbag.core.bags import Array
from superbag.solvers.margin_weights import SMALLEST_WEIGHT, WeightProblem
from superbag.solvers.triplets import NEGATIVE, POSITIVE, BestPoint, Solution, triplets_per_bag

_STEP_WORK = 1e9  # multiply-adds
_GAP = 1e-7


def has_few_triplets(problem: WeightProblem) -> bool:
    count = float(triplets_per_bag(problem.roles).sum())
    return count**2 * (count + problem.table.shape[1]) <= _STEP_WORK


def solve_weights(problem: WeightProblem, C: float, max_iter: int) -> Solution:
    """Mehrotra's predictor-corrector method (Nocedal and Wright, Algorithm 16.4).

    ``x`` stacks what must be positive: w above its bound, the slacks, and each margin's surplus. ``y`` stacks
    their multipliers. Converged means that the dual objective proves the optimum.
    """
    A = _margins(problem)
    n_triplets, n_weights = A.shape
    costs = C * np.repeat(problem.costs, triplets_per_bag(problem.roles))
    cuts = [n_weights, n_weights + n_triplets]
    best = BestPoint(np.ones(n_weights))

    def offer(w: Array) -> None:
        best.offer(w, (w - 1) @ (w - 1) / 2 + costs @ np.maximum(1 - A @ w, 0))

    offer(best.point)
    margins = A.sum(axis=1)
    size = 1 + np.abs(margins).max(initial=0)
    alpha = np.minimum(costs / 2, 1 / size)
    slack = np.maximum(1 - margins, 0) + 1 / (costs - alpha)
    x = np.concatenate([np.ones(n_weights), slack, margins + slack - 1 + size])
    y = np.concatenate([np.ones(n_weights), costs - alpha, alpha])
    for _ in range(max_iter):
        newton = _newton_system(A, x, y, cuts)
        dx, dy = newton(-x * y)
        length = _longest_step(x, y, dx, dy)
        centring = ((x + length * dx) @ (y + length * dy) / (x @ y)) ** 3
        dx, dy = newton(centring * (x @ y) / len(x) - x * y - dx * dy)
        length = 0.99 * _longest_step(x, y, dx, dy)
        x, y = x + length * dx, y + length * dy
        offer(x[:n_weights] + SMALLEST_WEIGHT)
        if best.objectives[-1] - _dual_objective(A, y[cuts[1] :]) <= _GAP * (1 + best.objectives[-1]):
            return Solution(best.point, best.objectives, True)
    return Solution(best.point, best.objectives, False)


def _margins(problem: WeightProblem) -> Array:
    """A row per triplet (i, p, n), whose product with w is D_in - D_ip."""
    roles = problem.roles
    bags, own, rival = np.nonzero((roles == POSITIVE)[:, :, None] & (roles == NEGATIVE)[:, None, :])
    classes = np.repeat(np.arange(roles.shape[1]), np.diff(problem.edges))
    return problem.table[bags] * ((classes == rival[:, None]).astype(float) - (classes == own[:, None]))


def _dual_objective(A: Array, alpha: Array) -> float:
    pull = alpha @ A
    w = np.maximum(1 + pull, SMALLEST_WEIGHT)
    return float(alpha.sum() + (w - 1) @ (w - 1) / 2 - w @ pull)


def _newton_system(A: Array, x: Array, y: Array, cuts: list[int]) -> Callable[[Array], tuple[Array, Array]]:
    """A function from the wanted change in x * y to the step, by one equation per triplet."""
    (above, slack, surplus), (bound, spare, alpha) = np.split(x, cuts), np.split(y, cuts)
    w = above + SMALLEST_WEIGHT
    gradient, shortfall = w - 1 - alpha @ A - bound, 1 + surplus - slack - A @ w
    freedom = above / (above + bound)
    rooted = A * np.sqrt(freedom)
    matrix = rooted @ rooted.T  # singular with duplicate bags, hence the 1e-13
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-13) + slack / spare + surplus / alpha)

    def step(change: Array) -> tuple[Array, Array]:
        for_w, for_slack, for_surplus = np.split(change, cuts)
        drift = freedom * (for_w / above - gradient)
        d_alpha = np.linalg.solve(matrix, shortfall - A @ drift - for_slack / spare + for_surplus / alpha)
        d_w = drift + freedom * (d_alpha @ A)
        d_slack, d_surplus = (for_slack + slack * d_alpha) / spare, (for_surplus - surplus * d_alpha) / alpha
        d_bound = (for_w - bound * d_w) / above
        return np.concatenate([d_w, d_slack, d_surplus]), np.concatenate([d_bound, -d_alpha, d_alpha])

    return step


def _longest_step(x: Array, y: Array, dx: Array, dy: Array) -> float:
    return 1 / float(max(1, (-dx / x).max(), (-dy / y).max()))
