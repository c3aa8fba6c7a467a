"""The witness models of all labels, and their held-out scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.hunt import Hunt
from superbag.estimators.witness.instance_model import InstanceModel
from superbag.estimators.witness.spaces import spaces_for

_FOLDS = 5
_MOST_BAGS, _FEWEST_PER_LABEL = 2000, 250


class Seat(NamedTuple):
    """A model whose score, times ``weight``, is added to one column of the scores.

    The weight is negative where the witnesses mark the first of two classes.
    """

    model: InstanceModel
    column: int
    weight: float


@dataclass(frozen=True, eq=False)
class Committee:
    """A weighted sum of instance models."""

    seats: tuple[Seat, ...]
    intercepts: Array

    def assess(self, bags: Bags) -> tuple[Array, Array]:
        """The bags' (N, K) scores; and each instance's salience, its highest evidence for any label."""
        scores, salience = np.tile(self.intercepts, (len(bags), 1)), np.full(len(bags.instances), -np.inf)
        for model, column, weight in self.seats:
            evidence = model.evidence(bags.instances)
            scores[:, column] += weight * model.pooled(evidence, bags).mean(axis=1)
            salience = np.maximum(salience, evidence.mean(axis=1))
        return scores, salience

    @property
    def is_idle(self) -> bool:
        return all(seat.weight == 0 for seat in self.seats)

    @property
    def origins(self) -> Array:
        """(S, 2): where the models' support instances stood in the training bags. Some are repeated."""
        return np.vstack([np.empty((0, 2), int), *(seat.model.origins for seat in self.seats)])

    def influence(self, bags: Bags, column: int) -> Array:
        """(N, S): each support instance's part in one column of the scores."""
        parts = [
            seat.weight * seat.model.influence(bags)
            if seat.column == column
            else np.zeros((len(bags), len(seat.model.origins)))
            for seat in self.seats
        ]
        return np.hstack([np.empty((len(bags), 0)), *parts])


class Member(NamedTuple):
    """One kind of instance model for every label. The arrays come from fits that lacked the bag's group."""

    kind: str
    committee: Committee
    held_out: Array  # (N, K)
    salience: Array  # (T,)
    choices: list[dict[str, Any]]


def fit_members(
    train: SuperBags, scale: str, blocks: Sequence[int] | None, rng: np.random.Generator
) -> list[Member]:
    """A linear member and, unless the features are counts, a radial one."""
    spaces = spaces_for(train.bags, scale, blocks)
    folds, searched = train.held_out(_FOLDS, rng), _searched_bags(train, rng)
    hunt = Hunt(train if searched.all() else train.subset(searched), spaces, rng)
    return [_member(train, hunt, kind, folds, searched) for kind in sorted({space.kind for space in spaces})]


def _member(train: SuperBags, hunt: Hunt, kind: str, folds: Sequence[Array], searched: Array) -> Member:
    bags, is_two_classes = train.bags, train.targets.shape[1] < train.Y.shape[1]
    held_out, salience = np.zeros(train.targets.shape), np.full(len(bags.instances), -np.inf, np.float32)
    seats, choices = [], []
    for column, has_label in enumerate(train.targets.T):
        usable = [held for held in folds if len(np.unique(has_label[searched & ~held])) == 2]
        if not usable:
            continue
        # Of two classes, either may be the one that has witnesses.
        plan = hunt.plan(kind, (1, 0) if is_two_classes else (column,))
        model = hunt.fit(plan, [held[searched] for held in usable])
        sign = -1.0 if is_two_classes and plan.side == 0 else 1.0
        evidence = model.evidence(bags.instances)
        held_out[:, column] = np.average(2.0 * has_label - 1, weights=train.weights)
        for held, scores, values in zip(usable, model.pooled(evidence, bags).T, evidence.T, strict=True):
            held_out[held, column] = sign * scores[held]
            np.maximum(salience, values, out=salience, where=held[bags.owners])
        seats.append(Seat(model, column, sign))
        label = train.classes[train.seen].tolist()[plan.side]
        choices.append({"label": label, "scale": plan.space.view.name, "start": plan.start})
    # A search flatters its own bags, so new ones score lower than its line expects.
    intercepts = np.average(2.0 * train.targets - 1 - held_out, axis=0, weights=train.weights)
    return Member(kind, Committee(tuple(seats), intercepts), held_out + intercepts, salience, choices)


def _searched_bags(train: SuperBags, rng: np.random.Generator) -> Array:
    """A mask: all bags, or of very many a sample in which no label is rare."""
    priority = rng.permutation(len(train.bags))
    searched = priority < _MOST_BAGS
    for has_label in train.Y.T:
        members = np.flatnonzero(has_label)
        searched[members[np.argsort(priority[members])[:_FEWEST_PER_LABEL]]] = True
    return searched


def combined(members: Sequence[Member], weights: Array, *, keeps_idle: bool = False) -> Committee:
    """The members' weighted sum. Those of weight 0 stay only if ``keeps_idle``, for their salience."""
    weighted = [(member.committee, float(weight)) for member, weight in zip(members, weights, strict=True)]
    seats = [
        seat._replace(weight=weight * seat.weight)
        for committee, weight in weighted
        for seat in committee.seats
        if weight > 0 or keeps_idle
    ]
    intercepts = np.sum([weight * committee.intercepts for committee, weight in weighted], axis=0)
    return Committee(tuple(seats), intercepts)


def described(members: Sequence[Member], weights: Array) -> dict[str, Any]:
    """The entries of ``best_params_`` for the members that earned a weight."""
    return {
        f"witness/{member.kind}": {"weight": round(float(weight), 3), "searches": member.choices}
        for member, weight in zip(members, weights, strict=True)
        if weight > 0
    }
