import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import linear_model
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from toy import FORMS, as_matrix, labelled_bags, random_bags

from superbag import make_method
from superbag.core.groups import Groups
from superbag.core.resources import own_threads
from superbag.core.validation import check_bags
from superbag.estimators.kernel.blending import blend, blend_by_family, calibrated_blend
from superbag.estimators.kernel.similarities import Comparison
from superbag.solvers.forest import Forest
from superbag.solvers.logistic import log_loss
from superbag.solvers.ridge import Rows, feature_ridge, streamed_ridge

pytestmark = pytest.mark.usefixtures("few_trees")
RECOMMENDED = ["kernel-c2b", "auto"]


def in_blocks(X, targets, alphas):
    return streamed_ridge([(X[:7], targets[:7]), (X[7:], targets[7:])], (X, targets), alphas)


@pytest.mark.parametrize("solve", [feature_ridge, in_blocks])
@pytest.mark.parametrize("features", [4, 40])
def test_leave_one_out_equals_refitting(solve, features):
    rng = np.random.default_rng(0)
    X, targets = rng.normal(3, size=(20, features)), rng.choice([-1.0, 1.0], (20, 2))
    fit = solve(X.copy(), targets, [0.01, 0.3, 10])
    reference = linear_model.Ridge(fit.alpha * X.var(axis=0).sum())
    assert_allclose(fit.held_out, cross_val_predict(reference, X, targets, cv=LeaveOneOut()), atol=1e-8)
    assert_allclose(X @ fit.coefficients + fit.intercepts, reference.fit(X, targets).predict(X), atol=1e-8)
    losses = [solve(X.copy(), targets, [alpha]).loss for alpha in (0.01, 0.3, 10)]
    assert fit.loss == pytest.approx(min(losses))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("features", [4, 40])
def test_leaving_out_a_weighted_group_equals_refitting(streamed, features):
    rng = np.random.default_rng(0)
    X, targets = rng.normal(3, size=(30, features)), rng.choice([-1.0, 1.0], (30, 2))
    weights, groups = rng.uniform(0.2, 3, 30), rng.integers(14, size=30)
    rows = Rows(weights, Groups.named(groups))
    if streamed:
        blocks = [(X[part], targets[part], weights[part]) for part in (slice(7), slice(7, None))]
        fit = streamed_ridge(blocks, (X, targets), [0.3], rows)
    else:
        fit = feature_ridge(X.copy(), targets, [0.3], rows)
    variance = np.trace(np.cov(X.T, aweights=weights, ddof=0))
    reference = linear_model.Ridge(0.3 * variance)
    expected = cross_val_predict(
        reference, X, targets, groups=groups, cv=LeaveOneGroupOut(), params={"sample_weight": weights}
    )
    assert_allclose(fit.held_out, expected, atol=1e-8)
    assert_allclose(
        X @ fit.coefficients + fit.intercepts, reference.fit(X, targets, weights).predict(X), atol=1e-8
    )


def test_similarities_match_a_loop():
    bags, anchors = check_bags(random_bags(0, 5)), check_bags(random_bags(1, 7))

    def similarity(source, target):
        return np.exp(-cdist(source, target, "sqeuclidean").min(axis=1) / 2)

    plain = [np.concatenate([similarity(a, bag) / np.sqrt(len(a)) for a in anchors]) for bag in bags]
    assert_allclose(Comparison(bags, anchors).features("plain", 2), plain)
    for rows in (bags, anchors):
        both_ways = [[(similarity(a, b).mean() + similarity(b, a).mean()) / 2 for a in anchors] for b in rows]
        assert_allclose(Comparison(rows, anchors).features("symmetric", 2), both_ways)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", RECOMMENDED)
def test_probabilities_are_calibrated(name, form):
    model = make_method(name).fit(*labelled_bags(form, count=300, gap=1.2))
    bags, y = labelled_bags(form, seed=1, count=1500, gap=1.2)
    probabilities, Y = model.predict_proba(bags), as_matrix(y)
    assert np.allclose(probabilities.sum(axis=1), 1) == (form != "multilabel")
    for band in (probabilities < 0.25, (probabilities > 0.25) & (probabilities < 0.75), probabilities > 0.75):
        assert probabilities[band].mean() == pytest.approx(Y[band].mean(), abs=0.08)
    logits = model.decision_function(bags).reshape(len(bags), -1)
    labels = Y[:, 1:] if form == "binary" else Y

    def log_loss_at(factor):
        return log_loss(factor * logits, labels, form != "multiclass")[0]

    # Most bags lie in the outer bands, whose means hardly show scores that are too sure.
    assert log_loss_at(1) < min(log_loss_at(0.5), log_loss_at(2))


@pytest.mark.parametrize("name", RECOMMENDED)
def test_labels_that_are_noise_earn_no_confidence(name):
    model = make_method(name).fit(random_bags(0, 200, 20), np.arange(200) % 2)
    assert np.abs(model.predict_proba(random_bags(1, 200, 20)) - 0.5).mean() < 0.12


def test_the_blend_prefers_the_informative_learner():
    rng = np.random.default_rng(0)
    Y = rng.random((400, 2)) < 0.5
    noise = rng.normal(size=(3, *Y.shape))
    (useful, useless, backwards), _ = blend([2 * Y - 1 + noise[0], noise[1], noise[2] - Y], Y, True)
    assert useful > 1.5
    assert useless < 0.2
    assert backwards == 0


def test_many_useless_learners_do_not_blunt_a_perfect_one():
    rng = np.random.default_rng(0)
    Y = (np.arange(60) % 3 == 0)[:, None]
    held_out = [2.0 * Y - 1, *(0.3 * rng.normal(size=(15, *Y.shape)) - 0.3)]
    weights, _ = calibrated_blend(held_out, Y, True, Rows(np.ones(60), Groups.singletons(60)))
    assert weights[0] > 3
    assert not weights[1:].any()


def test_a_family_gains_no_weight_by_repeating_its_learner():
    rng = np.random.default_rng(0)
    Y, rows = (np.arange(60) % 2 == 0)[:, None], Rows(np.ones(60), Groups.singletons(60))
    repeated, lone = 2.0 * Y - 1 + rng.normal(size=(2, *Y.shape))
    weights, _ = blend_by_family([*[repeated] * 10, lone], [10, 1], Y, True, rows)
    expected, _ = blend_by_family([repeated, lone], [1, 1], Y, True, rows)
    assert_allclose([weights[:10].sum(), weights[10]], expected, rtol=1e-3)


def test_the_forest_knows_its_rows_but_its_held_out_votes_do_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    Y = np.column_stack([X[:, 0] > 0, rng.random(300) < 0.5])
    forest, held_out = Forest.grow(X, Y, 50, rng)
    assert_array_equal(forest(X) > 0.5, Y)
    learnable, noise = ((held_out > 0.5) == Y).mean(axis=0)
    assert learnable > 0.9
    assert noise < 0.6


def test_threads_change_no_score_of_auto():
    bags, y = labelled_bags("binary", count=24)
    scores = []
    for count in (1, 3):
        with own_threads(count):
            scores.append(make_method("auto").fit(bags, y).decision_function(bags))
    np.testing.assert_allclose(*scores, atol=1e-6)
