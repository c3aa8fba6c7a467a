"""What every regressor promises."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from estimators.contract import assert_independent_of_batch
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_no_attributes_set_in_init, check_set_params
from toy import measured_bags

from superbag import load_model, make_method, save_model
from superbag.core.errors import InputError
from superbag.core.resources import own_threads
from superbag.estimators.registry import METHODS, REGRESSORS

pytestmark = pytest.mark.filterwarnings("error")
every_regressor = pytest.mark.parametrize("name", REGRESSORS)

BAGS, Y = measured_bags()
NEW, NEW_Y = measured_bags(seed=1, count=60)
NETWORK = {"n_restarts": 2, "max_epochs": 12, "learning_rate": 0.02, "batch_size": 16}
QUICK = {
    "auto": {"scale": "standard"},
    "pooled-trees": {"n_trees": 50},
    "mi-net": NETWORK,
    "attention": NETWORK,
    "pooled-svm": {"C": [1, 10], "width": [1, 4]},
}


@pytest.fixture(autouse=True)
def smaller_auto(monkeypatch):
    monkeypatch.setattr("superbag.estimators.regression.auto._TREES", 30)
    monkeypatch.setattr("superbag.estimators.regression.auto._FOLDS_OF_FEW_BAGS", 3)


def regressor(name):
    return make_method(name, task="regression", **QUICK.get(name, {}))


@cache
def fitted(name):
    return regressor(name).fit(BAGS, Y)


def assert_same(first, second, atol=1e-9):
    np.testing.assert_allclose(first.predict_interval(NEW), second.predict_interval(NEW), atol=atol)


@every_regressor
def test_it_is_a_scikit_learn_regressor(name):
    model = regressor(name)
    assert is_regressor(model)
    assert is_regressor(model[-1])
    check_no_attributes_set_in_init(name, model[-1])
    check_set_params(name, model[-1])
    assert clone(model)[-1].get_params() == model[-1].get_params()
    for unfitted in (model, model[-1]):
        with pytest.raises(NotFittedError):
            unfitted.predict(NEW)
    for attribute in ("classes_", "predict_proba", "decision_function"):
        assert not hasattr(fitted(name), attribute)


@every_regressor
def test_it_learns_and_its_intervals_cover(name):
    model = fitted(name)
    predicted, (low, high) = model.predict(NEW), model.predict_interval(NEW).T
    assert (predicted.shape, predicted.dtype) == ((60,), np.float64)
    assert model.score(NEW, NEW_Y) == pytest.approx(r2_score(NEW_Y, predicted))
    assert model.score(NEW, NEW_Y) < 0.01 if name == "prior" else model.score(NEW, NEW_Y) > 0.6
    assert np.mean((low <= NEW_Y) & (high >= NEW_Y)) > 0.75
    assert (np.diff(model.predict_interval(NEW, 0.5))[:, 0] < high - low).all()
    table = model.prediction_table(NEW)
    np.testing.assert_array_equal(table[["prediction", "low", "high"]].T, [predicted, low, high])


@every_regressor
def test_order_and_batches_change_nothing(name):
    order = np.random.default_rng(0).permutation(len(Y))
    assert_same(regressor(name).fit([BAGS[i][::-1] for i in order], Y[order]), fitted(name), atol=1e-4)
    singly = [fitted(name).predict([bag[::-1]])[0] for bag in NEW[:5]]
    np.testing.assert_allclose(singly, fitted(name).predict(NEW)[:5], atol=1e-5)


@every_regressor
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_prediction_depends_on_the_other_bags(name, dtype):
    assert_independent_of_batch(fitted(name), [bag.astype(dtype) for bag in NEW[:8]])


@every_regressor
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (-250, 1e6)])
def test_other_units_move_the_predictions_alike(name, factor, shift):
    moved = regressor(name).fit(BAGS, factor * Y + shift).predict_interval(NEW)
    expected = fitted(name).predict_interval(NEW)
    np.testing.assert_allclose(np.sort((moved - shift) / factor), expected, atol=1e-4)


@every_regressor
def test_each_of_several_targets_is_learned_from_the_bags_that_have_it(name):
    second = np.where(np.arange(len(Y)) % 5 == 0, np.nan, 100 - Y)
    model = regressor(name).fit(BAGS, pd.DataFrame({"a": Y, "b": second}))
    assert model.predict_interval(NEW).shape == (60, 2, 2)
    np.testing.assert_array_equal(model.predict(NEW)[:, 0], fitted(name).predict(NEW))
    assert abs(model.predict(NEW)[:, 1].mean() - (100 - NEW_Y).mean()) < 0.3
    assert model.instance_scores(NEW[:1])[0].shape == (len(NEW[0]), 2)
    assert list(model.prediction_table(NEW))[:6] == [
        f"{w}_{t}" for t in "ab" for w in ("prediction", "low", "high")
    ]


@every_regressor
def test_a_bag_of_no_weight_and_a_copy_change_nothing(name):
    weights = [7] * (len(Y) + 1) + [0]
    model = regressor(name).fit([*BAGS, BAGS[0], NEW[0]], [*Y, Y[0], 1e6], sample_weight=weights)
    assert_same(model, fitted(name), atol=1e-4)


@every_regressor
def test_heavy_bags_pull_the_predictions(name):
    is_high = np.arange(len(Y)) % 2 == 0
    means = [
        regressor(name).fit(BAGS, Y + 2 * is_high, sample_weight=np.where(side, 20, 1)).predict(NEW).mean()
        for side in (is_high, ~is_high)
    ]
    assert means[0] > means[1] + 0.5


@every_regressor
def test_intervals_hold_for_new_groups_whose_bags_are_alike(name):
    """The target is noise, which a bag's own group would give away."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 3)
    bags = rng.normal(size=(30, 3, 4))[groups] + 0.3 * rng.normal(size=(90, 3, 4))
    model = regressor(name).fit(bags, rng.normal(size=30)[groups], groups=groups)
    assert np.diff(model.predict_interval(bags[:1])).item() > 2.4  # 3.3 is right; with leaks, under 2


