"""Ridge regressions on each block of the bags' rows, and the model that is their weighted sum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import thread_map
from superbag.core.training_set import TrainingSet
from superbag.distances import typical_distance
from superbag.distances.table import gaussian, squared_distances
from superbag.estimators.codebook.centres import Centres, Summary
from superbag.estimators.codebook.columns import BLOCKS, MEANS, SPREADS, Columns
from superbag.solvers import ridge
from superbag.solvers.fold_ridge import fold_ridge, screened_ridge
from superbag.solvers.ridge import Loss, Ridge, Rows

_ALPHAS = (0.003, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_FOLD_ALPHAS, _SCREENED_ALPHAS = (0.01, 0.1, 1.0, 10.0), (1.0, 10.0, 30.0)
MOST_DUAL_BAGS = 600  # past this, leaving out each group gives way to folds, whose time is linear
_FOLDS, _FOLDS_OF_MANY_BAGS = 10, 5
_LANDMARKS, _LEAST_EIGENVALUE = 512, 1e-5  # of the largest, in the kernel among the landmarks
_WIDTH = 0.5  # of the median squared distance between rows
_PLAIN_BLOCKS = MEANS, SPREADS  # on the others, a plain linear learner mostly fits chance
_WIDEST_PRIMAL = 2600  # columns; a wider linear learner takes the landmarks' directions alone
_BAGS_PER_PART = 4096
_MOST_THREADED_BAGS = 30_000  # a block of more takes so much memory that they are fitted in turn


class CodebookHead(NamedTuple):
    """Weights on a block's columns or, with ``landmarks``, on a Gaussian kernel to those rows."""

    block: str
    coefficients: Array
    landmarks: Array | None = None
    width: float = 1.0

    def __call__(self, rows: Array) -> Array:
        if self.landmarks is not None:
            rows = gaussian(squared_distances(rows, self.landmarks.astype(rows.dtype)), self.width)
        return rows @ self.coefficients


@dataclass(frozen=True, eq=False)
class CodebookModel:
    """The sum of the heads, on one pass over the bags."""

    centres: Centres
    columns: Columns
    heads: tuple[CodebookHead, ...]
    intercepts: Array

    def __call__(self, bags: Bags) -> Array:
        scores = np.tile(self.intercepts, (len(bags), 1))
        if self.heads:
            summary = self.centres.summarise(bags)
            rows = {block: self.columns(block, summary) for block in {head.block for head in self.heads}}
            for head in self.heads:
                scores += head(rows[head.block])
        return scores


class Learner(NamedTuple):
    name: str
    head: CodebookHead
    ridge: Ridge


@dataclass(frozen=True, eq=False)
class CodebookFit:
    """The learners of one training set, before they are weighed."""

    centres: Centres
    columns: Columns
    summary: Summary
    targets: Array
    learners: list[Learner]

    @classmethod
    def of(
        cls,
        train: TrainingSet[Any],
        centres: Centres,
        summary: Summary,
        targets: Array,
        criterion: Loss,
        rng: np.random.Generator,
    ) -> CodebookFit:
        """``targets`` are (N, K): -1 and 1 for classes, or continuous ones."""
        columns = Columns.fit(centres, summary)
        n_folds = _FOLDS if len(targets) <= MOST_DUAL_BAGS else _FOLDS_OF_MANY_BAGS
        folds = train.groups.deal(train.strata, n_folds, rng)
        problem = _Problem(targets, Rows(train.weights, train.groups), folds, criterion)

        def of_block(block: str) -> list[Learner]:
            return list(problem.learners(block, _rows(columns, block, summary)))

        found = thread_map(of_block, BLOCKS) if len(targets) <= _MOST_THREADED_BAGS else map(of_block, BLOCKS)
        return cls(centres, columns, summary, targets, list(chain(*found)))

    @property
    def held_out(self) -> list[Array]:
        return [learner.ridge.held_out for learner in self.learners]

    def rows(self, block: str) -> Array:
        return _rows(self.columns, block, self.summary)

    def model(self, weights: Array) -> CodebookModel:
        kept = [
            (weight, learner) for weight, learner in zip(weights, self.learners, strict=True) if weight > 0
        ]
        heads = [each.head._replace(coefficients=weight * each.head.coefficients) for weight, each in kept]
        intercepts = weights @ np.array([learner.ridge.intercepts for learner in self.learners])
        return CodebookModel(self.centres, self.columns, tuple(heads), intercepts)

    def described(self, weights: Array) -> dict[str, dict[str, float]]:
        """The entries of ``best_params_`` for the learners that earned a weight."""
        return {
            f"codebook/{each.head.block}/{each.name}": {"alpha": each.ridge.alpha, "weight": round(weight, 3)}
            for weight, each in zip(weights.tolist(), self.learners, strict=True)
            if weight > 0
        }


def _rows(columns: Columns, block: str, summary: Summary) -> Array:
    """In float32, which a fit works in."""
    spans = (slice(start, start + _BAGS_PER_PART) for start in range(0, len(summary.counts), _BAGS_PER_PART))
    return np.vstack([columns(block, summary.of_bags(span)).astype(np.float32) for span in spans])


class _Problem(NamedTuple):
    targets: Array
    rows: Rows
    folds: Array
    criterion: Loss

    def learners(self, block: str, values: Array) -> Iterator[Learner]:
        by_folds = self.rows.weights, self.folds, self.criterion
        screened = screened_ridge(values, self.targets, _SCREENED_ALPHAS, *by_folds)
        yield Learner("screened", CodebookHead(block, screened.coefficients), screened)
        landmarks = values[sample(len(values), MOST_DUAL_BAGS if self.is_dual else _LANDMARKS)]
        radial, width = self._on_gaussian(values, landmarks)
        yield Learner("gaussian", CodebookHead(block, radial.coefficients, landmarks, width), radial)
        if block not in _PLAIN_BLOCKS:
            return
        if not self.is_dual and values.shape[1] <= _WIDEST_PRIMAL:
            linear = fold_ridge(values, self.targets, _FOLD_ALPHAS, *by_folds)
        else:
            linear = self._on_kernel(values @ landmarks.T)
            linear = linear._replace(coefficients=landmarks.T @ linear.coefficients)
        yield Learner("linear", CodebookHead(block, linear.coefficients), linear)

    @property
    def is_dual(self) -> bool:
        return len(self.targets) <= MOST_DUAL_BAGS

    def _on_gaussian(self, values: Array, landmarks: Array) -> tuple[Ridge, float]:
        distances = squared_distances(values, landmarks)
        width = _WIDTH * typical_distance(distances)
        kernel = gaussian(distances, width)
        del distances  # as large as the kernel
        return self._on_kernel(kernel), width

    def _on_kernel(self, kernel: Array) -> Ridge:
        """Coefficients for the columns of a kernel to the landmarks; of many bags, by Nyström's features."""
        if self.is_dual:
            return ridge.kernel_ridge(kernel, self.targets, _ALPHAS, self.rows, self.criterion)
        basis = ridge.nystroem_basis(kernel[sample(len(kernel), _LANDMARKS)], _LEAST_EIGENVALUE)
        features = kernel @ basis
        features -= (means := features.mean(axis=0))
        found = fold_ridge(
            features, self.targets, _FOLD_ALPHAS, self.rows.weights, self.folds, self.criterion
        )
        return found._replace(
            coefficients=basis @ found.coefficients, intercepts=found.intercepts - means @ found.coefficients
        )
