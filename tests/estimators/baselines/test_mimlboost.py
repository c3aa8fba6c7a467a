import numpy as np
import pytest
from scipy.spatial.distance import cdist

from superbag.estimators.baselines.mimlboost import MIMLBoost, round_weight
from superbag.solvers.landmark_ridge import LandmarkRidge, weighted_ridge


def test_bags_of_one_instance_get_adaboosts_round_weight():
    weight = round_weight(np.array([0.5, 0.3, 0.2]), np.array([-1.0, -1.0, 1.0]))
    assert weight == pytest.approx(np.log(0.8 / 0.2) / 2)


@pytest.mark.parametrize("excess", [[-1.0, 0.0], [-0.5, 1.0]], ids=["no bag is wrong", "worse than chance"])
def test_boosting_stops(excess):
    assert round_weight(np.ones(2), np.array(excess)) is None


def test_conjugate_gradients_solve_each_labels_weighted_ridge(rng):
    features, targets, weights = rng.normal(size=(30, 5)), rng.normal(size=(30, 2)), rng.random((30, 2))
    solutions = weighted_ridge(features, weights * targets, weights, steps=8)
    for solution, y, w in zip(solutions.T, targets.T, weights.T, strict=True):
        expected = np.linalg.solve(features.T * w @ features + np.eye(5), features.T @ (w * y))
        np.testing.assert_allclose(solution, expected, atol=1e-8)


def test_with_every_point_a_landmark_the_learner_is_a_least_squares_svm(rng):
    points = rng.normal(size=(20, 4))
    positive, kernel = points[:, :1] > 0, np.exp(-cdist(points, points, "sqeuclidean") / 2)
    learner, outputs = LandmarkRidge.fit(points, positive, np.ones((20, 1), np.float32), 20, 2.0, rng)
    system = np.block([[kernel + np.eye(20), np.ones((20, 1))], [np.ones(20), 0]])
    solution = np.linalg.solve(system, np.append(2.0 * positive - 1, 0))
    np.testing.assert_allclose(outputs[:, 0], kernel @ solution[:-1] + solution[-1], atol=0.01)
    np.testing.assert_allclose(learner.outputs(points), outputs, atol=1e-4)


def test_more_rounds_fit_what_one_weak_learner_cannot(rng):
    bags = rng.uniform(-1, 1, size=(150, 1, 2))
    y = bags.prod(axis=2).ravel() > 0
    one, many = (MIMLBoost(n_rounds=n, n_landmarks=2, width=0.2).fit(bags, y).score(bags, y) for n in (1, 60))
    assert one < 0.8 < 0.9 < many


def test_a_first_round_without_errors_is_kept():
    model = MIMLBoost(width=1).fit([[[0]], [[1]], [[8]], [[9]]], [0, 0, 1, 1])
    assert model.best_params_["n_rounds"] == 1
    assert model.decision_function([[[0], [9], [9], [8]]]).tolist() == [0.5]