@pytest.mark.parametrize("name", [name for name in REGRESSORS if name != "prior"])
def test_the_deciding_instance_scores_highest(name):
    scores = fitted(name).instance_scores(NEW)
    assert [len(own) for own in scores] == [len(bag) for bag in NEW]
    assert np.mean([own.argmax() == 0 for own in scores]) > 0.75


@every_regressor
def test_it_comes_back_from_a_file_and_a_pickle(name, tmp_path):
    model = fitted(name)
    save_model(model, tmp_path / "model.superbag")
    for loaded in (load_model(tmp_path / "model.superbag"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(loaded.prediction_table(NEW), model.prediction_table(NEW))
        assert loaded[-1].best_params_ == model[-1].best_params_
        assert loaded[-1].get_params() == model[-1].get_params()


@every_regressor
def test_two_bags_give_a_prediction_and_a_warning(name):
    model = regressor(name).fit(BAGS[:2], [1, 2])
    with pytest.warns(UserWarning, match="too few independent bags or groups for a 90% interval"):
        assert np.isfinite(model.predict_interval(NEW)).all()


@pytest.mark.parametrize("name", ["auto", "pooled-svm"])
def test_threads_change_nothing(name):
    with own_threads(3):
        assert_same(regressor(name).fit(BAGS, Y), fitted(name), atol=1e-4)


def test_a_grid_search_finds_the_better_setting():
    search = GridSearchCV(regressor("kernel-c2b"), {"estimator__alpha": [1e4, 0.01]}, cv=2).fit(BAGS, Y)
    assert search.best_params_ == {"estimator__alpha": 0.01}


def test_a_bare_regressor_comes_back_as_itself(tmp_path):
    bare = regressor("kernel-c2b")[-1].fit(BAGS, Y)
    save_model(bare, tmp_path / "bare.superbag")
    assert_same(load_model(tmp_path / "bare.superbag"), bare)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([3.5] * 4, "target is constant: it is 3.5"),
        ([0.1 + 0.2, 0.3, 0.3, 0.3], "constant"),
        (list("abab"), "needs numeric targets, but bag 0 has the str 'a'"),
        ([1, 2, "3", 4], "bag 2 has the str '3'"),
        (np.arange(4).astype("M8[D]"), "needs numeric targets"),
        ([1, None, 3, 4], "target of bag 1 is missing"),
        ([1, 2, np.inf, 4], "bag 2 is infinite"),
        ([1, 2, 3], "4 bags but 3 targets"),
        (None, "Targets are required"),
        (pd.DataFrame({"a": range(4), "b": np.nan}), "target 'b' is missing in every bag"),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(y, message):
    with pytest.raises(InputError, match=message):
        regressor("prior").fit(BAGS[:4], y)


@pytest.mark.parametrize("y", [10 ** (3 * Y), np.append(Y[1:], -999)], ids=["raw potency", "code"])
def test_a_lopsided_target_gets_a_warning(y):
    with pytest.warns(UserWarning, match="Take logarithms"):
        regressor("prior").fit(BAGS, y)


def test_other_methods_and_settings_of_classes_are_refused_by_name():
    for other in METHODS.keys() - REGRESSORS.keys():
        with pytest.raises(InputError, match="only classifies") as refusal:
            make_method(other, task="regression")
        assert str(refusal.value).startswith(other)
    with pytest.raises(InputError, match="no parameter 'class_weight'"):
        make_method("auto", task="regression", class_weight="balanced")
    with pytest.raises(InputError, match="task= must be"):
        make_method("auto", task="ranking")
    with pytest.raises(InputError, match="are for classes"):
        fitted("prior").set_cut(threshold=0.5)
    with pytest.raises(InputError, match="between 0 and 1"):
        fitted("prior").predict_interval(NEW, 90)
    with pytest.raises(InputError, match="task='regression'"):
        make_method("prior").fit(BAGS, Y)
