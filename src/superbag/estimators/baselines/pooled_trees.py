"""A strong control: extra trees on each bag's mean, minimum and maximum."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.lazy_bags import batches_of
from superbag.core.parameters import Rule, at_least
from superbag.core.pooling import pool
from superbag.core.weights import ClassWeight
from superbag.estimators.base import BagClassifier
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.forest import Forest


class PooledTrees(BagClassifier):
    """Extremely randomised trees on the mean, minimum and maximum of each bag.

    Parameters
    ----------
    n_trees : int, default=500
        Rounded up to a multiple of five. Each tree sees four fifths of the bags, and at most 8000.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It shifts the scores, by as much as suits held-out bags.

    References
    ----------
    Geurts, Ernst and Wehenkel. Extremely Randomized Trees. Machine Learning, 2006.

    Examples
    --------
    >>> bags = [[[0.0], [5.0]], [[5.1]], [[4.9]], [[0.1]], [[0.3], [0.0]], [[0.2]]]
    >>> PooledTrees(n_trees=50).fit(bags, [1, 1, 1, 0, 0, 0]).predict([[[5.0]]]).tolist()
    [1]
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_trees": at_least(1)}
    _streams = True

    def __init__(
        self, n_trees: int = 500, *, random_state: int | None = 0, class_weight: ClassWeight = None
    ) -> None:
        self.n_trees = n_trees
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        weights = train.weights if train.is_weighted else None
        pooled = np.vstack([pool(batch) for batch in batches_of(train.whole)])
        self._forest, _ = Forest.grow(
            pooled, train.targets, self.n_trees, rng, groups=train.groups.of, weights=weights
        )

    def _scores(self, bags: Bags) -> Array:
        return self._forest(pool(bags)) - 0.5
