"""ISD Eq. 8 and M3I Eq. 7 and 10 stated literally in cvxpy: for small problems, and as the oracle."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.solvers.margin_problems import NEGATIVE, POSITIVE, SMALLEST_WEIGHT, Solution, WeightProblem


def _solve(objective: Any, constraints: list[Any]) -> float:
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(solver=cp.CLARABEL)
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise InputError(f"cvxpy ended as {problem.status!r}. Scale the features, or use solver='fast'.")
    return float(problem.value)


def _margins(distances: Any, roles: Array, costs: Array) -> tuple[Any, list[Any]]:
    """The slack, summed at each bag's cost, and the constraints of M3I Eq. 6."""
    i, p, n = np.nonzero((roles == POSITIVE)[:, :, None] & (roles == NEGATIVE)[:, None, :])
    if not len(i):
        return 0, []
    slack = cp.Variable(len(i), nonneg=True)
    return costs[i] @ slack, [distances[i, n] - distances[i, p] >= 1 - slack]


def simplex_weights(projected: Array, offsets: Array) -> Array:
    """ISD Eq. 8. The bags' problems are independent, so their sum is solved at once."""
    s = cp.Variable(len(projected), nonneg=True)
    bags = [slice(start, stop) for start, stop in pairwise(offsets)]
    residuals = cp.hstack([projected[bag] @ s[bag] - 1 for bag in bags])
    _solve(cp.sum_squares(residuals), [cp.sum(s[bag]) == 1 for bag in bags])
    return np.maximum(np.asarray(s.value), 0)


def solve_metrics(
    differences: list[Array], roles: Array, C: float, *, diagonal: bool, bag_weights: Array | None = None
) -> Solution:
    """M3I Eq. 7. ``differences[k][i, j]`` is s_j less its neighbour in bag i, times its weight's root."""
    d = differences[0].shape[2]
    metrics = [
        cp.diag(cp.Variable(d, nonneg=True)) if diagonal else cp.Variable((d, d), PSD=True)
        for _ in differences
    ]
    outer = [np.einsum("ija,ijb->iab", rows, rows).reshape(len(roles), d * d) for rows in differences]
    distances = cp.vstack([G @ cp.vec(M, order="C") for G, M in zip(outer, metrics, strict=True)]).T
    costs = np.ones(len(roles)) if bag_weights is None else bag_weights
    slack, constraints = _margins(distances, roles, costs)
    value = _solve(
        cp.sum(cp.multiply((roles == POSITIVE) * costs[:, None], distances)) + C * slack, constraints
    )
    solved = np.array([M.value for M in metrics])
    if diagonal:
        return Solution(np.sqrt(np.maximum(np.diagonal(solved, axis1=1, axis2=2), 0)), [value], True, value)
    variances, axes = np.linalg.eigh(solved)
    return Solution(axes * np.sqrt(np.maximum(variances, 0))[:, None, :], [value], True, value)


def solve_weights(problem: WeightProblem, C: float) -> Solution:
    """M3I Eq. 10."""
    w = cp.Variable(problem.table.shape[1])
    columns = [
        problem.table[:, start:stop] @ w[start:stop] if stop > start else np.zeros(len(problem.table))
        for start, stop in pairwise(problem.edges)
    ]
    slack, constraints = _margins(cp.vstack(columns).T, problem.roles, problem.costs)
    value = _solve(cp.sum_squares(w - 1) / 2 + C * slack, [*constraints, w >= 0])
    return Solution(np.maximum(np.asarray(w.value), SMALLEST_WEIGHT), [value], True, value)
