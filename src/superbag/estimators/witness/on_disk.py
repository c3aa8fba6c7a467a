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
from superbag.estimators.witness.instance_model import InstanceModel
from superbag.estimators.witness.witness import Found, Learner, held_out_loss, learners_of
from superbag.solvers.ridge import squared_hinge

# What a search gets of a bag, in shares of the instances that the sample has of its largest bags.
_UNUSUAL_SHARE, _PROMISING_SHARE, _ORDINARY_SHARE = 1 / 2, 1 / 4, 1 / 4
_FURTHER_SEARCHES = 3  # a faint witness may show only in the second of them, so no gain is no reason to stop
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

    ``by_codebook`` are held-out scores too. Labels that they explain need no further search.
    """
    searched = with_chosen(train, unusual) if unusual else train
    found = search(searched)
    learners = learners_of(searched, found)
    del searched  # it is as large as the sample
    if not unusual or _are_explained(train, by_codebook, learners):
        return _on_whole_bags(train, _worth_their_time(train, found, learners))[0]
    learners, promising = _on_whole_bags(train, found)
    for _ in range(_FURTHER_SEARCHES):
        if _are_explained(train, by_codebook, learners):
            break
        found = search(with_chosen(train, unusual, promising))
        learners, promising = _on_whole_bags(train, found)
    return learners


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


def _on_whole_bags(train: SuperBags, found: Mapping[str, list[Found]]) -> tuple[list[Learner], list[Chosen]]:
    """In one pass: the learners, and each bag's promising instances."""
    models = [each.term.model for each in chain(*found.values())]
    # A radial model is the better guide. Counts have none.
    guides = [each.term.model for each in found.get("radial", found["linear"])]
    per_guide = ceil(_PROMISING_SHARE * train.bags.sizes.max() / max(len(guides), 1))
    parts = over_batches(partial(_scored, models, guides, per_guide), train.whole)
    pooled, promising = zip(*parts, strict=True)
    of_whole_bags = dict(zip(models, map(np.vstack, zip(*pooled, strict=True)), strict=True))
    return learners_of(train, found, of_whole_bags), list(chain(*promising))


def _scored(
    models: Sequence[InstanceModel], guides: Sequence[InstanceModel], per_guide: int, bags: Bags
) -> tuple[list[Array], list[Chosen]]:
    """Each model's scores of the bags; and of each bag the instances in which a guide sees most evidence."""
    pooled, is_promising = [], np.zeros(len(bags.instances), bool)
    for model in models:
        evidence = model.evidence(bags.instances)
        pooled.append(model.pooled(evidence, bags))
        if model in guides:
            for start, values in zip(bags.offsets, bags.split(evidence.mean(axis=1)), strict=False):
                is_promising[start + np.argsort(-values, kind="stable")[:per_guide]] = True
    places = map(np.flatnonzero, bags.split(is_promising))
    return pooled, [Chosen(bag[own], own) for bag, own in zip(bags, places, strict=True)]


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
