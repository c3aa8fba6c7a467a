"""EM-DD: Diverse Density in which one instance speaks for each bag."""

from __future__ import annotations

from functools import partial
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled
from superbag.core.parameters import Rule, at_least
from superbag.core.weights import ClassWeight
from superbag.estimators.baselines.dd import (
    NEAREST,
    ConceptSearch,
    DiverseDensity,
    Found,
    bag_minima,
    concept_distances,
    log_odds,
)
from superbag.solvers.lbfgs import minimise

_LEAST_GAIN = 0.01  # the share of the loss that a round must remove to earn another


class EMDD(DiverseDensity):
    """EM-DD, one-vs-rest, with the start chosen by training loss.

    Each round selects every bag's nearest instance, and fits the concept to those alone. A bag's score is
    the log odds of its nearest instance.

    Parameters
    ----------
    n_starts : int, default=30
        Random instances of positive bags to start from, per label. Large problems get fewer.
    max_iter : int, default=200
        L-BFGS iterations from each start, divided among the rounds.
    n_rounds : int, default=10
        A start stops sooner when a round lowers its loss by less than 1%.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Zhang and Goldman. EM-DD: An Improved Multiple-Instance Learning Technique. NIPS 2001.

    Examples
    --------
    >>> bags = [[[0], [5]], [[9], [5]], [[0], [1]], [[9]]]
    >>> EMDD().fit(bags, [1, 1, 0, 0]).predict([[[1], [5]], [[1], [9]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {**DiverseDensity._rules, "n_rounds": at_least(1)}

    def __init__(
        self,
        *,
        n_starts: int = 30,
        max_iter: int = 200,
        n_rounds: int = 10,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        super().__init__(
            n_starts=n_starts, max_iter=max_iter, random_state=random_state, class_weight=class_weight
        )
        self.n_rounds = n_rounds

    def _search(self, search: ConceptSearch, rng: np.random.Generator) -> list[Found]:
        return search.run(partial(self._alternate, search), self._starts(search, self.max_iter, rng))

    def _alternate(self, search: ConceptSearch, starts: Array, positive: Array) -> tuple[Array, Array]:
        bags, steps = search.bags, max(1, self.max_iter // self.n_rounds)

        def expect(concepts: Array, which: Array) -> tuple[Array, Array]:
            rows = _nearest_rows(concept_distances(search.expanded, concepts), bags.offsets)
            return rows, selected_loss(bags.instances, rows, labels[which], concepts, search.weights)[0]

        def objective(concepts: Array, which: Array) -> tuple[Array, Array]:
            return selected_loss(bags.instances, rows[which], labels[active[which]], concepts, search.weights)

        best, active, labels = starts.copy(), np.arange(len(starts)), np.ascontiguousarray(positive.T)
        rows, losses = expect(best, active)
        for _ in range(self.n_rounds):
            moved = minimise(objective, best[active], max_iter=steps, tol=1e-4, first_step=0.1)[0]
            rows, lowered = expect(moved, active)
            better, going = lowered < losses[active], lowered < (1 - _LEAST_GAIN) * losses[active]
            best[active[better]], losses[active[better]] = moved[better], lowered[better]
            active, rows = active[going], rows[going]
            if not active.size:
                break
        return best, losses

    def _scores(self, bags: Bags) -> Array:
        nearest = bag_minima(self._frame.distances(bags, self._concepts), bags.offsets)
        return log_odds(nearest, Bags(nearest, np.arange(len(bags) + 1)))


@compiled()
def _nearest_rows(distances: Array, offsets: Array) -> Array:
    """(concepts, bags): the row of each bag's nearest instance."""
    rows = np.empty((distances.shape[1], len(offsets) - 1), np.int64)
    for bag in range(rows.shape[1]):
        for concept in range(len(rows)):
            rows[concept, bag] = offsets[bag] + distances[offsets[bag] : offsets[bag + 1], concept].argmin()
    return rows


@compiled(fastmath={"reassoc", "contract"})
def selected_loss(
    instances: Array, rows: Array, positive: Array, concepts: Array, bag_weights: Array | None = None
) -> tuple[Array, Array]:
    """Each concept's loss on its selected instances, and its gradient. ``rows`` is (concepts, bags)."""
    width, real = instances.shape[1], concepts.dtype.type
    losses, gradients = np.zeros(len(concepts)), np.empty_like(concepts)
    for concept in range(len(concepts)):
        point, scales = concepts[concept, :width], concepts[concept, width:]
        weights, sums, squares = scales * scales, np.zeros_like(point), np.zeros_like(point)
        for bag in range(rows.shape[1]):
            instance, distance = instances[rows[concept, bag]], real(0)
            for f in range(width):
                distance += weights[f] * (instance[f] - point[f]) * (instance[f] - point[f])
            count = real(1) if bag_weights is None else real(bag_weights[bag])
            if positive[concept, bag]:
                losses[concept] += count * distance
                slope = count
            elif distance < 30:
                miss = 1 - np.exp(-max(distance, NEAREST))
                losses[concept] -= count * np.log(miss)
                slope = count * real(1 - 1 / miss)
            else:
                continue
            for f in range(width):
                gap = instance[f] - point[f]
                sums[f] += slope * gap
                squares[f] += slope * gap * gap
        gradients[concept, :width] = -2 * weights * sums
        gradients[concept, width:] = 2 * scales * squares
    return losses, gradients
