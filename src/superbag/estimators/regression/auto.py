"""The recommended regressor: complementary learners, weighed by their held-out predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import Rule
from superbag.estimators.kernel.kernel_c2b import SimilarityClassifier
from superbag.estimators.kernel.kernel_search import MOST_DUAL_BAGS, KernelSearch
from superbag.estimators.kernel.thinning import evenly_thinned, size_limit
from superbag.estimators.kernel.views import views_for
from superbag.estimators.prototypes import Prototypes
from superbag.estimators.regression.base import BagRegressor, Fit, Predictor
from superbag.estimators.regression.kernel_c2b import REGRESSION_STRENGTHS, REGRESSION_WIDTHS, stacked
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.pooled_trees import PooledForest
from superbag.estimators.regression.primary_instance import fit_primary_instance
from superbag.estimators.regression.vector_ridge import (
    MeanKernel,
    TanimotoKernel,
    fingerprint_columns,
    fit_vector_ridge,
)

_TREES = 300


def _reduced(bags: Bags, columns: Array | None, limit: int | None) -> Bags:
    bags = bags if columns is None else bags.with_instances(np.ascontiguousarray(bags.instances[:, columns]))
    return bags if limit is None else evenly_thinned(bags, limit)


class OnPart(NamedTuple):
    """A predictor that sees only some ``columns``, and at most ``limit`` instances of a bag. None is all."""

    columns: Array | None
    limit: int | None
    predictor: Predictor

    def __call__(self, bags: Bags) -> Array:
        return self.predictor(_reduced(bags, self.columns, self.limit))


class AutoRegressor(BagRegressor):
    """Stack kernel C2B under five scalings, two models of the deciding instance, and three of whole bags.

    Those three are extra trees, a Gaussian kernel on the mean instance and, where the features hold a
    fingerprint, Tanimoto's kernel. Each learner predicts the training bags without having seen their
    group, and least squares on those predictions gives non-negative weights. ``best_params_`` lists the
    learners that were kept. Kernel C2B sees an even sample of a large bag.

    Parameters
    ----------
    scale, blocks, memory_budget, random_state
        As for :class:`KernelC2B`. With ``scale="auto"`` every scaling may get a weight.

    References
    ----------
    Breiman. Stacked Regressions. Machine Learning, 1996.

    Amar, Dooly, Goldman and Zhang. Multiple-Instance Learning of Real-Valued Data. ICML 2001.

    Examples
    --------
    >>> bags = [[[0], [x]] for x in range(20)]
    >>> AutoRegressor().fit(bags, range(20)).predict([[[10], [0]]]).round().tolist()
    [10.0]
    """

    _rules: ClassVar[dict[str, Rule]] = SimilarityClassifier._rules

    def __init__(
        self,
        scale: str = "auto",
        *,
        blocks: Sequence[int] | None = None,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.scale = scale
        self.blocks = blocks
        self.memory_budget = memory_budget
        self.random_state = random_state

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        # A fingerprint has a kernel of its own. In a distance between instances it would drown the rest.
        fingerprint = fingerprint_columns(train.bags)
        is_mixed = 0 < len(fingerprint) < train.bags.n_features
        columns = np.delete(np.arange(train.bags.n_features), fingerprint) if is_mixed else None
        narrow = replace(train, bags=_reduced(train.bags, columns, None))
        limit = size_limit(narrow.bags)
        thinned = replace(train, bags=_reduced(narrow.bags, None, limit))
        streamed = len(train.bags) > MOST_DUAL_BAGS
        prototypes = Prototypes.within(thinned, self.memory_budget, rng, streamed=streamed, tapered=True)
        search = KernelSearch.plan(prototypes, REGRESSION_WIDTHS, REGRESSION_STRENGTHS, rng, train.y.values)
        found = search.contenders(views_for(self.scale, thinned.bags, None if is_mixed else self.blocks))
        on_narrow = {
            **fit_primary_instance(narrow, rng),
            "mean instance": fit_vector_ridge([*MeanKernel.candidates(narrow.bags)], narrow.bags, search),
        }
        others = {
            name: fit._replace(predictor=OnPart(columns, None, fit.predictor))
            for name, fit in on_narrow.items()
        }
        others["trees"] = PooledForest.fit(train, _TREES, rng, sees_shape=True)
        if len(fingerprint):
            others["fingerprint"] = fit_vector_ridge([TanimotoKernel(fingerprint)], train.bags, search)
        return stacked(search, found, others, rng, partial(OnPart, columns, limit))
