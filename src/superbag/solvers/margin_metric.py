"""M3I Eq. 7: a positive semidefinite metric per class by maximum margin, for fixed neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from superbag.core.bags import Array
from superbag.core.resources import GIB, thread_map
from superbag.solvers.lbfgs import Gradients, minimise
from superbag.solvers.moments import Moments
from superbag.solvers.triplets import IGNORED, POSITIVE, BestPoint, Solution, hinge, smoothing_schedule

_WORTH_THREADS = 5_000_000


@dataclass(frozen=True, eq=False)
class MetricProblem:
    """Minimise (sum of distances from each bag's own classes) + C * (sum of slacks) over M_k = L_k L_k'.

    Writing M = LL' keeps each metric positive semidefinite without an eigendecomposition.
    """

    moments: Sequence[Moments]
    roles: Array
    bag_weights: Array | None = None

    @cached_property
    def costs(self) -> Array:
        """What each bag's terms are multiplied by."""
        return np.ones(len(self.roles)) if self.bag_weights is None else self.bag_weights

    def _per_class(self, method: str, transforms: Array, *more: Array) -> Array:
        def apply(k: int) -> Array:
            return getattr(self.moments[k], method)(transforms[k], *(values[k] for values in more))

        classes = range(len(self.moments))
        is_large = transforms.size * len(self.roles) > _WORTH_THREADS
        return np.stack(thread_map(apply, classes) if is_large else [apply(k) for k in classes])

    def distances(self, transforms: Array) -> Array:
        return np.ascontiguousarray(self._per_class("distances", transforms).T, dtype=float)

    def objective(
        self, transforms: Array, C: float, smoothing: float
    ) -> tuple[float, float, Callable[[], Array]]:
        """The exact objective, the one with a rounded hinge, and a function for its gradient in L."""
        distances, own = self.distances(transforms), self.roles == POSITIVE
        exact, rounded, slopes = hinge(distances, self.roles, smoothing, self.costs)
        pulls = own * self.costs[:, None]
        pull = float((distances * pulls)[own].sum())
        return (
            pull + C * exact,
            pull + C * rounded,
            partial(self._per_class, "gradient", transforms, (pulls + C * slopes).T),
        )

    def at_margin_scale(self, transforms: Array) -> Array:
        """Rescale each class's metric so that its mean distance is the margin, 1."""
        known = self.roles != IGNORED
        means = (self.distances(transforms) * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return (transforms.T / np.sqrt(np.where(means > 1e-30, means, 1)).astype(transforms.dtype)).T

    def solve(self, start: Array, C: float, max_iter: int) -> Solution:
        """L-BFGS on ever sharper roundings of the hinge."""
        # Each L_k is optimised in units of its starting size, which differs by class in the summed distance.
        sizes = np.sqrt((start**2).sum(axis=tuple(range(1, start.ndim)), keepdims=True))
        sizes[sizes == 0] = 1
        best = BestPoint(start)

        def evaluate(smoothing: float, points: Array, _: Array) -> tuple[Array, Gradients]:
            transforms = points.reshape(start.shape) * sizes
            exact, rounded, gradient = self.objective(transforms, C, smoothing)
            best.offer(transforms, exact)
            unit = (1 + C) * len(self.roles)
            return np.array([rounded / unit]), lambda: (gradient() * (sizes / unit)).reshape(1, -1)

        points = (start / sizes).reshape(1, -1)
        for smoothing, steps in smoothing_schedule(max_iter):
            first_step = 0.2 * np.sqrt(len(start))
            points, _, converged = minimise(
                partial(evaluate, smoothing), points, max_iter=steps, tol=1e-6, first_step=first_step
            )
        return Solution(best.point, best.objectives, converged)


def is_too_large_for_full_metrics(n_classes: int, n_features: int, budget: float) -> bool:
    """Whether L-BFGS's state, about twenty copies of the K matrices in float32, exceeds ``budget`` GiB."""
    return 20 * 4 * n_classes * n_features**2 > budget * GIB
