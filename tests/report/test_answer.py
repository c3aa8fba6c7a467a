"""Which method wins, and the curves behind it."""

from dataclasses import replace

import numpy as np
import pytest
from report.synthetic import bag_data, evaluation, result
from scipy import stats

from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation, spread
from superbag.experiment.fitting import FoldResult
from superbag.experiment.leaderboard import Leaderboard, conclusion, first_few, leaderboards_of, overall_ranks
from superbag.experiment.scoring import scored
from superbag.experiment.significance import holm
from superbag.report import class_figures
from superbag.report.files import render_report

BASE = np.array([0.7, 0.8, 0.75, 0.85, 0.8])
NOISE = np.array([0.01, -0.02, 0.0, 0.02, -0.01])


def leaderboard(results, data=None, name="own_data", **protocol):
    return Leaderboard.of(evaluation(name, data or bag_data(n_bags=2000), results, **protocol))


def with_labels(y):
    return replace(bag_data(n_bags=len(y)), y=np.asarray(y))


def test_holm_is_the_step_down_procedure():
    p_values = np.random.default_rng(0).uniform(0, 0.06, 12)
    for level in np.linspace(0.01, 0.6, 60):
        rejected = []
        for rank, p_value in enumerate(sorted(p_values)):
            if p_value > level / (len(p_values) - rank):
                break
            rejected.append(p_value)
        assert sorted(p_values[holm(p_values) <= level]) == rejected


def test_the_others_are_tested_against_the_best_with_holms_correction():
    gaps = {"far": 0.2, "best": 0, "near": 0.032, "nearer": 0.031}
    found = leaderboard([result(name, auc=BASE - gap - NOISE * (gap > 0)) for name, gap in gaps.items()])
    assert [entry.result.method for entry in found.entries] == ["best", "nearer", "near", "far"]
    alone = 2 * stats.t.sf(0.032 / np.sqrt((1 / 5 + 1 / 4) * NOISE.var(ddof=1)), df=4)
    assert alone < 0.05 < 2 * alone
    assert 2 * alone <= found.entries[2].p_value < 3 * alone  # two rivals are left, and three pairs
    assert [entry.verdict for entry in found.entries] == ["best", "seems worse", "seems worse", "worse"]
    assert found.sentences()[0] == "Best: best, with AUC 0.780 ± 0.057."
    assert found.sentences()[1].endswith("cannot tell for sure: nearer at -0.031, near at -0.032.")


def test_a_lead_of_one_bag_on_every_fold_is_not_significant():
    one_bag = 1 / np.array([19, 19, 18, 18, 18])
    results = [result("auto", accuracy=BASE + one_bag), result("c2b", accuracy=BASE)]
    assert leaderboard(results, bag_data(n_bags=92), "musk1").entries[1].p_value > 0.2


def test_on_a_rare_class_prior_does_not_tie_for_first():
    results = [
        result("prior", accuracy=[0.95] * 5, auc=[0.5] * 5),
        result("auto", accuracy=[0.95] * 5, auc=BASE),
    ]
    found = leaderboard(results, with_labels(np.arange(400) % 20 == 0))
    assert (found.metric, found.labels("best"), found.labels("worse")) == ("auc", ["auto"], ["prior"])
    assert leaderboard(results, headline="accuracy").labels("best") == ["auto"]  # AUC breaks the tie


def test_a_loss_as_the_headline_ranks_upwards():
    results = [result("c2b", coverage=BASE + 1), result("auto", coverage=BASE)]
    assert leaderboard(results, bag_data(3), headline="coverage").labels("best") == ["auto"]


def test_what_cannot_be_concluded_is_said():
    noise = leaderboard([result("auto", auc=0.51 + NOISE), result("prior", auc=[0.5] * 5)])
    assert (
        noise.sentences()[-1] == "The best score is not significantly above chance, which is prior's 0.500."
    )
    one_split = leaderboard(
        [result("auto", auc=[0.9]), result("c2b", auc=[0.6])], bag_data(official_split=True)
    )
    assert (
        one_split.sentences()[-1]
        == "A single, fixed test set allows no interval and no repeats, so the lead may be luck."
    )
    partly = leaderboard([result("auto", auc=[0.9, np.nan, 0.8])])
    assert partly.sentences()[-1] == "Only 2 of the 3 test sets have the bags to define that metric."
    failed = replace(result("isd"), status="failed")
    assert leaderboard([failed]).sentences() == ["No method finished."]
    assert leaderboard([failed, result("auto", auc=BASE)]).sentences()[-1].endswith("took no part: isd.")
    assert leaderboard([result("auto", accuracy=BASE)]).metric == "accuracy"  # no fold had both classes


