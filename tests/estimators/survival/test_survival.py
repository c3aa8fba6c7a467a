"""What every estimator of a risk does, and what ``auto`` finds."""

from functools import cache
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from superbag import InputError, evaluate, find_populations, load_model, make_method, save_model
from superbag.core.risk_sets import RiskSets
from superbag.datasets.planted import make_relapses, make_slides, planted_risks, with_follow_up
from superbag.estimators.registry import BY_TASK
from superbag.experiment.folds import split_bags
from superbag.metrics import concordance

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="needs torch")
METHODS = [
    pytest.param(name, marks=[needs_torch] * (name == "attention")) for name in BY_TASK["survival"].estimators
]
LEARNERS = [method for method in METHODS if method.values != ("prior",)]


def cohort(seed, count=80):
    """The first feature of a bag's instances is its log hazard."""
    rng = np.random.default_rng(seed)
    risks, bags = rng.normal(size=count), rng.normal(size=(count, 6, 3))
    bags[:, :, 0] += 2 * risks[:, None]
    until_event, until_end = rng.exponential(10 * np.exp(-1.5 * risks)), rng.uniform(0, 40, count)
    return bags, np.column_stack([np.minimum(until_event, until_end), until_event <= until_end])


def survival(method, **parameters):
    return make_method(method, task="survival", **parameters)


@cache
def fitted(method):
    return survival(method).fit(*cohort(0))


@pytest.mark.parametrize("method", LEARNERS)
def test_a_higher_risk_means_sooner_and_instances_point_the_same_way(method):
    model, (bags, y) = fitted(method), cohort(1, 200)
    assert model.score(bags, y) == concordance(y, model.predict(bags)) > 0.75
    assert np.corrcoef(np.concatenate(model.instance_scores(bags)), bags[:, :, 0].ravel())[0, 1] > 0.5


@pytest.mark.parametrize("method", METHODS)
def test_curves_fall_from_one_and_are_calibrated(method):
    bags, y = cohort(1, 400)
    curves = fitted(method).predict_survival(bags, [0, 2, 10])
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves) <= 0).all()
    times, hazards = RiskSets(y[:, 0], y[:, 1] == 1, np.ones(400)).cumulative_hazard(np.zeros(400))
    np.testing.assert_allclose(
        curves[:, 1:].mean(axis=0), np.exp(-np.interp([2, 10], times, hazards)), atol=0.12
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_model_file_keeps_the_risks_the_groups_and_the_times(method, tmp_path):
    model, bags = clone(fitted(method)).fit(*cohort(0, 30)).set_times([5, 1.5]), cohort(1, 5)[0]
    save_model(model, tmp_path / "model")
    table = load_model(tmp_path / "model").prediction_table(bags)
    pd.testing.assert_frame_equal(table, model.prediction_table(bags))
    np.testing.assert_allclose(table[["survival_1.5", "survival_5"]], model.predict_survival(bags, [1.5, 5]))


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_bags_the_unit_of_time_and_weightless_bags_change_nothing(method):
    (bags, y), (new, other_y) = cohort(0), cohort(1, 10)
    more, more_y = np.concatenate([new, bags[::-1]]), np.vstack([other_y, y[::-1]]) * [30, 1]
    model = survival(method).fit(more, more_y, sample_weight=np.arange(90) >= 10)
    np.testing.assert_allclose(model.predict(new), fitted(method).predict(new), atol=1e-4)


def test_weights_move_the_baseline():
    bags, y = cohort(0)
    heavy = survival("prior").fit(bags, y, sample_weight=1 + 4 * y[:, 1])
    assert heavy.predict_survival(bags[:1], 10) < fitted("prior").predict_survival(bags[:1], 10) - 0.1


@pytest.mark.parametrize(
    "written",
    [
        lambda time, event: np.array(list(zip(event, time, strict=True)), [("cens", "?"), ("days", "f8")]),
        lambda time, event: list(zip(time, event, strict=True)),
        lambda time, event: np.column_stack([event, time]),
        lambda time, event: pd.DataFrame({"months": time, "censored": ~event}),
        lambda time, event: pd.DataFrame({"status": np.where(event, "Dead", "Alive"), "months": time}),
    ],
)
def test_every_form_of_y_means_the_same(written):
    bags, y = cohort(0)
    model = survival("codebook").fit(bags, written(y[:, 0], y[:, 1] == 1))
    np.testing.assert_allclose(model.predict(bags[:9]), fitted("codebook").predict(bags[:9]), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y[:, 0], r"\(n_bags, 2\)"),
        (lambda y: y + np.array([0, 1]), "unclear which of '1.0', '2.0'"),
        (lambda y: y * [-1, 1], "expected a number from 0 up"),
        (lambda y: y * [1, 0], "0 of 80 bags had the event"),
        (lambda y: y * [np.nan, 1], "bag 0 is missing"),
        (lambda y: y[1:], "80 bags but 79 times"),
    ],
)
def test_bad_follow_up_is_refused(change, message):
    bags, y = cohort(0)
    with pytest.raises(InputError, match=message):
        survival("codebook").fit(bags, change(y))


