"""M3I Eq. 7 and Eq. 10 solved to a proven gap, by an interior-point method on a working set of triplets.

The paper's distances are sums, often 100,000 times the margin of 1. That stalls L-BFGS far from the optimum,
while Newton steps are indifferent to scale. ``solve_weights`` and ``solve_metrics`` are the entries, and both
run ``_minimise``. See Nocedal and Wright, Algorithm 16.4.

At the optimum most margins are either met, with a multiplier of 0, or missed, with a multiplier of C. Only
the few in doubt enter the Newton system. An *anchor* is a bag with one of its own classes, so a triplet is
an anchor and a rival class.

A triplet joins two classes, so the plain system is one dense matrix with a row per triplet. With each
anchor's own distance as an unknown, it falls apart into a small matrix per class and one with a row per
anchor (a Schur complement).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.core.resources import own_threads, thread_count, thread_map
from superbag.solvers.class_blocks import Block, DiagonalBlock, MetricBlock, WeightBlock
from superbag.solvers.cones import Lengths, Orthant, Semidefinite, Step
from superbag.solvers.margin_problems import (
    NEGATIVE,
    POSITIVE,
    SMALLEST_WEIGHT,
    Solution,
    WeightProblem,
    triplets_per_bag,
)
from superbag.solvers.moments import NeighbourMoments

# The size of a problem, and the precision that it is solved to.
_FEW_TRIPLETS_WORK = 1e9  # multiply-adds of a step on all triplets
# From these on, arithmetic outweighs the interpreter: features of Eq. 7, and cells in the table of Eq. 10.
_MANY_FEATURES, _MANY_CELLS = 128, 2_000_000
_EXACT, _ROUGH = 1e-7, 0.01  # gaps
_FINEST_IN_FLOAT32 = 1e-3  # gap
_AIM_IN_FLOAT32 = 0.98  # of the wanted gap, which leaves room for the rounding of the objective

# The first product of each variable and its multiplier, over C. From a small one, the multipliers of the
# missed margins take many steps to grow to C, unless those margins are known from the start.
_FIRST_WEIGHT_PRODUCT, _FIRST_METRIC_PRODUCT, _FIRST_INFORMED_PRODUCT = 10.0, 4.0, 0.5

# The phases of a solve, by the sum of the products in units of the wanted gap.
_LOOKING_AHEAD = 50.0  # below it, a triplet comes in one step before its margin would be crossed
_EXPECTING = 15.0  # above it, the triplets that a like problem contested stay
_SETTLING = 3.0  # below it no triplet leaves, since each that does disturbs the dual bound
_NEAR_THE_END = 1.2  # below it, that bound is computed
_LOW_ENOUGH = 0.5  # the products are not driven below it
_SURELY_FEASIBLE = 0.999  # of a class's largest feasible share of the multipliers, in that bound

# The working set.
_BARELY = 0.1  # a triplet whose margin passes 1 by less is contested
# A triplet that bears less on the Newton step leaves. With fewer triplets, steps are cheaper but shorter.
_LEAST_LEVERAGE, _LEAST_LEVERAGE_IF_LARGE = 0.04, 0.1
_STEEPEST_FALL, _STEEPEST_RISE = 0.3, 1.5  # factors by which a distance is expected to change in a step

# A Newton step.
_TO_BOUNDARY = 0.9  # the share of the longest feasible step that is taken
# A step leaves this share of the products while the share _MANY_NEW of the working triplets is new.
_CENTRING_WHEN_NEW, _MANY_NEW = 0.1, 0.05

# Its linear system.
# An anchor's own distance gives way by this share of its triplets' softness. Held rigidly, it would make the
# matrices singular where bags are copies, or outnumber the free variables.
_OWN_SOFTNESS = 0.03
_MOST_REFINEMENTS = 10
_ALLOWED_ERROR = 0.1  # in a margin, relative to its distance from 1
_SMALL_TRIANGLE = 64  # rows
_ROUNDINGS = 1e-13, 1e-5, 1e-3  # relative; the least that makes a matrix definite is added to its diagonal


def solve_weights(problem: WeightProblem, C: float, max_iter: int, tol: float = _EXACT) -> Solution:
    """Eq. 10, until the dual bound is within the share ``tol`` of the objective."""
    tables = np.split(problem.table, problem.edges[1:-1], axis=1)
    blocks = [WeightBlock(np.ascontiguousarray(table), _FIRST_WEIGHT_PRODUCT * C) for table in tables]

    def join(weights: list[Array]) -> Array:
        return np.maximum(np.concatenate(weights), SMALLEST_WEIGHT)

    is_large = problem.table.size >= _MANY_CELLS
    with _threads(is_large):
        working = _WorkingSet(problem.roles, C * problem.costs, is_large=is_large)
        return _minimise(blocks, working, join, max_iter, tol)


def has_few_triplets(problem: WeightProblem) -> bool:
    count = float(triplets_per_bag(problem.roles).sum())
    return count**2 * (count + problem.table.shape[1]) <= _FEW_TRIPLETS_WORK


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
        working = _WorkingSet(roles, costs, is_large=is_large)

        def join(points: list[Array]) -> Array:
            return np.stack([blocks[k].in_features(points[k]) for k in classes])

        solution = _minimise(blocks, working, join, max_iter, aim, contested)
        return _confirmed(solution, blocks, working).with_convergence(tol)

    with _threads(is_large):
        if diagonal:
            blocks = [DiagonalBlock(moments[k], owns[k], product) for k in classes]
            working = _WorkingSet(roles, costs, is_large=is_large)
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


def _confirmed(solution: Solution, blocks: Sequence[MetricBlock], working: _WorkingSet) -> Solution:
    """With its last objective computed anew, in float64."""
    evaluated = thread_map(lambda k: blocks[k].evaluate(solution.point[k]), range(len(blocks)))
    penalties, distances = zip(*evaluated, strict=True)
    slack = working.cost_of_slack(working.excesses(np.column_stack(distances)))
    objective = sum(penalties) + slack
    earlier = [max(each, objective) for each in solution.objectives[:-1]]
    return solution._replace(objectives=[*earlier, objective], needs_slack=slack > 0)


def _minimise(
    blocks: Sequence[Block],
    working: _WorkingSet,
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
            total, count = _total_products(blocks, working)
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
            total, count = _total_products(blocks, working)
            if not count:  # the bags are all alike, and every triplet is settled
                continue
            newton = _NewtonStep(blocks, working, excesses)
            for_the_new = _CENTRING_WHEN_NEW * min(1, n_new / (_MANY_NEW * max(len(working), 1)))
            for_the_gap = _LOW_ENOUGH * tol * lowest / total
            newton.take(min(1, max(for_the_new, for_the_gap)))
            leverages = newton.system.leverages
    solution = Solution(join(points), objectives, False, bound, needs_slack, working.contested(excesses))
    return solution.with_convergence(tol)


def _total_products(blocks: Sequence[Block], working: _WorkingSet) -> tuple[float, int]:
    """The sum of the products of variables and multipliers, and their number."""
    cones = _cones(blocks, working)
    return sum(cone.total_product() for cone in cones), sum(map(len, cones))


def _cones(blocks: Sequence[Block], working: _WorkingSet) -> list[Orthant | Semidefinite]:
    return [*(block.cone for block in blocks), working.cone]


def _mean_product(blocks: Sequence[Block], working: _WorkingSet) -> float:
    total, count = _total_products(blocks, working)
    return total / count if count else 1.0


def _extrapolated(earlier: Array | None, distances: Array) -> Array:
    """Where another step like the last would take the distances."""
    if earlier is None:
        return distances
    factors = np.divide(distances, earlier, out=np.ones_like(distances), where=earlier > 0)
    return distances * np.clip(factors, _STEEPEST_FALL, _STEEPEST_RISE)


def _dual_bound(blocks: Sequence[Block], working: _WorkingSet, enough: float) -> float:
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


def _bound_from(blocks: Sequence[Block], working: _WorkingSet, multipliers: Array) -> tuple[float, Array]:
    """The bound, and the share of ``multipliers`` that each class allows."""
    pulls = working.pulls(multipliers)
    floors = thread_map(lambda k: blocks[k].floor(pulls[k]), range(len(blocks)))
    shares = np.array([floor.share for floor in floors])
    return float(shares.min() * multipliers.sum() + sum(floor.value for floor in floors)), shares


class _WorkingSet:
    """The triplets in doubt, and which of the others count as missed.

    Attributes
    ----------
    anchor_bags, anchor_classes, anchor_costs : arrays, by anchor
    anchors, rivals : int arrays, by triplet in doubt
    cone : Orthant
        Their slacks and then their surpluses, with the multipliers C - alpha and alpha.
    """

    def __init__(self, roles: Array, costs: Array, *, is_large: bool) -> None:
        self._least_leverage = _LEAST_LEVERAGE_IF_LARGE if is_large else _LEAST_LEVERAGE
        self.shape = roles.shape
        self.anchor_bags, self.anchor_classes = np.nonzero((roles == POSITIVE) & (costs > 0)[:, None])
        self.anchor_costs = costs[self.anchor_bags]
        self._is_triplet = roles[self.anchor_bags] == NEGATIVE
        self._is_missed = np.zeros_like(self._is_triplet)
        self._expected = np.zeros_like(self._is_triplet)
        self.anchors, self.rivals = np.empty(0, int), np.empty(0, int)
        self.cone = Orthant(np.empty(0), np.empty(0))

    def __len__(self) -> int:
        return len(self.anchors)

    def excesses(self, distances: Array) -> Array:
        """(anchors, K): by how much each margin passes 1; 0 where there is no triplet."""
        own = distances[self.anchor_bags, self.anchor_classes]
        return np.where(self._is_triplet, distances[self.anchor_bags] - own[:, None] - 1, 0)

    def cost_of_slack(self, excesses: Array) -> float:
        return float(self.anchor_costs @ np.maximum(-excesses, 0).sum(axis=1))

    def multipliers(self) -> Array:
        """(anchors, K): alpha of every triplet, which lies between 0 and its cost."""
        alpha = self._is_missed * self.anchor_costs[:, None]
        alpha[self.anchors, self.rivals] = np.minimum(self.cone.dual[len(self) :], self._costs())
        return alpha

    def pulls(self, multipliers: Array) -> Array:
        """(K, N): each bag's multipliers against each class, less those for it."""
        pulls = np.zeros(self.shape)
        np.add.at(pulls, self.anchor_bags, multipliers)
        pulls[self.anchor_bags, self.anchor_classes] -= multipliers.sum(axis=1)
        return np.ascontiguousarray(pulls.T)

    def contested(self, excesses: Array) -> Array:
        """(anchors, K): the triplets whose margins are missed, or barely met."""
        return self._is_triplet & (excesses < _BARELY)

    def begin_with(self, contested: Array, excesses: Array, product: float) -> None:
        """Take in the triplets that a like problem contested. Found one by one, each would shorten a step."""
        self._expected = contested
        anchors, rivals = np.nonzero(contested)
        self._add(anchors, rivals, np.maximum(excesses[contested], 1), product)

    def release(self, excesses: Array, leverages: Array, *, keep_expected: bool) -> None:
        """Settle the triplets that hardly matter, where the margin and the multiplier agree."""
        is_missed = excesses[self.anchors, self.rivals] < 0
        leans_to_missed = self.cone.dual[len(self) :] > self._costs() / 2
        stays = (leverages > self._least_leverage) | (is_missed != leans_to_missed)
        if keep_expected:
            stays |= self._expected[self.anchors, self.rivals]
        self._is_missed[self.anchors, self.rivals] = is_missed
        self.anchors, self.rivals = self.anchors[stays], self.rivals[stays]
        self.cone = Orthant(self.cone.primal[np.tile(stays, 2)], self.cone.dual[np.tile(stays, 2)])

    def admit(self, excesses: Array, ahead: Array, product: float) -> int:
        """Take in each anchor's most wrongly settled triplet, by the excesses now or ``ahead``.

        They are centred at ``product``. Returns how many.
        """
        errors = np.where(self._is_missed, np.maximum(excesses, ahead), -np.minimum(excesses, ahead))
        errors[self.anchors, self.rivals] = 0
        anchors = np.flatnonzero(errors.max(axis=1) > 0)
        if not len(anchors):
            return 0
        rivals = errors[anchors].argmax(axis=1)
        # It starts as if it were as far on its old side, so that its multiplier changes little.
        room = np.abs(excesses[anchors, rivals])
        usual = np.median(self.room()) if len(self) else room.mean()
        self._add(anchors, rivals, np.maximum(room, usual), product)
        return len(anchors)

    def _add(self, anchors: Array, rivals: Array, room: Array, product: float) -> None:
        costs = self.anchor_costs[anchors]
        worth = room * costs
        small = 2 * product * costs / (worth + 2 * product + np.hypot(worth, 2 * product))
        duals = np.where(self._is_missed[anchors, rivals], [small, costs - small], [costs - small, small])
        self.anchors, self.rivals = np.append(self.anchors, anchors), np.append(self.rivals, rivals)
        self.cone = Orthant(
            np.hstack([self.cone.primal.reshape(2, -1), product / duals]).ravel(),
            np.hstack([self.cone.dual.reshape(2, -1), duals]).ravel(),
        )

    def softness(self) -> Array:
        """How far each triplet's margin gives way when its multiplier rises."""
        return (self.cone.primal / self.cone.dual).reshape(2, -1).sum(axis=0)

    def room(self) -> Array:
        """How far each working triplet believes its margin to be from 1."""
        return self.cone.primal.reshape(2, -1).max(axis=0)

    def wanted(self, excesses: Array, change: Array) -> Array:
        """By how much each margin should grow, if no multiplier changes."""
        slack, surplus = self.cone.primal.reshape(2, -1)
        for_slack, for_surplus = (change / self.cone.dual).reshape(2, -1)
        return surplus + for_surplus - slack - for_slack - excesses[self.anchors, self.rivals]

    def step(self, change: Array, more_alpha: Array) -> Step:
        dual = np.concatenate([-more_alpha, more_alpha])
        return Step((change - self.cone.primal * dual) / self.cone.dual, dual)

    def _costs(self) -> Array:
        return self.anchor_costs[self.anchors]


