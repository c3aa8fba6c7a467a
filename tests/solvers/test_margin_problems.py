"""M3I Eq. 7 and Eq. 10: the optimum against cvxpy's, and what a fit says of its own gap."""

import numpy as np
import pytest
from estimators import literal
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from toy import FORMS, as_matrix, labelled_bags

from superbag import M3I
from superbag.core.gate import check_bags
from superbag.distances import nearest_rows
from superbag.estimators.class_to_bag import margin_stages
from superbag.solvers import convex, interior_point
from superbag.solvers.margin_weights import WeightProblem
from superbag.solvers.moments import class_to_bag_moments
from superbag.solvers.triplets import Solution

UNCONVERGED = pytest.mark.filterwarnings("ignore:M3I did not converge")


@pytest.fixture
def many_triplets(monkeypatch):
    monkeypatch.setattr(interior_point, "has_few_triplets", lambda _: False)


@UNCONVERGED
@pytest.mark.parametrize("metric", ["full", "diagonal"])
@pytest.mark.parametrize("C", [1.0, 10.0])
@pytest.mark.parametrize("form", FORMS)
def test_eq_7_is_within_one_percent_of_cvxpy(form, C, metric):
    bags, y = labelled_bags(form, count=15, gap=1.5)
    fits = [
        M3I("paper", learn="metric", metric=metric, metric_C=C, n_rounds=1, solver=solver).fit(bags, y)
        for solver in ("fast", "quick", "cvxpy")
    ]
    values = fast, quick, oracle = [literal.metric_objective(bags, as_matrix(y), f.metrics_, C) for f in fits]
    assert [fast, quick] == pytest.approx([oracle, oracle], rel=0.0102)
    assert [fit.objective_trace_[-1] for fit in fits] == pytest.approx(values, rel=1e-3)
    assert fits[0].converged_
    assert fast * (1 - fits[0].gap_) <= oracle * (1 + 1e-4)


@UNCONVERGED
@pytest.mark.usefixtures("many_triplets")
@pytest.mark.parametrize("solver", ["fast", "quick"])
@pytest.mark.parametrize("learn", ["weights", "both"])
@pytest.mark.parametrize("C", [0.1, 10.0])
@pytest.mark.parametrize("form", FORMS)
def test_eq_10_is_within_a_thousandth_of_cvxpy(form, C, learn, solver, monkeypatch):
    # Both fits get the same metrics, so that only Eq. 10 differs.
    bags, y = labelled_bags(form, count=15, gap=1)
    model = M3I("paper", learn=learn, metric_C=1, weight_C=C, solver=solver, tol=5e-4)
    fit = model.fit(bags, y)
    ours = literal.weight_objective(bags, as_matrix(y), fit.significance_, fit.metrics_, C)
    assert fit.objective_trace_[-1] == pytest.approx(ours, rel=1e-4)
    for owner, name in [(interior_point, "solve_weights"), (WeightProblem, "solve")]:
        monkeypatch.setattr(owner, name, lambda problem, C, *_: convex.solve_weights(problem, C))
    assert ours == pytest.approx(model.fit(bags, y).objective_trace_[-1], rel=1e-3)


@UNCONVERGED
@pytest.mark.usefixtures("many_triplets")
@pytest.mark.parametrize("solver", ["fast", "quick"])
@pytest.mark.parametrize("learn", ["metric", "weights"])
def test_weighted_bags_give_the_objective_of_cvxpy(learn, solver):
    bags, y = labelled_bags("multilabel", count=15, gap=1)
    weights = np.random.default_rng(0).uniform(0.1, 4, 15)

    def objective(solver, weights):
        model = M3I("paper", learn=learn, metric_C=3, weight_C=1e-4, n_rounds=1, solver=solver, tol=1e-3)
        return model.fit(bags, y, sample_weight=weights).objective_trace_[-1]

    assert objective(solver, weights) == pytest.approx(objective("cvxpy", weights), rel=0.01)
    assert objective(solver, weights) != pytest.approx(objective(solver, None), rel=0.03)


def weight_problem(scale, seed=0):
    """Forty bags, of which the last repeats the first."""
    rng = np.random.default_rng(seed)
    rows = np.arange(40) % 39
    table = scale * (1 + rng.random((40, 300)))
    return WeightProblem(table[rows], np.array([0, 100, 300]), np.eye(2, dtype=np.int8)[rows % 2])


@pytest.mark.parametrize("C", [1e-3, 1.0, 100.0])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_eq_10_is_exact_at_any_scale(scale, C):
    problem = weight_problem(scale)
    solution = interior_point.solve_weights(problem, C, 100)
    assert solution.converged
    assert solution.point.min() > 0
    assert problem.objective(solution.point, C, 1.0)[0] == pytest.approx(
        convex.solve_weights(problem, C).objectives[0], rel=1e-5
    )


