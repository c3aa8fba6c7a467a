"""What every estimator promises."""

import pickle
from functools import cache

import numpy as np
import pytest
from estimators.contract import CASES, REPRESENTATIVES, assert_independent_of_batch, build, on
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from toy import FORMS, as_matrix, labelled_bags

from superbag import BagScaler
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.estimators.registry import METHODS
from superbag.metrics import auc

pytestmark = pytest.mark.usefixtures("few_trees")
RIVALS_THAT_SCORE_INSTANCES = ("miles", "mi-svm-instance", "mi-svm-bag", "mi-net", "attention")


def planted(bags, y):
    return [bag[:count] for bag, count in zip(bags, as_matrix(y).sum(axis=1), strict=True)]


@cache
def fitted(name, variant, form):
    return build(name, variant).fit(*labelled_bags(form))


@pytest.fixture(autouse=True)
def short_searches_may_stop_early(recwarn):
    yield
    assert [str(w.message) for w in recwarn if "did not converge" not in str(w.message)] == []


@pytest.mark.parametrize("form", FORMS)
@on(CASES)
def test_it_learns_and_predicts_in_the_form_of_y(name, variant, form):
    model, (bags, y) = fitted(name, variant, form), labelled_bags(form, seed=1)
    predicted, scores = model.predict(bags), model.decision_function(bags)
    assert (predicted.shape, predicted.dtype) == (y.shape, y.dtype)
    assert scores.shape == ((48,) if form == "binary" else (48, 3))
    if form != "multilabel":
        assert_array_equal(
            predicted, model.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]
        )
    if name in ("b2c", "b2c-m", "dm", "mildml", "citation-knn"):
        # These go by the nearest instances, so a background that all bags share misleads them by design.
        train, labels = labelled_bags(form)
        scores = clone(model).fit(planted(train, labels), labels).decision_function(planted(bags, y))
    assert auc(y, scores) == 0.5 if name == "prior" else auc(y, scores) > (0.6 if "b2c" in name else 0.85)


@pytest.mark.parametrize("form", FORMS)
@on(CASES)
def test_a_seed_repeats_whatever_the_order_of_bags_and_instances(name, variant, form):
    rng = np.random.default_rng(0)
    (bags, y), (queries, _) = labelled_bags(form), labelled_bags(form, seed=1)
    order = rng.permutation(len(bags))
    again = clone(fitted(name, variant, form)).fit([rng.permutation(bags[i]) for i in order], y[order])
    expected = fitted(name, variant, form).decision_function(queries)
    assert_array_equal(again.decision_function(queries), expected)
    shuffled = again.decision_function([rng.permutation(bag) for bag in queries])
    assert_allclose(shuffled, expected, rtol=1e-6, atol=1e-6)


@on(CASES)
def test_the_batch_size_changes_nothing(name, variant):
    model, (bags, _) = fitted(name, variant, "multilabel"), labelled_bags("multilabel", seed=1, count=8)
    singly = np.concatenate([model.decision_function([bag]) for bag in bags])
    assert_allclose(singly, model.decision_function(bags), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@on(CASES)
def test_no_prediction_depends_on_the_other_bags(name, variant, dtype):
    bags = [bag.astype(dtype) for bag in labelled_bags("multilabel", seed=1, count=8)[0]]
    assert_independent_of_batch(fitted(name, variant, "multilabel"), bags)


@on(CASES)
def test_it_pickles_and_clones(name, variant):
    model, (bags, _) = fitted(name, variant, "multiclass"), labelled_bags("multiclass", seed=1)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).decision_function(bags), model.decision_function(bags)
    )
    assert is_classifier(model)
    assert clone(model).get_params() == build(name, variant).get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(bags)


