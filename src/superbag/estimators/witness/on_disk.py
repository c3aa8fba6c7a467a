"""The search for witnesses in bags on disk, of which a fair sample would miss a rare one.

The first search gets each bag's ``Unusual`` instances. ``search_in_turns`` then adds those that its models
find promising in the whole bags, and searches again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.lazy_bags import over_batches
from superbag.core.resources import in_passes
from superbag.estimators.codebook.centres import Centres
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.instance_model import InstanceModel, Space, expansions
from superbag.estimators.witness.witness import Found, Learner, held_out_loss, learners_of
from superbag.solvers.ridge import squared_hinge

# What a search gets of a bag, in shares of the instances that the sample has of its largest bags.
_UNUSUAL_SHARE, _PROMISING_SHARE, _ORDINARY_SHARE = 1 / 2, 1 / 4, 1 / 4
_FURTHER_SEARCHES = 4  # a faint witness may show only in the second, so no gain is no reason to stop
_GUIDE_SUPPORT, _JITTER = 128, 1e-4  # about a tenth of a model's; it may hold copies, which make K singular
_SMALL_LOSS = 0.2  # of a constant score's
_CLEAR_GAIN = 0.9  # of the linear model's loss; a radial one takes ten times as long over whole bags
_LEAST_DISTANCE = 1e-12


class Chosen(NamedTuple):
    """Some instances of one bag, and their places in it."""

    instances: Array
    places: Array


class Unusual(NamedTuple):
    """Takes a bag's ``n_chosen`` instances that lie farthest from their centre, in ``usual`` units."""

    centres: Centres
    usual: Array
    n_chosen: int

    @classmethod
    def fit(cls, centres: Centres, sampled: Bags) -> Unusual:
        nearest, distances = _to_own_centres(centres, sampled.instances)
        sums, counts = (np.bincount(nearest, each, len(centres.points)) for each in (distances, None))
        usual = (sums + distances.mean()) / (counts + 1)  # a centre with few instances is like the others
        return cls(centres, usual.clip(_LEAST_DISTANCE), ceil(_UNUSUAL_SHARE * sampled.sizes.max()))

    def among(self, bags: Bags) -> list[Chosen]:
        nearest, distances = _to_own_centres(self.centres, bags.instances)
        chosen = []
        for bag, ratios in zip(bags, bags.split(distances / self.usual[nearest]), strict=True):
            places = np.argsort(-ratios, kind="stable")[: self.n_chosen]
            chosen.append(Chosen(bag[places], places))
        return chosen


def _to_own_centres(centres: Centres, instances: Array) -> tuple[Array, Array]:
    """Each instance's centre, and its squared distance in all features: a rare kind has no axis."""
    nearest = centres.nearest(instances)
    in_full = centres.points if centres.axes is None else centres.points @ centres.axes.T

    def distances_of(rows: Array) -> Array:
        gaps = centres.scaled(instances[rows[:, 0]]) - in_full[nearest[rows[:, 0]]]
        return np.vecdot(gaps, gaps)

    return nearest, in_passes(distances_of, np.arange(len(nearest))[:, None], instances.shape[1])


def search_in_turns(
    train: SuperBags,
    unusual: Sequence[Chosen],
    search: Callable[[SuperBags], dict[str, list[Found]]],
    by_codebook: Array,
) -> list[Learner]:
    """Learners whose held-out scores are of whole bags, as new bags' scores will be.

    ``unusual`` is empty if the sample holds all instances. ``by_codebook`` are held-out scores.
    """

    def search_among(*choices: Sequence[Chosen]) -> tuple[dict[str, list[Found]], list[Learner]]:
        searched = with_chosen(train, *choices) if unusual else train
        found = search(searched)
        return found, learners_of(searched, found)

    found, learners = search_among(unusual)
    if not unusual or _are_explained(train, by_codebook, learners):
        return _on_whole_bags(train, _worth_their_time(train, found, learners))
    # A linear model passes quickly, and may do far better on whole bags than on the part that was searched.
    linear = _on_whole_bags(train, {"linear": found["linear"]})
    if _are_explained(train, by_codebook, linear):
        return linear
    for _ in range(_FURTHER_SEARCHES):
        found, learners = search_among(unusual, _promising(train, found))
        if _are_explained(train, by_codebook, learners):
            return _on_whole_bags(train, _worth_their_time(train, found, learners))
    return _on_whole_bags(train, found)


