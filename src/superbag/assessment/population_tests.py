"""Whether shares go with a target: a permutation test over groups, corrected for every share that is tried.

``targets`` is always an (N, K) array of floats: 0 and 1 for classes, standard units for numbers, and NaN
where a bag has no value.

References
----------
Westfall and Young (1993), *Resampling-Based Multiple Testing*: the single-step max-T test and its intervals.
Chung and Romano (2013), *Exact and asymptotically robust permutation tests*: studentised statistics.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from superbag.core.bags import Array
from superbag.core.groups import Groups

LEVEL = 0.05  # the chance of any finding in pure noise
N_ARRANGEMENTS = 2000  # of a target: the true one, and its permutations
_ARRANGEMENTS_AT_ONCE = 250
_DOUBTFUL_SIZES = 0.2  # a p-value; matching sizes costs little power, so a hint is reason enough
_MOST_STEPS = 4  # of a numeric target, between which sizes are matched
_PSEUDOCOUNT = 0.5  # instances
_ROUNDING = 1e-9


class Association(NamedTuple):
    """P values against one target.

    ``null_maxima`` has the largest absolute statistic of each arrangement. A statistic's square
    cannot exceed the ``degrees_of_freedom``.
    """

    slopes: Array
    null_errors: Array
    statistics: Array
    null_maxima: Array
    degrees_of_freedom: int

    @classmethod
    def absent(cls, n_values: int) -> Association:
        """Of a target that does not vary."""
        undefined = np.full(n_values, np.nan)
        return cls(undefined, undefined, np.zeros(n_values), np.zeros(N_ARRANGEMENTS), 0)

    def margins(self, critical: float) -> Array:
        """Half the width of each slope's interval, which excludes 0 where the statistic passes ``critical``.

        The errors were taken as if there were no slope. This takes out the variance that the slope explains.
        """
        if critical**2 >= self.degrees_of_freedom - _ROUNDING:
            return np.full(len(self.slopes), np.inf)
        unexplained = np.maximum(self.degrees_of_freedom - self.statistics**2, 0)
        return critical * self.null_errors * np.sqrt(unexplained / (self.degrees_of_freedom - critical**2))


class Effects(NamedTuple):
    """(K, P) arrays. The p-values are corrected, and the intervals hold together, over all K x P.

    ``least_p_value`` is what the most extreme arrangement would get: few groups allow no small one.
    """

    slopes: Array
    lows: Array
    highs: Array
    statistics: Array
    p_values: Array
    least_p_value: float

    @property
    def are_significant(self) -> Array:
        return self.p_values <= LEVEL


def share_effects(
    counts: Array, members: Array, targets: Array, groups: Groups, rng: np.random.Generator
) -> Effects:
    """The slope of each population's log odds on each target.

    ``counts`` is (N, C): each bag's instances of each kind. ``members`` is (P, C): each population's kinds.
    """
    associations = []
    for target in targets.T:
        usable = np.flatnonzero(~np.isnan(target) & counts.any(axis=1))
        if len(np.unique(target[usable])) < 2:
            associations.append(Association.absent(len(members)))
            continue
        kept = usable[_matched_bags(target[usable], groups[usable], rng)]
        own_counts, own_target = _at_matched_sizes(counts[kept], target[kept], groups[kept], rng)
        associations.append(associate(log_odds(own_counts, members), own_target, groups[kept], rng))
    return corrected(associations)


def value_effects(values: Array, targets: Array, groups: Groups, rng: np.random.Generator) -> Effects:
    """The slopes of any (N, P) values of the bags, such as their sizes."""
    associations = []
    for target in targets.T:
        is_known = ~np.isnan(target)
        associations.append(associate(values[is_known], target[is_known], groups[is_known], rng))
    return corrected(associations)


def log_odds(counts: Array, members: Array) -> Array:
    """(N, P), up to a constant for each population.

    All bags get the same pseudocount as a share, so that a share of 0 is the same in each. It flattens the
    log odds of small counts, and would draw an odds ratio towards 1. So they are divided by the rate at which
    their mean follows the true log odds. For a binomial count c of n at the share p, Stein's identity gives
    that as the mean of (1 - p) c (f(c) - f(c - 1)), and as the mean of p (n - c) (f(c + 1) - f(c)).
    """
    own, sizes = counts @ members.T.astype(float), counts.sum(axis=1, keepdims=True)
    floor = _PSEUDOCOUNT / np.median(sizes)

    def floored(count: Array) -> Array:
        shares = np.clip(count / sizes, 0, 1)
        return np.log((shares + floor) / (1 - shares + floor))

    values, share = floored(own), np.mean(own / sizes, axis=0)
    from_below = (1 - share) * np.mean(own * (values - floored(own - 1)), axis=0)
    from_above = share * np.mean((sizes - own) * (floored(own + 1) - values), axis=0)
    rates = (1 - share) * from_below + share * from_above  # each is steadiest at its own end
    return values / np.where(rates > 0, np.minimum(rates, 1), 1)


def associate(values: Array, target: Array, groups: Groups, rng: np.random.Generator) -> Association:
    """Least squares of (N, P) values on one target, in which every group weighs the same.

    The covariance has a part between the groups' means, which are permuted whole, and a part within each
    group whose target varies, which is permuted there. With one bag a group this is the t-test or the test of
    a correlation, and with pairs it is the paired t-test.
    """
    if len(np.unique(target)) < 2:
        return Association.absent(values.shape[1])
    target_means = groups.sum(target) / groups.sizes
    value_means = groups.sum(values) / groups.sizes[:, None]
    between, centred = target_means - target_means.mean(), value_means - value_means.mean(axis=0)
    covariances = _arranged_products(between, centred, rng)
    information = between @ between
    degrees_of_freedom = groups.count - 1 if information > _ROUNDING else 0
    variance_between = information * np.sum(centred**2, axis=0) / max(groups.count - 1, 1)
    variances = np.tile(variance_between, (N_ARRANGEMENTS, 1))

    within, flipped = target - target_means[groups.of], covariances.copy()
    mixed_groups = np.unique(groups.of[np.abs(within) > _ROUNDING])
    for group in mixed_groups:
        bags = np.flatnonzero(groups.of == group)
        part = _arranged_products(within[bags], values[bags] - value_means[group], rng) / len(bags)
        covariances += part
        flipped += np.outer(rng.choice([-1, 1], N_ARRANGEMENTS), part[0])
        variances += part**2  # a group is one observation, however many bags it has
        information += np.mean(within[bags] ** 2)

    errors = np.sqrt(variances)
    statistics = _studentised(covariances, errors)
    maxima = np.abs(statistics).max(axis=1)
    if len(mixed_groups):
        # Permuting a group's bags is too lenient if those of one label are near copies, and flipping the sign
        # of its part is if shares are skewed. So each quantile is that of the stricter.
        order, of_flips = np.argsort(maxima), np.abs(_studentised(flipped, errors[0])).max(axis=1)
        maxima[order] = np.maximum(maxima[order], np.sort(of_flips))
    slopes, null_errors = covariances[0] / information, errors[0] / information
    return Association(slopes, null_errors, statistics[0], maxima, degrees_of_freedom + len(mixed_groups))


def _studentised(covariances: Array, errors: Array) -> Array:
    return np.divide(covariances, errors, out=np.zeros_like(covariances), where=errors > _ROUNDING)


def _arranged_products(target: Array, values: Array, rng: np.random.Generator) -> Array:
    """``target @ values`` as it is, and then for each permutation of the target."""
    parts = []
    for _ in range(N_ARRANGEMENTS // _ARRANGEMENTS_AT_ONCE):
        parts.append(rng.permuted(np.tile(target, (_ARRANGEMENTS_AT_ONCE, 1)), axis=1) @ values)
    products = np.vstack(parts)
    products[0] = target @ values
    return products


def corrected(associations: Sequence[Association]) -> Effects:
    """Judge every statistic by the largest of each arrangement, over all values and targets.

    A rare class reaches large statistics by chance more often than a common one, and would drown it. So each
    target's maxima are first put in standard units.
    """
    maxima = np.array([each.null_maxima for each in associations])
    means = maxima.mean(axis=1, keepdims=True)
    deviations = np.maximum(maxima.std(axis=1, keepdims=True), _ROUNDING)
    null = np.sort(((maxima - means) / deviations).max(axis=0))

    statistics = np.array([each.statistics for each in associations])
    # An arrangement that ties with the true one counts against it, whatever the rounding.
    n_smaller = np.searchsorted(null, (np.abs(statistics) - _ROUNDING - means) / deviations)
    p_values = (N_ARRANGEMENTS - n_smaller) / N_ARRANGEMENTS
    p_values[deviations[:, 0] <= _ROUNDING] = 1  # all arrangements of this target are alike

    critical = means + deviations * null[-1 - round(LEVEL * N_ARRANGEMENTS)] + _ROUNDING
    margins = np.array([each.margins(own) for each, own in zip(associations, critical[:, 0], strict=True)])
    slopes = np.array([each.slopes for each in associations])
    least_p_value = float(np.mean(np.isclose(null, null[-1], atol=np.sqrt(_ROUNDING))))
    if (deviations <= _ROUNDING).all():
        least_p_value = 1.0
    return Effects(slopes, slopes - margins, slopes + margins, statistics, p_values, least_p_value)


# Permuting assumes that bags are alike but for their target. A small bag's shares are noisier, and more often
# 0, so sizes that go with the target would pass for a difference in shares. Subsampling makes them alike.


def _at_matched_sizes(
    counts: Array, target: Array, groups: Groups, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The counts and the target to test: as they are, or subsampled and in steps."""
    sizes = counts.sum(axis=1)
    if not _goes_with(sizes, target, groups, rng):
        return counts, target
    steps = _in_steps(target)
    wanted = matched_sizes(sizes, steps, 1 / groups.sizes[groups.of], rng)
    subsampled = counts.copy()
    for bag in np.flatnonzero(wanted < sizes):
        subsampled[bag] = rng.multivariate_hypergeometric(counts[bag], wanted[bag])
    return subsampled, steps