class _Direction(NamedTuple):
    steps: list[Step]  # for each class, and a last one for the triplets
    longest: Lengths


class _NewtonStep:
    """The problem linearised at the present point, where the margins pass 1 by ``excesses``."""

    def __init__(self, blocks: Sequence[Block], working: _WorkingSet, excesses: Array) -> None:
        self._blocks, self._working, self._excesses = blocks, working, excesses
        self._cones, self._classes = _cones(blocks, working), range(len(blocks))
        pulls = working.pulls(working.multipliers())
        self.system = _TripletSystem(working, lambda k, bags: blocks[k].linearise(bags, pulls[k]))

    def take(self, least_centring: float) -> None:
        """Move every variable, aiming to leave at least the share ``least_centring`` of the products."""
        total, count = _total_products(self._blocks, self._working)
        predictor = self._direction([cone.change_toward(0.0) for cone in self._cones])
        predicted = list(zip(self._cones, predictor.steps, strict=True))
        reachable = sum(cone.total_product_after(step, predictor.longest) for cone, step in predicted)
        centring = max((reachable / total) ** 3, least_centring)
        target = centring * total / count
        direction = self._direction([cone.change_toward(target, step) for cone, step in predicted])
        lengths = Lengths(*(_TO_BOUNDARY * length for length in direction.longest))
        thread_map(lambda k: self._cones[k].move(direction.steps[k], lengths), range(len(self._cones)))

    def _direction(self, changes: list[Array]) -> _Direction:
        drifts = thread_map(lambda k: self._blocks[k].drift(changes[k]), self._classes)
        wanted = self._working.wanted(self._excesses, changes[-1]) - self.system.margins(drifts)
        more_alpha = self.system.solve(wanted, self._working.room())
        more_pulls = self.system.pulls(more_alpha)
        steps = thread_map(lambda k: self._blocks[k].step(changes[k], more_pulls[k]), self._classes)
        steps.append(self._working.step(changes[-1], more_alpha))
        allowed = thread_map(lambda k: self._cones[k].longest(steps[k]), range(len(steps)))
        longest = Lengths(min(each.primal for each in allowed), min(each.dual for each in allowed))
        return _Direction(steps, longest)


