import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from report.synthetic import bag_data, evaluation, result, whole_reproduction

from superbag import metrics
from superbag.experiment.significance import LEVEL, corrected_t_test
from superbag.reproduction.verdicts import conflicts, judge_cells, least_precision, tolerance

RANKING_METRICS = ("coverage", "ranking_loss", "one_error", "average_precision")


def verdict(evaluations, metric, method="c2b", paper="isd"):
    rows = judge_cells(evaluations, every_table=False).set_index(["paper", "method", "variant", "metric"])
    return rows.loc[(paper, method, "paper", metric)]


def c2b_on(dataset, data, options=None, **means):
    scores = {metric: [mean] * 5 for metric, mean in means.items()}
    return evaluation(dataset, data, [result("c2b", "paper", **scores)], options=options or {})


def test_the_tolerance_is_where_the_claims_test_turns_significant():
    folds = np.array([-2.0, -1, 0, 1, 2]) / 50
    allowed = tolerance(0.8, folds.std(ddof=1), 100, 1)
    assert corrected_t_test(folds + allowed, 1 / 4)[1] == pytest.approx(LEVEL)


def test_without_a_printed_deviation_a_fold_has_the_binomial_one():
    assert tolerance(0.8, math.nan, 100, 1) == pytest.approx(1.96 * math.sqrt(0.45 * 0.16 / 20), rel=1e-3)
    assert tolerance(1.0, math.nan, 100, 5, n_folds=1) == pytest.approx(1.96 * 0.2, rel=1e-3)


# Published: 0.828. On 100 bags the tolerance is 0.1109.
@pytest.mark.parametrize(
    ("ours", "expected"), [(0.717, "lower"), (0.718, "matches"), (0.938, "matches"), (0.939, "higher")]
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
        assert conflicts(printed, n_labels, np.mean(Y.sum(axis=1) == 1)) == []


def test_rounding_counts_for_the_paper():
    assert not conflicts({"coverage": 0.867, "ranking_loss": 0.145}, 7, None)
    assert conflicts({"coverage": 0.866, "ranking_loss": 0.145}, 7, None)
    assert not conflicts({"average_precision": 0.600, "one_error": 0.25}, 7, 0.8509)
    assert conflicts({"average_precision": 0.599, "one_error": 0.25}, 7, 0.8509)
    assert not conflicts({"average_precision": 0.476, "one_error": 0.25}, 7, None)
    assert conflicts({"average_precision": 0.475, "one_error": 0.25}, 7, None)


@pytest.mark.parametrize("n_labels", [2, 3, 5, 7])
def test_the_least_precision_is_that_of_the_worst_ranking_with_a_true_top(n_labels):
    labels = np.array([(1, *rest) for rest in product((0, 1), repeat=n_labels - 1) if not all(rest)])
    worst = min(metrics.average_precision(row[None], -np.arange(n_labels)[None]) for row in labels)
    assert least_precision(0, n_labels) == pytest.approx(worst)


def test_figures_are_inconsistent_on_the_papers_own_statements_alone():
    without_data = judge_cells([], every_table=True)
    cells = without_data.query("verdict == 'impossible' and variant != 'calibrated'")
    assert cells["dataset"].value_counts().to_dict() == {"voc": 38, "reuters": 32}
    assert cells["margin"].min() == pytest.approx(0.013)
    with_data = judge_cells(whole_reproduction(), every_table=True)
    assert with_data["verdict"].eq("impossible").equals(without_data["verdict"].eq("impossible"))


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
