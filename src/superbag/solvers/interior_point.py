"""M3I Eq. 7 and Eq. 10 solved to a proven gap, by an interior-point method on a working set of triplets.

The paper's distances are sums, often 100,000 times the margin of 1. That stalls L-BFGS far from the optimum,
while Newton steps are indifferent to scale.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from superbag.core.bags import Array
from superbag.core.resources import own_threads, thread_count, thread_map
from superbag.solvers.class_blocks import Block, DiagonalBlock, MetricBlock, WeightBlock
from superbag.solvers.margin_weights import SMALLEST_WEIGHT, WeightProblem
from superbag.solvers.moments import NeighbourMoments
from superbag.solvers.newton_step import NewtonStep, total_products
from superbag.solvers.triplets import POSITIVE, Solution, triplets_per_bag
from superbag.solvers.working_set import WorkingSet

_FEW_TRIPLETS_WORK = 1e9  # multiply-adds of a step on all triplets
_EXACT, _ROUGH = 1e-7, 0.01  # gaps
_FINEST_IN_FLOAT32 = 1e-3  # gap
_AIM_IN_FLOAT32 = 0.98  # of the wanted gap, which leaves room for the rounding of the objective
# The first product of each variable and its multiplier, over C. From a small one, the multipliers of the
# missed margins take many steps to grow to C, unless those margins are known from the start.
_FIRST_WEIGHT_PRODUCT, _FIRST_METRIC_PRODUCT, _FIRST_INFORMED_PRODUCT = 10.0, 4.0, 0.5
# A step leaves this share of the products while the share _MANY_NEW of the working triplets is new.
_CENTRING_WHEN_NEW, _MANY_NEW = 0.1, 0.05
# Sums of the products, in units of the wanted gap.
_LOOKING_AHEAD = 50.0  # below it, a triplet comes in one step before its margin would be crossed
_EXPECTING = 15.0  # above it, the triplets that a like problem contested stay
_SETTLING = 3.0  # below it no triplet leaves, since each that does disturbs the dual bound
_NEAR_THE_END = 1.2  # below it, that bound is computed
_LOW_ENOUGH = 0.5  # they are not driven below it
_STEEPEST_FALL, _STEEPEST_RISE = 0.3, 1.5  # factors by which a distance is expected to change in a step
_SURELY_FEASIBLE = 0.999  # of a class's largest feasible share of the multipliers
# From these on, arithmetic outweighs the interpreter: features of Eq. 7, and cells in the table of Eq. 10.
_MANY_FEATURES, _MANY_CELLS = 128, 2_000_000


def has_few_triplets(problem: WeightProblem) -> bool:
    count = float(triplets_per_bag(problem.roles).sum())
    return count**2 * (count + problem.table.shape[1]) <= _FEW_TRIPLETS_WORK


def solve_weights(problem: WeightProblem, C: float, max_iter: int, tol: float = _EXACT) -> Solution:
    """Eq. 10, until the dual bound is within the share ``tol`` of the objective."""
    tables = np.split(problem.table, problem.edges[1:-1], axis=1)
    blocks = [WeightBlock(np.ascontiguousarray(table), _FIRST_WEIGHT_PRODUCT * C) for table in tables]

    def join(weights: list[Array]) -> Array:
        return np.maximum(np.concatenate(weights), SMALLEST_WEIGHT)

    is_large = problem.table.size >= _MANY_CELLS
    with _threads(is_large):
        working = WorkingSet(problem.roles, C * problem.costs, is_large=is_large)
        return _minimise(blocks, working, join, max_iter, tol)


def solve_metrics(
    moments: Sequence[NeighbourMoments],
    roles: Array,
    bag_weights: Array,
    C: float,
    *,
    diagonal: bool,
    max_iter: int,
    tol: float,
    contested: Array | None = None,
) -> Solution:
    """Eq. 7, from each class's moments in float64. The point holds each L_k, where M_k = L_k L_k'.

    ``contested`` is that of a solution on the same bags, with other neighbours or another C.
    """
    owns, costs = (roles == POSITIVE).T * bag_weights, C * bag_weights
    product = C * (_FIRST_METRIC_PRODUCT if contested is None else _FIRST_INFORMED_PRODUCT)
    classes, d = range(len(moments)), moments[0].bags.n_features
    is_large = d >= _MANY_FEATURES

    def solve_full(dtype: type, aim: float) -> Solution:
        blocks = thread_map(lambda k: MetricBlock(moments[k], owns[k], product, dtype), classes)
        working = WorkingSet(roles, costs, is_large=is_large)

        def join(points: list[Array]) -> Array:
            return np.stack([blocks[k].in_features(points[k]) for k in classes])

        solution = _minimise(blocks, working, join, max_iter, aim, contested)
        return _confirmed(solution, blocks, working).judged(tol)

    with _threads(is_large):
        if diagonal:
            blocks = [DiagonalBlock(moments[k], owns[k], product) for k in classes]
            working = WorkingSet(roles, costs, is_large=is_large)
            return _minimise(blocks, working, np.stack, max_iter, tol, contested)
        # With more bags than a metric has entries, the Newton system is too near singular for float32.
        if tol < _FINEST_IN_FLOAT32 or len(roles) > d * (d + 1) / 2:
            return solve_full(np.float64, tol)
        in_float32 = solve_full(np.float32, _AIM_IN_FLOAT32 * tol)
        if in_float32.converged:
            return in_float32
        return min(in_float32, solve_full(np.float64, tol), key=lambda solution: solution.gap)


def _threads(is_large: bool) -> AbstractContextManager[None]:
    """The classes share the threads, and BLAS gets one, so that the rounding is the same with any number."""
    return own_threads(thread_count() if is_large else 1)


def _confirmed(solution: Solution, blocks: Sequence[MetricBlock], working: WorkingSet) -> Solution:
    """With its last objective computed anew, in float64."""
    evaluated = thread_map(lambda k: blocks[k].evaluate(solution.point[k]), range(len(blocks)))
    penalties, distances = zip(*evaluated, strict=True)
    slack = working.cost_of_slack(working.excesses(np.column_stack(distances)))
    objective = sum(penalties) + slack
    earlier = [max(each, objective) for each in solution.objectives[:-1]]
    return solution._replace(objectives=[*earlier, objective], needs_slack=slack > 0)


def _minimise(
    blocks: Sequence[Block],
    working: WorkingSet,
    join: Callable[..., Array],
    max_iter: int,
    tol: float,
    contested: Array | None = None,
) -> Solution:
    objectives: list[float] = []
    bound, leverages, earlier = 0.0, np.empty(0), None
    # Rounding can end the steps early. The gap then tells how good the best point is.
    with suppress(np.linalg.LinAlgError):
        for steps_left in reversed(range(max_iter + 1)):
            distances = np.column_stack(thread_map(lambda block: block.distances(), blocks))
            excesses = working.excesses(distances)
            slack = working.cost_of_slack(excesses)
            objective = sum(block.penalty() for block in blocks) + slack
            if not objectives or objective < objectives[-1]:
                points, lowest, needs_slack = [block.point() for block in blocks], objective, slack > 0
            objectives.append(lowest)
            total, count = total_products(blocks, working)
            wanted_gap = max(tol, _ROUGH) * lowest
            if total < _NEAR_THE_END * wanted_gap or not steps_left:
                bound = max(bound, _dual_bound(blocks, working, (1 - tol) * lowest))
            if lowest - bound <= tol * lowest or not steps_left:
                break
            if earlier is None and contested is not None:
                working.begin_with(contested, excesses, _mean_product(blocks, working))
            elif total > _SETTLING * wanted_gap:
                working.release(excesses, leverages, keep_expected=total > _EXPECTING * wanted_gap)
            looks_ahead = total < _LOOKING_AHEAD * wanted_gap
            ahead = working.excesses(_extrapolated(earlier, distances)) if looks_ahead else excesses
            n_new, earlier = working.admit(excesses, ahead, _mean_product(blocks, working)), distances
            total, count = total_products(blocks, working)
            if not count:  # the bags are all alike, and every triplet is settled
                continue
            newton = NewtonStep(blocks, working, excesses)
            for_the_new = _CENTRING_WHEN_NEW * min(1, n_new / (_MANY_NEW * max(len(working), 1)))
            for_the_gap = _LOW_ENOUGH * tol * lowest / total
            newton.take(min(1, max(for_the_new, for_the_gap)))
            leverages = newton.system.leverages
    return Solution(join(points), objectives, False, bound, needs_slack, working.contested(excesses)).judged(
        tol
    )


def _mean_product(blocks: Sequence[Block], working: WorkingSet) -> float:
    total, count = total_products(blocks, working)
    return total / count if count else 1.0


def _extrapolated(earlier: Array | None, distances: Array) -> Array:
    """Where another step like the last would take the distances."""
    if earlier is None:
        return distances
    factors = np.divide(distances, earlier, out=np.ones_like(distances), where=earlier > 0)
    return distances * np.clip(factors, _STEEPEST_FALL, _STEEPEST_RISE)


def _dual_bound(blocks: Sequence[Block], working: WorkingSet, enough: float) -> float:
    """No point has a lower objective, whichever triplets are being worked on.

    Scaling all multipliers down makes them feasible. That costs dearly for the sake of a class that adds
    little to the objective, so a bound short of ``enough`` is tried again with only its own scaled down.
    """
    multipliers = working.multipliers()
    bound, shares = _bound_from(blocks, working, multipliers)
    by_class = multipliers * np.where(shares < 1, _SURELY_FEASIBLE * shares, 1)
    if shares.min() < 1 and bound < enough <= by_class.sum():
        return max(bound, _bound_from(blocks, working, by_class)[0])
    return bound


def _bound_from(blocks: Sequence[Block], working: WorkingSet, multipliers: Array) -> tuple[float, Array]:
    """The bound, and the share of ``multipliers`` that each class allows."""
    pulls = working.pulls(multipliers)
    floors = thread_map(lambda k: blocks[k].floor(pulls[k]), range(len(blocks)))
    shares = np.array([floor.share for floor in floors])
    return float(shares.min() * multipliers.sum() + sum(floor.value for floor in floors)), shares
