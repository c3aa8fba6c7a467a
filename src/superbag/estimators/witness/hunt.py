"""From labelled bags to an instance model: which search to run, and running it on every inner fold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, sample
from superbag.core.resources import single_threaded_blas, thread_map
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.instance_model import InstanceModel, expansions, top_rows
from superbag.estimators.witness.search import Search
from superbag.estimators.witness.shortlist import Shortlist
from superbag.estimators.witness.spaces import Space
from superbag.estimators.witness.starts import Starts, standard_votes

_PILOT_TURNS = (3,)
_TURNS = (2, 3, 3)  # before each number of turns, all instances are scored and shortlisted anew
_BACKGROUND_PER_BAG, _MOST_BACKGROUND = 2, 400
_SHORTLISTED, _FEWEST_PER_BAG, _MOST_PER_BAG = 4000, 3, 24


class Plan(NamedTuple):
    """The witnesses of column ``side`` of the labels are sought in ``space``, from the guess ``start``."""

    space: Space
    side: int
    start: str


class Hunt:
    """Searches in one training set."""

    def __init__(self, train: SuperBags, spaces: Sequence[Space], rng: np.random.Generator) -> None:
        self._train, self._bags, self._spaces = train, train.bags, spaces
        self._starts = Starts(train.bags, train.groups, spaces, rng)
        n_background = min(_BACKGROUND_PER_BAG * len(train.bags), _MOST_BACKGROUND)
        self._background = sample(len(train.bags.instances), n_background, rng)
        self._whole_lists: dict[Space, Shortlist] = {}

    def plan(self, kind: str, sides: Sequence[int]) -> Plan:
        """The space of that kind, the side and the start under which a short search does best."""
        merits: dict[Plan, float] = {}
        for space in (space for space in self._spaces if space.kind == kind):
            plans = [Plan(space, side, start) for side in sides for start in self._starts.names(space)]
            searches = [self._begin(plan, [self._train.weights])[0] for plan in plans]
            self._run(space, searches, _PILOT_TURNS)
            merits |= {plan: search.pooling.correlation for plan, search in zip(plans, searches, strict=True)}
        return max(merits, key=merits.__getitem__)

    def fit(self, plan: Plan, folds: Sequence[Array]) -> InstanceModel:
        """A fit for each of the masks of held-out bags. Each must leave bags with and without the label."""
        train = self._train
        searches = self._begin(plan, [train.weights * ~held for held in folds])
        self._run(plan.space, searches, _TURNS)
        rows, coefficients = _side_by_side(searches)
        _, counts, slopes, intercepts = np.array([search.pooling for search in searches]).T
        return InstanceModel(
            plan.space,
            plan.space.points(self._bags.instances[rows]),
            train.origins(rows),
            coefficients * slopes,
            intercepts + slopes * [search.intercept for search in searches],
            counts.astype(int),
        )

    def _begin(self, plan: Plan, weightings: Sequence[Array]) -> list[Search]:
        has_label = self._train.Y[:, plan.side]
        votes = [standard_votes(has_label, weights) for weights in weightings]
        return [
            Search(self._bags, self._train.groups, has_label, weights, start, self._background)
            for weights, start in zip(
                weightings, self._starts.scores(plan.start, plan.space, votes), strict=True
            )
        ]

    def _run(self, space: Space, searches: Sequence[Search], turns: Sequence[int]) -> None:
        if len(self._bags.instances) <= _SHORTLISTED:
            if space not in self._whole_lists:
                self._whole_lists = {
                    space: Shortlist(self._bags, space, np.arange(len(self._bags.instances)))
                }
            with single_threaded_blas():
                for search in searches:
                    search.improve(self._whole_lists[space], sum(turns))
            return
        for search in searches:
            points = space.points(self._bags.instances[search.support])
            search.fit(space.kernel_with(points)(points))
        for n_turns in turns:
            self._rescore_and_improve(space, searches, n_turns)

    def _rescore_and_improve(self, space: Space, searches: Sequence[Search], n_turns: int) -> None:
        """One pass over all instances serves all the searches, whose supports overlap."""
        bags = self._bags
        rows, coefficients = _side_by_side(searches)
        scores = expansions(
            space, space.points(bags.instances[rows]), coefficients, bags.instances, np.float32
        )
        per_bag = int(np.clip(_SHORTLISTED // len(bags), _FEWEST_PER_BAG, _MOST_PER_BAG))

        def improve(number: int) -> None:
            best = top_rows(scores[:, number], bags.offsets, per_bag)
            shortlist = Shortlist(bags, space, np.union1d(best[best >= 0], searches[number].support))
            searches[number].improve(shortlist, n_turns)

        thread_map(improve, range(len(searches)))


def _side_by_side(searches: Sequence[Search]) -> tuple[Array, Array]:
    """The rows that any of the searches rests on, and a column of coefficients for each search."""
    rows = np.unique(np.concatenate([search.support for search in searches]))
    coefficients = np.zeros((len(rows), len(searches)))
    for column, search in enumerate(searches):
        coefficients[np.searchsorted(rows, search.support), column] = search.coefficients
    return rows, coefficients
