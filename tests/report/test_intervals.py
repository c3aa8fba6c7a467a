"""Each method's difference from the best, its interval, and the verdict that goes with it."""

from dataclasses import replace

import numpy as np
import pytest
from report.synthetic import bag_data, evaluation, result
from scipy import stats

from superbag.experiment.leaderboard import Leaderboard, conclusion, tie_margin
from superbag.experiment.significance import LEVEL, Difference, corrected_against_best, holm
from superbag.report.summary import summary_text

BASE = np.array([0.9, 0.95, 0.85, 0.9, 0.9])
NOISE = np.array([1.0, -2, 0, 2, -1])  # its standard deviation is 1.58


def own(scores, n_bags=2000, metric="auc", **protocol):
    results = [result(name, **{metric: folds}) for name, folds in scores.items()]
    return evaluation("own_data", bag_data(n_bags=n_bags), results, **protocol)


def entries(evaluated):
    return {entry.result.method: entry for entry in Leaderboard.of(evaluated).entries}


def test_without_overlap_the_interval_is_the_paired_t_tests():
    by_fold = 0.03 + 0.01 * NOISE
    found = Difference.of(np.append(by_fold, np.nan), test_to_train=0)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(by_fold, 0).confidence_interval())


@pytest.mark.parametrize("n_folds", [2, 5])
def test_the_interval_covers_as_stated_and_agrees_with_the_test(n_folds):
    """Folds are correlated by the share of the bags that each tests, as Nadeau and Bengio assume."""
    rng, correlation, truth = np.random.default_rng(0), 1 / n_folds, 1.0
    shared, separate = rng.normal(size=(3000, 1)), rng.normal(size=(3000, n_folds))
    runs = truth + np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * separate
    found = [Difference.of(by_fold, test_to_train=1 / (n_folds - 1)) for by_fold in runs]
    assert np.mean([each.low <= truth <= each.high for each in found]) == pytest.approx(0.95, abs=0.012)
    assert all((each.p_value < LEVEL) == (each.low > 0 or each.high < 0) for each in found)


def test_equal_differences_on_few_folds_bound_nothing():
    assert Difference.of(np.full(5, 0.1), 0.25)[1:3] == (-np.inf, np.inf)
    assert Difference.of(np.full(6, 0.1), 0.2)[1:3] == pytest.approx((0.1, 0.1))
    assert Difference.of(np.zeros(5), 0.25) == (0, 0, 0, 1, 5)


def test_only_a_narrow_interval_is_a_tie():
    scores = {"best": BASE, "close": BASE - 0.002 + 0.002 * NOISE, "far": BASE - 0.29 + 0.12 * NOISE}
    evaluated = own(scores)
    assert [entry.verdict for entry in entries(evaluated).values()] == ["best", "tied", "cannot tell"]
    lines = [" ".join(line.split()) for line in summary_text([evaluated]).splitlines()]
    assert any(line.endswith("-0.290 -0.643 to +0.063 cannot tell") for line in lines)
    assert "Tied with it, to within 0.020: close." in lines


@pytest.mark.parametrize(("n_bags", "verdict"), [(2000, "tied"), (100, "cannot tell")])
def test_equal_scores_are_a_tie_only_on_enough_bags(n_bags, verdict):
    assert entries(own({"a": BASE, "b": BASE}, n_bags))["b"].verdict == verdict


def test_margins_follow_the_metrics_scale():
    labels = evaluation("own_data", bag_data(11, single_share=1), [])
    assert tie_margin(labels, "coverage") == pytest.approx(0.02 * 10)
    assert tie_margin(labels, "hamming_loss") == pytest.approx(0.02 / 11)
    measured = replace(bag_data(), y=np.tile([0.0, 1000.0], 50), task="regression")
    assert tie_margin(evaluation("own_data", measured, []), "rmse") == pytest.approx(0.02 * 500)


def test_the_test_against_chance_is_outside_holms_family():
    scores = {"best": BASE} | {name: BASE - 0.1 + 0.03 * NOISE for name in ("a", "b", "prior")}
    found = entries(own(scores))
    alone = found["a"].difference.p_value
    assert (found["prior"].p_value, found["prior"].verdict) == (alone, "worse")
    assert found["a"].verdict == "seems worse"
    del scores["prior"]
    assert found["a"].p_value == entries(own(scores))["a"].p_value


def test_the_correction_allows_for_the_best_having_been_picked():
    """Of 15 equal methods, the last is this far behind the first in one run of 20. Holm alone is fooled."""
    t = stats.studentized_range.ppf(0.95, 15, df=24) / np.sqrt(2)
    p_values = np.array([0.5] * 13 + [2 * stats.t.sf(t, df=24)])
    corrected = corrected_against_best([Difference(p_value=p, n_folds=25) for p in p_values])
    assert corrected[-1] == pytest.approx(0.05)
    assert holm(p_values)[-1] < 0.02
    assert (corrected >= holm(p_values)).all()


@pytest.mark.parametrize(("metric", "sign"), [("auc", 1), ("one_error", -1)])
def test_a_method_below_chance_is_said_to_be(metric, sign):
    leads = {"best": 0.3, "prior": 0, "unlucky": -0.01 + 0.02 * NOISE, "bad": -0.2}
    scores = {name: 0.5 + sign * lead * np.ones(5) for name, lead in leads.items()}
    evaluated = own(scores, metric=metric, headline=metric)
    marks = [entry.against_chance for entry in entries(evaluated).values()]
    assert marks == ["", "", "at or below chance", "below chance"]
    assert "Significantly below chance, which is prior's 0.500: bad." in Leaderboard.of(evaluated).sentences()


def test_repeats_are_advised_only_as_they_can_help():
    def advice(repeats=1, lead=0.02, folds_from=""):
        scores = {"a": np.tile(BASE, repeats), "b": np.tile(BASE - lead + 0.05 * NOISE, repeats)}
        return conclusion([Leaderboard.of(replace(own(scores, repeats=repeats), folds_from=folds_from))])[-1]

    assert "--repeats 5 with superbag compare, or --params protocol.repeats=5" in advice()
    assert "these folds come from a file" in advice(folds_from="folds.csv")
    assert advice(repeats=5).endswith("it takes more bags.")
    assert advice(lead=0.5) == "Every other method is significantly worse."


def test_repeated_folds_are_not_counted_as_more_folds():
    evaluated = own({"a": np.linspace(0.5, 0.6, 6)}, folds=3, repeats=2)
    assert summary_text([evaluated]).startswith("own_data: 2000 bags, 3 folds x 2 repeats\n")
