import math
from dataclasses import replace

import numpy as np
import pytest
from report.synthetic import bag_data, evaluation, result

from superbag import metrics
from superbag.experiment.report.verdicts import contradictions, judge_cells, tolerance

RANKING_METRICS = ("coverage", "ranking_loss", "one_error", "average_precision")


def verdict(evaluations, metric, method="c2b", paper="isd"):
    rows = judge_cells(evaluations, every_table=False).set_index(["paper", "method", "variant", "metric"])
    return rows.loc[(paper, method, "paper", metric)]


def c2b_on(dataset, data, options=None, **means):
    scores = {metric: [mean] * 5 for metric, mean in means.items()}
    return evaluation(dataset, data, [result("c2b", "paper", **scores)], options=options or {})


def test_tolerance_is_two_standard_errors():
    assert tolerance(0.8, 0.05, 100, 1) == pytest.approx(2 * 0.05 / math.sqrt(5))
    assert tolerance(0.8, math.nan, 100, 1) == pytest.approx(2 * math.sqrt(0.8 * 0.2 / 100))
    assert tolerance(1.0, math.nan, 100, 5) == pytest.approx(0.4)


# Published: 0.828. On 100 bags the tolerance is 0.0755.
@pytest.mark.parametrize(
    ("ours", "expected"), [(0.752, "lower"), (0.753, "matches"), (0.903, "matches"), (0.904, "higher")]
)
def test_accuracy_matches_within_the_tolerance(ours, expected):
    assert verdict([c2b_on("musk1", bag_data(), accuracy=ours)], "accuracy").verdict == expected


def test_a_lower_loss_is_better():
    row = verdict([c2b_on("reuters", bag_data(7), hamming_loss=0.03)], "hamming_loss")
    assert (row.verdict, row.ours_is) == ("lower", "better")


@pytest.mark.parametrize("n_labels", [2, 3, 7, 20])
def test_no_real_scores_are_called_impossible(n_labels):
    rng = np.random.default_rng(n_labels)
    for _ in range(30):
        Y = rng.random((6, n_labels)) < rng.uniform(0, 0.6)
        Y[0] = np.arange(n_labels) == 0
        scores = rng.integers(0, rng.integers(1, 30), Y.shape) + rng.integers(-9, 10) * Y
        printed = {name: round(getattr(metrics, name)(Y, scores), 3) for name in RANKING_METRICS}
        assert contradictions(printed, n_labels, np.mean(Y.sum(axis=1) == 1)) == {}


def test_rounding_counts_for_the_paper():
    assert not contradictions({"coverage": 0.867, "ranking_loss": 0.145}, 7, None)
    assert contradictions({"coverage": 0.866, "ranking_loss": 0.145}, 7, None)
    assert not contradictions({"average_precision": 0.600, "one_error": 0.25}, 7, 0.8509)
    assert contradictions({"average_precision": 0.599, "one_error": 0.25}, 7, 0.8509)


@pytest.mark.parametrize(("n_labels", "expected"), [(20, "impossible"), (6, "not comparable")])
def test_the_coverage_bound_takes_k_from_the_data(n_labels, expected):
    row = verdict([c2b_on("voc", bag_data(n_labels), coverage=0.998)], "coverage")
    assert row.verdict == expected
    assert ("at most 6 labels" in row.reason) == (expected == "impossible")


@pytest.mark.parametrize(
    ("dataset", "single_share", "expected"),
    [
        ("reuters", 0.85, "impossible"),
        ("reuters", 0.5, "matches"),
        ("reuters_raw", 1, "not comparable"),
        ("voc", 1, "not comparable"),
    ],
)
def test_the_precision_bound_needs_the_papers_own_bags(dataset, single_share, expected):
    evaluated = c2b_on(dataset, bag_data(7, single_share=single_share), average_precision=0.281)
    assert verdict([evaluated], "average_precision").verdict == expected


def test_impossible_comes_before_not_run():
    evaluated = [c2b_on("voc", bag_data(20), coverage=1.0)]
    assert verdict(evaluated, "coverage", "isd").verdict == "impossible"
    assert verdict(evaluated, "hamming_loss", "isd").verdict == "not run"


def test_a_failure_is_not_run_with_its_reason():
    failed = replace(result("c2b", "paper"), status="over budget", reason="too slow")
    row = verdict([evaluation("musk1", bag_data(), [failed])], "accuracy")
    assert (row.verdict, row.reason) == ("not run", "over budget: too slow")


def test_tokens_stand_in_only_when_corel5k_is_absent():
    data = bag_data(374, official_split=True)
    tokens, real = (c2b_on(name, data, hamming_loss=0.224) for name in ("corel5k_tokens", "corel5k"))
    cut = c2b_on("corel5k", data, {"top_labels": 374}, hamming_loss=0.224)
    rows = [
        verdict([tokens, other], "hamming_loss", paper="m3i")
        for other in (real, replace(real, data=None), cut)
    ]
    assert [(row.measured_on, row.verdict) for row in rows] == [
        ("corel5k", "matches"),
        ("corel5k_tokens", "not comparable"),
        ("corel5k", "not comparable"),
    ]
