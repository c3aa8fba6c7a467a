"""The permutation test of shares, and the choice among candidates, on tables of counts."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from superbag.assessment.population_search import search
from superbag.assessment.population_tests import (
    associate,
    corrected,
    matched_sizes,
    share_effects,
    value_effects,
)
from superbag.core.groups import Groups
from superbag.estimators.codebook.centres import ward_nodes


def nested(n_centres):
    """Neighbours in pairs, then in fours, and so on."""
    return np.vstack([np.eye(n_centres, dtype=bool), ward_nodes(np.arange(n_centres)[:, None] ** 1.01)])


def draw_counts(rng, sizes, log_weights):
    weights = np.exp(log_weights)
    return rng.multinomial(sizes, weights / weights.sum(axis=1, keepdims=True))


def as_t(association):
    """The t statistic that says the same as ours."""
    freedom, statistics = association.degrees_of_freedom, association.statistics
    return statistics * np.sqrt((freedom - 1) / (freedom - statistics**2))


def test_with_a_bag_a_group_it_is_least_squares():
    rng = np.random.default_rng(100)
    target, values = rng.normal(size=15), rng.normal(size=(15, 1))
    ours, line = associate(values, target, Groups.singletons(15), rng), stats.linregress(target, values[:, 0])
    assert ours.slopes == pytest.approx(line.slope)
    assert as_t(ours) == pytest.approx(line.slope / line.stderr)
    assert ours.margins(2.0) == pytest.approx(line.stderr * as_t(ours._replace(statistics=np.array([2.0]))))


def test_with_pairs_it_is_the_paired_t_test():
    rng = np.random.default_rng(100)
    values = rng.normal(size=(16, 3)) + 9 * np.repeat(rng.normal(size=(8, 3)), 2, axis=0)
    ours = associate(values, np.arange(16) % 2.0, Groups(np.arange(16) // 2), rng)
    assert ours.slopes == pytest.approx(np.mean(values[1::2] - values[::2], axis=0))
    assert as_t(ours) == pytest.approx(stats.ttest_rel(values[1::2], values[::2]).statistic)


def test_the_p_values_are_those_of_trying_every_arrangement():
    rng = np.random.default_rng(100)
    target = np.arange(10) < 4
    values = rng.normal(size=(10, 6)) + np.outer(target, [0, 0, 1, 2, 3, 5])

    def absolute_t(chosen):
        has = np.isin(np.arange(10), chosen)
        return np.abs(stats.ttest_ind(values[has], values[~has]).statistic)

    maxima = np.array([absolute_t(chosen).max() for chosen in combinations(range(10), 4)])
    literal = np.mean(maxima[:, None] >= absolute_t(range(4)), axis=0)
    ours = corrected([associate(values, target * 1.0, Groups.singletons(10), rng)])
    assert ours.p_values[0] == pytest.approx(literal, abs=0.03)
    assert 0 < ours.are_significant.sum() < 6
    assert (ours.are_significant == (ours.lows * ours.highs > 0)).all()


def test_copies_within_a_group_add_no_evidence():
    rng = np.random.default_rng(100)
    target, values = np.arange(12) % 2.0, rng.normal(size=(12, 4))
    once = associate(values, target, Groups.singletons(12), rng)
    copied = np.repeat(np.arange(12), rng.integers(1, 5, 12))
    often = associate(values[copied], target[copied], Groups(copied), rng)
    assert often.statistics == pytest.approx(once.statistics)


def test_a_rare_class_does_not_drown_a_common_one():
    rng = np.random.default_rng(100)
    targets = np.column_stack([np.arange(100) % 2, np.arange(100) == 0]).astype(float)
    spikes = np.eye(100) + 0.01 * rng.normal(size=(100, 100))  # each fits a class of one bag perfectly
    values = np.column_stack([targets[:, 0] + 0.8 * rng.normal(size=100), spikes * rng.uniform(1, 2, 100)])
    effects = value_effects(values, targets, Groups.singletons(100), rng)
    assert np.argwhere(effects.are_significant).tolist() == [[0, 0]]


def noise(design, rng):
    """Counts that have nothing to do with the target, in a design that would mislead a plain test."""
    groups, target, sizes = np.arange(48), np.arange(48) % 2, np.full(48, 200)
    if design == "small bags in one class":
        sizes = np.where(target, rng.integers(2, 20, 48), rng.integers(100, 400, 48))
    elif design == "size rises with a number":
        target = rng.normal(size=48)
        sizes = np.ceil(20 * np.exp(1.5 * target)).astype(int)
    elif design == "patients":
        groups, target = groups // 4, groups // 4 % 2
    elif design == "one of six bags":
        groups, target, sizes = np.arange(120) // 6, np.arange(120) % 6 == 0, np.full(120, 3)
    elif design == "lone bags in a rare class":
        groups = np.concatenate([np.arange(4), 4 + np.arange(120) // 8])
        target, sizes = groups < 4, np.full(124, 20)
    elif design == "pairs of copies":
        groups, target = groups // 8, groups // 4 % 2
    by_group = 0 if design == "lone bags in a rare class" else rng.normal(size=(groups.max() + 1, 16))[groups]
    counts = draw_counts(rng, sizes, 0.5 * by_group + 0.3 * rng.normal(size=(len(groups), 16)))
    if design == "pairs of copies":
        counts = np.repeat(counts[::4], 4, axis=0)
    return counts, target[:, None].astype(float), Groups(groups)


@pytest.mark.parametrize(
    "design",
    [
        "plain",
        "small bags in one class",
        "size rises with a number",
        "patients",
        "one of six bags",
        "lone bags in a rare class",
        "pairs of copies",
    ],
)
def test_noise_seldom_has_a_finding(design):
    n_findings = 0
    for seed in range(100, 140):
        rng = np.random.default_rng(seed)
        counts, targets, groups = noise(design, rng)
        n_findings += share_effects(counts, nested(16), targets, groups, rng).are_significant.any()
    assert n_findings <= 5


@pytest.mark.parametrize(("size", "share"), [(1, 0.2), (10, 0.02), (10, 0.8), (2000, 0.02)])
def test_the_odds_ratio_is_right_at_any_bag_size(size, share):
    rng, target = np.random.default_rng(100), np.arange(3000) % 2.0
    odds = share / (1 - share) * 2**target
    counts = draw_counts(rng, size, np.log(np.column_stack([odds, np.ones(3000)])))
    effects = share_effects(counts, np.array([[True, False]]), target[:, None], Groups.singletons(3000), rng)
    assert np.exp(effects.slopes[0, 0]) == pytest.approx(2, rel=0.15)


def test_matched_sizes_are_alike_in_each_class_and_lose_no_more_than_they_must():
    sizes, classes = np.array([5, 50, 500, 70, 7, 20]), np.array([0, 0, 0, 1, 1, 1])
    matched = matched_sizes(sizes, classes, np.ones(6), np.random.default_rng(100))
    assert matched.tolist() == [5, 20, 70, 70, 5, 20]


def searched(changes, n_classes=2, seed=100, most=10, level=0.0):
    """Four types of four centres each. ``changes`` lead from a class and a type to its log ratio."""
    rng, classes = np.random.default_rng(seed), np.arange(60) % n_classes
    by_type = 0.2 * rng.normal(size=(60, 4)) + [level, 0, 0, 0]
    for (k, kind), change in changes.items():
        by_type[classes == k, kind] += change
    counts = draw_counts(rng, 1000, np.repeat(by_type, 4, axis=1))
    targets = np.eye(n_classes)[classes] if n_classes > 2 else classes[:, None] * 1.0
    found = search(counts, nested(16), targets, Groups.singletons(60), rng, most)
    return found, [np.flatnonzero(nested(16)[each.candidate]).tolist() for each in found.findings]


@pytest.mark.parametrize("change", [1.5, -1.5, 3])
def test_a_type_is_found_whole_and_the_others_only_follow(change):
    results = [searched({(1, 1): change}, seed=seed) for seed in range(100, 110)]
    assert [centres[0] for _, centres in results] == [[4, 5, 6, 7]] * 10
    alone = [found for found, centres in results if len(centres) == 1]
    assert len(alone) >= 8  # each further test has its own 5% of false findings
    assert all(found.follower is not None for found in alone)


def test_two_types_are_two_findings_unless_the_list_is_full():
    changes = {(1, 0): 1.5, (1, 3): -0.7}
    assert searched(changes, level=-2)[1] == [[0, 1, 2, 3], [12, 13, 14, 15]]
    found, centres = searched(changes, level=-2, most=1)
    assert len(centres) == 1
    assert found.is_cut_short


def test_neighbouring_types_of_different_classes_stay_apart():
    found, centres = searched({(0, 0): 1.1, (1, 1): -1.6}, n_classes=3)
    targets = [each.target for each in found.findings]
    assert sorted(zip(centres, targets, strict=True)) == [([0, 1, 2, 3], 0), ([4, 5, 6, 7], 1)]
