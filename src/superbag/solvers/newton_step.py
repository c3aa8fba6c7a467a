"""One step of the interior-point method: Mehrotra's predictor and corrector, then Gondzio's correctors.

See Nocedal and Wright, Algorithm 16.4, and Gondzio, Multiple centrality corrections (1996).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from superbag.core.bags import Array
from superbag.solvers.class_blocks import Block
from superbag.solvers.cones import Lengths, Orthant, Semidefinite, Step
from superbag.solvers.triplet_system import TripletSystem
from superbag.solvers.working_set import WorkingSet

_TO_BOUNDARY = 0.97
_MOST_CORRECTORS = 3
_LONG_ENOUGH = 0.8  # a step that needs no corrector
_HOPED_FACTOR, _HOPED_GAIN = 1.5, 0.15  # how much longer a corrector tries to make the step
_WORTHWHILE_FACTOR = 1.02  # how much longer it must make it
_LEAST_CENTRING = 0.05  # of a corrector


def total_products(blocks: Sequence[Block], working: WorkingSet) -> tuple[float, int]:
    """The sum of the products of variables and multipliers, and their number."""
    cones = _cones(blocks, working)
    return sum(cone.total_product() for cone in cones), sum(map(len, cones))


def _cones(blocks: Sequence[Block], working: WorkingSet) -> list[Orthant | Semidefinite]:
    return [*(block.cone for block in blocks), working.cone]


class _Direction(NamedTuple):
    """``changes`` and ``steps`` have an entry per class, and a last one for the triplets."""

    changes: list[Array]
    drifts: list[Array]
    steps: list[Step]
    longest: Lengths


class NewtonStep:
    """The problem linearised at the present point, where the margins pass 1 by ``excesses``."""

    def __init__(self, blocks: Sequence[Block], working: WorkingSet, excesses: Array) -> None:
        self._blocks, self._working, self._excesses = blocks, working, excesses
        self._cones = _cones(blocks, working)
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
        for _ in range(_MOST_CORRECTORS):
            if min(direction.longest) > _LONG_ENOUGH:
                break
            corrected = self._corrected(direction, max(centring, _LEAST_CENTRING) * total / count)
            if sum(corrected.longest) < _WORTHWHILE_FACTOR * sum(direction.longest):
                break
            direction = corrected
        lengths = Lengths(*(_TO_BOUNDARY * length for length in direction.longest))
        for cone, step in zip(self._cones, direction.steps, strict=True):
            cone.move(step, lengths)

    def _corrected(self, direction: _Direction, target: float) -> _Direction:
        hoped = Lengths(*(min(1, _HOPED_FACTOR * length + _HOPED_GAIN) for length in direction.longest))
        parts = zip(self._cones, direction.changes, direction.steps, strict=True)
        changes = [cone.recentred(change, step, hoped, target) for cone, change, step in parts]
        drifts = [
            direction.drifts[k] if changes[k] is direction.changes[k] else block.drift(changes[k])
            for k, block in enumerate(self._blocks)
        ]
        return self._direction(changes, drifts)

    def _direction(self, changes: list[Array], drifts: list[Array] | None = None) -> _Direction:
        if drifts is None:
            drifts = [block.drift(changes[k]) for k, block in enumerate(self._blocks)]
        wanted = self._working.wanted(self._excesses, changes[-1]) - self.system.margins(drifts)
        more_alpha = self.system.solve(wanted, self._working.room())
        more_pulls = self.system.pulls(more_alpha)
        steps = [block.step(changes[k], more_pulls[k]) for k, block in enumerate(self._blocks)]
        steps.append(self._working.step(changes[-1], more_alpha))
        longest = Lengths(1.0, 1.0)
        for cone, step in zip(reversed(self._cones), reversed(steps), strict=True):  # the cheapest first
            longest = cone.longest(step, longest)
        return _Direction(changes, drifts, steps, longest)