def test_eq_10_reports_convergence_only_at_the_optimum():
    assert weight_problem(1.0).solve(1.0, 4000).converged
    problem = weight_problem(1e6)
    stalled, exact = problem.solve(1.0, 4000), interior_point.solve_weights(problem, 1.0, 100)
    assert stalled.objectives[-1] > 1.01 * exact.objectives[-1]
    assert exact.converged
    assert not stalled.converged
    assert not interior_point.solve_weights(problem, 1.0, 2).converged


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_of_eq_10_holds_after_any_number_of_steps(seed):
    # Labels are noise and weights few, so most margins are missed and leave the working set.
    rng = np.random.default_rng(seed)
    roles = rng.choice(np.array([1, 0, 0, 0, -1], np.int8), (60, 5))
    problem = WeightProblem(100 * rng.random((60, 20)), np.arange(0, 21, 4), roles, rng.uniform(0.5, 2, 60))
    optimum = convex.solve_weights(problem, 3.0).objectives[0]
    for max_iter in (1, 3, 6, 10, 100):
        solution = interior_point.solve_weights(problem, 3.0, max_iter, 1e-3)
        assert solution.objectives[-1] == pytest.approx(problem.objective(solution.point, 3.0, 1.0)[0])
        assert solution.bound <= optimum * (1 + 1e-6) <= solution.objectives[-1] * (1 + 1e-5)
    assert solution.converged


def test_both_ways_to_the_moments_products_are_the_literal_ones():
    bags = check_bags(labelled_bags("binary", count=7)[0])
    probes, factors = bags[:3].instances, np.linspace(0.5, 1, 7)
    rows = nearest_rows(probes, bags)[1]
    moments = class_to_bag_moments(probes, bags, rows, factors)
    matrices = [(probes - bags.instances[own]).T @ (probes - bags.instances[own]) for own in rows]
    expected = np.einsum("iab,jab->ij", matrices, matrices)
    assert_allclose(moments._gram_by_matrices(), expected)
    assert_allclose(moments._gram_by_instances(), expected)
    assert_allclose(moments.gram(), expected * np.outer(factors, factors))


def awkward_bags(kind):
    rng = np.random.default_rng(0)
    bags = [rng.normal(size=(rng.integers(1, 5), 30 if kind == "wide" else 5)) for _ in range(12 * 4)]
    change = {
        "huge": lambda bag: 1e4 * bag + 1e6,
        "binary": lambda bag: 1.0 * (bag > 0),
        "constant and repeated features": lambda bag: np.column_stack([bag, bag[:, 0], np.ones(len(bag))]),
        "uneven features": lambda bag: bag * np.logspace(-3, 3, 5),
    }.get(kind, lambda bag: bag)
    bags = [change(bag) for bag in (bags[:8] if kind == "wide" else bags)]
    return [*bags, bags[0]], np.arange(len(bags) + 1) % 3  # the copy of the first bag may have another label


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning", "ignore:Many bags are near")
@pytest.mark.usefixtures("many_triplets")
@pytest.mark.parametrize("learn", ["weights", "both"])
@pytest.mark.parametrize(
    "kind", ["noise", "wide", "huge", "binary", "constant and repeated features", "uneven features"]
)
def test_awkward_data_converge(kind, learn):
    assert M3I("paper", learn=learn, metric_C=1, weight_C=1).fit(*awkward_bags(kind)).gap_ <= 0.01


@pytest.mark.parametrize(
    "parameters",
    [{"max_iter": 2}, {"solver": "quick"}, {"memory_budget": 1e-7}],
    ids=["cut short", "on a budget", "on a sample of the bags"],
)
def test_a_fit_that_may_be_short_of_the_optimum_says_so(parameters):
    model = M3I("paper", metric_C=1, weight_C=1, n_rounds=1, **parameters)
    with pytest.warns(ConvergenceWarning, match=r"might save up to \d+% of its objective"):
        model.fit(*labelled_bags("multiclass", count=40, gap=1))
    assert not model.converged_
    assert 0.01 < model.gap_ <= 1


def test_a_large_set_gets_a_budget_unless_the_solver_is_exact(monkeypatch):
    monkeypatch.setattr(margin_stages, "_MOST_LABELS", 10)
    data, model = labelled_bags("multiclass", count=15, gap=1), M3I("paper", learn="metric", metric_C=1)
    with pytest.warns(ConvergenceWarning, match="solver='exact'"):
        model.fit(*data)
    assert model.set_params(solver="exact").fit(*data).converged_


def test_a_higher_cost_is_solved_only_while_slack_is_needed():
    def solve(C):
        return Solution(np.array(C), [1.0], converged=True, needs_slack=C < 5)

    assert [each.point for each in margin_stages.along_grid([100, 1, 10, 3], solve)] == [10, 1, 10, 3]
