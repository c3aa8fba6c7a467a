"""``auto``'s learner for targets that one instance decides, as a molecule's best shape does its binding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.groups import Groups
from superbag.core.resources import thread_map
from superbag.estimators.kernel.views import View
from superbag.estimators.regression.base import INNER_FOLDS, Fit, Predictor
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.stacking import WeightedSum
from superbag.solvers.primary_instance import TEMPERATURES, Concept, ConceptProblem
from superbag.solvers.ridge import Rows, feature_ridge, squared_error

_PENALTY = 1.0
_MOST_VALUES = 2**19  # that one step of a fit reads; a larger set is fitted on its likeliest instances
_FEWEST_PER_BAG, _FEWEST_BAGS = 4, 200
_FEW_BAGS, _FOLDS_OF_FEW_BAGS = 200, 10  # among few bags, a fifth of them decides whether the point is found
_KNOTS = np.arange(-3.0, 4)  # standard deviations
_STRENGTHS, _MOST_BAGS_OF_CURVES = (0.001, 0.01, 0.1, 1.0, 10.0), 1000
_FARTHEST = 8.0  # standard deviations; beyond, a square would make a wild prediction of one odd value


class PrimaryInstance(NamedTuple):
    """A sum of concepts, or of their curves, on standardised instances."""

    view: View
    concepts: WeightedSum

    def __call__(self, bags: Bags) -> Array:
        return self.concepts(_standardised(self.view, bags))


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
        ridge = feature_ridge(_bumps(concept, bags) * units, target[:, None], _STRENGTHS, rows, squared_error)
        return cls(concept, ridge.coefficients[:, 0] * units, float(ridge.intercepts[0]))

    def __call__(self, bags: Bags) -> Array:
        return _bumps(self.concept, bags) @ self.coefficients + self.intercept


def _bumps(concept: Concept, bags: Bags) -> Array:
    """(N, 7 d): a Gaussian at each knot, of each feature of each bag's best instance."""
    best = np.lexsort((-concept.energies(bags.instances), bags.owners))[bags.offsets[:-1]]
    return np.exp(-((bags.instances[best, :, None] - _KNOTS) ** 2) / 2).reshape(len(bags), -1)


def fit_primary_instance(train: MeasuredBags, rng: np.random.Generator) -> dict[str, Fit]:
    """Two learners, each the mean of the inner folds' fits: a concept, and curves on what it picks.

    A concept is diverse density for measurements (Amar, Dooly, Goldman and Zhang, 2001). Each fold chooses
    by itself whether nearness to it raises or lowers the target.
    """
    n_folds = _FOLDS_OF_FEW_BAGS if len(train.bags) <= _FEW_BAGS else INNER_FOLDS
    view, folds = View.fit("standard", train.bags, None), train.held_out(n_folds, rng)
    bags, luck = _standardised(view, train.bags), rng.random(len(train.bags.instances))
    most_bags = max(_MOST_VALUES // (_FEWEST_PER_BAG * bags.n_features), _FEWEST_BAGS)

    def fit(held: Array) -> tuple[Predictor, Predictor]:
        rest = np.flatnonzero(~held)
        some, few = rest[sample(len(rest), most_bags)], rest[sample(len(rest), _MOST_BAGS_OF_CURVES)]
        problem = bags[some], train.weights[some], luck[bags.rows(some)]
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
        return Fit(PrimaryInstance(view, mean), held_out)

    concepts, curves = zip(*thread_map(fit, folds), strict=True)
    return {"primary instance": mean_of(concepts), "primary curves": mean_of(curves)}


def _standardised(view: View, bags: Bags) -> Bags:
    points = view(bags.instances)
    return bags.with_instances(points.clip(-_FARTHEST, _FARTHEST, out=points))


def _anneal(target: Array, bags: Bags, weights: Array, luck: Array) -> tuple[Concept, float]:
    """From no concept, through falling temperatures. ``luck`` picks the first instances of large bags."""
    per_bag = max(_MOST_VALUES // (len(bags) * bags.n_features), _FEWEST_PER_BAG)
    point, priority = np.zeros(2 * bags.n_features + 3), luck
    places = np.arange(len(priority)) - bags.offsets[bags.owners]
    for temperature in TEMPERATURES:
        likeliest = bags.keeping(np.sort(np.lexsort((-priority, bags.owners))[places < per_bag]))
        precise = likeliest.with_instances(likeliest.instances.astype(float))
        point, value = ConceptProblem(precise, target, weights, _PENALTY).improve(point, temperature)
        priority = Concept.of(point).energies(bags.instances)
    return Concept.of(point), value