def _matched_bags(target: Array, groups: Groups, rng: np.random.Generator) -> Array:
    """A mask of the bags to test. The mean of few bags is noisier too, so groups are matched in size."""
    is_kept, of_groups = np.ones(len(target), bool), target[groups.firsts]
    if (target != of_groups[groups.of]).any():
        return is_kept  # a group with both labels needs all its bags
    if _goes_with(groups.sizes, of_groups, Groups.singletons(groups.count), rng):
        wanted = matched_sizes(groups.sizes, _in_steps(of_groups), np.ones(groups.count), rng)
        for group in np.flatnonzero(wanted < groups.sizes):
            is_kept[rng.permutation(np.flatnonzero(groups.of == group))[wanted[group] :]] = False
    return is_kept


def _goes_with(sizes: Array, target: Array, groups: Groups, rng: np.random.Generator) -> bool:
    """Whether the sizes differ with the target in their level, their smallest values or their spread."""
    if np.ptp(sizes) == 0:
        return False
    logs = np.log(sizes)
    aspects = np.column_stack([logs, sizes.min() / sizes, np.abs(logs - np.median(logs))])
    return bool(corrected([associate(aspects, target, groups, rng)]).p_values.min() <= _DOUBTFUL_SIZES)


def _in_steps(target: Array) -> Array:
    """A target of few values as it is; another as the mean of each quarter."""
    if len(np.unique(target)) <= _MOST_STEPS:
        return target
    quarters = Groups.named((rankdata(target) - 1) * _MOST_STEPS // len(target))
    return (quarters.sum(target) / quarters.sizes)[quarters.of]


def matched_sizes(sizes: Array, steps: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Sizes, none larger than before, that have the same distribution at every step of the target.

    An item at some quantile of its own step gets the least size that any step has at that quantile.
    """
    shuffled = rng.permutation(len(sizes))  # breaks ties
    rising = shuffled[np.argsort(sizes[shuffled], kind="stable")]
    quantiles, distributions = np.empty(len(sizes)), []
    for step in np.unique(steps):
        own = rising[steps[rising] == step]
        parts = weights[own] / weights[own].sum()
        quantiles[own] = np.cumsum(parts) - parts / 2
        distributions.append((np.cumsum(parts), sizes[own]))
    return np.min([ordered[np.searchsorted(ends, quantiles)] for ends, ordered in distributions], axis=0)
