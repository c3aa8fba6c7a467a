"""A strong control: extra trees on each bag's mean, minimum and maximum."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.lazy_bags import over_batches
from superbag.core.parameters import Rule, at_least
from superbag.core.pooling import pool, pool_with_shape
from superbag.estimators.regression.base import BagRegressor, Fit
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.solvers.forest import Forest

_TRIED_SHARE = 1 / 3  # of the features, at each split: the usual share in a regression forest
_CELLS_PER_SPLIT = 2**17  # bags times features tried, which bounds the time on large or wide sets
_BAGS_PER_LEAF_SIZE, _LARGEST_LEAF = 2000, 5  # leaves of one bag would make a large set's model huge


class PooledForest(NamedTuple):
    """Trees on some ``columns`` of the pooled bags, with or without their sizes and lengths."""

    forest: Forest
    columns: Array
    sees_shape: bool

    @classmethod
    def fit(cls, train: MeasuredBags, n_trees: int, rng: np.random.Generator, *, sees_shape: bool) -> Fit:
        pooled = np.vstack(over_batches(pool_with_shape if sees_shape else pool, train.whole))
        # A feature that is constant within bags would stand there three times.
        columns = np.sort(np.unique(pooled, axis=1, return_index=True)[1])
        affordable = min(_TRIED_SHARE * len(columns), _CELLS_PER_SPLIT / len(pooled))
        forest, held_out = Forest.grow(
            pooled[:, columns],
            train.target[:, None],
            n_trees,
            rng,
            groups=train.groups.of,
            weights=train.weights if train.is_weighted else None,
            tried=int(max(affordable, np.sqrt(len(columns)))),
            smallest_leaf=min(1 + len(pooled) // _BAGS_PER_LEAF_SIZE, _LARGEST_LEAF),
        )
        return Fit(cls(forest, columns, sees_shape), held_out[:, 0])

    def __call__(self, bags: Bags) -> Array:
        pooled = pool_with_shape(bags) if self.sees_shape else pool(bags)
        return self.forest(pooled[:, self.columns])[:, 0]


class PooledTreesRegressor(BagRegressor):
    """Extremely randomised trees on the mean, minimum and maximum of each bag.

    Parameters
    ----------
    n_trees : int, default=500
        Rounded up to a multiple of five. Each tree sees four fifths of the groups, and at most 8000 bags.
    random_state : int or None, default=0

    References
    ----------
    Geurts, Ernst and Wehenkel. Extremely Randomized Trees. Machine Learning, 2006.

    Examples
    --------
    >>> bags = [[[0], [x]] for x in range(20)]
    >>> PooledTreesRegressor(n_trees=50).fit(bags, range(20)).predict([[[7], [0]]]).round().tolist()
    [7.0]
    """

    _streams = True
    _rules: ClassVar[dict[str, Rule]] = {"n_trees": at_least(1)}

    def __init__(self, n_trees: int = 500, *, random_state: int | None = 0) -> None:
        self.n_trees = n_trees
        self.random_state = random_state

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        return PooledForest.fit(train, self.n_trees, rng, sees_shape=False)