@on(REPRESENTATIVES)
def test_it_works_in_pipelines_searches_and_cross_validation(name, variant):
    bags, y = labelled_bags("binary", count=24)
    pipeline = make_pipeline(BagScaler(), build(name, variant))
    search = GridSearchCV(pipeline, {"bagscaler__scale": ["minmax", "none"]}, cv=2, error_score="raise")
    assert search.fit(bags, y).predict(bags).shape == y.shape
    scores = cross_val_score(search.best_estimator_, bags, y, cv=2, error_score="raise")
    assert scores.mean() == pytest.approx(search.best_score_)


@on(CASES)
def test_awkward_data_just_works(name, variant):
    bags, Y = labelled_bags("multilabel", count=18)
    bags = [np.column_stack([bag, np.full(len(bag), 7.0)]) for bag in bags]
    bags[0], bags[1], bags[2] = bags[0][:1], np.repeat(bags[1], 2, axis=0), bags[5].copy()
    Y = np.column_stack([Y, np.arange(18) == 3, np.zeros(18, int)])
    Y[4] = 0
    model = build(name, variant).fit(bags, Y)
    assert np.isfinite(model.decision_function(bags)).all()
    assert not model.predict(bags)[:, -1].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@on(CASES)
def test_inputs_are_left_unchanged(name, variant, dtype):
    # Unlike a list of arrays, Bags are validated without being copied.
    bags, y = labelled_bags("multilabel", count=18)
    bags = check_bags([bag.astype(dtype) for bag in bags])
    assert check_bags(bags).instances is bags.instances
    groups, weights = np.arange(18) // 2, np.linspace(1, 3, 18)
    inputs = [bags.instances, bags.offsets, y, groups, weights]
    before = [array.copy() for array in inputs]
    model = build(name, variant).fit(bags, y, groups=groups, sample_weight=weights)
    for output in ("predict", "predict_proba", "class_distances", "instance_scores", "influential_instances"):
        if hasattr(model, output):
            getattr(model, output)(bags)
    assert all(map(np.array_equal, inputs, before))


@on(CASES)
def test_bags_that_are_all_alike_get_finite_scores(name, variant):
    bags = [np.ones((2, 3))] * 6
    assert np.isfinite(build(name, variant).fit(bags, [0, 1] * 3).decision_function(bags)).all()


@on(CASES)
def test_two_float32_bags_suffice(name, variant):
    bags = [np.float32([[0, 1]]), np.float32([[3, 2], [4, 4]])]
    model = build(name, variant).fit(bags, [False, True])
    assert model.predict(bags).dtype == bool
    assert np.isfinite(model.decision_function(bags)).all()


@on(CASES)
def test_bad_bags_are_named(name, variant):
    model, (bags, y) = fitted(name, variant, "binary"), labelled_bags("binary", count=6)
    bags[3] = np.full((1, 4), np.nan)
    for call in (lambda: build(name, variant).fit(bags, y), lambda: model.predict(bags)):
        with pytest.raises(InputError, match="bag 3 holds a missing value"):
            call()
    with pytest.raises(InputError, match="bag 0 has 2 features; expected 4"):
        model.predict([np.ones((1, 2))])


@on(CASES)
def test_explanations_point_at_the_planted_instance(name, variant):
    model, (bags, y) = fitted(name, variant, "multiclass"), labelled_bags("multiclass", seed=1)
    is_ours = METHODS[name].group in ("family", "recommended", "specialists")
    assert hasattr(model, "instance_scores") == (is_ours or name in RIVALS_THAT_SCORE_INSTANCES)
    assert hasattr(model, "influential_instances") == is_ours
    if hasattr(model, "instance_scores"):
        scores, own = model.instance_scores(bags), as_matrix(y).argmax(axis=1)
        assert [part.shape for part in scores] == [(len(bag), 3) for bag in bags]
        assert np.mean([part[:, k].argmax() == 0 for part, k in zip(scores, own, strict=True)]) > 0.9
    if is_ours:
        table = model.influential_instances(bags, top=1)
        assert table["bag"].tolist() == list(range(48))
        assert (y[table["training_bag"]] == table["label"]).mean() > 0.9
        assert (table["training_instance"] == 0).mean() > 0.9
