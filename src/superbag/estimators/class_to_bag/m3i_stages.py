"""M3I's two learning stages: ``MetricStage`` for Eq. 7, and ``WeightStage`` for Eq. 10.

Each states its problem on the training bags, picks a solver, and turns the solution into a class distance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import GIB, thread_map
from superbag.distances import nearest_rows
from superbag.estimators.class_to_bag.class_distance import ClassDistance, saturate, transform_instances
from superbag.estimators.class_to_bag.stages import Learned
from superbag.estimators.prototypes import Prototypes
from superbag.solvers import interior_point
from superbag.solvers.margin_problems import (
    IGNORED,
    NEGATIVE,
    MetricProblem,
    Solution,
    WeightProblem,
    is_too_large_for_full_metrics,
    triplets_per_bag,
)
from superbag.solvers.moments import (
    DiagonalMoments,
    Moments,
    MomentsOfSome,
    NeighbourMoments,
    class_to_bag_moments,
)

_FEWEST_ANCHORS = 32  # bags whose margins count, whatever the memory budget

# Newton steps, which reach the optimum.
_NEWTON_STEPS = 100
# Past these, one step takes seconds. They count a bag's labels, and those times the classes.
_MOST_LABELS, _MOST_TRIPLETS = 4000, 200_000
_NEWTON_STEP_BUDGET = 1e11  # multiply-adds; past it "fast" takes L-BFGS
_FACTORINGS_PER_STEP = 10  # what a step spends on a class's d x d matrices, in products of two
_FEW_TRIPLETS_TOL = 1e-6  # their last digits cost next to nothing

# L-BFGS. It may spend so many multiply-adds by default, which makes its time predictable.
_METRIC_BUDGET, _WEIGHT_BUDGET = 3e9, 2e8
_FEWEST_METRIC_STEPS, _MOST_METRIC_STEPS, _CALIBRATED_METRIC_STEPS = 8, 1000, 6
_FEWEST_WEIGHT_STEPS, _MOST_WEIGHT_STEPS, _CALIBRATED_WEIGHT_STEPS = 40, 4000, 40
_NEIGHBOUR_COST = 50  # per feature: what finding a pair's neighbours adds to each step
_RIVALS = 6  # on a budget, a large problem compares each bag with about this many of its false classes

_MOST_FLOAT64_CELLS = 10**6  # a larger table of Eq. 10 is bound by memory traffic, which float32 halves

# (the metrics under which neighbours are found, or None for Euclidean ones; C) -> solution
_Round = Callable[[Array | None, float], Solution]


@dataclass(frozen=True, eq=False)
class _MarginStage:
    """What both stages share. The fields are the parameters of :class:`M3I`."""

    prototypes: Prototypes
    variant: str
    solver: str
    max_iter: int | None
    tol: float
    memory_budget: float

    @property
    def calibrated(self) -> bool:
        return self.variant == "calibrated"

    def _aims_at_optimum(self, *, is_affordable: bool = True) -> bool:
        """The same for the inner folds as for all bags, so that they choose C for the solver that is used."""
        Y = self.prototypes.train.Y
        is_small = Y.sum() <= _MOST_LABELS and Y.sum() * Y.shape[1] <= _MOST_TRIPLETS and is_affordable
        return not self.calibrated and (self.solver == "exact" or (self.solver == "fast" and is_small))

    def _anchors(self, fitting: Array, floats_per_bag: float) -> Array:
        """The bags whose margins count: all that are fitted, or as many as the budget holds."""
        rows = np.flatnonzero(fitting)
        affordable = int(self.memory_budget * GIB / (4 * max(floats_per_bag, 1)))
        return rows[sample(len(rows), max(_FEWEST_ANCHORS, affordable))]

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
        return roles, np.ones(counts.shape) if self.variant == "paper" else 1 / np.maximum(counts, 1)

    def _with_convergence(self, solution: Solution, *, is_whole: bool) -> Solution:
        """A bound says nothing of the printed problem if some of its margins were left out."""
        if self.calibrated:
            return solution
        return (solution if is_whole else solution._replace(bound=0.0)).with_convergence(self.tol)


def along_grid(grid: list[float], solve: Callable[[float], Solution]) -> list[Solution]:
    """A solution for each C. An optimum that needs no slack is also the optimum at any higher C."""
    solutions: dict[float, Solution] = {}
    for C in sorted(grid):
        settled = [each for each in solutions.values() if each.converged and not each.needs_slack]
        solutions[C] = settled[0] if settled else solve(C)
    return [solutions[C] for C in grid]


class _Margins(NamedTuple):
    """Eq. 7 but for the neighbours and C. A bag's ``factors`` multiply its sums over the super-bags."""

    distance: ClassDistance
    bags: Bags
    roles: Array
    factors: Array
    weights: Array
    diagonal: bool
    search_type: type  # in which neighbours are found: at the optimum the bags' own, as in prediction


