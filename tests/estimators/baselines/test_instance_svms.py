"""MILES, mi-SVM and MI-SVM: their solvers against the printed problems, and their bounds."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from toy import labelled_bags, random_bags

from superbag import load_model, make_method, save_model
from superbag.core.bags import Bags
from superbag.estimators.baselines import instance_svm, landmarks, tuning
from superbag.estimators.baselines.mi_svm_instance import offset_for_bags
from superbag.estimators.baselines.miles import MILES
from superbag.estimators.prototypes import PrototypeWarning
from superbag.estimators.super_bags import SuperBags
from superbag.metrics import auc
from superbag.solvers import shared_slack_svm
from superbag.solvers.sparse_svm import sparse_svm_path

NAMES = ["miles", "mi-svm-instance", "mi-svm-bag"]


def test_the_sparse_svm_reaches_the_optimum(rng):
    features, costs = rng.random((120, 40)).astype(np.float32), rng.uniform(0.5, 2, 40)
    y = features[0] + features[1] > 1.2
    signs, shares = np.where(y, 1, -1), [1.0, 0.3, 0.03]
    largest = np.abs(features @ (costs * (signs - np.average(signs, weights=costs)))).max()
    w, b = cp.Variable(120), cp.Variable()
    loss = costs @ cp.square(cp.pos(1 - cp.multiply(signs, w @ features + b))) / 2
    for share, machines in zip(shares, sparse_svm_path(features, y[:, None], shares, costs), strict=True):
        objective = loss + share * largest * cp.norm1(w)
        optimum = cp.Problem(cp.Minimize(objective)).solve()
        w.value, b.value = machines.coefficients[:, 0], machines.intercepts[0]
        assert objective.value == pytest.approx(optimum, rel=0.01)
        assert np.count_nonzero(w.value) <= (0 if share == 1 else 40)


@pytest.mark.parametrize("largest_block", [1, 5])
def test_the_shared_slack_svm_reaches_the_optimum_from_another_problems_duals(
    largest_block, rng, monkeypatch
):
    monkeypatch.setattr(shared_slack_svm, "_TOLERANCE", 1e-4)
    monkeypatch.setattr(shared_slack_svm, "_MOST_FULL_SWEEPS", 500)
    sizes, costs = rng.integers(1, largest_block + 1, 20), rng.uniform(0.5, 2, 20)
    signs = rng.choice([-1.0, 1.0], 20)
    bags = Bags.from_sizes(
        np.float32(rng.normal(size=(sizes.sum(), 4)) + signs.repeat(sizes)[:, None]), sizes
    )
    duals = np.zeros(sizes.sum())
    for these_signs in (rng.permutation(signs), signs):
        blocks = shared_slack_svm.Blocks(np.arange(sizes.sum()), bags.offsets, these_signs, costs)
        weights = shared_slack_svm.solve(bags.instances, blocks, duals, rng)
    w = cp.Variable(4)
    slacks = [cp.pos(cp.max(1 - sign * (bag @ w))) for bag, sign in zip(bags, signs, strict=True)]
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + costs @ cp.hstack(slacks))).solve()
    assert_allclose(weights, w.value, atol=5e-3)


@pytest.mark.parametrize("width", [0.5, 1000])
def test_kernel_features_give_the_centred_kernel_and_machines_give_their_scores(width, bags, rng):
    points = bags.instances + 1e6
    distances = landmarks.distances_to(points, bags.with_instances(points).singly())
    features = landmarks.KernelFeatures.build(distances, landmarks.distances_among(points), width)
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / width)
    centring = np.eye(len(points)) - 1 / len(points)
    centred = centring @ kernel @ centring
    assert_allclose(features.values @ features.values.T, centred / centred.diagonal().mean() + 1, atol=2e-3)
    weights = rng.normal(size=(features.values.shape[1], 2))
    scores = features.as_machines(weights).scores(kernel[:, features.used])
    assert_allclose(scores, features.values @ weights, atol=0.02)


def test_miles_is_linear_in_the_largest_similarity_to_a_few_training_instances():
    (bags, y), (new, _) = labelled_bags("binary"), labelled_bags("binary", seed=1)
    model, instances = MILES(width=0.5, penalty=0.1).fit(bags, y), np.concatenate(bags)
    assert 0 < model.best_params_["n_selected"] < 10
    assert (cdist(model._prototypes, instances).min(axis=1) == 0).all()
    width = 0.5 * np.median(pdist(instances, "sqeuclidean"))
    embedded = [np.exp(-cdist(bag, model._prototypes, "sqeuclidean") / width).max(axis=0) for bag in new]
    assert_allclose(model.decision_function(new), model._machines.scores(np.array(embedded))[:, 0])


def test_the_best_row_is_the_first_of_equals(bags, rng):
    scores = rng.integers(2, size=len(bags.instances))
    expected = [start + part.argmax() for start, part in zip(bags.offsets, bags.split(scores), strict=False)]
    assert instance_svm.best_rows(bags, scores).tolist() == expected


def test_the_intercept_moves_only_if_bags_are_within_the_margin():
    is_positive, costs = np.array([False, True]), np.ones(2)
    assert offset_for_bags(np.array([-1.0, 4.0]), is_positive, costs) == 0
    assert offset_for_bags(np.array([2.0, 3.0]), is_positive, costs) == pytest.approx(-2.5)


def witnessed(seed, count=60):
    """Every second bag has one instance in ten that is far out: its first."""
    bags, y = np.random.default_rng(seed).normal(size=(count, 10, 3)), np.arange(count) % 2
    bags[:, 0, 0] += 6 * y
    return bags, y


@pytest.mark.parametrize("name", NAMES)
def test_it_finds_one_witness_in_ten_from_a_sample_of_the_instances(name, monkeypatch):
    monkeypatch.setattr(instance_svm, "_MOST_CELLS", 600 * 100)
    model = make_method(name, **({"max_prototypes": 100} if name == "miles" else {}))
    with pytest.warns(PrototypeWarning, match=r"\b100 "):
        model.fit(*witnessed(0))
    new, y = witnessed(1)
    assert model.score(new, y) > 0.9
    assert np.mean(np.argmax(model.instance_scores(new[y == 1]), axis=1) == 0) > 0.9


@pytest.mark.parametrize("name", NAMES)
def test_on_noise_no_setting_seems_good_to_its_tuning(name, monkeypatch):
    aucs, selection_error = [], tuning.selection_error

    def watched(scores, Y, weights):
        aucs.append(auc(Y, scores))
        return selection_error(scores, Y, weights)

    monkeypatch.setattr(tuning, "selection_error", watched)
    make_method(name).fit(random_bags(0, count=40), np.arange(40) % 2)
    assert max(aucs) < 0.75


def test_a_rare_class_gets_its_share_of_the_landmarks(rng):
    train = SuperBags.build(rng.normal(size=(200, 20, 2)), np.arange(200) < 10)
    rows = landmarks.draw_landmarks(train, 100, rng)
    assert len(set(rows)) == 100
    assert 30 < train.membership[rows, 1].sum() < 60


def test_miles_may_select_nothing_and_still_be_saved(tmp_path):
    bags, y = witnessed(0)
    model = make_method("miles", penalty=2).fit(bags, y)
    assert model[-1].best_params_["n_selected"] == 0
    save_model(model, tmp_path / "model")
    assert_allclose(load_model(tmp_path / "model").decision_function(bags), 0, atol=1e-6)