class _Rows(NamedTuple):
    """One class's rows, by rising anchor: the triplets in which it is the rival, and its own anchors."""

    anchors: Array  # numbered among the working ones
    triplets: Array  # -1 for an own anchor
    bags: Array  # each once
    bag_of_row: Array  # places in ``bags``


class _TripletSystem:
    """Finds the changes of the multipliers that move the working margins as wanted.

    ``linearise(k, bags)`` gives how a pull on each of these bags moves class k's distance to each.

    Attributes
    ----------
    leverages : array
        Roughly how much each triplet bears on the solution, from 0 to 1.
    """

    def __init__(self, working: _WorkingSet, linearise: Callable[[int, Array], Array]) -> None:
        anchors, self._anchor_of = np.unique(working.anchors, return_inverse=True)
        self._rows = [_rows_of(k, working, anchors, self._anchor_of) for k in range(working.shape[1])]
        self._softness = softness = working.softness()
        self._grams = thread_map(lambda k: linearise(k, self._rows[k].bags), range(len(self._rows)))
        own_softness = _OWN_SOFTNESS / np.bincount(self._anchor_of, 1 / softness)
        joined, stiffness = np.zeros((len(anchors), len(anchors))), np.zeros(len(working) + 1)
        self._by_class = []
        for rows, gram in zip(self._rows, self._grams, strict=True):
            give = np.where(rows.triplets < 0, own_softness[rows.anchors], softness[rows.triplets])
            self._by_class.append(_ClassSystem(gram, rows.bag_of_row, give))
            stiffness[rows.triplets] = self._by_class[-1].add_inverse_to(joined, rows.anchors)
        stiffness = stiffness[:-1]
        self.leverages = 1 - softness * stiffness * (1 - stiffness / joined.diagonal()[self._anchor_of])
        self._joined = _cholesky(joined, 0.0)

    def solve(self, wanted: Array, room: Array) -> Array:
        """The changes of the working multipliers that move their margins by ``wanted``.

        Conjugate gradients make up for the softened anchors and for rounding, until each margin's error is
        small beside its ``room``.
        """
        more_alpha = self._solve_roughly(wanted)
        error = wanted - self._moves(more_alpha)
        direction, size = np.zeros(len(wanted)), 1.0
        for _ in range(_MOST_REFINEMENTS):
            if (np.abs(error) <= _ALLOWED_ERROR * room).all():
                break
            remedy = self._solve_roughly(error)
            size, earlier_size = error @ remedy, size
            direction = remedy + size / earlier_size * direction
            moves = self._moves(direction)
            length = size / (direction @ moves)
            more_alpha, error = more_alpha + length * direction, error - length * moves
        return more_alpha

    def pulls(self, alpha: Array) -> list[Array]:
        """Of the working multipliers on each class, by the bags that it was linearised on."""
        for_own = -np.bincount(self._anchor_of, alpha)
        return [
            np.bincount(
                rows.bag_of_row, np.where(rows.triplets < 0, for_own[rows.anchors], alpha[rows.triplets])
            )
            for rows in self._rows
        ]

    def margins(self, distances: Sequence[Array]) -> Array:
        """Of the working triplets, from each class's distances to the bags that it was linearised on."""
        to_rival, to_own = np.zeros(len(self._anchor_of)), np.zeros(len(self._joined))
        for rows, of_class in zip(self._rows, distances, strict=True):
            by_row, is_own = of_class[rows.bag_of_row], rows.triplets < 0
            to_rival[rows.triplets[~is_own]] = by_row[~is_own]
            to_own[rows.anchors[is_own]] = by_row[is_own]
        return to_rival - to_own[self._anchor_of]

    def _moves(self, more_alpha: Array) -> Array:
        moved = [gram @ pulls for gram, pulls in zip(self._grams, self.pulls(more_alpha), strict=True)]
        return self.margins(moved) + self._softness * more_alpha

    def _solve_roughly(self, wanted: Array) -> Array:
        # An own anchor's row has the number -1, which picks the 0 appended here.
        wanted, more_alpha = np.append(wanted, 0), np.zeros(len(wanted) + 1)
        imbalance = np.zeros(len(self._joined))
        for rows, system in zip(self._rows, self._by_class, strict=True):
            imbalance[rows.anchors] -= system.solve(wanted[rows.triplets])
        own_moves = _solve(self._joined, imbalance)
        for rows, system in zip(self._rows, self._by_class, strict=True):
            more_alpha[rows.triplets] = system.solve(wanted[rows.triplets] + own_moves[rows.anchors])
        return more_alpha[:-1]


