"""B2C-M: the bag-to-class distance under a large-margin metric per class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.parameters import GRID, Rule, as_grid, at_least, one_of
from superbag.core.resources import require_memory
from superbag.core.weights import ClassWeight
from superbag.distances.table import instance_spacing
from superbag.estimators.base import LOWEST_SCORE
from superbag.estimators.baselines.b2c import B2C, ClassPools, has_neighbours
from superbag.estimators.baselines.tuning import choose
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.margin_problems import IGNORED, MetricProblem
from superbag.solvers.moments import DiagonalMoments, FullMoments, Moments

_MOST_CELLS = 1.2e8  # bags x classes x features, of the diagonal moments
_MOST_FULL_WORK = 1e10  # instances x classes x features^2, at which "auto" still tries full metrics


class B2CM(B2C):
    """A reconstruction of the image-to-class metric of Wang, Hu and Chia.

    Neighbours are Euclidean and found once, with a training bag's own group left out. The metrics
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
        The number of inner folds that choose the metric and C.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It shifts the scores, by as much as suits held-out bags.

    Attributes
    ----------
    transforms_ : array of shape (K, d) or (K, d, d)
        Each class's L.

    References
    ----------
    Wang, Hu and Chia. Image-to-Class Distance Metric Learning for Image Classification. ECCV 2010.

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
        class_weight: ClassWeight = None,
    ) -> None:
        self.metric = metric
        self.C = C
        self.max_iter = max_iter
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        candidates = list(product(self._metrics(train.bags, train.Y), as_grid(self.C)))

        # Held-out bags leave the pools too: mutual neighbours share a residual, which a metric can memorise.
        def trial(fit: Array, labels: Array, held: Array) -> Iterator[Array]:
            model = B2CM(max_iter=self.max_iter)
            for metric, cost in candidates:
                model._learn(train, fit, labels, metric, cost, rng)
                yield np.where(labels.any(axis=0), model._scores(train.bags[held]), LOWEST_SCORE)

        metric, cost = choose(candidates, trial, train.Y, self.cv, rng, train)
        self.best_params_.update(metric=metric, C=cost)
        chosen, neighbours = self._learn(train, slice(None), train.Y, metric, cost, rng)
        if train.multilabel:
            self._fit_reach(train.bags[chosen], neighbours, train.Y[chosen], train.weights[chosen])

    def _learn(
        self,
        train: SuperBags,
        fit: Array | slice,
        Y: Array,
        metric: str,
        cost: float,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Fit the pools and the metrics. Returns the bags that the loss covered, and their neighbours."""
        bags, groups, weights = train.bags[fit], train.groups[fit], train.weights[fit]
        self._pools, unit = ClassPools.of(bags, Y), np.sqrt(instance_spacing(bags))
        chosen = sample(len(bags), max(int(_MOST_CELLS / (Y.shape[1] * bags.n_features)), 100), rng)
        covered = bags[chosen]
        neighbours = self._pools.neighbours(covered, chosen, groups)
        roles = np.ascontiguousarray(np.where(has_neighbours(covered, neighbours), Y[chosen], IGNORED))
        problem = MetricProblem(self._moments(metric, covered, neighbours, unit), roles, weights[chosen])
        identity = np.eye(bags.n_features) if metric == "full" else np.ones(bags.n_features)
        start = np.stack([identity.astype(np.float32)] * Y.shape[1])
        start /= np.sqrt(problem.distances(start).mean()) or 1  # distances near the margin of 1
        self.transforms_ = problem.solve(start, cost, self.max_iter).point.astype(np.float64) / unit
        return chosen, neighbours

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
