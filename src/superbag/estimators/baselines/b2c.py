"""B2C: the bag-to-class distance, known as naive Bayes nearest neighbour.

``ClassPools`` finds an instance's neighbour in each class, for B2C-M too.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags, content_keys
from superbag.core.compiling import compiled
from superbag.core.groups import Groups
from superbag.distances import nearest_rows
from superbag.distances.table import instance_spacing
from superbag.estimators.base import BagClassifier
from superbag.estimators.super_bags import SuperBags

_REACHES = (1.0, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2.0)  # times the distance of a bag's nearest label
_CELLS_PER_PASS = 10_000_000

# Ties: between instances, and between classes, which naive Bayes breaks.
_TIE = 1e-7  # of the typical distance
_TIE_BREAK = 1e-12  # of a bag's largest distance, per unit of log-odds
_SMOOTHING = 0.5  # bags, added to each count


class B2C(BagClassifier):
    """Classify by the mean squared distance from a bag's instances to their neighbours in each class.

    Nothing is learned, and scores are negated distances. With a label matrix, a bag gets its nearest label
    and all that are less than ``best_params_["reach"]`` times as far. That factor has the lowest Hamming
    loss on the training bags, each measured without its own group's instances. Classes at the same
    distance, as they are on tokens, are ranked by naive Bayes.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A weight per class. It shifts the scores, by as much as suits held-out bags.

    References
    ----------
    Boiman, Shechtman and Irani. In Defense of Nearest-Neighbor Based Image Classification. CVPR 2008.

    Examples
    --------
    >>> model = B2C().fit([[[0], [1]], [[5]], [[9]]], ["a", "b", "c"])
    >>> model.decision_function([[[2], [4]]]).tolist()
    [[-5.0, -5.0, -37.0]]
    """

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._pools = ClassPools.of(train.bags, train.Y)
        if train.multilabel:
            neighbours = self._pools.neighbours(train.bags, np.arange(len(train.bags)), train.groups)
            self._fit_reach(train.bags, neighbours, train.Y, train.weights)

    def _fit_reach(self, bags: Bags, neighbours: Array, Y: Array, weights: Array) -> None:
        distances = np.where(has_neighbours(bags, neighbours), self._distances(bags, neighbours), np.inf)
        errors = [weights @ (_within(distances, reach) != Y).sum(axis=1) for reach in _REACHES]
        self.best_params_["reach"] = _REACHES[int(np.argmin(errors))]

    def _distances(self, bags: Bags, neighbours: Array) -> Array:
        return bags.mean(self._pools.squared_lengths(bags, neighbours))

    def _scores(self, bags: Bags) -> Array:
        return -self._untied(self._distances(bags, self._pools.neighbours(bags)), bags)

    def _untied(self, distances: Array, bags: Bags) -> Array:
        """Moved by too little to reorder them, so that ``support`` ranks the classes that tie."""
        sizes = np.where(np.isfinite(distances), distances, 0).max(axis=1, keepdims=True)
        return distances - _TIE_BREAK * np.where(sizes > 0, sizes, 1) * self._pools.support(bags)

    def _margins(self, scores: Array) -> Array:
        if self._label_dtype is None:
            return scores
        return scores - self.best_params_["reach"] * scores.max(axis=1, keepdims=True)

    def _label_sets(self, scores: Array) -> Array:
        return _within(-scores, self.best_params_["reach"])


def _within(distances: Array, reach: float) -> Array:
    chosen = distances < (reach - 1e-9) * distances.min(axis=1, keepdims=True)
    chosen[np.arange(len(distances)), distances.argmin(axis=1)] = True
    return chosen


def has_neighbours(bags: Bags, neighbours: Array) -> Array:
    """(N, K): false where a training bag has all of a class in its own group."""
    return neighbours[:, bags.offsets[:-1]].T >= 0


@dataclass(frozen=True, eq=False)
class ClassPools:
    """The training instances by class.

    Each has one more coordinate than a query, tiny and rising with its row, so that the first of equally
    near instances wins however the distances round.
    """

    lifted: Bags
    Y: Array

    @classmethod
    def of(cls, bags: Bags, Y: Array) -> Self:
        lift = np.sqrt(np.linspace(0, _TIE * instance_spacing(bags), len(bags.instances)))
        return cls(bags.with_instances(np.column_stack([bags.instances, lift])), Y)

    def neighbours(self, bags: Bags, own: Array | None = None, groups: Groups | None = None) -> Array:
        """(K, instances) rows of the training instances.

        ``own`` says which training bag each of ``bags`` is. That bag is left out, with its group of
        training bags, and a class that has no other bag gets the row -1.
        """
        found = np.empty((self.Y.shape[1], len(bags.instances)), np.int64)
        group_of = (groups or Groups.singletons(len(self.Y))).of
        left_out = np.full(len(bags.instances), -1) if own is None else group_of[own][bags.owners]
        step = max(1, _CELLS_PER_PASS // len(self.Y))
        for start in range(0, len(bags.instances), step):
            part = slice(start, start + step)
            probes = np.pad(bags.instances[part].astype(np.float64), ((0, 0), (0, 1)))
            table, rows = nearest_rows(probes, self.lifted, probes_are_new=own is None)
            found[:, part] = _nearest_by_class(table, rows, self.Y, group_of, left_out[part])
        return found

    def support(self, bags: Bags) -> Array:
        """(N, K): the naive Bayes log-odds against the best class, from instances seen exactly in training.

        The nearest neighbour stands for a class's density. Where classes hold the very same instance, as
        with tokens, that density is the share of a class's bags that hold it.
        """
        keys, holders = self._holders
        asked = content_keys(np.ascontiguousarray(bags.instances, dtype=float))
        places = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        rows = np.flatnonzero(keys[places] == asked)
        sizes = self.Y.sum(axis=0)
        evidence = np.tile(np.log(sizes + _SMOOTHING), (len(bags), 1))
        shares = (holders[places[rows]].toarray() + _SMOOTHING) / (sizes + 2 * _SMOOTHING)
        np.add.at(evidence, bags.owners[rows], np.log(shares))
        return evidence - evidence.max(axis=1, keepdims=True)

    @cached_property
    def _holders(self) -> tuple[Array, sparse.csr_array]:
        """A rising key for each distinct training instance, and how many bags of each class hold it."""
        instances = np.ascontiguousarray(self.lifted.instances[:, :-1], dtype=float)
        keys, distinct = np.unique(content_keys(instances), return_inverse=True)
        held = sparse.csr_array((np.ones(len(distinct)), (distinct, self.lifted.owners))).sign()
        return keys, held @ sparse.csr_array(self.Y, dtype=float)

    def residuals(self, bags: Bags, rows: Array) -> Array:
        """Each instance less its neighbour in one class."""
        residuals = self.lifted.instances[rows, :-1]
        return np.subtract(bags.instances, residuals, out=residuals)

    def squared_lengths(self, bags: Bags, neighbours: Array) -> Array:
        """(instances, K): the squared lengths of the residuals."""
        return _squared_lengths(np.asarray(bags.instances), self.lifted.instances, neighbours)


@compiled()
def _nearest_by_class(table: Array, rows: Array, Y: Array, group_of: Array, left_out: Array) -> Array:
    found = np.full((Y.shape[1], table.shape[1]), -1)
    for label in range(len(found)):
        least, where = np.full(table.shape[1], np.inf), found[label]
        for bag in np.flatnonzero(Y[:, label]):
            for j in range(len(least)):
                is_nearer = (table[bag, j] < least[j]) & (left_out[j] != group_of[bag])
                where[j] = rows[bag, j] if is_nearer else where[j]
                least[j] = table[bag, j] if is_nearer else least[j]
    return found


@compiled(fastmath={"reassoc", "contract"})
def _squared_lengths(instances: Array, pool: Array, neighbours: Array) -> Array:
    lengths = np.empty((len(instances), len(neighbours)))
    for row, instance in enumerate(instances):
        for label in range(len(neighbours)):
            neighbour, total = pool[neighbours[label, row]], 0.0
            for f in range(len(instance)):
                total += (instance[f] - neighbour[f]) ** 2
            lengths[row, label] = total
    return lengths