class _ClassSystem:
    """One class's matrix: the ``gram`` of each two rows' bags, with each row's ``give`` on the diagonal.

    A bag with several labels has several rows. They act as springs side by side, whose stiffnesses add up.
    So only a matrix with one row per bag is factorised (Woodbury's identity).
    """

    def __init__(self, gram: Array, bag_of_row: Array, give: Array) -> None:
        self._bag_of_row, self._stiffness = bag_of_row, 1 / give
        by_bag = np.bincount(bag_of_row, self._stiffness)
        self._shares = self._stiffness / by_bag[bag_of_row]
        self._factor = _cholesky(gram.copy(), 1 / by_bag)

    def solve(self, moves: Array) -> Array:
        means = np.bincount(self._bag_of_row, self._shares * moves)
        within_bags = self._stiffness * (moves - means[self._bag_of_row])
        return within_bags + self._shares * _solve(self._factor, means)[self._bag_of_row]

    def add_inverse_to(self, total: Array, places: Array) -> Array:
        """Add its upper triangle at these rows and columns. Returns its diagonal."""
        inverse = self._factor.copy(order="F")
        if len(inverse):
            _invert_triangle(inverse)
            inverse = lapack.dlauum(inverse, lower=True, overwrite_c=True)[0].T
        return _add_by_row(total, places, inverse, self._bag_of_row, self._shares, self._stiffness)


