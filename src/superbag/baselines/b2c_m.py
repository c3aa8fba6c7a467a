"""B2C-M: the bag-to-class distance under a large-margin metric per class."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import ClassVar

import numpy as np

from superbag.bags import Array, Bags, sample
from superbag.baselines.b2c import B2C, has_neighbours
from superbag.baselines.class_neighbours import ClassPools
from superbag.baselines.geometry import instance_spacing
from superbag.baselines.tuning import best_of
from superbag.labels import deal_folds
from superbag.methods.margin_metric import MetricProblem
from superbag.methods.moments import DiagonalMoments, FullMoments, Moments
from superbag.methods.triplets import IGNORED
from superbag.parameters import GRID, Rule, as_grid, at_least, one_of
from superbag.resources import require_memory
from superbag.super_bags import SuperBags

_MOST_CELLS = 1.2e8  # bags x classes x features, of the diagonal moments
_MOST_FULL_WORK = 1e10  # instances x classes x features^2, at which "auto" still tries full metrics


class B2CM(B2C):
    """A reconstruction of the image-to-class metric of Wang, Hu and Chia (ECCV 2010).

    Neighbours are Euclidean and found once, with a training bag's own instances left out. The metrics
    minimise each bag's distances to its classes, plus C times the hinge loss of every other class being
    less than 1 farther. L-BFGS on M = LL' replaces the paper's projected subgradient steps.

    Parameters
    ----------
    metric : {"auto", "diagonal", "full"}, default="auto"
        "auto" tries a diagonal metric, and a full one if that is affordable.
    C : float or list of float
        The weight of the hinge loss.
    max_iter : int, default=20
        L-BFGS iterations from the Euclidean metric.
    cv : int, default=3
        One in ``cv`` bags is held out of the loss to choose the metric and C.
    random_state : int or None, default=0

    Attributes
    ----------
    transforms_ : array of shape (K, d) or (K, d, d)
        Each class's L.

    Examples
    --------
    >>> bags = [[[0, 0]], [[0, 9]], [[0, 5]], [[1, 1]], [[1, 8]], [[1, 4]]]
    >>> B2CM(metric="diagonal", C=10).fit(bags, list("aaabbb")).predict([[[1, 0]], [[0, 4]]]).tolist()
    ['b', 'a']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "metric": one_of("auto", "diagonal", "full"),
        "C": GRID,
        "max_iter": at_least(1),
    }

    def __init__(
        self,
        *,
        metric: str = "auto",
        C: float | Sequence[float] = (1.0, 30.0),
        max_iter: int = 20,
        cv: int = 3,
        random_state: int | None = 0,
    ) -> None:
        self.metric = metric
        self.C = C
        self.max_iter = max_iter
        self.cv = cv
        self.random_state = random_state

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._pools = ClassPools.of(train.bags, train.Y)
        affordable = int(_MOST_CELLS / (train.Y.shape[1] * train.bags.n_features))
        chosen = sample(len(train.bags), max(affordable, 100), rng)
        bags, Y = train.bags[chosen], train.Y[chosen]
        neighbours = self._pools.neighbours(bags, own=chosen)
        roles = np.where(has_neighbours(bags, neighbours), Y, IGNORED)
        unit = np.sqrt(instance_spacing(train.bags))
        moments = {metric: self._moments(metric, bags, neighbours, unit) for metric in self._metrics(bags, Y)}

        def solve(metric: str, cost: float, roles: Array) -> Array:
            problem = MetricProblem(moments[metric], np.ascontiguousarray(roles))
            identity = np.eye(bags.n_features) if metric == "full" else np.ones(bags.n_features)
            start = np.stack([identity.astype(np.float32)] * Y.shape[1])
            start /= np.sqrt(problem.distances(start).mean()) or 1  # distances near the margin of 1
            return problem.solve(start, cost, self.max_iter).point

        def held_out_scores(metric: str, cost: float, held: Array) -> Array:
            transforms = solve(metric, cost, np.where(held[:, None], IGNORED, roles))
            return -MetricProblem(moments[metric], roles).distances(transforms)[held]

        candidates = list(product(moments, as_grid(self.C)))
        metric, cost = candidates[0]
        if len(candidates) > 1:
            held = deal_folds(Y, self.cv, rng) == 0
            metric, cost = best_of(candidates, (held_out_scores(*each, held) for each in candidates), Y[held])
        self.transforms_ = solve(metric, cost, roles).astype(np.float64) / unit
        self.best_params_.update(metric=metric, C=cost)
        if train.multilabel:
            self._fit_reach(bags, neighbours, Y)

    def _metrics(self, bags: Bags, Y: Array) -> list[str]:
        if self.metric != "auto":
            return [self.metric]
        work = max(len(bags.instances), 4 * bags.n_features) * Y.shape[1] * bags.n_features**2
        return ["diagonal", "full"] if work <= _MOST_FULL_WORK else ["diagonal"]

    def _moments(self, metric: str, bags: Bags, neighbours: Array, unit: float) -> list[Moments]:
        residuals = ((self._pools.residuals(bags, rows) / unit).astype(np.float32) for rows in neighbours)
        if metric == "diagonal":
            return [DiagonalMoments(bags.mean(each**2)) for each in residuals]
        rows_held = len(bags.instances) + 20 * bags.n_features  # residuals, and L-BFGS's copies of L
        require_memory(4 * len(neighbours) * rows_held * bags.n_features, "A full metric for each class")
        nothing_shared = np.zeros((bags.n_features, bags.n_features), np.float32)
        return [
            FullMoments(bags.with_instances(each), each, nothing_shared, 1 / bags.sizes) for each in residuals
        ]

    def _distances(self, bags: Bags, neighbours: Array) -> Array:
        lengths = []
        for transform, rows in zip(self.transforms_, neighbours, strict=True):
            residuals = self._pools.residuals(bags, rows)
            mapped = residuals @ transform if transform.ndim == 2 else residuals * transform
            lengths.append(np.vecdot(mapped, mapped))
        return bags.mean(np.column_stack(lengths))