@dataclass(frozen=True, eq=False)
class MetricStage(_MarginStage):
    """Eq. 7, with all weights at their prior."""

    metric: str
    n_rounds: int

    def __call__(self, fitting: Array, start: ClassDistance, grid: list[float]) -> Iterator[Learned]:
        bags = self.prototypes.train.bags
        n_classes, d = start.weights.shape[1], bags.n_features
        diagonal = self.metric == "diagonal" or (
            self.metric == "auto" and is_too_large_for_full_metrics(n_classes, d, self.memory_budget)
        )
        factorings = 0 if diagonal else _FACTORINGS_PER_STEP
        newton_work = n_classes * d**2 * (len(bags.instances) + factorings * d)
        is_exact = self._aims_at_optimum(is_affordable=newton_work <= _NEWTON_STEP_BUDGET)
        # The cost of one L-BFGS step for each (bag, class) pair, in multiply-adds and in floats held.
        cost, floats = (d, d) if diagonal else (2 * bags.sizes.mean() * d * d, 2 * bags.sizes.mean() * d)
        is_large = fitting.sum() * n_classes * max(cost, _NEIGHBOUR_COST * d) > _METRIC_BUDGET
        share = min(1, _RIVALS / n_classes) if is_large and not is_exact else 1
        anchors = self._anchors(fitting, 1.5 * share * n_classes * floats)
        roles, factors = self._roles_and_factors(start, anchors)
        roles[(roles == NEGATIVE) & (np.random.default_rng(0).random(roles.shape) >= share)] = IGNORED
        # On centred data of unit size nothing cancels or overflows, so L-BFGS can have the speed of float32.
        dtype = np.float64 if is_exact else np.float32
        centre = start.instances.mean(axis=0)
        unit = float(np.sqrt(start.instances.var(axis=0).sum())) or 1.0
        anchored = bags[anchors]
        margins = _Margins(
            replace(start, instances=((start.instances - centre) / unit).astype(dtype)),
            anchored.with_instances(((anchored.instances - centre) / unit).astype(dtype)),
            roles,
            factors,
            self.prototypes.train.weights[anchors],
            diagonal,
            bags.instances.dtype.type if is_exact else np.float32,
        )
        if self.solver == "cvxpy":
            solve_round = _by_cvxpy(margins)
        elif is_exact:
            solve_round = _by_newton_steps(margins, self.max_iter or _NEWTON_STEPS, self.tol)
        else:
            work = (roles != IGNORED).sum() * cost + (0 if diagonal else 2 * n_classes * d**3)
            affordable = int(np.clip(_METRIC_BUDGET / work, _FEWEST_METRIC_STEPS, _MOST_METRIC_STEPS))
            solve_round = _by_lbfgs(
                margins, self.max_iter or (_CALIBRATED_METRIC_STEPS if self.calibrated else affordable)
            )

        def solve(C: float) -> Solution:
            rounds = [solve_round(None, C / share)]  # a sampled rival stands for those left out
            while len(rounds) < self.n_rounds:
                rounds.append(solve_round(rounds[-1].point, C / share))
            last = rounds[-1]._replace(needs_slack=any(each.needs_slack for each in rounds))
            return self._with_convergence(last, is_whole=share == 1 and len(anchors) == fitting.sum())

        # Solved eagerly, so that one fold's moments live at a time.
        solutions = along_grid(grid, solve)
        return iter([(replace(start, transforms=s.point / unit), {"metric_solution": s}) for s in solutions])


def _neighbours(margins: _Margins, transforms: Array | None, k: int, bags: Bags) -> tuple[Array, Array]:
    """Super-bag k, and the row of each of its instances' neighbour in each bag."""
    probes = margins.distance.instances[margins.distance.members(k)]
    moved: list[Array] = [
        points.astype(margins.search_type, copy=False) for points in (probes, bags.instances)
    ]
    if transforms is not None:
        moved = [transform_instances(points, transforms[k]) for points in moved]
    return probes, nearest_rows(moved[0], bags.with_instances(moved[1]))[1]


def _moments(margins: _Margins, transforms: Array | None, k: int, rows: Array) -> NeighbourMoments:
    bags = margins.bags if len(rows) == len(margins.bags) else margins.bags[rows]
    probes, neighbours = _neighbours(margins, transforms, k, bags)
    return class_to_bag_moments(probes, bags, neighbours, margins.factors[rows, k])


