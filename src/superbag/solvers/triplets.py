"""The triplet constraints of M3I Eq. 6, as a hinge loss on the (N, K) class distances."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.core.compiling import compiled

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1


class Solution(NamedTuple):
    point: Array
    objectives: list[float]  # the lowest exact objective after each evaluation
    converged: bool
    bound: float = 0.0  # no point has a lower objective
    needs_slack: bool = True  # if not, the point is as good at any higher C
    contested: Array | None = (
        None  # (anchors, K): the triplets that bore on it, as a start for a like problem
    )

    def judged(self, tol: float) -> Solution:
        """Converged if its gap is at most ``tol``."""
        return self._replace(converged=bool(self.gap <= tol))

    @property
    def gap(self) -> float:
        """The largest share of the objective that a better point could still save."""
        objective = self.objectives[-1]
        return 0.0 if objective <= self.bound else 1 - self.bound / objective


@compiled(fastmath=True)
def bag_hinge(distances: Array, roles: Array, smoothing: float, slopes: Array) -> tuple[float, float]:
    """One bag's sum over (p, n) of max(0, 1 + D_p - D_n): exact, and with the corner rounded.

    The corner is a parabola over ``smoothing``. Writes the rounded sum's gradient to ``slopes``.
    """
    exact = rounded = 0.0
    slopes[:] = 0
    for p in range(len(roles)):
        if roles[p] == POSITIVE:
            for n in range(len(roles)):
                slack = 1 + distances[p] - distances[n]
                if roles[n] == NEGATIVE and slack > 0:
                    slope = min(slack / smoothing, 1.0)
                    exact += slack
                    rounded += slope * (slack - slope * smoothing / 2)
                    slopes[p] += slope
                    slopes[n] -= slope
    return exact, rounded


@compiled()
def hinge(distances: Array, roles: Array, smoothing: float, bag_weights: Array) -> tuple[float, float, Array]:
    """The weighted sum of :func:`bag_hinge` over the bags, without an N x K x K array."""
    exact = rounded = 0.0
    slopes = np.empty(distances.shape)
    for bag in range(len(distances)):
        bag_exact, bag_rounded = bag_hinge(distances[bag], roles[bag], smoothing, slopes[bag])
        exact += bag_weights[bag] * bag_exact
        rounded += bag_weights[bag] * bag_rounded
        slopes[bag] *= bag_weights[bag]
    return exact, rounded, slopes


def triplets_per_bag(roles: Array) -> Array:
    return (roles == POSITIVE).sum(axis=1) * (roles == NEGATIVE).sum(axis=1)


def smoothing_schedule(max_iter: int) -> list[tuple[float, int]]:
    """(smoothing, iterations) stages. A sharper corner pays only when there are iterations to spare."""
    n_stages = int(np.searchsorted([100, 300, 1000], max_iter, side="right")) + 1
    return [(0.5 * 0.08**stage, max_iter // n_stages) for stage in range(n_stages)]


class BestPoint:
    """Keeps the point with the lowest exact objective while a solver works on the rounded one."""

    def __init__(self, start: Array) -> None:
        self.point = start
        self.objectives: list[float] = []

    def offer(self, point: Array, objective: float) -> None:
        if not self.objectives or objective < self.objectives[-1]:
            self.point = point.copy()
            self.objectives.append(float(objective))
        else:
            self.objectives.append(self.objectives[-1])
