"""Diverse Density: one point that is near every positive bag and far from every negative one.

A concept is a point t and a scale s per feature, held side by side in one row. An instance x is at
distance e = sum_f s_f^2 (x_f - t_f)^2 from it, and belongs to it with probability exp(-e).

``ConceptSearch`` and the distances serve EM-DD and DD-SVM too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled
from superbag.core.parameters import Rule, at_least
from superbag.core.resources import thread_map
from superbag.core.weights import ClassWeight
from superbag.distances.table import instance_spacing
from superbag.estimators.baselines.one_sided import OneSided
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.lbfgs import minimise

# (starting concepts, the (N, starts) labels that each is to explain) -> (concepts, their losses)
Climb: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

# Distances e.
NEAREST = 1e-4  # a start may repeat an instance of a negative bag, whose loss would be infinite
_FAR = 15.0  # beyond it a bag's probability is the sum of its instances', to rounding
_START_DISTANCE = 2.0  # between typical instances, under the starting scales

# The work of a search.
_WORK = 8e10  # starts x iterations x instances x (features + _OVERHEAD)
_OVERHEAD = 48  # an instance's exponentials cost as much as this many features
_CELLS_PER_BATCH = 1_000_000
_FIRST_SHARE, _FINALISTS_SHARE = 0.1, 0.2  # after this share of the iterations, this share of starts goes on


class DiverseDensity(OneSided):
    """Diverse Density with feature scales, one-vs-rest.

    A bag's score is the log odds that any of its instances belongs to the concept. Of two classes, the
    second is the one that has a concept.

    Parameters
    ----------
    n_starts : int, default=50
        Random instances of positive bags to start from, per label; the lowest training loss wins. Large
        problems get fewer.
    max_iter : int, default=100
        L-BFGS iterations. After the first tenth, only the best fifth of the starts go on.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Maron and Lozano-Pérez. A Framework for Multiple-Instance Learning. NIPS 1997.

    Examples
    --------
    >>> bags = [[[0], [5]], [[9], [5]], [[0], [1]], [[9]]]
    >>> DiverseDensity().fit(bags, [1, 1, 0, 0]).predict([[[1], [5]], [[1], [9]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_starts": at_least(1), "max_iter": at_least(1)}

    def __init__(
        self,
        *,
        n_starts: int = 50,
        max_iter: int = 100,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        search = ConceptSearch(train.bags, train.targets, train.weights)
        self._frame = search.frame
        self._concepts = np.stack([found.concepts[0] for found in self._search(search, rng)])

    def _starts(self, search: ConceptSearch, iterations: float, rng: np.random.Generator) -> list[Array]:
        starts = search.starts(self.n_starts, iterations, rng)
        self.best_params_["n_starts"] = max(map(len, starts))
        return starts

    def _search(self, search: ConceptSearch, rng: np.random.Generator) -> list[Found]:
        n_first = ceil(_FIRST_SHARE * self.max_iter)
        n_further = self.max_iter - n_first
        starts = self._starts(search, n_first + _FINALISTS_SHARE * n_further, rng)
        after_first = search.maximise_density(starts, n_first)
        finalists = [concepts[: ceil(_FINALISTS_SHARE * len(concepts))] for concepts, _ in after_first]
        return search.maximise_density(finalists, n_further)

    @property
    def _weighs_loss(self) -> bool:
        return True

    @property
    def _scores_are_logits(self) -> bool:
        return True

    def _scores(self, bags: Bags) -> Array:
        return log_odds(self._frame.distances(bags, self._concepts), bags)


class Found(NamedTuple):
    """One label's concepts, best first."""

    concepts: Array
    losses: Array


class ConceptSearch:
    """Training bags in a :class:`Frame`, and the search for each label's concepts among them."""

    def __init__(self, bags: Bags, Y: Array, weights: Array | None = None) -> None:
        self.frame = Frame.of(bags)
        self.bags = bags.with_instances(self.frame.place(bags).astype(np.float32))
        self.expanded = expand(self.bags.instances)
        self.Y = Y
        self.weights = np.ones(len(Y), np.float32) if weights is None else weights.astype(np.float32)

    def starts(self, wanted: int, iterations: float, rng: np.random.Generator) -> list[Array]:
        """For each label, concepts at random instances of its positive bags.

        A label gets fewer than ``wanted``, but at least two, if ``iterations`` from each would exceed its
        share of a fixed amount of work.
        """
        count, width = self.bags.instances.shape
        affordable = int(_WORK / (self.Y.shape[1] * iterations * count * (width + _OVERHEAD)))
        # Weighted sampling without replacement, so that a large bag does not supply all the starts.
        order = np.argsort(rng.exponential(size=count) * self.bags.sizes[self.bags.owners])
        rows = (
            order[label[self.bags.owners[order]]][: min(wanted, max(2, affordable))] for label in self.Y.T
        )
        scale = np.sqrt(_START_DISTANCE / (2 * width))
        return [
            np.pad(self.bags.instances[each], ((0, 0), (0, width)), constant_values=scale) for each in rows
        ]

    def run(self, climb: Climb, starts: list[Array]) -> list[Found]:
        """Climb from every label's starts, in batches that mix the labels."""
        labels = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
        stacked, size = np.vstack(starts), max(32, _CELLS_PER_BATCH // len(self.expanded))
        batches = np.array_split(np.arange(len(stacked)), 1 + len(stacked) // (size + 1))
        results = thread_map(lambda batch: climb(stacked[batch], self.Y[:, labels[batch]]), batches)
        concepts, losses = map(np.concatenate, zip(*results, strict=True))
        order = np.argsort(losses, kind="stable")
        ranked = (order[labels[order] == label] for label in range(len(starts)))
        return [Found(concepts[rows], losses[rows]) for rows in ranked]

    def maximise_density(self, starts: list[Array], max_iter: int) -> list[Found]:
        """Raise the Diverse Density from each start by L-BFGS."""

        def climb(batch: Array, positive: Array) -> tuple[Array, Array]:
            def objective(concepts: Array, which: Array) -> tuple[Array, Array]:
                with np.errstate(over="ignore", invalid="ignore"):  # the line search rejects such a step
                    return noisy_or_loss(
                        self.expanded, self.bags, concepts, positive.take(which, axis=1), self.weights
                    )

            return minimise(objective, batch, max_iter=max_iter, tol=1e-4, first_step=0.1)[:2]

        return self.run(climb, starts)


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates without the constant features, in which a feature typically has unit variance."""

    columns: Array
    centre: Array
    unit: float

    @classmethod
    def of(cls, bags: Bags) -> Self:
        varies = np.ptp(bags.instances, axis=0) > 0
        columns = np.flatnonzero(varies) if varies.any() else np.arange(1)
        unit = np.sqrt(instance_spacing(bags) / (2 * len(columns)))
        return cls(columns, bags.instances.mean(axis=0, dtype=float)[columns], float(unit))

    def place(self, bags: Bags) -> Array:
        return (bags.instances.take(self.columns, axis=1) - self.centre) / self.unit

    def distances(self, bags: Bags, concepts: Array) -> Array:
        return concept_distances(expand(self.place(bags)), concepts.astype(float))


def noisy_or_loss(
    expanded: Array, bags: Bags, concepts: Array, positive: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """Each concept's negative log Diverse Density, and its gradient. ``positive`` is (bags, concepts)."""
    distances = concept_distances(expanded, concepts)
    shifts = _far_shifts(distances, bags) * positive
    probabilities, misses = _log_misses(distances, bags, shifts)
    hits = -np.expm1(misses)
    counts = 1 if weights is None else weights[:, None]
    losses = (np.where(positive, shifts - np.log(hits), -misses) * counts).sum(axis=0, dtype=float)
    slopes = np.where(positive, np.exp(np.maximum(misses, -20)) / hits, -1) * counts
    slopes = np.repeat(slopes, bags.sizes, axis=0)
    slopes *= probabilities
    slopes /= 1 - probabilities
    points, scales = halves(concepts)
    moments = slopes.T @ expanded
    (squares, sums), totals = halves(moments[:, :-1]), moments[:, -1:]
    pull = totals * points - sums
    return losses, 2 * np.hstack([scales**2 * pull, scales * (squares + points * (pull - sums))])


def log_odds(distances: Array, bags: Bags) -> Array:
    """The logit of each bag's noisy-or probability, from its instances' distances."""
    shifts = _far_shifts(distances, bags)
    _, misses = _log_misses(distances, bags, shifts)
    return np.log(-np.expm1(misses)) - shifts - misses


def halves(concepts: Array) -> tuple[Array, Array]:
    """The points and the scales."""
    width = concepts.shape[1] // 2
    return concepts[:, :width], concepts[:, width:]


def expand(instances: Array) -> Array:
    """Rows (x^2, x, 1), in which every concept's distance is linear."""
    return np.hstack([instances**2, instances, np.ones((len(instances), 1), instances.dtype)])


def concept_distances(expanded: Array, concepts: Array) -> Array:
    """(instances, concepts): the distances e."""
    points, scales = halves(concepts)
    weights = scales**2
    constants = np.vecdot(weights, points**2)[:, None]
    return expanded @ np.hstack([weights, -2 * weights * points, constants]).T


@compiled()
def bag_minima(distances: Array, offsets: Array) -> Array:
    """(bags, concepts): the distance of each bag's nearest instance."""
    minima = np.full((len(offsets) - 1, distances.shape[1]), np.inf, distances.dtype)
    for bag in range(len(minima)):
        least = minima[bag]
        for row in range(offsets[bag], offsets[bag + 1]):
            for column in range(len(least)):
                least[column] = min(least[column], distances[row, column])
    return minima


@compiled()
def _bag_sums(values: Array, offsets: Array) -> Array:
    """``Bags.sum``, without building a sparse matrix at every step of the search."""
    sums = np.zeros((len(offsets) - 1, values.shape[1]), values.dtype)
    for bag, total in enumerate(sums):
        for row in values[offsets[bag] : offsets[bag + 1]]:
            for column in range(len(total)):
                total[column] += row[column]
    return sums


def _log_misses(distances: Array, bags: Bags, shifts: Array) -> tuple[Array, Array]:
    """Each instance's probability and each bag's log P(none belongs), at distances less ``shifts``."""
    exponents = np.repeat(shifts, bags.sizes, axis=0)
    exponents -= distances
    probabilities = np.exp(np.clip(exponents, -45, -NEAREST, out=exponents), out=exponents)
    return probabilities, _bag_sums(np.log1p(-probabilities), bags.offsets)


def _far_shifts(distances: Array, bags: Bags) -> Array:
    """What to take off a distant bag's distances, and off its log probability, so that neither underflows."""
    return np.maximum(bag_minima(distances, bags.offsets) - _FAR, 0)
