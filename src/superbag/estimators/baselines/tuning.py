"""Choosing among candidate settings on held-out training bags, with bounded work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from superbag.core.bags import Array, sample
from superbag.core.groups import Groups
from superbag.estimators.class_to_bag.decision import ranking_error
from superbag.estimators.super_bags import SuperBags
from superbag.metrics import auc

Candidate = TypeVar("Candidate")

# (bags to fit, their labels, bags to score) -> the scores of each candidate in turn
Trial: TypeAlias = Callable[[Array, Array, Array], Iterable[Array]]

_MOST_BAGS, _MOST_LABELS, _ENOUGH_HELD_OUT = 2000, 32, 300


def choose(
    candidates: Sequence[Candidate],
    trial: Trial,
    Y: Array,
    cv: int,
    rng: np.random.Generator,
    train: SuperBags | None = None,
) -> Candidate:
    """The candidate with the lowest :func:`selection_error` on ``Y`` over inner folds; the first of equals.

    At most 2000 bags and the 32 most frequent labels take part, and no more of the ``cv`` folds than it
    takes to hold out 300 bags. ``train`` gives the bags' groups and weights.
    """
    if len(candidates) == 1:
        return candidates[0]
    bags = sample(len(Y), _MOST_BAGS, rng)
    groups = Groups.singletons(len(bags)) if train is None else train.groups[bags]
    if groups.count == 1:
        return candidates[0]
    Y = Y[:, np.sort(np.argsort(-Y.sum(axis=0), kind="stable")[:_MOST_LABELS])]
    folds = groups.deal(Y[bags], cv, rng)
    scores: list[Array] = []
    judged = np.empty(0, dtype=int)
    for fold in range(min(cv, groups.count)):
        fit, held = bags[folds != fold], bags[folds == fold]
        scores.append(np.stack(list(trial(fit, Y[fit], held))))
        judged = np.append(judged, held)
        if len(judged) >= _ENOUGH_HELD_OUT:
            break
    weights = None if train is None else train.weights[judged]
    return best_of(candidates, np.concatenate(scores, axis=1), Y[judged], weights)


def best_of(
    candidates: Sequence[Candidate], scores: Iterable[Array], Y: Array, weights: Array | None = None
) -> Candidate:
    """The first candidate whose scores have the lowest :func:`selection_error`."""
    return candidates[int(np.argmin(np.round([selection_error(each, Y, weights) for each in scores], 12)))]


def selection_error(scores: Array, Y: Array, weights: Array | None = None) -> float:
    """The share of wrong signs, plus one minus the average precision, or the AUC for two classes."""
    if Y.shape[1] == 2 and (Y[:, 0] != Y[:, 1]).all():
        scores, Y = scores[:, 1:] - scores[:, :1], Y[:, 1:]
    wrong_signs = float(np.average(((scores > 0) != Y).mean(axis=1), weights=weights))
    if Y.shape[1] > 1:
        return wrong_signs + ranking_error(scores, Y, weights)
    return wrong_signs + (1 - auc(Y, scores, sample_weight=weights) if Y.any() and not Y.all() else 0)