def test_over_several_sets_a_failure_takes_the_last_rank():
    first = [result("a", auc=BASE), result("b", auc=BASE - 0.1), result("c", auc=BASE - 0.2)]
    second = [replace(result("a"), status="failed"), *first[1:]]
    leaderboards = leaderboards_of([evaluation("x", bag_data(), first), evaluation("y", bag_data(), second)])
    assert overall_ranks(leaderboards).mean(axis=1).to_dict() == {"b": 1.5, "a": 2, "c": 2.5}
    assert conclusion(leaderboards)[0].startswith("Best over the 2 data sets: b, with a mean rank of 1.50")


def with_predictions(y, sharpness=1.0):
    """Predictions whose probabilities are the true ones, unless ``sharpness`` distorts them."""
    data, rng = with_labels(y), np.random.default_rng(0)
    found = evaluation("own_data", data, [])
    fold_results = []
    for split in found.splits:
        classes = np.unique(data.y[split.train])
        truth = data.y[split.test, None] == classes
        shares = (data.y[:, None] == classes).mean(axis=0)
        logits = sharpness * (truth + rng.normal(size=truth.shape) + np.log(shares))
        arrays = {
            "decision": logits[:, 1] - logits[:, 0] if len(classes) == 2 else logits,
            "predicted": logits == logits.max(axis=1, keepdims=True),
            "probabilities": np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True),
        }
        fold_results.append(FoldResult(arrays, {}, 1.0, 0.0, [], reused_work=True))
    only = scored(Result("own_data", "auto", "default", fold_results=fold_results), data, found.splits)
    return replace(found, results=[only]), only


@pytest.mark.parametrize("y", [np.arange(6000) % 10 > 0, np.arange(6000) % 3], ids=["rare first", "three"])
def test_the_curves_agree_with_the_metrics(y):
    found, only = with_predictions(y)
    assert np.trapezoid(*class_figures.roc(found.out_of_fold(only))[::-1]) == pytest.approx(
        spread(only, "auc")[0], abs=0.003
    )
    precision = class_figures.precision_recall(found.out_of_fold(only))[1]
    assert precision[1:].mean() == pytest.approx(spread(only, "pr_auc")[0], abs=0.01)
    counts = class_figures.confusion(found.out_of_fold(only))
    assert counts.sum(axis=1).tolist() == np.bincount(y).tolist()
    assert np.trace(counts) / len(y) == pytest.approx(spread(only, "accuracy")[0])
    errors = [
        np.median(
            np.abs(
                np.subtract(*class_figures.calibration(Evaluation.out_of_fold(*with_predictions(y, each))))
            )
        )
        for each in (1, 3)
    ]
    assert errors[0] < 0.04 < 0.1 < errors[1]


@pytest.mark.parametrize("n_classes", [3, 12])
def test_a_class_of_one_bag_and_odd_names_are_reported(n_classes):
    names = np.array([f"<b>${number}$" for number in range(n_classes)])
    found, only = with_predictions(names[[0, *(1 + np.arange(99) % (n_classes - 1))]])
    assert (
        class_figures.confusion(found.out_of_fold(only))[0].tolist()[0] == 0
    )  # the fold that tests it never saw its class
    files = render_report("compare", [found], seed=7)
    page = files["report.html"].decode()
    assert "<b>" not in page
    assert "Confusion matrix of auto" in page
    assert ("figures/confusion-own_data.png" in files) == (n_classes == 12)
    assert "1.00 †" in page
    assert f"<dt>Data digest</dt><dd>{found.data.digest}</dd>" in page
    assert "<dt>Seed</dt><dd>7</dd>" in page


@pytest.mark.parametrize(
    ("labels", "text"), [("", ""), ("abcd", "a, b, c, d"), ("abcdef", "a, b, c, d, and 2 more")]
)
def test_a_long_list_of_ties_is_cut_and_counted(labels, text):
    assert first_few(list(labels)) == text
