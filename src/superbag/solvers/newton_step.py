"""One step of the interior-point method: Mehrotra's predictor and corrector.

See Nocedal and Wright, Algorithm 16.4.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from superbag.core.bags import Array
from superbag.core.resources import thread_map
from superbag.solvers.class_blocks import Block
from superbag.solvers.cones import Lengths, Orthant, Semidefinite, Step
from superbag.solvers.triplet_system import TripletSystem
from superbag.solvers.working_set import WorkingSet

_TO_BOUNDARY = 0.9


def total_products(blocks: Sequence[Block], working: WorkingSet) -> tuple[float, int]:
    """The sum of the products of variables and multipliers, and their number."""
    cones = _cones(blocks, working)
    return sum(cone.total_product() for cone in cones), sum(map(len, cones))


def _cones(blocks: Sequence[Block], working: WorkingSet) -> list[Orthant | Semidefinite]:
    return [*(block.cone for block in blocks), working.cone]


class _Direction(NamedTuple):
    steps: list[Step]  # for each class, and a last one for the triplets
    longest: Lengths


class NewtonStep:
    """The problem linearised at the present point, where the margins pass 1 by ``excesses``."""

    def __init__(self, blocks: Sequence[Block], working: WorkingSet, excesses: Array) -> None:
        self._blocks, self._working, self._excesses = blocks, working, excesses
        self._cones, self._classes = _cones(blocks, working), range(len(blocks))
        pulls = working.pulls(working.multipliers())
        self.system = TripletSystem(working, lambda k, bags: blocks[k].linearise(bags, pulls[k]))

    def take(self, least_centring: float) -> None:
        """Move every variable, aiming to leave at least the share ``least_centring`` of the products."""
        total, count = total_products(self._blocks, self._working)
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