def _by_newton_steps(margins: _Margins, max_iter: int, tol: float) -> _Round:
    every_bag, classes = np.arange(len(margins.bags)), range(margins.roles.shape[1])
    contested = None  # by the last solution: much the same triplets matter in every round and at every C

    def solve(transforms: Array | None, C: float) -> Solution:
        nonlocal contested
        solution = interior_point.solve_metrics(
            thread_map(lambda k: _moments(margins, transforms, k, every_bag), classes),
            margins.roles,
            margins.weights,
            C,
            diagonal=margins.diagonal,
            max_iter=max_iter,
            tol=tol,
            contested=contested,
        )
        contested = solution.contested
        return solution

    return solve


def _by_lbfgs(margins: _Margins, max_iter: int) -> _Round:
    n_classes, d = margins.roles.shape[1], margins.bags.n_features

    def moments_of_counted_bags(transforms: Array | None, k: int) -> Moments:
        counted = margins.roles[:, k] != IGNORED
        rows = np.flatnonzero(counted) if counted.any() else np.array([0])
        full = _moments(margins, transforms, k, rows)
        return MomentsOfSome(DiagonalMoments.of(full) if margins.diagonal else full, rows, len(margins.bags))

    def problem_under(transforms: Array | None) -> MetricProblem:
        per_class = thread_map(lambda k: moments_of_counted_bags(transforms, k), range(n_classes))
        return MetricProblem(per_class, margins.roles, margins.weights)

    euclidean = problem_under(None)
    identity = np.ones((n_classes, d)) if margins.diagonal else np.tile(np.eye(d), (n_classes, 1, 1))
    first_guess = euclidean.at_margin_scale(identity.astype(np.float32))

    def solve(transforms: Array | None, C: float) -> Solution:
        if transforms is None:
            return euclidean.solve(first_guess, C, max_iter)
        return problem_under(transforms).solve(transforms, C, max_iter)

    return solve


def _by_cvxpy(margins: _Margins) -> _Round:
    from superbag.solvers import convex

    def differences(transforms: Array | None, k: int) -> Array:
        probes, rows = _neighbours(margins, transforms, k, margins.bags)
        return (probes - margins.bags.instances[rows]) * np.sqrt(margins.factors[:, k, None, None])

    def solve(transforms: Array | None, C: float) -> Solution:
        per_class = [differences(transforms, k) for k in range(margins.roles.shape[1])]
        return convex.solve_metrics(
            per_class, margins.roles, C, diagonal=margins.diagonal, bag_weights=margins.weights
        )

    return solve


@dataclass(frozen=True, eq=False)
class WeightStage(_MarginStage):
    """Eq. 10, with the metrics fixed."""

    def __call__(self, fitting: Array, start: ClassDistance, grid: list[float]) -> Iterator[Learned]:
        anchors = self._anchors(fitting, int(np.count_nonzero(start.weights)))
        problem = self._problem(start, anchors)
        if self.calibrated:
            return iter(self._calibrated(start, anchors, problem, grid))
        steps = int(
            np.clip(_WEIGHT_BUDGET / max(problem.table.size, 1), _FEWEST_WEIGHT_STEPS, _MOST_WEIGHT_STEPS)
        )
        is_whole = len(anchors) == fitting.sum()
        solutions = along_grid(
            grid, lambda C: self._with_convergence(self._solve(problem, C, steps), is_whole=is_whole)
        )
        return (_weighted(start, solution.point, solution) for solution in solutions)

    def _solve(self, problem: WeightProblem, C: float, steps: int) -> Solution:
        if self.solver == "cvxpy":
            from superbag.solvers import convex

            return convex.solve_weights(problem, C)
        if not self.calibrated and interior_point.has_few_triplets(problem):
            tol = min(self.tol, _FEW_TRIPLETS_TOL)
            return interior_point.solve_weights(problem, C, self.max_iter or _NEWTON_STEPS, tol)
        if self._aims_at_optimum():
            return interior_point.solve_weights(problem, C, self.max_iter or _NEWTON_STEPS, self.tol)
        return problem.solve(C, self.max_iter or steps)

    def _problem(self, distance: ClassDistance, anchors: Array) -> WeightProblem:
        """The calibrated table has one more column per class, for its bias."""
        counts = (distance.weights > 0).sum(axis=0)
        edges = np.concatenate([[0], np.cumsum(counts + self.calibrated)])
        is_large = len(anchors) * edges[-1] > _MOST_FLOAT64_CELLS
        table = np.zeros((len(anchors), edges[-1]), np.float32 if is_large else float)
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
            solution = self._solve(
                problem, C * counts.mean() / np.sqrt(max(triplets, 1)), _CALIBRATED_WEIGHT_STEPS
            )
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
