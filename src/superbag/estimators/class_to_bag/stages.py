"""Learning a class distance step by step, with each step's hyper-parameter chosen on inner folds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from superbag.core.bags import Array
from superbag.core.resources import thread_map
from superbag.estimators.class_to_bag.class_distance import ClassDistance, from_table
from superbag.estimators.class_to_bag.decision import LogisticRule, ranking_error, redundancy_of
from superbag.estimators.prototypes import Prototypes

# A class distance, and the attributes that its fit gives the estimator
Learned = tuple[ClassDistance, dict[str, Any]]


class Stage(NamedTuple):
    """One learning step. ``path(fitting, distance, grid)`` refines a distance on masked bags, per value."""

    parameter: str
    grid: list[float]
    path: Callable[[Array, ClassDistance, list[float]], Iterator[Learned]]
    enough_bags: float = np.inf  # a costly grid is compared on only as many folds as hold out this many
    key: str | None = None  # names a first stage, which learns only metrics, for other methods to reuse


class Progress(NamedTuple):
    """The state after some stages."""

    final: ClassDistance  # learned from all training bags
    inner: list[ClassDistance]  # learned without each inner fold
    held_out: Array | None  # (N, K): each bag's distances under the inner model that did not see it
    chosen: dict[str, float]
    attributes: dict[str, Any]


class _Metrics(NamedTuple):
    """What a first stage adds to the models. Their instances and weights would be costly to keep and send."""

    final: Array | None
    inner: list[Array | None]
    held_out: Array | None
    chosen: dict[str, float]
    attributes: dict[str, Any]


class _Trial(NamedTuple):
    """One value on one inner fold. With many classes, dense weights for every trial would take gigabytes."""

    distances: Array
    model: ClassDistance | None = None
    new_weights: sparse.csr_array | None = None  # if the stage changed them; ``model`` then has the old ones

    @classmethod
    def keeping(cls, distances: Array, model: ClassDistance, start: ClassDistance) -> _Trial:
        if model.weights is start.weights:
            return cls(distances, model)
        return cls(distances, replace(model, weights=start.weights), sparse.csr_array(model.weights))

    def restored(self) -> ClassDistance | None:
        if self.model is None or self.new_weights is None:
            return self.model
        return replace(self.model, weights=self.new_weights.toarray())


@dataclass(frozen=True, eq=False)
class Search:
    """Advances the final and the inner models together, so that no stage is judged on bags it has seen."""

    prototypes: Prototypes
    folds: list[Array]
    by_log_loss: bool
    needs_held_out: bool

    def advance(self, before: Progress, stage: Stage, *, keep_inner: bool) -> Progress:
        if stage.key is None:
            return self._advance(before, stage, keep_inner=keep_inner)
        train = self.prototypes.train
        results, key = train.shared.results, f"{stage.key} on {len(self.folds)} folds of {train.digest}"
        train.shared.asked_for.add(key)
        # The paper's C2B-M needs no inner models afterwards, but M3I does, and the two share this result.
        if key not in results:
            final, inner, held_out, chosen, attributes = self._advance(before, stage, keep_inner=True)
            of_inner = [model.transforms for model in inner]
            results[key] = _Metrics(final.transforms, of_inner, held_out, chosen, attributes)
        metrics = results[key]
        pairs = zip(before.inner, metrics.inner, strict=False)  # a costly grid leaves out some folds
        return Progress(
            replace(before.final, transforms=metrics.final),
            [replace(model, transforms=transforms) for model, transforms in pairs],
            metrics.held_out,
            metrics.chosen,
            metrics.attributes,
        )

    def _advance(self, before: Progress, stage: Stage, *, keep_inner: bool) -> Progress:
        everything = np.ones(len(self.prototypes.train.bags), dtype=bool)
        value, inner, held_out = (
            self._choose(before, stage, keep_inner) if self.folds else (stage.grid[0], [], None)
        )
        final, learned = next(stage.path(everything, before.final, [value]))
        return Progress(
            final, inner, held_out, before.chosen | {stage.parameter: value}, before.attributes | learned
        )

    def _choose(self, before: Progress, stage: Stage, keep_inner: bool) -> tuple[float, list[Any], Array]:
        def run(numbers: range, grid: list[float]) -> list[list[_Trial]]:
            return Parallel()(
                delayed(_try)(self.prototypes, stage, self.folds[n], before.inner[n], grid, keep_inner)
                for n in numbers
            )

        Y = self.prototypes.train.Y
        available = len(before.inner)
        n_compared = min(
            int(np.searchsorted(np.cumsum([held.sum() for held in self.folds]), stage.enough_bags)) + 1,
            available,
        )
        compared = run(range(n_compared), stage.grid)
        judged = np.concatenate([np.flatnonzero(held) for held in self.folds[:n_compared]])
        best = 0
        if len(stage.grid) > 1:
            candidates = [
                np.concatenate([trial.distances for trial in trials])
                for trials in zip(*compared, strict=True)
            ]
            best = int(np.argmin(self._losses(candidates, judged)))
        rest = run(range(n_compared, available), [stage.grid[best]]) if self.needs_held_out else []
        winners = [trials[best] for trials in compared] + [trials[0] for trials in rest]
        held_out = np.full(Y.shape, np.nan)
        for held, winner in zip(self.folds, winners, strict=False):
            held_out[held] = winner.distances
        return stage.grid[best], [winner.restored() for winner in winners], held_out

    def _losses(self, candidates: list[Array], judged: Array) -> list[float]:
        """Of each candidate's held-out distances to the bags ``judged``."""
        train = self.prototypes.train
        Y, weights, groups = train.Y[judged], train.weights[judged], train.groups[judged]
        if not self.by_log_loss:
            return [ranking_error(-distances, Y, weights) for distances in candidates]
        evidence = weights / np.mean(
            [redundancy_of(distances, Y, groups, weights) for distances in candidates]
        )
        return thread_map(
            lambda each: LogisticRule.fit(each, Y, train.multilabel, weights=evidence).loss, candidates
        )


def _try(
    prototypes: Prototypes, stage: Stage, held: Array, start: ClassDistance, grid: list[float], keep: bool
) -> list[_Trial]:
    models = [model for model, _ in stage.path(~held, start, grid)]
    # A stage that leaves the metrics alone needs their tables only once.
    groups = (
        [models] if all(model.transforms is start.transforms for model in models) else [[m] for m in models]
    )
    distances = [part for group in groups for part in training_distances(prototypes, group, held)]
    if not keep:
        return [_Trial(part) for part in distances]
    return [_Trial.keeping(part, model, start) for part, model in zip(distances, models, strict=True)]


def training_distances(prototypes: Prototypes, models: list[ClassDistance], chosen: Array) -> list[Array]:
    """For models that share their metrics, the distances of the masked training bags less the baseline."""
    bags, rows, first = prototypes.train.bags, np.flatnonzero(chosen), models[0]
    is_euclidean = first.transforms is None
    columns = len(first.weights) if is_euclidean else np.count_nonzero(first.weights, axis=0).max()
    parts = np.array_split(rows, min(len(rows) * columns // 2**22 + 1, len(rows)))
    if is_euclidean:
        blocks = [from_table(models, prototypes.distances_to(part)) for part in parts]
    else:
        blocks = [first.under(models, bags[part]) for part in parts]
    return [part - model.baseline for part, model in zip(np.concatenate(blocks, axis=1), models, strict=True)]
