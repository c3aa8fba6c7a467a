"""``auto``'s learner for targets that one instance decides, as a molecule's best shape does its binding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import single_threaded_blas, thread_map
from superbag.estimators.kernel.views import View
from superbag.estimators.regression.base import INNER_FOLDS, Fit
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.stacking import WeightedSum
from superbag.solvers.primary_instance import TEMPERATURES, Concept, ConceptProblem

_PENALTY = 1.0
_MOST_VALUES = 2**19  # that one step of a fit reads; a larger set is fitted on its likeliest instances
_FEWEST_PER_BAG, _FEWEST_BAGS = 4, 200
_FARTHEST = 8.0  # standard deviations; beyond, a square would make a wild prediction of one odd value


class PrimaryInstance(NamedTuple):
    """A sum of concepts on standardised instances. One with a negative weight follows the lowest instance."""

    view: View
    concepts: WeightedSum

    def __call__(self, bags: Bags) -> Array:
        return self.concepts(_standardised(self.view, bags))


def fit_primary_instance(train: MeasuredBags, rng: np.random.Generator) -> Fit:
    """The mean of the inner folds' fits. Each chooses by itself whether nearness raises or lowers the target.

    It is diverse density for measurements (Amar, Dooly, Goldman and Zhang, 2001).
    """
    view, folds = View.fit("standard", train.bags, None), train.held_out(INNER_FOLDS, rng)
    bags, luck = _standardised(view, train.bags), rng.random(len(train.bags.instances))
    most_bags = max(_MOST_VALUES // (_FEWEST_PER_BAG * bags.n_features), _FEWEST_BAGS)

    def fit(held: Array) -> tuple[float, Concept]:
        rest = np.flatnonzero(~held)
        rest = rest[sample(len(rest), most_bags)]
        problem = bags[rest], train.weights[rest], luck[bags.rows(rest)]
        fits = {sign: _anneal(sign * train.target[rest], *problem) for sign in (1.0, -1.0)}
        sign = min(fits, key=lambda sign: fits[sign][1])
        return sign, fits[sign][0]

    with single_threaded_blas():
        signs, concepts = zip(*thread_map(fit, folds), strict=True)
    held_out = np.empty(len(bags))
    for held, sign, concept in zip(folds, signs, concepts, strict=True):
        held_out[held] = sign * concept(bags[held])
    mean = WeightedSum(0.0, [sign / len(folds) for sign in signs], list(concepts))
    return Fit(PrimaryInstance(view, mean), held_out)


def _standardised(view: View, bags: Bags) -> Bags:
    points = view(bags.instances)
    return bags.with_instances(points.clip(-_FARTHEST, _FARTHEST, out=points))


def _anneal(target: Array, bags: Bags, weights: Array, luck: Array) -> tuple[Concept, float]:
    """From no concept, through falling temperatures. ``luck`` picks the first instances of large bags."""
    per_bag = max(_MOST_VALUES // (len(bags) * bags.n_features), _FEWEST_PER_BAG)
    point, priority = np.zeros(2 * bags.n_features + 3), luck
    for temperature in TEMPERATURES:
        places = np.arange(len(priority)) - bags.offsets[bags.owners]
        likeliest = bags.keeping(np.sort(np.lexsort((-priority, bags.owners))[places < per_bag]))
        precise = likeliest.with_instances(likeliest.instances.astype(float))
        point, value = ConceptProblem(precise, target, weights, _PENALTY).improve(point, temperature)
        priority = Concept.of(point).energies(bags.instances)
    return Concept.of(point), value
