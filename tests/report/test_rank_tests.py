"""Friedman's and Nemenyi's tests over several data sets."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from report.synthetic import bag_data, evaluation, result
from scipy import stats

from superbag.experiment.leaderboard import conclusion, leaderboards_of, overall_ranks
from superbag.experiment.significance import RankTest, critical_difference, fewest_sets, friedman_test


def in_the_same_order(n_methods, n_sets):
    return pd.DataFrame(np.tile(np.arange(1.0, n_methods + 1), (n_sets, 1)).T).rename(index=str)


def test_friedmans_test_is_scipys_also_with_ties():
    scores = np.array([[3, 3, 2, 3], [2, 3, 2, 1], [1, 1, 1, 2]])
    statistic, p_value = friedman_test(stats.rankdata(scores, axis=0))
    exact = stats.permutation_test(
        scores,
        lambda *methods: stats.friedmanchisquare(*methods).statistic,
        permutation_type="samples",
        alternative="greater",
    )
    assert statistic == pytest.approx(exact.statistic)
    assert p_value == pytest.approx(exact.pvalue, abs=0.006)


def test_methods_that_always_tie_do_not_differ():
    assert friedman_test(np.full((3, 4), 2.0)) == (0, 1)


@pytest.mark.parametrize(("n_methods", "q"), [(2, 1.960), (5, 2.728), (10, 3.164)])
def test_the_critical_difference_has_the_studentized_range_over_root_two(n_methods, q):
    expected = q * np.sqrt(n_methods * (n_methods + 1) / (6 * 12))
    assert critical_difference(n_methods, 12) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("n_methods", [2, 3, 15])
def test_the_fewest_sets_are_those_on_which_a_perfect_order_shows(n_methods):
    needed = fewest_sets(n_methods)
    assert RankTest.of(in_the_same_order(n_methods, needed)).worse_than_leader()
    assert not RankTest.of(in_the_same_order(n_methods, needed - 1)).worse_than_leader()


def test_bars_and_p_values_agree_with_the_critical_difference():
    scores = pd.DataFrame(np.random.default_rng(0).normal(np.arange(12)[:, None] / 3, size=(12, 10)))
    test = RankTest.of(scores.rank().rename(index=str))
    groups = [set(group) for group in test.groups()]
    assert len(groups) > 1
    assert not any(first <= second or second <= first for first, second in combinations(groups, 2))
    for pair in combinations(test.mean_ranks.index, 2):
        assert any(set(pair) <= group for group in groups) != test.differ(*pair)
    significant = [method for method in test.mean_ranks.index if test.p_value_against_leader(method) < 0.05]
    assert significant == test.worse_than_leader()


@pytest.mark.parametrize(
    ("n_sets", "sentence"),
    [
        (2, "2 data sets are too few to tell any two of 3 methods apart"),
        (6, "Worse than a by Nemenyi's post-hoc test, whose critical difference is 1.35 ranks: c."),
    ],
)
def test_the_answer_says_what_the_sets_can_tell(n_sets, sentence):
    results = [result(name, auc=[auc] * 5) for name, auc in {"a": 0.9, "b": 0.7, "c": 0.5}.items()]
    lines = conclusion(leaderboards_of([evaluation(f"set{n}", bag_data(), results) for n in range(n_sets)]))
    assert lines[1].startswith("Friedman's test")
    assert lines[2].startswith(sentence)


def test_failures_on_one_set_share_the_last_ranks():
    results = [result(name, auc=[0.5] * 5) for name in "abc"]
    failing = [results[0], *(replace(result(name), status="failed") for name in "bc")]
    leaderboards = leaderboards_of(
        [evaluation("x", bag_data(), results), evaluation("y", bag_data(), failing)]
    )
    assert overall_ranks(leaderboards)["y"].tolist() == [1, 2.5, 2.5]
