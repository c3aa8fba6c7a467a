"""M3I's second stage: from training bags to Eq. 10, and from its solution to a class distance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from superbag.core.bags import Array
from superbag.core.resources import thread_map
from superbag.estimators.class_to_bag.class_distance import ClassDistance, saturate
from superbag.estimators.class_to_bag.margin_stages import NEWTON_STEPS, MarginStage, along_grid
from superbag.estimators.class_to_bag.stages import Learned
from superbag.solvers import interior_point
from superbag.solvers.margin_weights import WeightProblem
from superbag.solvers.triplets import Solution, triplets_per_bag

_BUDGET = 2e8  # multiply-adds that L-BFGS may spend by default, which make its time predictable
_FEWEST_STEPS, _MOST_STEPS, _CALIBRATED_STEPS = 40, 4000, 40
_FEW_TRIPLETS_TOL = 1e-6  # their last digits cost next to nothing


@dataclass(frozen=True, eq=False)
class WeightStage(MarginStage):
    """Eq. 10, with the metrics fixed."""

    def __call__(self, fitting: Array, start: ClassDistance, grid: list[float]) -> Iterator[Learned]:
        anchors = self._anchors(fitting, int(np.count_nonzero(start.weights)))
        problem = self._problem(start, anchors)
        if self.calibrated:
            return iter(self._calibrated(start, anchors, problem, grid))
        steps = int(np.clip(_BUDGET / max(problem.table.size, 1), _FEWEST_STEPS, _MOST_STEPS))
        is_whole = len(anchors) == fitting.sum()
        solutions = along_grid(
            grid, lambda C: self._judged(self._solve(problem, C, steps), is_whole=is_whole)
        )
        return (_weighted(start, solution.point, solution) for solution in solutions)

    def _solve(self, problem: WeightProblem, C: float, steps: int) -> Solution:
        if self.solver == "cvxpy":
            from superbag.solvers import convex

            return convex.solve_weights(problem, C)
        if not self.calibrated and interior_point.has_few_triplets(problem):
            tol = min(self.tol, _FEW_TRIPLETS_TOL)
            return interior_point.solve_weights(problem, C, self.max_iter or NEWTON_STEPS, tol)
        if self._aims_at_optimum():
            return interior_point.solve_weights(problem, C, self.max_iter or NEWTON_STEPS, self.tol)
        return problem.solve(C, self.max_iter or steps)

    def _problem(self, distance: ClassDistance, anchors: Array) -> WeightProblem:
        """The calibrated table has one more column per class, for its bias."""
        counts = (distance.weights > 0).sum(axis=0)
        edges = np.concatenate([[0], np.cumsum(counts + self.calibrated)])
        # Large tables are bound by memory traffic, which float32 halves.
        table = np.zeros((len(anchors), edges[-1]), np.float32 if len(anchors) * edges[-1] > 10**6 else float)
        elementary = distance.elementary_by_class(self.prototypes.train.bags[anchors])

        def fill(k: int) -> None:
            if distance.transforms is None:
                part = self.prototypes.distances_to(anchors, distance.members(k))
            else:
                part = elementary(k)
            table[:, edges[k] : edges[k] + counts[k]] = saturate(part, distance.width)

        thread_map(fill, range(len(counts)))
        if self.variant == "normalised":
            table /= np.repeat(counts, counts)
        roles = self._roles_and_factors(distance, anchors)[0]
        return WeightProblem(table, edges, roles, self.prototypes.train.weights[anchors])

    def _calibrated(
        self, start: ClassDistance, anchors: Array, problem: WeightProblem, grid: list[float]
    ) -> list[Learned]:
        """Solve on centred distances in units of their spread, so that C means the same on any data."""
        table, edges = problem.table, problem.edges
        counts = np.diff(edges) - 1
        is_weight = np.ones(edges[-1], dtype=bool)
        is_weight[edges[1:] - 1] = False
        classes, rows = np.nonzero(start.weights.T)
        groups = self.prototypes.train.groups.of
        column_groups = np.full(edges[-1], -1)
        column_groups[is_weight] = groups[self.prototypes.owners[rows]]
        # The instances of a bag's own group tell nothing about how a new bag would fare.
        own = groups[anchors, None] == column_groups
        table[own] = 0
        means = table.sum(axis=0) / np.maximum(len(table) - own.sum(axis=0), 1).astype(table.dtype)
        table -= means
        table[own] = 0
        spread = float(np.sqrt(np.einsum("ij,ij->i", table, table).mean() / edges[-1])) or 1.0
        table *= (1 / (spread * np.repeat(np.maximum(counts, 1), counts + 1))).astype(table.dtype)
        bias = 1 / np.sqrt(counts.mean())  # as long as the rest of a class's row
        table[:, ~is_weight] = bias
        triplets = triplets_per_bag(problem.roles).mean()
        learned = []
        for C in grid:
            solution = self._solve(problem, C * counts.mean() / np.sqrt(max(triplets, 1)), _CALIBRATED_STEPS)
            distance, attributes = _weighted(start, solution.point[is_weight], solution)
            baseline = np.bincount(classes, distance.weights[rows, classes] * means[is_weight], len(counts))
            biases = spread * bias * solution.point[~is_weight]
            learned.append((replace(distance, baseline=baseline - biases + biases.mean()), attributes))
        return learned


def _weighted(start: ClassDistance, point: Array, solution: Solution) -> Learned:
    classes, rows = np.nonzero(start.weights.T)
    factors = sparse.coo_array((point, (rows, classes)), shape=start.weights.shape)
    weights = np.zeros_like(start.weights)
    weights[rows, classes] = start.weights[rows, classes] * point
    return replace(start, weights=weights), {"weights": factors, "weight_solution": solution}