def test_other_methods_refuse_by_name():
    with pytest.raises(
        InputError, match=r"isd only classifies\. For the task survival, choose from: attention"
    ):
        survival("isd")


def test_times_beyond_the_follow_up_are_refused_for_tables_and_warned_of_otherwise():
    with pytest.raises(InputError, match="no training bag was followed beyond"):
        fitted("prior").set_times([365])
    with pytest.warns(UserWarning, match="only an upper bound"):
        fitted("prior").predict_survival(cohort(1, 1)[0], [365])


def test_times_in_another_unit_get_no_brier_score():
    bags, y = cohort(1)
    usual = evaluate(fitted("codebook"), bags, y).set_index("metric")
    with pytest.warns(UserWarning, match="another unit"):
        in_days = evaluate(fitted("codebook"), bags, y * [30, 1]).set_index("metric")
    pd.testing.assert_frame_equal(in_days, usual.drop("integrated_brier"))


def test_scikit_learn_can_cross_validate_it():
    assert cross_val_score(survival("codebook"), *cohort(0), cv=3).mean() > 0.7


def test_folds_share_the_events_evenly():
    data = make_relapses(n_bags=60, size=4)
    data.y[:, 1] = np.arange(60) < 10
    assert {data.y[test, 1].sum() for _, test in split_bags(data, folds=5, repeats=3, seed=0)} == {2}


@pytest.mark.parametrize("count", [3, 8])
@pytest.mark.parametrize("method", METHODS)
def test_a_handful_of_bags_with_two_events_give_finite_risks(method, count):
    bags, y = cohort(0, count)
    y[:, 1] = np.arange(count) < 2
    assert np.isfinite(survival(method).fit(bags, y).predict_survival(bags, y[:, 0])).all()


def test_a_mark_of_early_censoring_gives_no_risk():
    rng, is_late = np.random.default_rng(0), np.arange(300) % 2
    bags = rng.normal(size=(300, 5, 3)) + 3 * is_late[:, None, None]
    until_event, until_end = rng.exponential(40, 300), rng.random(300) * np.where(is_late, 20, 200)
    y = np.column_stack([np.minimum(until_event, until_end), until_event <= until_end])
    risks = survival("auto").fit(bags[:200], y[:200]).predict(bags[200:])
    assert abs(risks[1::2].mean() - risks[::2].mean()) < 0.15


def test_slides_of_one_patient_do_not_pass_for_evidence():
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    bags = 2 * rng.normal(size=(40, 1, 6))[patients] + rng.normal(size=(160, 8, 6))
    y, new = cohort(0, 40)[1][patients], 2 * rng.normal(size=(50, 1, 6)) + rng.normal(size=(50, 8, 6))
    by_patient, by_slide = (
        survival("codebook").fit(bags, y, groups).predict(new) for groups in (patients, None)
    )
    assert by_patient.std() < by_slide.std() / 3


@pytest.mark.parametrize("method", ["codebook", "auto"])
def test_a_share_is_found_with_its_cells_and_its_population(method):
    data = make_relapses(n_bags=240, size=200)
    train, test, true_risks = (
        data.subset(np.arange(120)),
        data.subset(np.arange(120, 240)),
        planted_risks(data),
    )
    model = survival(method).fit(train)
    assert model.score(test) > concordance(test.y, true_risks[120:]) - 0.04
    scores, is_planted = np.concatenate(model.instance_scores(test)), test.instance_labels[:, 1]
    assert scores[is_planted].mean() > np.quantile(scores[~is_planted], 0.95)
    first = find_populations(model, data).populations.iloc[0]
    assert first["consists_of"].startswith("regulatory T")
    assert first["low"] > 1


@pytest.mark.parametrize("on_disk", [False, True])
def test_auto_finds_a_rare_witness(on_disk, request):
    slides = make_slides(n_bags=240, size=60, n_features=8, distance=7)
    data = with_follow_up(slides, 2.0 * slides.y, np.random.default_rng(0))
    bags = list(data.bags[:140])
    if on_disk:
        request.getfixturevalue("few_values_are_many")
        bags = type(
            "OnDisk", (), {"__len__": lambda _: 140, "__getitem__": lambda _, bag: data.bags[:140][bag]}
        )()
    model = survival("auto").fit(bags, data.y[:140])
    assert model.score(data.bags[140:], data.y[140:]) > concordance(data.y[140:], slides.y[140:]) - 0.05


@needs_torch
def test_the_networks_loss_is_coxs():
    import torch

    from superbag.estimators.networks.torch_training import cox_loss

    rng = np.random.default_rng(0)
    risks, weights, y = rng.normal(size=(30, 1)), rng.exponential(size=(30, 1)), cohort(0, 30)[1].round()
    expected = RiskSets(y[:, 0], y[:, 1] == 1, weights[:, 0]).loss(risks[:, 0])[0]
    assert float(cox_loss(*map(torch.from_numpy, (risks, y, weights)))) == pytest.approx(expected)
