"""Grades: their order, their probabilities, and the rule that picks one."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import cohen_kappa_score

from superbag import InputError, evaluate, find_populations, make_method
from superbag.estimators.ordinal import GradeRule

ORDER = ["low", "mid", "high"]


def graded(seed, count=90):
    rng = np.random.default_rng(seed)
    steps, bags = np.arange(count) % 3, rng.normal(size=(count, 5, 3))
    bags[:, :, 0] += steps[:, None]
    return bags, np.array(ORDER)[steps]


@cache
def fitted(method):
    return make_method(method, task="ordinal", classes=ORDER).fit(*graded(0))


@pytest.mark.parametrize("method", ["auto", "codebook"])
def test_everything_follows_the_given_order(method):
    model, (bags, y) = fitted(method), graded(1)
    probabilities, table = model.predict_proba(bags), model.prediction_table(bags)
    assert model.classes_.tolist() == ORDER
    assert list(table)[:5] == ["label", "score", *(f"probability_{grade}" for grade in ORDER)]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (np.diff(probabilities[np.argsort(model.decision_function(bags)), -1]) >= 0).all()
    kappa = cohen_kappa_score(y, model.predict(bags), labels=ORDER, weights="quadratic")
    assert model.score(bags, y) == pytest.approx(kappa)
    row = evaluate(model, bags, np.char.upper(y)).set_index("metric").loc["kappa"]
    assert 0.55 < row["low"] < row["value"] == pytest.approx(kappa)
    assert np.corrcoef(np.concatenate(model.instance_scores(bags)), bags[:, :, 0].ravel())[0, 1] > 0.5


def test_numbers_and_ordered_categoricals_bring_their_order():
    bags, y = graded(0)
    steps, expected = pd.Categorical(y, ORDER).codes, fitted("codebook").predict_proba(bags)
    for written in (
        np.array([6, 7, 10])[steps],
        np.array(["2", "10", "11"])[steps],
        pd.Categorical(y, ORDER, True),
    ):
        model = make_method("codebook", task="ordinal").fit(bags, written)
        np.testing.assert_allclose(model.predict_proba(bags), expected)
        assert set(model.predict(bags)) == set(written)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (None, "their order is unknown. Give it with classes="),
        (["low", "high"], "some bags have 'mid'"),
        (["low", "mid", "mid", "high"], "different grades"),
        ("low,mid,high", "different grades"),
    ],
)
def test_an_order_is_never_guessed(classes, message):
    with pytest.raises(InputError, match=message):
        make_method("codebook", task="ordinal", classes=classes).fit(*graded(0))


def test_a_grade_that_training_lacks_keeps_its_column():
    bags, y = graded(0)
    model = make_method("codebook", task="ordinal", classes=[*ORDER, "worst"]).fit(bags, y)
    assert 0 < model.predict_proba(bags)[:, -1].mean() < 0.02


def test_prior_states_the_frequencies():
    bags, y = graded(0)
    y[:30] = "low"
    model = make_method("prior", task="ordinal", classes=ORDER).fit(bags, y)
    np.testing.assert_allclose(model.predict_proba(bags[:1])[0], [50 / 90, 20 / 90, 20 / 90], atol=0.01)


def test_the_rule_recovers_proportional_odds_and_beats_the_likeliest_grade():
    rng, cuts = np.random.default_rng(0), np.array([0.5, 1.5, 3.0])
    scores = rng.normal(size=5000)
    steps = (rng.random((5000, 1)) > expit(cuts - 1.2 * scores[:, None])).sum(axis=1)
    rule = GradeRule.fit(scores, steps, np.ones(5000), 4)
    np.testing.assert_allclose([rule.slope, *rule.cuts], [1.2, *cuts], atol=0.12)
    ours, likeliest = (
        cohen_kappa_score(steps, predicted, weights="quadratic")
        for predicted in (rule.steps(scores), rule.probabilities(scores).argmax(axis=1))
    )
    assert ours > likeliest + 0.05


def test_populations_are_tested_for_a_trend():
    bags, y = graded(1)
    found = find_populations(fitted("codebook"), bags, y).populations
    assert set(found["target"]) == {"grade"}
