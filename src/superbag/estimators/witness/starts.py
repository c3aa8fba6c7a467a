"""First guesses at the witnesses: a score for every instance, from the labels of the training bags alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled
from superbag.core.groups import Groups
from superbag.core.pooling import pool
from superbag.estimators.witness.instance_model import in_passes
from superbag.estimators.witness.neighbours import Neighbours, nearest_bags
from superbag.estimators.witness.spaces import Space

_NOVELTY_FLOOR = 0.2  # of the usual distance: a copy in a negative bag counts against, but not endlessly
_CONTRAST_POWER = 4  # leaves little of the many features that differ by chance


class Starts:
    """What the guesses need and labels do not change, computed once for all labels and folds."""

    def __init__(self, bags: Bags, groups: Groups, spaces: Sequence[Space], rng: np.random.Generator) -> None:
        self._instances = bags.instances
        _, self._lowest, self._highest = np.split(pool(bags), 3, axis=1)
        radial_views = [space.view for space in spaces if space.kind == "radial"]
        self._neighbours = {view: nearest_bags(bags, groups, view, rng) for view in radial_views}

    def names(self, space: Space) -> list[str]:
        by_neighbours = ["neighbours"] if space.view in self._neighbours else []
        return by_neighbours + (["contrast", "length"] if space.kind == "linear" else [])

    def scores(self, name: str, space: Space, votes: Sequence[Array]) -> Sequence[Array]:
        """For each set of :func:`standard_votes`, a score per instance."""
        if name == "neighbours":
            return [neighbourhood_evidence(self._neighbours[space.view], each) for each in votes]
        if name == "length":
            return [in_passes(lambda part: space.points(part)[:, -1].copy(), self._instances)] * len(votes)
        extremes = space.view(self._lowest), space.view(self._highest)
        directions = np.column_stack([contrast_direction(*extremes, each) for each in votes]).astype(
            np.float32
        )
        return list(in_passes(lambda part: space.view.in_float32(part) @ directions, self._instances).T)


def standard_votes(has_label: Array, weights: Array) -> Array:
    """The labels with mean 0 and variance 1, times the weights. A bag of weight 0 has no say."""
    share = np.average(has_label, weights=weights)
    return weights * (has_label - share) / np.sqrt(share * (1 - share))


def neighbourhood_evidence(neighbours: Neighbours, votes: Array) -> Array:
    """High for an instance whose nearest bags have the label, and that is far from every bag without it.

    The first part is a sum of votes, which fade with their rank, in units of its spread under chance. The
    second is the logarithm of the distance to the nearest negative bag.
    """
    count = neighbours.bags.shape[1]
    fading = np.exp(-2 * np.arange(count) / count)
    near = neighbours.distances[:, count // 4]
    near = near[np.isfinite(near) & (near > 0)]
    usual = float(np.median(near)) if len(near) else 1.0
    agreement, clearance = _poll(
        neighbours.bags, neighbours.distances, votes, fading / np.linalg.norm(fading)
    )
    return agreement + np.log(clearance / usual + _NOVELTY_FLOOR)


@compiled()
def _poll(bags: Array, distances: Array, votes: Array, fading: Array) -> tuple[Array, Array]:
    """The faded votes; and the distance of the first negative bag, or else of the last neighbour."""
    agreement, clearance = np.zeros(len(bags), np.float32), np.zeros(len(bags), np.float32)
    for row in range(len(bags)):
        for rank in range(len(fading) - 1, -1, -1):
            if distances[row, rank] < np.inf:
                agreement[row] += fading[rank] * votes[bags[row, rank]]
                if votes[bags[row, rank]] < 0 or clearance[row] == 0:
                    clearance[row] = distances[row, rank]
    return agreement, clearance


def contrast_direction(lowest: Array, highest: Array, votes: Array) -> Array:
    """A weight per feature: large where positive bags reach higher, or lower, than the others do.

    ``lowest`` and ``highest`` are (N, d). It finds a few keywords among thousands, which distances cannot.
    """
    voters = votes != 0

    def excess(extremes: Array) -> Array:
        spread = extremes[voters].std(axis=0)
        covariance = votes[voters] @ (extremes[voters] - extremes[voters].mean(axis=0)) / voters.sum()
        return np.maximum(covariance / np.where(spread > 0, spread, np.inf), 0) ** _CONTRAST_POWER

    return excess(highest) - excess(-lowest)
