"""Extremely randomised trees (Geurts et al. 2006), kept as flat arrays, with out-of-fold scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from superbag.core.bags import Array, sample
from superbag.core.compiling import compiled
from superbag.core.groups import Groups
from superbag.core.resources import thread_map

_FOLDS = 5
_ROWS_PER_TREE = 8000  # bounds a tree's time and size on any data
_ROWS_OF_A_FULL_FOREST = 800
_LIGHTEST_LEAF = 0.75  # of an ordinary row's weight, 1
_SKETCH = 32  # with more labels, splits are judged on this many random combinations of them


def tree_count(n_rows: int, most: int) -> int:
    """Fewer trees, down to half, for many rows: each tree then varies less, and costs more."""
    return int(np.clip(most * _ROWS_OF_A_FULL_FOREST / n_rows, most / 2, most))


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees, end to end.

    A row goes to ``children[node, 0]`` if its ``features[node]`` is at most ``thresholds[node]``, else
    to ``children[node, 1]``. A leaf has a negative feature; its label frequencies are a row of the
    sparse matrix ``votes`` (data, indices, index pointers).
    """

    roots: Array
    features: Array
    thresholds: Array
    children: Array
    votes: tuple[Array, Array, Array]
    n_labels: int

    @classmethod
    def grow(
        cls,
        X: Array,
        Y: Array,
        n_trees: int,
        rng: np.random.Generator,
        *,
        groups: Array | None = None,
        weights: Array | None = None,
        tried: int | Literal["sqrt"] = "sqrt",
        smallest_leaf: int = 1,
    ) -> tuple[Forest, Array]:
        """The forest, and each row's label frequencies under the trees that did not see its group.

        Every five trees share a new 5-fold split of the groups, and each leaves one fold out. ``Y`` may
        hold continuous targets too, whose means then stand for the frequencies. A split chooses among
        ``tried`` features, and leaves at least ``smallest_leaf`` rows on each side.
        """
        X = np.ascontiguousarray(X, dtype=np.float32)
        together = Groups.singletons(len(X)) if groups is None else Groups.named(groups)
        targets = Y.astype(float)
        if Y.shape[1] > _SKETCH:
            targets = targets @ rng.standard_normal((Y.shape[1], _SKETCH))
        labels = sparse.csr_array(Y, dtype=np.float32)
        n_rounds = -(-n_trees // _FOLDS)
        folds = np.stack([together.shuffle(_FOLDS, rng).astype(np.int8) for _ in range(n_rounds)])
        seeds = rng.integers(2**31, size=n_rounds * _FOLDS)

        def grow_one(number: int) -> tuple[Array, Array, Array, sparse.csr_array]:
            rows = np.flatnonzero(folds[number // _FOLDS] != number % _FOLDS)
            rows = rows[sample(len(rows), _ROWS_PER_TREE, np.random.default_rng(seeds[number]))]
            their_weights = None if weights is None else weights[rows]
            return _tree(
                X[rows],
                targets[rows],
                labels[rows],
                their_weights,
                (tried, smallest_leaf),
                int(seeds[number]),
            )

        features, thresholds, children, votes = zip(*thread_map(grow_one, range(len(seeds))), strict=True)
        roots = np.cumsum([0, *map(len, features[:-1])])
        stacked = sparse.vstack(votes, format="csr")
        forest = cls(
            roots,
            np.concatenate(features),
            np.concatenate(thresholds),
            np.concatenate(
                [pairs + root for pairs, root in zip(children, roots, strict=True)], dtype=np.int32
            ),
            (stacked.data, stacked.indices, stacked.indptr),
            Y.shape[1],
        )
        held_out = np.zeros(Y.shape)
        for number in range(len(roots)):
            rows = np.flatnonzero(folds[number // _FOLDS] == number % _FOLDS)
            forest._vote(X, rows, roots[number : number + 1], held_out)
        return forest, held_out / n_rounds

    def _vote(self, X: Array, rows: Array, roots: Array, totals: Array) -> None:
        _vote(X, rows, roots, self.features, self.thresholds, self.children, *self.votes, totals)

    def __call__(self, X: Array) -> Array:
        """(N, K): each label's frequency in the leaves that a row reaches."""
        totals = np.zeros((len(X), self.n_labels))
        self._vote(np.ascontiguousarray(X, dtype=np.float32), np.arange(len(X)), self.roots, totals)
        return totals / len(self.roots)


def _tree(
    X: Array,
    targets: Array,
    labels: sparse.csr_array,
    weights: Array | None,
    limits: tuple[int | str, int],
    seed: int,
) -> tuple[Array, Array, Array, sparse.csr_array]:
    tried, smallest_leaf = limits
    # A pure leaf would vote alike whatever it weighed, so a light row has to share its leaf.
    lightest_leaf = 0.0 if weights is None else min(_LIGHTEST_LEAF / weights.sum(), 0.5)
    # Variance reduction on 0/1 targets is the Gini criterion, for all labels at once.
    grower = ExtraTreeRegressor(
        max_features=tried,
        min_samples_leaf=smallest_leaf,
        min_weight_fraction_leaf=lightest_leaf,
        random_state=seed,
    )
    with config_context(skip_parameter_validation=True):
        tree = grower.fit(X, targets, sample_weight=weights, check_input=False).tree_
    leaves = tree.apply(X)
    shares = ((1 if weights is None else weights) / tree.weighted_n_node_samples[leaves]).astype(np.float32)
    members = sparse.csr_array((shares, (leaves, np.arange(len(X)))), shape=(tree.node_count, len(X)))
    children = np.column_stack([tree.children_left, tree.children_right])
    return tree.feature.astype(np.int32), tree.threshold.copy(), children, members @ labels


@compiled(boundscheck=True)  # the arrays may come from a model file
def _vote(
    X: Array,
    rows: Array,
    roots: Array,
    features: Array,
    thresholds: Array,
    children: Array,
    shares: Array,
    labels: Array,
    starts: Array,
    totals: Array,
) -> None:
    for root in roots:
        for row in rows:
            node = root
            while features[node] >= 0:
                node = children[node, int(X[row, features[node]] > thresholds[node])]
            for entry in range(starts[node], starts[node + 1]):
                totals[row, labels[entry]] += shares[entry]
