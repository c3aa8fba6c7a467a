"""The fast solvers against cvxpy, and their gradients against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, rosen, rosen_der
from scipy.special import expit
from toy import labelled_bags, random_bags

from superbag import ISD, M3I
from superbag.core.validation import check_bags
from superbag.distances import nearest_rows
from superbag.estimators.class_to_bag.decision import log_loss
from superbag.solvers import convex
from superbag.solvers.lbfgs import minimise
from superbag.solvers.margin_problems import MetricProblem, WeightProblem
from superbag.solvers.moments import DiagonalMoments, class_to_bag_moments
from superbag.solvers.robust_regression import regress, regress_against, simplex_weights

SOLVERS = ("fast", "cvxpy")


@pytest.mark.parametrize("seed", range(3))
def test_eq_8_matches_cvxpy(seed):
    bags = check_bags([*random_bags(seed, count=30, features=1), [[2.0], [2.0]], [[1.0], [0.0]]])
    z = 2 * bags.instances[:, 0]
    fast, oracle = (solve(z, bags.offsets) for solve in (simplex_weights, convex.simplex_weights))
    assert fast.min() >= 0
    assert_allclose(bags.sum(fast), 1)
    assert_allclose((bags.sum(fast * z) - 1) ** 2, (bags.sum(oracle * z) - 1) ** 2, atol=1e-6)


@pytest.mark.filterwarnings("ignore:ISD did not converge")
def test_isd_reaches_the_same_objective_with_either_solver():
    # One iteration: later ones depend on which of Eq. 8's equal optima a solver picked.
    bags, y = labelled_bags("multilabel", count=18, gap=1)
    fast, oracle = (ISD("paper", p=2, gamma=1, max_iter=1, solver=s).fit(bags, y) for s in SOLVERS)
    assert_allclose(fast.objective_trace_, oracle.objective_trace_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("variant", ["paper", "calibrated"])
def test_m3i_classifies_with_cvxpy(variant):
    model = M3I(variant, metric_C=10, weight_C=1, width=1, cv=2, solver="cvxpy")
    assert model.fit(*labelled_bags("binary", count=32)).score(*labelled_bags("binary", seed=1)) > 0.9


def assert_gradient(function, point):
    """``function`` gives a value and its gradient."""
    numeric = approx_fprime(point.ravel(), lambda flat: function(flat.reshape(point.shape))[0], 1e-7)
    assert np.abs(numeric).max() > 0.1
    assert_allclose(function(point)[1].ravel(), numeric, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_gradient_of_eq_7(diagonal):
    bags, Y = labelled_bags("multilabel", count=9, gap=1)
    bags, moments = check_bags(bags), []
    for own in Y.T.astype(bool):
        probes = bags[own].instances
        full = class_to_bag_moments(probes, bags, nearest_rows(probes, bags)[1], np.linspace(0.5, 1, 9))
        moments.append(DiagonalMoments.of(full) if diagonal else full)
    problem = MetricProblem(moments, Y.astype(np.int8))
    start = np.random.default_rng(0).normal(size=(3, 4) if diagonal else (3, 4, 4)) / 5

    def rounded(transforms):
        _, value, gradient = problem.objective(transforms, 2.0, 0.5)
        return value, gradient()

    assert_gradient(rounded, start)


def test_the_gradient_of_eq_10():
    rng = np.random.default_rng(0)
    problem = WeightProblem(
        rng.random((9, 12)), np.array([0, 4, 9, 12]), rng.integers(-1, 2, (9, 3), np.int8)
    )
    assert_gradient(lambda w: problem.objective(w, 2.0, 0.5)[1:], rng.random(12) + 0.5)


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_gradient_of_the_log_loss(multilabel):
    Y = np.eye(3, dtype=bool)[[0, 1, 2, 1]]
    assert_gradient(
        lambda logits: log_loss(logits, Y, multilabel), np.random.default_rng(0).normal(size=(4, 3))
    )


@pytest.mark.parametrize(("n_labels", "spread"), [(1, 3), (20, 3), (20, 1000), (3000, 0.01)])
def test_the_log_loss_by_label_is_the_literal_one(n_labels, spread):
    rng = np.random.default_rng(0)
    logits, Y = rng.normal(0, spread, (7, n_labels)), rng.random((7, n_labels)) < 0.3
    weights = rng.random(7)
    loss, gradient = log_loss(logits, Y, True, weights)
    assert_allclose(loss, weights @ np.logaddexp(0, np.where(Y, -logits, logits)).sum(axis=1), rtol=1e-12)
    assert_allclose(gradient, weights[:, None] * (expit(logits) - Y), atol=1e-15)


def test_calibrated_isd_on_single_instances_is_ridge_regression_on_all_bags():
    rng = np.random.default_rng(0)
    own, others, gamma = rng.normal(1, size=(7, 3)), rng.normal(size=(11, 3)), 0.7

    def solve(bags, gamma):
        return regress(bags, gamma, p=2, max_iter=1, tol=1)

    (fit,) = regress_against(check_bags(own[:, None]), others, [gamma], solve, p=2)
    X = np.column_stack([np.vstack([own, others]), np.ones(18)])
    expected = np.linalg.solve(X.T @ X + gamma * np.diag([1, 1, 1, 0]), X.T @ (np.arange(18) < 7))
    assert_allclose(fit.projection, expected[:3])


def test_lbfgs_takes_the_same_steps_with_one_deferred_gradient_a_step():
    start, asked = np.array([[-1.2, 1.0]]), []

    def eager(points, _):
        return np.array([rosen(points[0])]), rosen_der(points[0])[None]

    def deferred(points, problems):
        values, gradients = eager(points, problems)
        return values, lambda: asked.append(points) or gradients

    expected = minimise(eager, start, max_iter=6, tol=0)[0]
    assert minimise(deferred, start, max_iter=6, tol=0)[0].tolist() == expected.tolist()
    assert len(asked) == 6


def test_lbfgs_solves_each_row_of_a_batch():
    def objective(points, _):
        return np.array([rosen(point) + 1 for point in points]), np.array(list(map(rosen_der, points)))

    points, _, converged = minimise(
        objective, np.array([[-1.2, 1], [0, 0], [1, 1]]), max_iter=2000, tol=1e-14
    )
    assert converged
    assert_allclose(points, 1, atol=1e-4)
