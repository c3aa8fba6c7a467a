"""The recommended regressor: complementary learners, weighed by their held-out predictions.

Two kinds of learner serve only it, and follow it here: models of a bag's primary instance, and kernel ridge
regression on one vector per bag.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.groups import Groups
from superbag.core.parameters import Rule
from superbag.core.resources import thread_map
from superbag.distances import typical_distance
from superbag.distances.table import gaussian, in_float64, squared_distances
from superbag.estimators.kernel.kernel_c2b import SimilarityClassifier
from superbag.estimators.kernel.kernel_search import KernelSearch
from superbag.estimators.kernel.scalings import Scaling, scalings_for
from superbag.estimators.kernel.thinning import (
    affordable_prototypes,
    evenly_thinned,
    is_sampled,
    needs_fewer_axes,
    size_limit,
)
from superbag.estimators.regression.base import INNER_FOLDS, Fit, Predictor
from superbag.estimators.regression.codebook import OnePassRegressor, StackedCodebook
from superbag.estimators.regression.kernel_c2b import REGRESSION_ALPHAS, REGRESSION_WIDTHS, stacked
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.pooled_trees import PooledForest
from superbag.estimators.regression.stacking import WeightedSum
from superbag.estimators.scaling import BagScaler
from superbag.solvers.forest import tree_count
from superbag.solvers.primary_instance import TEMPERATURES, Concept, ConceptProblem
from superbag.solvers.ridge import Ridge, Rows, feature_ridge, kernel_ridge, nystroem_basis, squared_error

_TREES = 300
_OF_INSTANCES = ("primary instance", "primary curves")  # the learners that score instances themselves

# The primary instance.
_PENALTY = 1.0
_MOST_VALUES = 2**19  # that one step of a fit reads; a larger set is fitted on its likeliest instances
_FEWEST_PER_BAG, _FEWEST_BAGS = 4, 200  # instances and bags that a step reads in any case
_FEW_BAGS, _FOLDS_OF_FEW_BAGS = 200, 10  # among few bags, a fifth of them decides whether the point is found
_FARTHEST = 8.0  # standard deviations; beyond, a square would make a wild prediction of one odd value

# The curves on its features.
_KNOTS = np.arange(-3.0, 4)  # standard deviations
_ALPHAS, _MOST_BAGS_OF_CURVES = (0.001, 0.01, 0.1, 1.0, 10.0), 1000

# Kernels on one vector per bag.
_WIDTHS = (1.0, 4.0, 32.0)  # in units of the median squared distance; the widest is nearly linear
_EXAMINED_BAGS = 500  # for that median, and for finding a fingerprint
_SHORTEST_FINGERPRINT, _SHARE_OF_UNIFORM_BAGS = 64, 0.9
_MOST_ANCHORS = 3000  # of a large set
_LEAST_EIGENVALUE = 1e-7  # of the largest, in the kernel among those anchors


class AutoRegressor(OnePassRegressor):
    """Stack the codebook, kernel C2B under five scalings, two models of one instance, and three more.

    Those three take whole bags: extra trees, a Gaussian kernel on the mean instance and, where the features
    hold a fingerprint, Tanimoto's kernel. Each learner predicts the training bags without having seen their
    group, and least squares on those predictions gives non-negative weights. ``best_params_`` lists the
    learners that were kept. Kernel C2B sees an even sample of a large bag. The bags may stay on disk.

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
        codebook = StackedCodebook.of(train, self.scale, self.blocks, rng.spawn(1)[0])
        # A fingerprint has a kernel of its own. In a distance between instances it would drown the rest.
        fingerprint = fingerprint_columns(train.bags)
        is_mixed = 0 < len(fingerprint) < train.bags.n_features
        columns = np.delete(np.arange(train.bags.n_features), fingerprint) if is_mixed else None
        narrow = replace(train, bags=_reduced(train.bags, columns, None))
        limit = size_limit(narrow)
        thinned = replace(train, bags=_reduced(narrow.bags, None, limit))
        prototypes = affordable_prototypes(thinned, self.memory_budget, rng)
        problem = REGRESSION_WIDTHS, REGRESSION_ALPHAS, rng, train.y.values
        search = KernelSearch.plan(prototypes, *problem, by_trial=True)
        blocks, reduced = None if is_mixed else self.blocks, needs_fewer_axes(thinned)
        found = search.candidates_to_blend(scalings_for(self.scale, thinned.bags, blocks, reduced=reduced))
        on_narrow = {
            **_fit_primary_instance(narrow, rng),
            "mean instance": _fit_vector_ridge([*MeanKernel.candidates(narrow.bags)], narrow.bags, search),
        }
        # What learned from a sample of bags on disk takes as many instances of a new bag.
        sampled = int(train.bags.sizes.max()) if is_sampled(train) else None
        others = {
            name: fit._replace(predictor=OnPart(columns, sampled, fit.predictor))
            for name, fit in on_narrow.items()
        }
        others["trees"] = PooledForest.fit(train, tree_count(len(train.bags), _TREES), rng, sees_shape=True)
        if len(fingerprint):
            others["fingerprint"] = _fit_vector_ridge([TanimotoKernel(fingerprint)], train.bags, search)
        others["codebook"] = codebook.fit
        total = stacked(search, found, others, rng, partial(OnPart, columns, limit))
        weights = {name: total.chosen.get(name, {}).get("weight", 0.0) for name in others}
        of_instances = [(weights[name], others[name]) for name in _OF_INSTANCES if weights[name]]
        return codebook.explaining(total, weights["codebook"], train, of_instances)


