"""The recommended classifier: complementary learners, blended by their held-out scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.pooling import pool_with_shape
from superbag.core.weights import ClassWeight
from superbag.estimators.kernel.kernel_c2b import ALPHAS, WIDTHS, SimilarityClassifier
from superbag.estimators.kernel.kernel_search import MOST_DUAL_BAGS, Candidate, KernelSearch
from superbag.estimators.kernel.thinning import size_limit, thinned_rows
from superbag.estimators.prototypes import Prototypes
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.witness import Ensemble, Learner, combined, described, fit_learners
from superbag.solvers.forest import Forest

_TREES = 300
_CHEAP_SEARCHES = 2000  # bags times labels
_INSTANCES_PER_LABEL = 4


class Auto(SimilarityClassifier):
    """Blend kernel C2B under five scalings, a kernel and extra trees on pooled bags, and :class:`Witness`.

    Each learner scores the training bags without having seen their group. A logistic model on those scores
    gives non-negative weights, and so also calibrates ``predict_proba``. ``best_params_`` lists the learners
    that were kept. The kernel models see only part of a large bag: the instances with the most evidence,
    and a sample of the rest.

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

    _ensemble: Ensemble | None
    _size_limit: int | None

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
        learners = fit_learners(train, self.scale, self.blocks, rng) if _may_hide_witnesses(train) else []
        search, found = self._search_similarities(train, learners, rng)
        weights = train.weights if train.is_weighted else None
        self._forest, votes = Forest.grow(
            pool_with_shape(train.bags), train.targets, _TREES, rng, groups=train.groups.of, weights=weights
        )
        others = [2 * votes - 1, *(learner.held_out for learner in learners)]
        shares = self._blend(search, found, others, (len(found), 1, len(learners)) if learners else ())
        self._forest_weight = float(shares[0])
        self.best_params_["trees"] = {"weight": round(self._forest_weight, 3)}
        self.best_params_ |= described(learners, shares[1:])
        self._ensemble = None
        if learners:
            self._ensemble = combined(learners, shares[1:], keeps_unweighted=self._size_limit is not None)
            self._origins = np.vstack([self._origins, self._ensemble.origins])

    def _search_similarities(
        self, train: SuperBags, learners: Sequence[Learner], rng: np.random.Generator
    ) -> tuple[KernelSearch, list[Candidate]]:
        """The best model of each scaling and form, on bags that the witness models have thinned."""
        salience, self._size_limit = None, None
        if learners:
            salience = np.max([learner.salience for learner in learners], axis=0)
            if limit := size_limit(train.bags):
                rows = thinned_rows(train.bags, salience, limit)
                train, salience = train.thinned(rows), salience[rows]
                self._size_limit = self.best_params_["instances_per_bag"] = limit
        streamed = len(train.bags) > MOST_DUAL_BAGS
        prototypes = Prototypes.within(
            train, self.memory_budget, rng, streamed=streamed, tapered=True, salience=salience
        )
        search, scalings = self._plan(prototypes, WIDTHS, ALPHAS, rng)
        return search, search.candidates_to_blend(scalings)

    @property
    def _takes_long_batches(self) -> bool:
        return self._size_limit is not None  # thinned bags are small, and share the setting up of tables

    def _witness_scores_and_thinned(self, bags: Bags) -> tuple[Array | float, Bags]:
        """The witness models' scores, and the bags as the similarity models take them."""
        if self._ensemble is None:
            return 0.0, bags
        scores, salience = self._ensemble.scores_and_salience(bags)
        if self._size_limit is None or bags.sizes.max() <= self._size_limit:
            return scores, bags
        return scores, bags.keeping(thinned_rows(bags, salience, self._size_limit))

    def _scores(self, bags: Bags) -> Array:
        by_witnesses, thinned = self._witness_scores_and_thinned(bags)
        by_trees = self._forest_weight * (2 * self._forest(pool_with_shape(bags)) - 1)
        return super()._scores(thinned) + by_trees + by_witnesses

    @property
    def _scores_instances_slowly(self) -> bool:
        return self._size_limit is None or self._ensemble is None or self._ensemble.has_no_weight

    def _instance_scores(self, bags: Bags) -> Array:
        if self._ensemble is None or self._scores_instances_slowly:
            return super()._instance_scores(bags)
        # The other learners have seen no bag like a lone instance, and would take seconds for each bag.
        return self._ensemble.scores_and_salience(bags.singly())[0]

    def _influence(self, bags: Bags, k: int) -> Array:
        column, sign = self._column_and_sign(k)
        by_similarity = super()._influence(self._witness_scores_and_thinned(bags)[1], k)
        if self._ensemble is None:
            return by_similarity
        return np.hstack([by_similarity, sign * self._ensemble.influence(bags, column)])


def _may_hide_witnesses(train: SuperBags) -> bool:
    """Each label costs a search. Many labels on many small bags do not repay it: nothing is rare in those."""
    n_bags, n_labels = train.targets.shape
    return n_bags * n_labels <= _CHEAP_SEARCHES or train.bags.sizes.mean() >= _INSTANCES_PER_LABEL * n_labels
