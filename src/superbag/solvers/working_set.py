"""Which triplets of M3I Eq. 6 the interior-point method works on.

At the optimum most margins are either met, with a multiplier of 0, or missed, with a multiplier of C. Only
the few in doubt enter the Newton system. An *anchor* is a bag with one of its own classes, so a triplet is
an anchor and a rival class.
"""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array
from superbag.solvers.cones import Orthant, Step
from superbag.solvers.triplets import NEGATIVE, POSITIVE

_BARELY = 0.1  # in margins
# A triplet that bears less on the Newton step leaves. With fewer triplets, steps are cheaper but shorter.
_LEAST_LEVERAGE, _LEAST_LEVERAGE_IF_LARGE = 0.04, 0.1


class WorkingSet:
    """The triplets in doubt, and which of the others count as missed.

    Attributes
    ----------
    anchor_bags, anchor_classes, anchor_costs : arrays, by anchor
    anchors, rivals : int arrays, by triplet in doubt
    cone : Orthant
        Their slacks and then their surpluses, with the multipliers C - alpha and alpha.
    """

    def __init__(self, roles: Array, costs: Array, *, is_large: bool) -> None:
        self._least_leverage = _LEAST_LEVERAGE_IF_LARGE if is_large else _LEAST_LEVERAGE
        self.shape = roles.shape
        self.anchor_bags, self.anchor_classes = np.nonzero((roles == POSITIVE) & (costs > 0)[:, None])
        self.anchor_costs = costs[self.anchor_bags]
        self._is_triplet = roles[self.anchor_bags] == NEGATIVE
        self._is_missed = np.zeros_like(self._is_triplet)
        self._expected = np.zeros_like(self._is_triplet)
        self.anchors, self.rivals = np.empty(0, int), np.empty(0, int)
        self.cone = Orthant(np.empty(0), np.empty(0))

    def __len__(self) -> int:
        return len(self.anchors)

    def excesses(self, distances: Array) -> Array:
        """(anchors, K): by how much each margin passes 1; 0 where there is no triplet."""
        own = distances[self.anchor_bags, self.anchor_classes]
        return np.where(self._is_triplet, distances[self.anchor_bags] - own[:, None] - 1, 0)

    def cost_of_slack(self, excesses: Array) -> float:
        return float(self.anchor_costs @ np.maximum(-excesses, 0).sum(axis=1))

    def multipliers(self) -> Array:
        """(anchors, K): alpha of every triplet, which lies between 0 and its cost."""
        alpha = self._is_missed * self.anchor_costs[:, None]
        alpha[self.anchors, self.rivals] = np.minimum(self.cone.dual[len(self) :], self._costs())
        return alpha

    def pulls(self, multipliers: Array) -> Array:
        """(K, N): each bag's multipliers against each class, less those for it."""
        pulls = np.zeros(self.shape)
        np.add.at(pulls, self.anchor_bags, multipliers)
        pulls[self.anchor_bags, self.anchor_classes] -= multipliers.sum(axis=1)
        return np.ascontiguousarray(pulls.T)

    def contested(self, excesses: Array) -> Array:
        """(anchors, K): the triplets whose margins are missed, or barely met."""
        return self._is_triplet & (excesses < _BARELY)

    def begin_with(self, contested: Array, excesses: Array, product: float) -> None:
        """Take in the triplets that a like problem contested. Found one by one, each would shorten a step."""
        self._expected = contested
        anchors, rivals = np.nonzero(contested)
        self._add(anchors, rivals, np.maximum(excesses[contested], 1), product)

    def release(self, excesses: Array, leverages: Array, *, keep_expected: bool) -> None:
        """Settle the triplets that hardly matter, where the margin and the multiplier agree."""
        is_missed = excesses[self.anchors, self.rivals] < 0
        leans_to_missed = self.cone.dual[len(self) :] > self._costs() / 2
        stays = (leverages > self._least_leverage) | (is_missed != leans_to_missed)
        if keep_expected:
            stays |= self._expected[self.anchors, self.rivals]
        self._is_missed[self.anchors, self.rivals] = is_missed
        self.anchors, self.rivals = self.anchors[stays], self.rivals[stays]
        self.cone = Orthant(self.cone.primal[np.tile(stays, 2)], self.cone.dual[np.tile(stays, 2)])

    def admit(self, excesses: Array, ahead: Array, product: float) -> int:
        """Take in each anchor's most wrongly settled triplet, by the excesses now or ``ahead``.

        They are centred at ``product``. Returns how many.
        """
        errors = np.where(self._is_missed, np.maximum(excesses, ahead), -np.minimum(excesses, ahead))
        errors[self.anchors, self.rivals] = 0
        anchors = np.flatnonzero(errors.max(axis=1) > 0)
        if not len(anchors):
            return 0
        rivals = errors[anchors].argmax(axis=1)
        # It starts as if it were as far on its old side, so that its multiplier changes little.
        room = np.abs(excesses[anchors, rivals])
        usual = np.median(self.room()) if len(self) else room.mean()
        self._add(anchors, rivals, np.maximum(room, usual), product)
        return len(anchors)

    def _add(self, anchors: Array, rivals: Array, room: Array, product: float) -> None:
        costs = self.anchor_costs[anchors]
        worth = room * costs
        small = 2 * product * costs / (worth + 2 * product + np.hypot(worth, 2 * product))
        duals = np.where(self._is_missed[anchors, rivals], [small, costs - small], [costs - small, small])
        self.anchors, self.rivals = np.append(self.anchors, anchors), np.append(self.rivals, rivals)
        self.cone = Orthant(
            np.hstack([self.cone.primal.reshape(2, -1), product / duals]).ravel(),
            np.hstack([self.cone.dual.reshape(2, -1), duals]).ravel(),
        )

    def softness(self) -> Array:
        """How far each triplet's margin gives way when its multiplier rises."""
        return (self.cone.primal / self.cone.dual).reshape(2, -1).sum(axis=0)

    def room(self) -> Array:
        """How far each working triplet believes its margin to be from 1."""
        return self.cone.primal.reshape(2, -1).max(axis=0)

    def wanted(self, excesses: Array, change: Array) -> Array:
        """By how much each margin should grow, if no multiplier changes."""
        slack, surplus = self.cone.primal.reshape(2, -1)
        for_slack, for_surplus = (change / self.cone.dual).reshape(2, -1)
        return surplus + for_surplus - slack - for_slack - excesses[self.anchors, self.rivals]

    def step(self, change: Array, more_alpha: Array) -> Step:
        dual = np.concatenate([-more_alpha, more_alpha])
        return Step((change - self.cone.primal * dual) / self.cone.dual, dual)

    def _costs(self) -> Array:
        return self.anchor_costs[self.anchors]
