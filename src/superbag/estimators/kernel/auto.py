"""The recommended classifier: complementary learners, blended by their held-out scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.pooling import pool
from superbag.core.weights import ClassWeight
from superbag.estimators.kernel.kernel_c2b import STRENGTHS, WIDTHS, SimilarityClassifier
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.forest import Forest

_TREES = 300
_REFITTED = 3  # how many candidates a large set fits on all its bags
_FORMS = ("plain", "symmetric", "pooled")


class Auto(SimilarityClassifier):
    """Blend kernel C2B under five scalings, a kernel on pooled bags, and extra trees on pooled bags.

    Each learner scores the training bags without having seen them: by leaving out a group, or by the trees
    that left the group out. A logistic model on those scores gives non-negative weights, and so also
    calibrates ``predict_proba``. ``best_params_`` lists the learners that were kept.

    Parameters
    ----------
    scale, blocks, memory_budget, random_state, class_weight
        As for :class:`KernelC2B`. With ``scale="auto"`` every scaling may get a weight.

    References
    ----------
    Breiman. Stacked Regressions. Machine Learning, 1996.

    Geurts, Ernst and Wehenkel. Extremely Randomized Trees. Machine Learning, 2006.

    Examples
    --------
    >>> bags = [[[0.0], [5.0]], [[5.1]], [[4.9], [0.2]], [[0.1]], [[0.3], [0.0]], [[0.2]]]
    >>> Auto().fit(bags, list("aaabbb")).predict([[[0.1], [5.0]], [[0.1]]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        scale: str = "auto",
        *,
        blocks: Sequence[int] | None = None,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.scale = scale
        self.blocks = blocks
        self.memory_budget = memory_budget
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        search, views = self._plan(train, WIDTHS, STRENGTHS, rng)
        found = search.best_per_form(views, _FORMS if search.keeps_whole_bags else ["plain"])
        if len(search.sampled) < len(train.bags):
            found = sorted(found, key=lambda candidate: candidate.ridge.loss)[:_REFITTED]
        weights = train.weights if train.is_weighted else None
        self._forest, votes = Forest.grow(
            pool(train.bags), train.targets, _TREES, rng, groups=train.groups.of, weights=weights
        )
        self._forest_weight = float(self._blend(search, found, [2 * votes - 1])[0])
        self.best_params_["trees"] = {"weight": round(self._forest_weight, 3)}

    def _scores(self, bags: Bags) -> Array:
        return super()._scores(bags) + self._forest_weight * (2 * self._forest(pool(bags)) - 1)