def _are_explained(train: SuperBags, by_codebook: Array, learners: Sequence[Learner]) -> bool:
    """Whether each label has held-out scores that leave little to gain."""
    held_out = [by_codebook, *(learner.held_out for learner in learners)]
    for column, signs in enumerate(2.0 * train.targets.T - 1):
        loss = partial(squared_hinge, targets=signs[:, None], weights=train.weights)
        constant = np.average(signs, weights=train.weights)
        if min(loss(scores[:, [column]]) for scores in held_out) > _SMALL_LOSS * loss(constant):
            return False
    return True


def _worth_their_time(
    train: SuperBags, found: Mapping[str, list[Found]], learners: Sequence[Learner]
) -> dict[str, list[Found]]:
    losses = {learner.kind: held_out_loss(train, learner) for learner in learners}
    kinds = [kind for kind in found if kind == "linear" or losses[kind] < _CLEAR_GAIN * losses["linear"]]
    return {kind: found[kind] for kind in kinds}


def _on_whole_bags(train: SuperBags, found: Mapping[str, list[Found]]) -> list[Learner]:
    models = [each.term.model for each in chain(*found.values())]
    parts = over_batches(partial(_pooled, models), train.whole)
    return learners_of(train, found, dict(zip(models, map(np.vstack, zip(*parts, strict=True)), strict=True)))


def _pooled(models: Sequence[InstanceModel], bags: Bags) -> list[Array]:
    return [model.pooled(model.evidence(bags.instances), bags) for model in models]


def _promising(train: SuperBags, found: Mapping[str, list[Found]]) -> list[Chosen]:
    """Of each whole bag, the instances with the most evidence for some label."""
    models = found.get("radial", found["linear"])  # the better guides; counts have none
    guides = [Guide.of(each.term.model) for each in models]
    per_guide = ceil(_PROMISING_SHARE * train.bags.sizes.max() / max(len(guides), 1))
    return list(chain(*over_batches(partial(_best_instances, guides, per_guide), train.whole)))


def _best_instances(guides: Sequence[Guide], per_guide: int, bags: Bags) -> list[Chosen]:
    is_best = np.zeros(len(bags.instances), bool)
    for guide in guides:
        for start, evidence in zip(bags.offsets[:-1], bags.split(guide(bags.instances)), strict=True):
            is_best[start + np.argsort(-evidence, kind="stable")[:per_guide]] = True
    places = map(np.flatnonzero, bags.split(is_best))
    return [Chosen(bag[own], own) for bag, own in zip(bags, places, strict=True)]


class Guide(NamedTuple):
    """A quick stand-in for the mean of a model's fits, which serves to rank instances."""

    space: Space
    support: Array
    coefficients: Array

    @classmethod
    def of(cls, model: InstanceModel) -> Guide:
        """A radial model sum_s c_s k(x, s) is projected on its weightiest support Z: b = K_ZZ^-1 K_ZS c."""
        coefficients = model.coefficients.mean(axis=1, keepdims=True)
        if model.space.kind == "linear":
            return cls(model.space, model.support, coefficients)
        kept = np.argsort(-abs(coefficients[:, 0]), kind="stable")[:_GUIDE_SUPPORT]
        across = model.space.kernel_with(model.support)(model.support[kept]).astype(float)
        projected = np.linalg.solve(across[:, kept] + _JITTER * np.eye(len(kept)), across @ coefficients)
        return cls(model.space, model.support[kept], projected)

    def __call__(self, instances: Array) -> Array:
        return expansions(self.space, self.support, self.coefficients, instances, np.float32)[:, 0]


def with_chosen(train: SuperBags, *choices: Sequence[Chosen]) -> SuperBags:
    """The training set in which each bag is its chosen instances, and some of its sample. None is twice."""
    n_ordinary = ceil(_ORDINARY_SHARE * train.bags.sizes.max())
    instances, origins = [], []
    for number, of_bag in enumerate(zip(*choices, strict=True)):
        start, taken = train.input_offsets[train.bag_order[number]], np.empty(0, int)
        for chosen in of_bag:
            is_new = ~np.isin(start + chosen.places, taken)
            instances.append(chosen.instances if is_new.all() else chosen.instances[is_new])
            taken = np.append(taken, start + chosen.places[is_new])
        rows = np.arange(*train.bags.offsets[number : number + 2])
        rows = rows[~np.isin(train.instance_order[rows], taken)]
        rows = rows[sample(len(rows), n_ordinary)]
        instances.append(train.bags.instances[rows])
        origins.append(np.append(taken, train.instance_order[rows]))
    bags = Bags.from_sizes(np.vstack(instances), list(map(len, origins)))
    return replace(train, bags=bags, instance_order=np.concatenate(origins))
