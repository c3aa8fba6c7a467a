"""M3I's first stage: from training bags to Eq. 7, and from its solution to a class distance."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.resources import thread_map
from superbag.distances import nearest_rows
from superbag.estimators.class_to_bag.class_distance import ClassDistance, transform_instances
from superbag.estimators.class_to_bag.margin_stages import NEWTON_STEPS, MarginStage, along_grid
from superbag.estimators.class_to_bag.stages import Learned
from superbag.solvers import interior_point
from superbag.solvers.margin_metric import MetricProblem, is_too_large_for_full_metrics
from superbag.solvers.moments import (
    DiagonalMoments,
    Moments,
    MomentsOfSome,
    NeighbourMoments,
    class_to_bag_moments,
)
from superbag.solvers.triplets import IGNORED, NEGATIVE, Solution

_BUDGET = 3e9  # multiply-adds that L-BFGS may spend by default, which make its time predictable
_FEWEST_STEPS, _MOST_STEPS, _CALIBRATED_STEPS = 8, 1000, 6
_NEIGHBOUR_COST = 50  # per feature: what finding a pair's neighbours adds to each step
_RIVALS = 6  # on a budget, a large problem compares each bag with about this many of its false classes
_NEWTON_STEP_BUDGET = 1e11  # multiply-adds; past it "fast" takes L-BFGS
_FACTORINGS_PER_STEP = 10  # what a Newton step spends on a class's d x d matrices, in products of two

# (the metrics under which neighbours are found, or None for Euclidean ones; C) -> solution
_Round = Callable[[Array | None, float], Solution]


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
class MetricStage(MarginStage):
    """Eq. 7, with all weights at their prior."""

    metric: str
    n_rounds: int

    def __call__(self, fitting: Array, start: ClassDistance, grid: list[float]) -> Iterator[Learned]:
        bags = self.prototypes.train.bags
        n_classes, d = start.weights.shape[1], bags.n_features
        diagonal = self.metric == "diagonal" or (
            self.metric == "auto" and is_too_large_for_full_metrics(n_classes, d, self.memory_budget)
        )
        newton_work = n_classes * d**2 * (len(bags.instances) + _FACTORINGS_PER_STEP * d * (not diagonal))
        is_exact = self._aims_at_optimum(is_affordable=newton_work <= _NEWTON_STEP_BUDGET)
        # The cost of one L-BFGS step for each (bag, class) pair, in multiply-adds and in floats held.
        cost, floats = (d, d) if diagonal else (2 * bags.sizes.mean() * d * d, 2 * bags.sizes.mean() * d)
        is_large = fitting.sum() * n_classes * max(cost, _NEIGHBOUR_COST * d) > _BUDGET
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
            solve_round = _by_newton_steps(margins, self.max_iter or NEWTON_STEPS, self.tol)
        else:
            work = (roles != IGNORED).sum() * cost + (0 if diagonal else 2 * n_classes * d**3)
            affordable = int(np.clip(_BUDGET / work, _FEWEST_STEPS, _MOST_STEPS))
            solve_round = _by_lbfgs(
                margins, self.max_iter or (_CALIBRATED_STEPS if self.calibrated else affordable)
            )

        def solve(C: float) -> Solution:
            rounds = [solve_round(None, C / share)]  # a sampled rival stands for those left out
            while len(rounds) < self.n_rounds:
                rounds.append(solve_round(rounds[-1].point, C / share))
            last = rounds[-1]._replace(needs_slack=any(each.needs_slack for each in rounds))
            return self._judged(last, is_whole=share == 1 and len(anchors) == fitting.sum())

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
