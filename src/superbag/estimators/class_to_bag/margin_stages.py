"""What M3I's two learning stages share: which margins count, and how far a problem is solved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from superbag.core.bags import Array, sample
from superbag.core.resources import GIB
from superbag.estimators.class_to_bag.class_distance import ClassDistance
from superbag.estimators.prototypes import Prototypes
from superbag.solvers.triplets import IGNORED, Solution

NEWTON_STEPS = 100
_FEWEST_ANCHORS = 32
# Past these, one Newton step takes seconds. They count a bag's labels, and those times the classes.
_MOST_LABELS, _MOST_TRIPLETS = 4000, 200_000


@dataclass(frozen=True, eq=False)
class MarginStage:
    """The fields are those of :class:`M3I`."""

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

    def _judged(self, solution: Solution, *, is_whole: bool) -> Solution:
        """A bound says nothing of the printed problem if some of its margins were left out."""
        if self.calibrated:
            return solution
        return (solution if is_whole else solution._replace(bound=0.0)).judged(self.tol)


def along_grid(grid: list[float], solve: Callable[[float], Solution]) -> list[Solution]:
    """A solution for each C. An optimum that needs no slack is also the optimum at any higher C."""
    solutions: dict[float, Solution] = {}
    for C in sorted(grid):
        settled = [each for each in solutions.values() if each.converged and not each.needs_slack]
        solutions[C] = settled[0] if settled else solve(C)
    return [solutions[C] for C in grid]
