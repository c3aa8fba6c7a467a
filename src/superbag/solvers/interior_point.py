"""M3I Eq. 7 and Eq. 10 solved to a proven gap, by an interior-point method on a working set of triplets.

The paper's distances are sums, often 100,000 times the margin of 1. That stalls L-BFGS far from the optimum,
while Newton steps are indifferent to scale.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from superbag.core.bags import Array
from superbag.core.resources import single_threaded_blas
from superbag.solvers.class_blocks import Block, DiagonalBlock, MetricBlock, WeightBlock
from superbag.solvers.margin_weights import SMALLEST_WEIGHT, WeightProblem
from superbag.solvers.moments import FullMoments
from superbag.solvers.newton_step import NewtonStep, total_products
from superbag.solvers.triplets import POSITIVE, Solution, triplets_per_bag
from superbag.solvers.working_set import WorkingSet

_FEW_TRIPLETS_WORK = 1e9  # multiply-adds of a step on all triplets
_EXACT, _ROUGH = 1e-7, 0.01  # gaps
# The first product of each variable and its multiplier, over C. From a small one, the multipliers of the
# missed margins take many steps to grow to C.
_FIRST_WEIGHT_PRODUCT, _FIRST_METRIC_PRODUCT = 100.0, 10.0
# A step leaves this share of the products while the share _MANY_NEW of the working triplets is new.
_CENTRING_WHEN_NEW, _MANY_NEW = 0.2, 0.05
# Sums of the products, in units of the wanted gap. Below the first no triplet leaves, since each that does
# disturbs the dual bound. Below the second that bound is computed. Below the third they are not driven.
_SETTLING, _NEAR_THE_END, _LOW_ENOUGH = 3.0, 2.0, 0.3


def has_few_triplets(problem: WeightProblem) -> bool:
    count = float(triplets_per_bag(problem.roles).sum())
    return count**2 * (count + problem.table.shape[1]) <= _FEW_TRIPLETS_WORK


def solve_weights(problem: WeightProblem, C: float, max_iter: int, tol: float = _EXACT) -> Solution:
    """Eq. 10, until the dual bound is within the share ``tol`` of the objective."""
    tables = np.split(problem.table, problem.edges[1:-1], axis=1)
    blocks = [WeightBlock(np.ascontiguousarray(table), _FIRST_WEIGHT_PRODUCT * C) for table in tables]

    def join(weights: list[Array]) -> Array:
        return np.maximum(np.concatenate(weights), SMALLEST_WEIGHT)

    return _minimise(blocks, WorkingSet(problem.roles, C * problem.costs), join, max_iter, tol)


def solve_metrics(
    moments: Sequence[FullMoments],
    roles: Array,
    bag_weights: Array,
    C: float,
    *,
    diagonal: bool,
    max_iter: int,
    tol: float,
) -> Solution:
    """Eq. 7, from each class's moments in float64. The point holds each L_k, where M_k = L_k L_k'."""
    block = DiagonalBlock if diagonal else MetricBlock
    owns = (roles == POSITIVE).T * bag_weights
    blocks = [block(each, own, _FIRST_METRIC_PRODUCT * C) for each, own in zip(moments, owns, strict=True)]
    return _minimise(blocks, WorkingSet(roles, C * bag_weights), np.stack, max_iter, tol)


def _minimise(
    blocks: Sequence[Block], working: WorkingSet, join: Callable[..., Array], max_iter: int, tol: float
) -> Solution:
    objectives: list[float] = []
    bound, leverages = 0.0, np.empty(0)
    # Rounding can end the steps early. The gap then tells how good the best point is.
    with suppress(np.linalg.LinAlgError), single_threaded_blas():
        for steps_left in reversed(range(max_iter + 1)):
            excesses = working.excesses(np.column_stack([block.distances() for block in blocks]))
            slack = working.cost_of_slack(excesses)
            objective = sum(block.penalty() for block in blocks) + slack
            if not objectives or objective < objectives[-1]:
                point, lowest, needs_slack = join([block.point() for block in blocks]), objective, slack > 0
            objectives.append(lowest)
            total, count = total_products(blocks, working)
            wanted_gap = max(tol, _ROUGH) * lowest
            if total < _NEAR_THE_END * wanted_gap or not steps_left:
                bound = max(bound, _dual_bound(blocks, working))
            if lowest - bound <= tol * lowest or not steps_left:
                break
            if total > _SETTLING * wanted_gap:
                working.release(excesses, leverages)
            n_new = working.admit(excesses, total / count if count else 1.0)
            total, count = total_products(blocks, working)
            if not count:  # the bags are all alike, and every triplet is settled
                continue
            newton = NewtonStep(blocks, working, excesses)
            for_the_new = _CENTRING_WHEN_NEW * min(1, n_new / (_MANY_NEW * max(len(working), 1)))
            for_the_gap = _LOW_ENOUGH * tol * lowest / total
            newton.take(min(1, max(for_the_new, for_the_gap)))
            leverages = newton.system.leverages
    return Solution(point, objectives, False, bound, needs_slack).judged(tol)


def _dual_bound(blocks: Sequence[Block], working: WorkingSet) -> float:
    """No point has a lower objective, whichever triplets are being worked on."""
    multipliers = working.multipliers()
    floors = [block.floor(pulls) for block, pulls in zip(blocks, working.pulls(multipliers), strict=True)]
    feasible = min(floor.share for floor in floors) * multipliers.sum()
    return float(feasible + sum(floor.value for floor in floors))
