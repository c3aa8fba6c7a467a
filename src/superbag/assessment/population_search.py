"""From hundreds of nested candidates to a short list of populations that do not overlap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from superbag.assessment.population_tests import Effects, share_effects
from superbag.core.bags import Array
from superbag.core.groups import Groups

_MAJORITY = 0.5
# "All but the monocytes" differs exactly as much as the monocytes do, and says less. So it must do better.
_MAJORITY_HANDICAP = 0.8
_MOVES_ALONG = 0.5  # a part belongs to a population if it changes by this much of the population's rate
_CLEARLY_STRONGER = 1.25  # times; two targets may be nearly the same


class Finding(NamedTuple):
    """A row of ``members``, and the target that it goes with most."""

    candidate: int
    target: int


class Search(NamedTuple):
    """``effects`` are those of all candidates, as shares of the whole bag.

    ``has_followers`` says that further candidates differ, but not once the findings are set aside.
    ``is_cut_short`` says that further ones differ even then.
    """

    effects: Effects
    findings: list[Finding]
    has_followers: bool
    is_cut_short: bool


def search(
    counts: Array, members: Array, targets: Array, groups: Groups, rng: np.random.Generator, most: int
) -> Search:
    """Take the strongest population, set its instances aside, and test the others again among what is left.

    Shares add up to 1, so when one population grows all others shrink. A later finding must therefore be
    significant twice, in the same direction: in the whole bag, and in the rest. Every finding is one of the
    candidates that the correction covers, so the choice among them leaves its p-value valid.

    The arguments are those of ``share_effects``. At most ``most`` populations are listed.
    """
    effects = share_effects(counts, members, targets, groups, rng)
    findings: list[Finding] = []
    free, rest, in_rest = np.arange(len(members)), counts, effects
    while True:
        agrees = np.sign(in_rest.statistics) == np.sign(effects.statistics[:, free])
        is_eligible = effects.are_significant[:, free] & in_rest.are_significant & agrees
        if not is_eligible.any() or len(findings) == most:
            is_cut_short = bool(is_eligible.any())
            has_followers = bool(effects.are_significant[:, free].any()) and not is_cut_short
            return Search(effects, findings, has_followers, is_cut_short)
        statistics = np.where(is_eligible, in_rest.statistics, 0)
        place, target = _choose(rest, members[free], statistics, targets, groups)
        findings.append(Finding(int(free[place]), target))
        is_taken = members[free[place]]
        free = free[~members[free][:, is_taken].any(axis=1)]
        if not effects.are_significant[:, free].any():
            return Search(effects, findings, has_followers=False, is_cut_short=False)
        rest = np.where(is_taken, 0, rest)
        in_rest = share_effects(rest, members[free], targets, groups, rng)


def _choose(counts: Array, members: Array, statistics: Array, targets: Array, groups: Groups) -> Finding:
    """The strongest candidate, or the one that overlaps it and best holds all that moves with it.

    Half a cell type is nearly as significant as the whole, and by chance often more so. What tells them apart
    is that the other half changes at the same rate, while a neighbouring type does not.
    ``statistics`` is (K, P), with 0 for a candidate that may not be chosen.
    """
    shares = counts @ members.T.astype(float) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    strengths = np.abs(statistics) * np.where(shares.mean(axis=0) > _MAJORITY, _MAJORITY_HANDICAP, 1)
    k, strongest = np.unravel_index(strengths.argmax(), strengths.shape)
    direction = np.sign(statistics[k, strongest])

    usable = ~np.isnan(targets[:, k]) & counts.any(axis=1)
    target, weights = targets[usable, k], bag_weights(groups[usable])
    means = weights @ shares[usable]
    changes = direction * (weights * (target - weights @ target)) @ shares[usable]
    rate = changes[strongest] / means[strongest]
    if rate <= 0:  # the log odds and the plain shares disagree, so the latter cannot guide
        return Finding(int(strongest), int(k))
    gains = changes - _MOVES_ALONG * rate * means
    is_rival = members[:, members[strongest]].any(axis=1) & (np.sign(statistics[k]) == direction)
    is_rival &= ~_hides_another_finding(members, strengths, int(k))
    return Finding(int(np.where(is_rival, gains, -np.inf).argmax()), int(k))


def _hides_another_finding(members: Array, strengths: Array, k: int) -> Array:
    """Which candidates have a part that says more about another target than they say about target k."""
    best = strengths.max(axis=0)
    elsewhere = np.flatnonzero(best > _CLEARLY_STRONGER * strengths[k])
    is_part = members[elsewhere].astype(float) @ ~members.T == 0
    return (is_part & (best[elsewhere, None] > strengths[k])).any(axis=0)


def bag_weights(groups: Groups) -> Array:
    """They add up to 1, and every group weighs the same."""
    return 1 / (groups.count * groups.sizes[groups.of])
