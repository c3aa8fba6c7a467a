"""M3I's two learning stages: they turn training bags into Eq. 7 and Eq. 10, and solutions into distances."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import GIB, thread_map
from superbag.distances import nearest_rows
from superbag.estimators.class_to_bag.class_distance import ClassDistance, saturate
from superbag.estimators.class_to_bag.stages import Learned
from superbag.estimators.prototypes import Prototypes
from superbag.solvers import interior_point
from superbag.solvers.margin_metric import MetricProblem, is_too_large_for_full_metrics
from superbag.solvers.margin_weights import WeightProblem
from superbag.solvers.moments import DiagonalMoments, Moments, MomentsOfSome, class_to_bag_moments
from superbag.solvers.triplets import IGNORED, NEGATIVE, Solution, triplets_per_bag

# Multiply-adds that a solver may spend by default. They make run time predictable on any data.
_METRIC_WORK, _WEIGHT_WORK = 3e9, 2e8
_NEIGHBOUR_COST = 50  # per feature: what finding a pair's neighbours adds to each step
_RIVALS = 6  # a large problem compares each bag with about this many of its false classes
_CALIBRATED_METRIC_STEPS = 6
_CALIBRATED_WEIGHT_STEPS = 40
_NEWTON_STEPS = 100


@dataclass(frozen=True, eq=False)
class _MarginStage:
    prototypes: Prototypes
    calibrated: bool
    solver: str
    max_iter: int | None
    memory_budget: float

    def _anchors(self, fitting: Array, floats_per_bag: float) -> Array:
        """The bags whose margins count: all that are fitted, or as many as the budget holds."""
        rows = np.flatnonzero(fitting)
        return rows[sample(len(rows), max(32, int(self.memory_budget * GIB / (4 * max(floats_per_bag, 1)))))]

    def _roles_and_factors(self, distance: ClassDistance, anchors: Array) -> tuple[Array, Array]:
        """Each class's role for each anchor, and what its sum over the super-bag is multiplied by.

        A bag's own instances add 0 to the sum, so leaving them out changes only the divisor.
        """
        members = distance.weights > 0
        counts = np.tile(members.sum(axis=0), (len(self.prototypes.train.bags), 1))
        if self.calibrated:
            np.subtract.at(counts, self.prototypes.owners, members)
        counts = counts[anchors]
        roles = np.where(counts > 0, self.prototypes.train.Y[anchors], IGNORED).astype(np.int8)
        return roles, 1 / np.maximum(counts, 1) if self.calibrated else np.ones(counts.shape)


@dataclass(frozen=True, eq=False)
class MetricStage(_MarginStage):
    """Eq. 7, with all weights at their prior."""

    metric: str
    n_rounds: int

    def __call__(self, fitting: Array, start: ClassDistance, grid: list[float]) -> Iterator[Learned]:
        # Solved eagerly, so that one fold's moments live at a time.
        return iter(self._solve_all(fitting, start, grid))

    def _solve_all(self, fitting: Array, start: ClassDistance, grid: list[float]) -> list[Learned]:
        bags = self.prototypes.train.bags
        n_classes, d = start.weights.shape[1], bags.n_features
        diagonal = self.metric == "diagonal" or (
            self.metric == "auto" and is_too_large_for_full_metrics(n_classes, d, self.memory_budget)
        )
        # The cost of one step for each (bag, class) pair, in multiply-adds and in floats held.
        cost, floats = (d, d) if diagonal else (2 * bags.sizes.mean() * d * d, 2 * bags.sizes.mean() * d)
        is_large = fitting.sum() * n_classes * max(cost, _NEIGHBOUR_COST * d) > _METRIC_WORK
        share = min(1, _RIVALS / n_classes) if is_large else 1
        anchors = self._anchors(fitting, 1.5 * share * n_classes * floats)
        roles, factors = self._roles_and_factors(start, anchors)
        roles[(roles == NEGATIVE) & (np.random.default_rng(0).random(roles.shape) >= share)] = IGNORED
        identity = np.ones((n_classes, d)) if diagonal else np.tile(np.eye(d), (n_classes, 1, 1))
        # float32 for speed, on centred data of unit size so that nothing cancels or overflows.
        centre = start.instances.mean(axis=0)
        unit = float(np.sqrt(start.instances.var(axis=0).sum())) or 1.0
        small = replace(start, instances=((start.instances - centre) / unit).astype(np.float32))
        anchored, weights = bags[anchors], self.prototypes.train.weights[anchors]
        anchored = anchored.with_instances(((anchored.instances - centre) / unit).astype(np.float32))
        work = (roles != IGNORED).sum() * cost + (0 if diagonal else 2 * n_classes * d**3)
        steps = _CALIBRATED_METRIC_STEPS if self.calibrated else int(np.clip(_METRIC_WORK / work, 8, 1000))

        def problem_under(transforms: Array | None) -> MetricProblem:
            distance = replace(small, transforms=transforms)
            per_class = thread_map(
                lambda k: _moments(distance, k, anchored, roles[:, k] != IGNORED, factors[:, k], diagonal),
                range(n_classes),
            )
            return MetricProblem(per_class, roles, weights)

        def solve(transforms: Array | None, C: float) -> Solution:
            if self.solver == "cvxpy":
                return _solve_literally(
                    replace(small, transforms=transforms), anchored, roles, factors, weights, C, diagonal
                )
            if transforms is None:
                return euclidean.solve(
                    euclidean.at_margin_scale(identity.astype(np.float32)), C, self.max_iter or steps
                )
            return problem_under(transforms).solve(transforms, C, self.max_iter or steps)

        euclidean = problem_under(None)
        learned = []
        for C in grid:
            solution = solve(None, C / share)  # a sampled rival stands for those left out
            for _ in range(self.n_rounds - 1):
                solution = solve(solution.point, C / share)
            learned.append((replace(start, transforms=solution.point / unit), {"metric_solution": solution}))
        return learned


def _neighbours(distance: ClassDistance, k: int, bags: Bags) -> tuple[Array, Array]:
    return distance.instances[distance.members(k)], nearest_rows(*distance.in_class_space(k, bags))[1]


def _moments(
    distance: ClassDistance, k: int, bags: Bags, counted: Array, factors: Array, diagonal: bool
) -> Moments:
    rows = np.flatnonzero(counted) if counted.any() else np.array([0])
    some = bags if len(rows) == len(bags) else bags[rows]
    probes, neighbours = _neighbours(distance, k, some)
    full = class_to_bag_moments(probes, some, neighbours, factors[rows])
    return MomentsOfSome(DiagonalMoments.of(full) if diagonal else full, rows, len(bags))


def _solve_literally(
    distance: ClassDistance,
    bags: Bags,
    roles: Array,
    factors: Array,
    weights: Array,
    C: float,
    diagonal: bool,
) -> Solution:
    from superbag.solvers import convex

    pairs = [_neighbours(distance, k, bags) for k in range(roles.shape[1])]
    differences = [
        (probes - bags.instances[rows]) * np.sqrt(factor)[:, None, None]
        for (probes, rows), factor in zip(pairs, factors.T, strict=True)
    ]
    return convex.solve_metrics(differences, roles, C, diagonal=diagonal, bag_weights=weights)


@dataclass(frozen=True, eq=False)
class WeightStage(_MarginStage):
    """Eq. 10, with the metrics fixed."""

    def __call__(self, fitting: Array, start: ClassDistance, grid: list[float]) -> Iterator[Learned]:
        anchors = self._anchors(fitting, int(np.count_nonzero(start.weights)))
        problem = self._problem(start, anchors)
        if self.calibrated:
            return iter(self._calibrated(start, anchors, problem, grid))
        steps = int(np.clip(_WEIGHT_WORK / max(problem.table.size, 1), 40, 4000))
        solutions = [self._solve(problem, C, steps) for C in grid]
        return (_weighted(start, solution.point, solution) for solution in solutions)

    def _solve(self, problem: WeightProblem, C: float, steps: int) -> Solution:
        if self.solver == "cvxpy":
            from superbag.solvers import convex

            return convex.solve_weights(problem, C)
        if not self.calibrated and interior_point.has_few_triplets(problem):
            return interior_point.solve_weights(problem, C, self.max_iter or _NEWTON_STEPS)
        return problem.solve(C, self.max_iter or steps)

    def _problem(self, distance: ClassDistance, anchors: Array) -> WeightProblem:
        """The calibrated table has one more column per class, for its bias."""
        counts = (distance.weights > 0).sum(axis=0)
        edges = np.concatenate([[0], np.cumsum(counts + self.calibrated)])
        # Large tables are bound by memory traffic, which float32 halves.
        table = np.zeros((len(anchors), edges[-1]), np.float32 if len(anchors) * edges[-1] > 10**6 else float)
        anchored = self.prototypes.train.bags[anchors]

        def fill(k: int) -> None:
            if distance.transforms is None:
                part = self.prototypes.table[anchors[:, None], distance.members(k)]
            else:
                part = distance.elementary(k, anchored)
            table[:, edges[k] : edges[k] + counts[k]] = saturate(part, distance.width)

        thread_map(fill, range(len(counts)))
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
            solution = self._solve(
                problem, C * counts.mean() / np.sqrt(max(triplets, 1)), _CALIBRATED_WEIGHT_STEPS
            )
            distance, attributes = _weighted(start, solution.point[is_weight], solution)
            baseline = np.bincount(classes, distance.weights[rows, classes] * means[is_weight], len(counts))
            biases = spread * bias * solution.point[~is_weight]
            learned.append((replace(distance, baseline=baseline - biases + biases.mean()), attributes))
        return learned


def _weighted(start: ClassDistance, point: Array, solution: Solution) -> Learned:
    weights = np.zeros_like(start.weights)
    weights.T[start.weights.T > 0] = point
    return replace(start, weights=start.weights * weights), {"weights": weights, "weight_solution": solution}