def _rows_of(k: int, working: _WorkingSet, anchors: Array, anchor_of: Array) -> _Rows:
    against, own = np.flatnonzero(working.rivals == k), np.flatnonzero(working.anchor_classes[anchors] == k)
    numbers = np.concatenate([anchor_of[against], own])
    order = np.argsort(numbers)
    triplets = np.concatenate([against, np.full(len(own), -1)])
    bags, bag_of_row = np.unique(working.anchor_bags[anchors[numbers[order]]], return_inverse=True)
    return _Rows(numbers[order], triplets[order], bags, bag_of_row)


def _cholesky(matrix: Array, give: Array | float) -> Array:
    """Of the upper triangle of ``matrix`` with ``give`` added to its diagonal."""
    if not len(matrix):
        return matrix
    diagonal = matrix.diagonal().copy()
    for rounding in _ROUNDINGS:
        np.fill_diagonal(matrix, diagonal * (1 + rounding) + give)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return factor
    raise np.linalg.LinAlgError("Rounding has made the Newton system singular.")


def _solve(factor: Array, vector: Array) -> Array:
    if not len(vector):
        return vector
    # dpotrs treats one vector as a matrix, and takes several times as long.
    halfway = blas.dtrsv(factor, vector, lower=True)
    return blas.dtrsv(factor, halfway, lower=True, trans=True, overwrite_x=True)


