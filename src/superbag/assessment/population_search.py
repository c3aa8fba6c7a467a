"""From hundreds of nested candidates to a short list of populations that do not overlap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from superbag.assessment.population_tests import Effects, share_effects
from superbag.core.bags import Array
from superbag.core.groups import Groups

_CLEARLY_STRONGER = 1.25  # times
_WORTH_LISTING = 0.25  # of the change that the whole holds


class Finding(NamedTuple):
    """A row of ``members``, and the target that it goes with most."""

    candidate: int
    target: int


class Search(NamedTuple):
    """``effects`` are those of all candidates, as shares of the whole bag.

    ``follower`` is the most telling further candidate that differs, but not once the findings are set aside.
    ``is_cut_short`` says that further ones differ even then.
    """

    effects: Effects
    findings: list[Finding]
    follower: Finding | None = None
    is_cut_short: bool = False


def search(
    counts: Array, members: Array, targets: Array, groups: Groups, rng: np.random.Generator, most: int
) -> Search:
    """Take the most telling population, set it aside, and test the others again among what is left.

    Shares add up to 1, so when one population grows all others shrink. A later finding must therefore be
    significant twice, in the same direction: in the whole bag, and in the rest. Every finding is one of the
    candidates that the correction covers, so the choice among them leaves its p-value valid.

    The arguments are those of ``share_effects``. At most ``most`` populations are listed.
    """
    effects = share_effects(counts, members, targets, groups, rng)
    significant = np.where(effects.are_significant, effects.statistics, 0)
    findings: list[Finding] = []
    free, rest, in_rest = np.arange(len(members)), counts, effects
    while significant[:, free].any():
        if findings:
            in_rest = share_effects(rest, members[free], targets, groups, rng)
        is_eligible = in_rest.are_significant & (in_rest.statistics * significant[:, free] > 0)
        if not is_eligible.any():
            place, target = _choose(counts, members[free], significant[:, free], targets, groups)
            return Search(effects, findings, follower=Finding(int(free[place]), target))
        if len(findings) == most:
            return Search(effects, findings, is_cut_short=True)
        statistics = np.where(is_eligible, in_rest.statistics, 0)
        place, target = _choose(rest, members[free], statistics, targets, groups)
        findings.append(Finding(int(free[place]), target))
        is_taken = members[free[place]]
        free, rest = free[~members[free][:, is_taken].any(axis=1)], np.where(is_taken, 0, rest)
    return Search(effects, findings)


def _choose(counts: Array, members: Array, statistics: Array, targets: Array, groups: Groups) -> Finding:
    """The candidate that holds most of the change in the bags' make-up: its term of Pearson's chi-squared.

    The test's statistic would not do. Half a cell type is nearly as significant as the whole, and so is all
    that gives way to it. But the half holds half as much of the change, and the others spread it over a
    larger share. ``statistics`` is (K, P), with 0 for a candidate that may not be chosen.
    """
    shares = counts @ members.T.astype(float) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    changes = np.zeros(statistics.shape)
    for k in np.flatnonzero(statistics.any(axis=1)):
        usable = ~np.isnan(targets[:, k]) & counts.any(axis=1)
        weights, chosen = bag_weights(groups[usable]), statistics[k] != 0
        target, own = targets[usable, k] - weights @ targets[usable, k], shares[usable][:, chosen]
        changes[k, chosen] = ((weights * target) @ own) ** 2 / (weights @ target**2 * (weights @ own))
    may_be_chosen = (statistics != 0) & ~_are_mixtures(members, np.abs(statistics), changes)
    k, candidate = np.unravel_index(np.where(may_be_chosen, changes, -1).argmax(), statistics.shape)
    return Finding(int(candidate), int(k))


def _are_mixtures(members: Array, strengths: Array, changes: Array) -> Array:
    """(K, P): whether a candidate has a part that is a clearer finding, or a finding about another target."""
    is_part = members.astype(float) @ ~members.T == 0  # the row's candidate lies within the column's

    def largest_part(values: Array) -> Array:
        return np.max(is_part * values[:, None], axis=0)

    best = strengths.max(axis=0)
    are_mixtures = largest_part(best) > _CLEARLY_STRONGER * strengths
    for k in np.flatnonzero(strengths.any(axis=1)):
        is_elsewhere = best > _CLEARLY_STRONGER * strengths[k]
        are_mixtures[k] |= largest_part(is_elsewhere * changes.max(axis=0)) > _WORTH_LISTING * changes[k]
    return are_mixtures


def bag_weights(groups: Groups) -> Array:
    """They add up to 1, and every group weighs the same."""
    return 1 / (groups.count * groups.sizes[groups.of])