class OnPart(NamedTuple):
    """A predictor that sees only some ``columns``, and at most ``limit`` instances of a bag. None is all."""

    columns: Array | None
    limit: int | None
    predictor: Predictor

    def __call__(self, bags: Bags) -> Array:
        return self.predictor(_reduced(bags, self.columns, self.limit))


def _reduced(bags: Bags, columns: Array | None, limit: int | None) -> Bags:
    bags = bags if columns is None else bags.with_instances(np.ascontiguousarray(bags.instances[:, columns]))
    return bags if limit is None else evenly_thinned(bags, limit)


def _fit_primary_instance(train: MeasuredBags, rng: np.random.Generator) -> dict[str, Fit]:
    """Two learners, each the mean of the inner folds' fits: a concept, and curves on what it picks.

    A concept is diverse density for continuous targets (Amar, Dooly, Goldman and Zhang, 2001). Each fold
    chooses by itself whether nearness to it raises or lowers the target.
    """
    n_folds = _FOLDS_OF_FEW_BAGS if len(train.bags) <= _FEW_BAGS else INNER_FOLDS
    scaling, folds = Scaling.fit("standard", train.bags, None), train.held_out(n_folds, rng)
    bags, first_priority = _standardised(scaling, train.bags), rng.random(len(train.bags.instances))
    most_bags = max(_MOST_VALUES // (_FEWEST_PER_BAG * bags.n_features), _FEWEST_BAGS)

    def fit(held: Array) -> tuple[Predictor, Predictor]:
        rest = np.flatnonzero(~held)
        some, few = rest[sample(len(rest), most_bags)], rest[sample(len(rest), _MOST_BAGS_OF_CURVES)]
        problem = bags[some], train.weights[some], first_priority[bags.rows(some)]
        fits = {sign: _anneal(sign * train.target[some], *problem) for sign in (1.0, -1.0)}
        sign = min(fits, key=lambda sign: fits[sign][1])
        concept, groups = fits[sign][0], train.groups[few]
        rows = Rows(train.weights[few], groups if groups.count > 1 else Groups.singletons(len(few)))
        signed = WeightedSum(0.0, [sign], [concept])
        return signed, Curves.fit(concept, bags[few], train.target[few], rows) if len(few) > 1 else signed

    def mean_of(predictors: Sequence[Predictor]) -> Fit:
        held_out = np.empty(len(bags))
        for held, predictor in zip(folds, predictors, strict=True):
            held_out[held] = predictor(bags[held])
        mean = WeightedSum(0.0, [1 / len(folds)] * len(folds), list(predictors))
        return Fit(PrimaryInstance(scaling, mean), held_out)

    concepts, curves = zip(*thread_map(fit, folds), strict=True)
    return dict(zip(_OF_INSTANCES, (mean_of(concepts), mean_of(curves)), strict=True))


def _anneal(target: Array, bags: Bags, weights: Array, first_priority: Array) -> tuple[Concept, float]:
    """From no concept, through falling temperatures. ``first_priority`` picks among many instances."""
    per_bag = max(_MOST_VALUES // (len(bags) * bags.n_features), _FEWEST_PER_BAG)
    point, priority = np.zeros(2 * bags.n_features + 3), first_priority
    places = np.arange(len(priority)) - bags.offsets[bags.owners]
    for temperature in TEMPERATURES:
        likeliest = bags.keeping(np.sort(np.lexsort((-priority, bags.owners))[places < per_bag]))
        precise = likeliest.with_instances(likeliest.instances.astype(float))
        point, value = ConceptProblem(precise, target, weights, _PENALTY).improve(point, temperature)
        priority = Concept.of(point).energies(bags.instances)
    return Concept.of(point), value


class PrimaryInstance(NamedTuple):
    """A sum of concepts, or of their curves, on standardised instances."""

    scaling: Scaling
    concepts: WeightedSum

    def __call__(self, bags: Bags) -> Array:
        return self.concepts(_standardised(self.scaling, bags))


def _standardised(scaling: Scaling, bags: Bags) -> Bags:
    points = scaling(bags.instances)
    return bags.with_instances(points.clip(-_FARTHEST, _FARTHEST, out=points))


class Curves(NamedTuple):
    """A smooth curve for each feature of the instance that a concept picks, added up."""

    concept: Concept
    coefficients: Array
    intercept: float

    @classmethod
    def fit(cls, concept: Concept, bags: Bags, target: Array, rows: Rows) -> Curves:
        """By ridge regression, in which the features that the concept leans on bend most freely."""
        relevance = np.hypot(concept.linear, concept.quadratic)
        units = np.repeat(np.sqrt(relevance / (relevance.max() or 1)), len(_KNOTS))
        ridge = feature_ridge(_bumps(concept, bags) * units, target[:, None], _ALPHAS, rows, squared_error)
        return cls(concept, ridge.coefficients[:, 0] * units, float(ridge.intercepts[0]))

    def __call__(self, bags: Bags) -> Array:
        return _bumps(self.concept, bags) @ self.coefficients + self.intercept


def _bumps(concept: Concept, bags: Bags) -> Array:
    """(N, 7 d): a Gaussian at each knot, of each feature of each bag's best instance."""
    best = np.lexsort((-concept.energies(bags.instances), bags.owners))[bags.offsets[:-1]]
    return np.exp(-((bags.instances[best, :, None] - _KNOTS) ** 2) / 2).reshape(len(bags), -1)


def _fit_vector_ridge(kernels: list[Kernel], bags: Bags, search: KernelSearch) -> Fit:
    """With the best of kernels that share their vectors, on the targets and held-out bags of ``search``."""

    def best_of(kernels: list[Kernel], chosen: Array, alphas: Sequence[float]) -> tuple[Kernel, Array, Ridge]:
        anchors = kernels[0].vectors(bags if len(chosen) == len(bags) else bags[chosen])
        problem = search.targets[chosen], alphas, search.rows(chosen), search.criterion
        fits = [(kernel, anchors, kernel_ridge(kernel(anchors, anchors), *problem)) for kernel in kernels]
        return min(fits, key=lambda fit: fit[2].loss)

    chosen, alphas = search.judged, search.alphas
    if search.is_trial:
        kernel, _, tried = best_of(kernels, search.sampled, alphas)
        kernels, alphas = [kernel], search.alphas_after(tried)
    kernel, anchors, ridge = best_of(kernels, chosen, alphas)
    if not search.is_dual:
        # Nyström's features. An anchor is fitted better than a new bag is, so none is of a judged group.
        groups = search.prototypes.train.groups.of
        others = np.flatnonzero(~np.isin(groups, groups[chosen]))
        others = others if len(others) >= len(chosen) else np.arange(len(bags))  # the groups are large
        anchors = kernel.vectors(bags[others[sample(len(others), _MOST_ANCHORS)]])
        basis = nystroem_basis(kernel(anchors, anchors), _LEAST_EIGENVALUE)
        ridge = search.streamed(lambda part: kernel(kernel.vectors(part), anchors) @ basis, ridge, bags)
        ridge = ridge._replace(coefficients=basis @ ridge.coefficients)
    held_out = np.full(len(bags), np.nan)
    held_out[chosen] = ridge.held_out[:, 0]
    predictor = VectorRidge(kernel, anchors, ridge.coefficients[:, 0], float(ridge.intercepts[0]))
    return Fit(predictor, held_out, {"alpha": ridge.alpha})


class VectorRidge(NamedTuple):
    """Kernel ridge regression, on the vectors ``anchors`` of some training bags."""

    kernel: Kernel
    anchors: Array
    coefficients: Array
    intercept: float

    def __call__(self, bags: Bags) -> Array:
        return self.kernel(self.kernel.vectors(bags), self.anchors) @ self.coefficients + self.intercept


class Kernel(Protocol):
    """A kernel between bags that compares one vector of each."""

    def vectors(self, bags: Bags) -> Array: ...

    def __call__(self, vectors: Array, anchors: Array) -> Array: ...


class MeanKernel(NamedTuple):
    """A Gaussian on standardised means. It suits a target that every instance adds to."""

    scaler: BagScaler
    width: float

    @classmethod
    def candidates(cls, bags: Bags) -> list[MeanKernel]:
        scaler = BagScaler("standard").fit([bags.mean(bags.instances)])
        vectors = cls(scaler, 1.0).vectors(bags[sample(len(bags), _EXAMINED_BAGS)])
        unit = typical_distance(squared_distances(vectors, vectors))
        return [cls(scaler, width * unit) for width in _WIDTHS]

    def vectors(self, bags: Bags) -> Array:
        return in_float64(self.scaler.transform([bags.mean(bags.instances)])).instances

    def __call__(self, vectors: Array, anchors: Array) -> Array:
        return gaussian(squared_distances(vectors, anchors), self.width)


class TanimotoKernel(NamedTuple):
    """sum(min(a, b)) / sum(max(a, b)), on the roots of counts (Ralaivola et al., 2005)."""

    columns: Array

    def vectors(self, bags: Bags) -> Array:
        counts = np.maximum.reduceat(bags.instances[:, self.columns], bags.offsets[:-1])
        return np.sqrt(counts.clip(0), dtype=np.float32)

    def __call__(self, vectors: Array, anchors: Array) -> Array:
        by_column, shared = np.ascontiguousarray(anchors.T), np.empty((len(vectors), len(anchors)))
        for row, vector in enumerate(vectors):
            present = np.flatnonzero(vector)  # few, in a fingerprint
            shared[row] = np.minimum(by_column[present], vector[present, None]).sum(axis=0, dtype=float)
        either = vectors.sum(axis=1, dtype=float)[:, None] + anchors.sum(axis=1, dtype=float) - shared
        return np.divide(shared, either, out=np.ones_like(shared), where=either > 0)


def fingerprint_columns(bags: Bags) -> Array:
    """Many columns of counts in which nearly every bag's instances agree; or none."""
    examined = [bags[bag] for bag in sample(len(bags), _EXAMINED_BAGS)]
    lowest, highest = (np.array([end(bag, axis=0) for bag in examined]) for end in (np.min, np.max))
    columns = np.flatnonzero(((lowest >= 0) & (lowest % 1 == 0) & (highest % 1 == 0)).all(axis=0))
    is_uniform = (lowest == highest)[:, columns].all(axis=1)
    is_fingerprint = len(columns) >= _SHORTEST_FINGERPRINT and is_uniform.mean() >= _SHARE_OF_UNIFORM_BAGS
    return columns if is_fingerprint else columns[:0]