def _invert_triangle(lower: Array) -> None:
    """In place, and by halves: on a few hundred rows, LAPACK's own routine takes twice as long."""
    if len(lower) <= _SMALL_TRIANGLE:
        lower[:] = lapack.dtrtri(lower, lower=True)[0]
        return
    half = len(lower) // 2
    first, corner, second = lower[:half, :half], lower[half:, :half], lower[half:, half:]
    _invert_triangle(first)
    _invert_triangle(second)
    corner[:] = blas.dtrmm(-1.0, second, blas.dtrmm(1.0, first, corner, side=1, lower=True), lower=True)


@compiled()
def _add_by_row(
    total: Array, places: Array, inverse: Array, bag_of_row: Array, shares: Array, stiffness: Array
) -> Array:
    """``_ClassSystem.solve`` as a matrix, from the ``inverse`` by bag. A bag's rows are adjacent."""
    diagonal = np.empty(len(places))
    for row in range(len(places)):
        bag, line = bag_of_row[row], total[places[row]]
        diagonal[row] = stiffness[row] * (1 - shares[row]) + shares[row] ** 2 * inverse[bag, bag]
        line[places[row]] += diagonal[row]
        for column in range(row + 1, len(places)):
            within_bag = stiffness[row] if bag_of_row[column] == bag else 0.0
            between_bags = shares[row] * inverse[bag, bag_of_row[column]]
            line[places[column]] += (between_bags - within_bag) * shares[column]
    return diagonal
