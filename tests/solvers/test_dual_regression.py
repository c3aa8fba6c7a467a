"""ISD's regression in the dual, against the primal."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from superbag import make_method
from superbag.core.bags import Bags
from superbag.solvers import robust_regression
from superbag.solvers.robust_regression import regress, regress_against

METHODS = ("isd", "isd-ls", "isd-cd")


def wide_bags(n_features, n_bags=12):
    y = np.arange(n_bags) % 2
    instances = np.random.default_rng(0).normal(size=(3 * n_bags, n_features))
    instances[::3] += y[:, None]
    return Bags.from_sizes(instances, [3] * n_bags), y


@pytest.mark.parametrize("p", [0.01, 2])
@pytest.mark.parametrize("n_others", [0, 1, 7, 60], ids="{} others".format)
def test_the_dual_gives_the_solution_of_the_primal(n_others, p):
    rng = np.random.default_rng(1)
    bags, _ = wide_bags(40)
    others, weights = rng.normal(size=(n_others, 40)), rng.uniform(0.1, 3, n_others)
    others[-1:] = others[:1]  # a copy, so that their scatter lacks a rank
    solve = partial(regress, p=p, max_iter=20, tol=1e-3, smoothing=0.1)
    primal, dual = (
        regress_against(bags, others, [1e-5, 1.0, 1e5], solve, p=p, weights=weights, dual=form)
        for form in (False, True)
    )
    for expected, found in zip(primal, dual, strict=True):
        assert_allclose(found.projection, expected.projection, atol=1e-6 * abs(expected.projection).max())
        assert_allclose(found.significance, expected.significance, atol=1e-5)
        assert_allclose(found.objectives, expected.objectives, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_scores_alike_in_either_form(method, monkeypatch):
    bags, y = wide_bags(60)
    new_bags = bags.with_instances(bags.instances + np.random.default_rng(1).normal(size=(36, 60)))
    dual = make_method(method).fit(bags, y).decision_function(new_bags)
    monkeypatch.setattr(robust_regression, "_FEATURES_PER_BAG_FOR_DUAL", np.inf)
    primal = make_method(method).fit(bags, y).decision_function(new_bags)
    assert_allclose(dual, primal, atol=1e-4)


@pytest.mark.parametrize("variant", ["paper", "calibrated"])
@pytest.mark.parametrize("method", METHODS)
def test_a_wide_fit_holds_no_matrix_of_features_by_features(method, variant):
    n_features = 2000
    model = make_method(method, variant=variant, gamma=1.0)
    model.fit(*wide_bags(60))  # compiling takes memory too
    tracemalloc.start()
    try:
        model.fit(*wide_bags(n_features))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < n_features**2 * np.dtype(float).itemsize / 2
