"""The recommended estimator of a risk: the codebook, trees on pooled bags, and a search for witnesses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from superbag.core.bags import Array
from superbag.core.targets import ClassTargets
from superbag.estimators.codebook.learners import CodebookFit
from superbag.estimators.kernel.auto import first_pass, search_witnesses
from superbag.estimators.regression.base import Fit
from superbag.estimators.regression.pooled_trees import PooledForest
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.survival.base import FollowedBags
from superbag.estimators.survival.codebook import (
    BROAD_FAVOUR,
    CodebookSurvival,
    Other,
    residuals_of,
    stacked_risk,
)
from superbag.estimators.witness.on_disk import Chosen
from superbag.solvers.forest import Forest, tree_count
from superbag.solvers.ridge import squared_error

_TREES, _SMALLEST_LEAF = 200, 5  # one bag's residual is mostly chance
_LEAST_SAY = 0.05  # of a bag that was censored at once; a weight must be positive


class AutoSurvival(CodebookSurvival):
    """Stack :class:`CodebookSurvival`'s learners, extra trees on pooled bags, and :class:`Witness` models.

    The witness models tell the bags whose event came early from those that lasted. ``best_params_`` lists
    the learners that were kept. The bags may stay on disk.

    Parameters
    ----------
    scale, blocks, random_state
        As for :class:`Codebook`.

    References
    ----------
    Peto and Peto. Asymptotically Efficient Rank Invariant Test Procedures. JRSS A, 1972.

    Examples
    --------
    >>> bags, y = [[[0], [x]] for x in range(40)], [[50 - x, 1] for x in range(40)]
    >>> AutoSurvival().fit(bags[::2], y[::2]).score(bags[1::2], y[1::2]) > 0.9
    True
    """

    def _fit(self, train: FollowedBags, known: Array, rng: np.random.Generator) -> Fit:
        residuals = residuals_of(train, known)
        centres, summary, pooled, unusual = first_pass(train, self.scale, self.blocks, rng)
        codebook = CodebookFit.of(residuals, centres, summary, residuals.y.values, squared_error, rng)
        forest, votes = Forest.grow(
            pooled,
            residuals.y.values,
            tree_count(len(pooled), _TREES),
            rng,
            groups=train.groups.of,
            weights=train.weights if train.is_weighted else None,
            smallest_leaf=_SMALLEST_LEAF,
        )
        trees = Fit(PooledForest(forest, np.arange(pooled.shape[1]), sees_shape=True), votes[:, 0])
        others = [Other("trees", trees, BROAD_FAVOUR), *self._witnesses(train, known, unusual, rng)]
        return stacked_risk(train, known, residuals, codebook, others)

    def _witnesses(
        self, train: FollowedBags, known: Array, unusual: list[Chosen], rng: np.random.Generator
    ) -> Iterator[Other]:
        """The search takes two classes. They are the signs of Peto's scores, whose sizes weigh the bags."""
        survival = np.exp(-train.risk_sets().expected_events(known))
        scores = np.where(train.y.events, 2 * survival - 1, survival - 1)
        if (sides := ClassTargets((scores > 0).astype(int))).are_all_alike:
            return
        weights = train.weights * (abs(scores) + _LEAST_SAY)
        early = replace(SuperBags.like(train, sides), weights=weights * train.weights.sum() / weights.sum())
        unexplained = np.zeros((len(weights), 1))
        for learner in search_witnesses(early, unusual, unexplained, self.scale, self.blocks, rng):
            fit = Fit(learner.ensemble, learner.held_out[:, 0])
            yield Other(f"witness/{learner.kind}", fit, scores_instances=True)
