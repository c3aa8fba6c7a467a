"""The recommended classifier: complementary learners, blended by their held-out scores."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.lazy_bags import over_batches
from superbag.core.pooling import pool_with_shape
from superbag.core.training_set import TrainingSet
from superbag.core.weights import ClassWeight
from superbag.estimators.codebook.centres import Centres, Summary
from superbag.estimators.codebook.instance_scores import (
    InstanceSum,
    Part,
    Patterns,
    are_large,
    centre_influence,
    exemplars,
    spread,
)
from superbag.estimators.codebook.learners import CodebookFit, CodebookModel
from superbag.estimators.kernel.blending import AMONG_BLOCKS, blend_shares
from superbag.estimators.kernel.kernel_c2b import ALPHAS, WIDTHS, SimilarityClassifier
from superbag.estimators.kernel.kernel_search import Candidate, KernelSearch
from superbag.estimators.kernel.scalings import scalings_for
from superbag.estimators.kernel.thinning import (
    affordable_prototypes,
    is_sampled,
    needs_fewer_axes,
    size_limit,
    thinned_rows,
)
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.on_disk import Chosen, Unusual, search_in_turns
from superbag.estimators.witness.witness import (
    QUICK_BAGS,
    Ensemble,
    Learner,
    combined,
    described,
    find_models,
    learners_of,
)
from superbag.solvers.forest import Forest, tree_count
from superbag.solvers.ridge import Rows, squared_hinge

_TREES = 300
_CHEAP_SEARCHES = 2000  # bags times labels
_INSTANCES_PER_LABEL = 4
_LARGEST_PLAIN_BAG = 64  # among many bags of this mean size, witnesses are common enough for a quick search

_Reduced = tuple[Summary, Array, list[Chosen]]  # the codebook's rows, the trees', and unusual instances


class Auto(SimilarityClassifier):
    """Blend :class:`Codebook`, kernel C2B under five scalings, trees on pooled bags, and :class:`Witness`.

    Each learner scores the training bags without having seen their group. A logistic model on those scores
    gives non-negative weights, and so also calibrates ``predict_proba``. ``best_params_`` lists the learners
    that were kept. The kernel models see only part of a large bag, and are tried on a sample of many bags
    first, so the time grows linearly. The bags may stay on disk.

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

    _streams = _takes_covariates = True
    _codebook: CodebookModel | None  # a model file of an early format has none
    _instance_sum: InstanceSum | None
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
        (own_rng,) = rng.spawn(1)
        centres, summary, pooled, unusual = first_pass(train, self.scale, self.blocks, own_rng)
        codebook = CodebookFit.of(train, centres, summary, 2.0 * train.targets - 1, squared_hinge, own_rng)
        problem = train.targets, self._is_independent, Rows(train.weights, train.groups)
        within = blend_shares(codebook.held_out, *problem, AMONG_BLOCKS)
        by_codebook = np.tensordot(within, codebook.held_out, 1)
        learners = search_witnesses(train, unusual, by_codebook, self.scale, self.blocks, rng)
        del unusual  # half as large as the sample
        search, found = self._search_similarities(train, learners, rng)
        n_trees, weights = tree_count(len(pooled), _TREES), train.weights if train.is_weighted else None
        self._forest, votes = Forest.grow(
            pooled, train.targets, n_trees, rng, groups=train.groups.of, weights=weights
        )
        others = [2 * votes - 1, by_codebook, *(learner.held_out for learner in learners)]
        family_sizes = [size for size in (len(found), 1, 1, len(learners)) if size]
        shares, total, offset = self._blend(search, found, others, family_sizes)
        self._forest_weight, of_codebook, of_witnesses = float(shares[0]), shares[1] * within, shares[2:]
        self._codebook = codebook.model(of_codebook)
        self.best_params_ |= codebook.described(of_codebook)
        self.best_params_["trees"] = {"weight": round(self._forest_weight, 3)}
        self.best_params_ |= described(learners, of_witnesses)
        self._ensemble = self._instance_sum = None
        if learners:
            self._ensemble = combined(learners, of_witnesses, keeps_unweighted=self._keeps_salient)
            self._origins = np.vstack([self._origins, self._ensemble.origins])
        if are_large(train):
            terms = shares[:, None, None] * np.array(others)[:, search.judged]
            by_witnesses = terms[2:].sum(axis=0)
            rest = total - by_witnesses
            parts = [Part(Patterns.of(codebook, of_codebook, train, spread(rest - terms[1])), rest)]
            if self._ensemble and of_witnesses.any():
                parts.append(Part(self._ensemble, by_witnesses))
            self._instance_sum = InstanceSum.of(parts, train.bags)
            self._origins = np.vstack([self._origins, exemplars(codebook.centres, train, rng)])
        held_out = np.full(train.targets.shape, np.nan)
        held_out[search.judged] = offset + total
        self._adjust(train, held_out, rng)

    @property
    def centres_(self) -> Centres | None:
        if self._by_label:
            return self._by_label.fitted[0].centres_
        return None if self._codebook is None else self._codebook.centres

    def _search_similarities(
        self, train: SuperBags, learners: Sequence[Learner], rng: np.random.Generator
    ) -> tuple[KernelSearch, list[Candidate]]:
        """The best model of each scaling and form, on bags that are thinned as new ones will be."""
        self._size_limit, salience = size_limit(train), None
        if learners and not is_sampled(train):  # a sample of bags on disk lacks their salient instances
            salience = np.max([learner.salience for learner in learners], axis=0)
        self._keeps_salient = salience is not None and self._size_limit is not None
        if limit := self._size_limit:
            rows = thinned_rows(train.bags, salience, limit)
            train, salience = train.thinned(rows), None if salience is None else salience[rows]
            self.best_params_["instances_per_bag"] = limit
        prototypes = affordable_prototypes(train, self.memory_budget, rng, salience)
        search = KernelSearch.plan(prototypes, WIDTHS, ALPHAS, rng, by_trial=True)
        scalings = scalings_for(self.scale, train.bags, self.blocks, reduced=needs_fewer_axes(train))
        return search, search.candidates_to_blend(scalings)

    @property
    def _takes_long_batches(self) -> bool:
        # Thinned bags are small, and share the setting up of tables.
        return bool(self._by_label) or self._size_limit is not None

    def _witness_scores_and_thinned(self, bags: Bags) -> tuple[Array | float, Bags]:
        """The witness models' scores, and the bags as the similarity models take them."""
        scores, salience = self._ensemble.scores_and_salience(bags) if self._ensemble else (0.0, None)
        if self._size_limit is None or bags.sizes.max() <= self._size_limit:
            return scores, bags
        rows = thinned_rows(bags, salience if self._keeps_salient else None, self._size_limit)
        return scores, bags.keeping(rows)

    def _scores(self, bags: Bags) -> Array:
        by_witnesses, thinned = self._witness_scores_and_thinned(bags)
        by_trees = self._forest_weight * (2 * self._forest(pool_with_shape(bags)) - 1)
        by_codebook = self._codebook(bags) if self._codebook else 0.0
        return super()._scores(thinned) + by_trees + by_witnesses + by_codebook

    @property
    def _scores_instances_slowly(self) -> bool:
        return bool(self._by_label) or self._instance_sum is None

    def _instance_scores(self, bags: Bags) -> Array:
        return self._instance_sum(bags) if self._instance_sum else super()._instance_scores(bags)

    def _influence(self, bags: Bags, k: int) -> Array:
        column, sign = self._column_and_sign(k)
        parts = [super()._influence(self._witness_scores_and_thinned(bags)[1], k)]
        if self._ensemble:
            parts.append(sign * self._ensemble.influence(bags, column))
        if self._codebook and self._instance_sum:
            patterns, factor = self._instance_sum.parts[0], self._instance_sum.factors[0]
            scores = sign * factor * patterns(bags.singly())[:, column]
            parts.append(centre_influence(self._codebook.centres, bags, scores))
        return np.hstack(parts)


