"""The most unusual instances of bags on disk. A fair sample of such a bag would miss a rare witness."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import in_passes
from superbag.estimators.codebook.centres import Centres
from superbag.estimators.super_bags import SuperBags

_UNUSUAL_SHARE, _ORDINARY_SHARE = 1 / 2, 1 / 4  # of the instances that the sample has of its largest bags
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
        return cls(centres, usual.clip(_LEAST_DISTANCE), int(np.ceil(_UNUSUAL_SHARE * sampled.sizes.max())))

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


def with_unusual(train: SuperBags, unusual: list[Chosen]) -> SuperBags:
    """The training set in which each bag is its unusual instances, and some of its sample."""
    n_ordinary = int(np.ceil(_ORDINARY_SHARE * train.bags.sizes.max()))
    instances, origins = [], []
    for number, chosen in enumerate(unusual):
        rows = np.arange(*train.bags.offsets[number : number + 2])
        own_origins = train.input_offsets[train.bag_order[number]] + chosen.places
        rows = rows[~np.isin(train.instance_order[rows], own_origins)]
        rows = rows[sample(len(rows), n_ordinary)]
        instances += [chosen.instances, train.bags.instances[rows]]
        origins.append(np.concatenate([own_origins, train.instance_order[rows]]))
    bags = Bags.from_sizes(np.vstack(instances), list(map(len, origins)))
    return replace(train, bags=bags, instance_order=np.concatenate(origins))
