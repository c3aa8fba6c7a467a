"""The figures of survival and of grades, against scikit-survival, scikit-learn and literal sums."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.metrics import cohen_kappa_score

from superbag import InputError
from superbag.core.groups import Groups
from superbag.core.risk_sets import RiskSets
from superbag.metrics import concordance, grades, survival
from superbag.metrics.base import Predictions
from superbag.report.survival_figures import RiskGroups
from superbag.tasks.base import Scored
from superbag.tasks.survival import Survival

SEEDS = range(4)
TASK = Survival.named(None)


def cohort(seed, count=90):
    """With ties among the times and among the risks, and each bag's true curve."""
    rng = np.random.default_rng(seed)
    risks = rng.normal(size=count).round(1)
    until_event, until_end = np.ceil(rng.exponential(15 * np.exp(-risks))), np.ceil(rng.uniform(0, 40, count))
    truth = np.column_stack([np.minimum(until_event, until_end), until_event <= until_end])
    times = np.arange(1.0, 41)
    curves = np.stack(np.broadcast_arrays(times, np.exp(-np.outer(np.exp(risks), times / 15))), axis=-1)
    return truth, Predictions(risks[:, None], risks[:, None], curves=curves)


@pytest.fixture
def sksurv():
    for module in ("compare", "linear_model", "metrics", "util"):
        pytest.importorskip(f"sksurv.{module}")
    return pytest.importorskip("sksurv")


def records(sksurv, truth):
    return sksurv.util.Surv.from_arrays(truth[:, 1] == 1, truth[:, 0])


@pytest.mark.parametrize("seed", SEEDS)
def test_all_four_metrics_are_scikit_survivals(seed, sksurv):
    truth, predictions = cohort(seed)
    y, risks, times = records(sksurv, truth), predictions.values[:, 0], survival.scored_times(truth)
    stated = predictions.curves[:, times.astype(int) - 1, 1]
    expected = {
        "harrell_c": sksurv.metrics.concordance_index_censored(y["event"], y["time"], risks)[0],
        "uno_c": sksurv.metrics.concordance_index_ipcw(y, y, risks, tau=survival.horizon(truth))[0],
        "integrated_brier": sksurv.metrics.integrated_brier_score(y, y, stated, times),
    }
    y["event"][y["time"] == y["time"].max()] = True  # it refuses a chance of 0 of being followed, used or not
    y["time"][y["time"] == y["time"].max()] += 1
    expected["time_dependent_auc"] = sksurv.metrics.cumulative_dynamic_auc(y, y, risks, times)[1]
    assert Scored(TASK, truth, predictions).values(TASK.metrics) == pytest.approx(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_harrells_c_is_the_literal_share_of_weighted_pairs(seed):
    (truth, predictions), weights = cohort(seed, 40), np.random.default_rng(seed).exponential(size=40)
    in_order = pairs = 0.0
    for (time, event), risk, weight in zip(truth, predictions.values[:, 0], weights, strict=True):
        for (later, ended), other, other_weight in zip(truth, predictions.values[:, 0], weights, strict=True):
            if event and (later > time or (later == time and not ended)):
                pairs += weight * other_weight
                in_order += weight * other_weight * (np.sign(risk - other) + 1) / 2
    assert concordance(truth, predictions.values[:, 0], sample_weight=weights) == pytest.approx(
        in_order / pairs
    )


@pytest.mark.parametrize("metric", TASK.metrics, ids=lambda metric: metric.name)
def test_a_count_is_as_many_copies(metric, monkeypatch):
    monkeypatch.setattr(survival, "horizon", lambda truth: 25.0)
    (truth, predictions), counts = cohort(0), np.random.default_rng(0).integers(1, 4, 90)
    copies = np.repeat(np.arange(90), counts)
    assert metric.value(truth, predictions, counts) == pytest.approx(
        metric.value(truth[copies], predictions.rows(copies))
    )


def test_bags_without_an_event_define_nothing():
    truth, predictions = cohort(0)
    truth[:, 1] = 0
    table = TASK.bootstrap(truth, predictions, Groups.singletons(90), np.random.default_rng(0))
    assert table["value"].isna().all()
    with pytest.raises(InputError, match="needs an event"):
        concordance(truth, predictions.values[:, 0])


def test_the_interval_of_a_perfect_ranking_of_few_bags_is_wide():
    truth, risks = np.column_stack([np.arange(1.0, 9), np.ones(8)]), -np.arange(8.0)[:, None]
    table = TASK.bootstrap(truth, Predictions(risks), Groups.singletons(8), np.random.default_rng(0))
    assert table.loc[0, "low"] < 0.8 < table.loc[0, "value"] == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_coxs_loss_and_breslows_hazard_are_scikit_survivals(seed, sksurv):
    truth, predictions = cohort(seed)
    fitted = sksurv.linear_model.CoxPHSurvivalAnalysis().fit(predictions.values, records(sksurv, truth))
    risk_sets, risks = (
        RiskSets(truth[:, 0], truth[:, 1] == 1, np.ones(90)),
        fitted.predict(predictions.values),
    )
    assert risk_sets.loss(risks)[1] @ predictions.values == pytest.approx(0, abs=1e-5)
    times, hazards = risk_sets.cumulative_hazard(risks)
    np.testing.assert_allclose(hazards, fitted.cum_baseline_hazard_(times))


def test_the_gradient_of_coxs_loss_with_weights_of_which_some_are_zero():
    (truth, predictions), weights = cohort(0, 30), np.random.default_rng(0).integers(3, size=30).astype(float)
    loss = RiskSets(truth[:, 0], truth[:, 1] == 1, weights).loss
    assert check_grad(lambda r: loss(r)[0], lambda r: loss(r)[1], predictions.values[:, 0]) < 1e-4


def test_the_log_rank_test_counts_a_patient_once_and_a_sites_bags_each(sksurv):
    truth, predictions = cohort(1)
    expected = sksurv.compare.compare_survival(records(sksurv, truth), predictions.scores[:, 0] > 0)[1]
    test, thrice = Scored(TASK, truth, predictions), np.repeat(np.arange(90), 3)
    for scored, groups in ((test, np.arange(90)), (test.rows(thrice), thrice), (test, np.arange(90) % 2)):
        assert RiskGroups.of(scored, Groups(groups)).p_value == pytest.approx(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_kappa_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth, weights = rng.integers(4, size=50).astype(float), rng.exponential(size=50)
    predicted = (truth + rng.integers(-1, 2, 50)).clip(0, 3)
    expected = cohen_kappa_score(truth, predicted, weights="quadratic", sample_weight=weights)
    assert grades.KAPPA.value(truth[:, None], Predictions(predicted[:, None]), weights) == pytest.approx(
        expected
    )