def first_pass(
    train: TrainingSet[Any], scale: str, blocks: Sequence[int] | None, rng: np.random.Generator
) -> tuple[Centres, Summary, Array, list[Chosen]]:
    """The codebook's centres and rows, the trees' rows, and each sampled bag's unusual instances."""
    centres = Centres.fit(train.bags, rng, scale, blocks)
    unusual = Unusual.fit(centres, train.bags) if is_sampled(train) else None
    return centres, *_joined(over_batches(partial(_reduced, centres, unusual), train.whole))


def search_witnesses(
    train: SuperBags,
    unusual: list[Chosen],
    by_codebook: Array,
    scale: str,
    blocks: Sequence[int] | None,
    rng: np.random.Generator,
) -> list[Learner]:
    """Within ``auto``'s budget. ``by_codebook`` are held-out scores, which may leave little to find."""
    if not _may_hide_witnesses(train):
        return []
    is_quick = len(train.bags) > QUICK_BAGS and train.whole.sizes.mean() <= _LARGEST_PLAIN_BAG
    search = partial(find_models, scale=scale, blocks=blocks, rng=rng, is_quick=is_quick)
    if train.lazy is None:
        return learners_of(train, search(train))
    return search_in_turns(train, unusual, search, by_codebook)


def _reduced(centres: Centres, unusual: Unusual | None, bags: Bags) -> _Reduced:
    return centres.summarise(bags), pool_with_shape(bags), unusual.among(bags) if unusual else []


def _joined(batches: Sequence[_Reduced]) -> _Reduced:
    summaries, pooled, chosen = zip(*batches, strict=True)
    return Summary.joined(summaries), np.vstack(pooled), list(chain(*chosen))


def _may_hide_witnesses(train: SuperBags) -> bool:
    """Each label costs a search. Many labels on many small bags do not repay it: nothing is rare in those."""
    n_bags, n_labels = train.targets.shape
    return n_bags * n_labels <= _CHEAP_SEARCHES or train.whole.sizes.mean() >= _INSTANCES_PER_LABEL * n_labels
