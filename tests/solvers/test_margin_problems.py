"""M3I Eq. 7 and Eq. 10: the optimum against cvxpy's, and what a fit says of its own gap."""

import numpy as np
import pytest
from estimators import literal
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from toy import FORMS, as_matrix, labelled_bags

from superbag import M3I
from superbag.core.resources import own_threads
from superbag.core.validation import check_bags
from superbag.distances import nearest_rows
from superbag.estimators.class_to_bag import m3i_stages
from superbag.solvers import class_blocks, cones, convex, interior_point
from superbag.solvers.class_blocks import OuterProducts
from superbag.solvers.margin_problems import Solution, WeightProblem
from superbag.solvers.moments import class_to_bag_moments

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


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_the_outer_products_are_the_literal_moments(dtype, error, monkeypatch):
    monkeypatch.setattr(class_blocks, "_TERMS_PER_BLOCK", 8)
    rng = np.random.default_rng(0)
    # Some bags have more instances than there are probes to choose them.
    bags = check_bags([3 + rng.normal(size=(size, 5)) for size in (1, 2, 4, 30, 1, 7, 3)])
    probes, factors = bags[:3].instances, np.linspace(0.5, 1, 7)
    rows = nearest_rows(probes, bags)[1]
    basis, chosen = rng.normal(size=(5, 4)), np.array([5, 0, 3, 1, 6])
    differences = (probes - bags.instances[rows]) @ basis
    G = np.einsum("i,ija,ijb->iab", factors, differences, differences)[chosen]
    ours = OuterProducts.of(class_to_bag_moments(probes, bags, rows, factors), dtype)
    ours = ours.in_basis(basis).of_bags(chosen)

    def check(actual, expected):
        assert_allclose(actual, expected, atol=error * np.abs(expected).max())

    metric, weights = np.cov(rng.normal(size=(4, 9))) - np.eye(4), np.array([1.0, -2, 0, 0.5, -1])
    check(ours.first(2).under(metric), np.einsum("ab,iab->i", metric, G[:2]))
    for form in (ours, ours.triangles()):
        check(form.under(metric), np.einsum("ab,iab->i", metric, G))
        check(form.total(weights), np.einsum("i,iab->ab", weights, G))
        check(form.gram(), np.einsum("iab,jab->ij", G, G))


@pytest.mark.parametrize("n_bags", [0, 1, 5, 150])
def test_a_class_system_is_the_literal_one_with_a_row_for_each_label(n_bags):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(n_bags, 40))
    gram, bag_of_row = root @ root.T, np.repeat(np.arange(n_bags), rng.integers(1, 4, n_bags))
    give, moves = 10 ** rng.uniform(-3, 3, len(bag_of_row)), rng.normal(size=len(bag_of_row))
    inverse = np.linalg.inv(gram[np.ix_(bag_of_row, bag_of_row)] + np.diag(give))
    system, total = interior_point._ClassSystem(gram, bag_of_row, give), np.zeros((2 * len(give),) * 2)
    assert_allclose(system.solve(moves), inverse @ moves, atol=1e-6)
    assert_allclose(system.add_inverse_to(total, 2 * np.arange(len(give))), inverse.diagonal(), atol=1e-6)
    assert_allclose(total[::2, ::2], np.triu(inverse), atol=1e-6)


@pytest.mark.parametrize("rank", [0, 1, 3, 60])
@pytest.mark.parametrize("size", [1, 2, 60])
def test_lanczos_finds_the_lowest_eigenvalue(size, rank):
    rng = np.random.default_rng(0)
    root, scales = rng.normal(size=(size, rank)), rng.uniform(0.5, 2, size)
    scaled = -np.eye(size) - root @ root.T
    matrix = (scaled / np.outer(scales, scales)).astype(np.float32)
    lowest = cones.lowest_eigenvalue(matrix, scales.astype(np.float32))
    assert lowest == pytest.approx(np.linalg.eigvalsh(scaled)[0], rel=0.02)


def test_a_step_that_would_leave_the_cone_is_shortened():
    cone, fall = cones.Semidefinite(np.eye(2), np.ones(2)), np.diag(np.array([-1.1, 0], np.float32))
    cone.move(cones.Step(fall, 0 * fall), cones.Lengths(1.0, 1.0))
    assert_allclose(cone.root @ cone.root.T, np.diag([1 - 0.8 * 1.1, 1]), atol=1e-6)


def wide_problem():
    """Fewer bags than a metric has entries, so that the steps are in float32. Labels are noise."""
    rng = np.random.default_rng(0)
    bags = check_bags([rng.normal(size=(rng.integers(1, 5), 8)) * np.logspace(-1, 1, 8) for _ in range(30)])
    roles = np.eye(3, dtype=np.int8)[np.arange(30) % 3]
    probes = [bags[roles[:, k] == 1].instances for k in range(3)]
    rows = [nearest_rows(each, bags)[1] for each in probes]
    moments = [
        class_to_bag_moments(each, bags, own, np.ones(30)) for each, own in zip(probes, rows, strict=True)
    ]
    return moments, roles, [each - bags.instances[own] for each, own in zip(probes, rows, strict=True)]


def solved(moments, roles, max_iter=100, contested=None):
    return interior_point.solve_metrics(
        moments,
        roles,
        np.ones(len(roles)),
        10.0,
        diagonal=False,
        max_iter=max_iter,
        tol=0.01,
        contested=contested,
    )


@pytest.fixture
def types_of_steps(monkeypatch):
    types = []

    def block(moments, own, product, dtype):
        types.append(dtype)
        return class_blocks.MetricBlock(moments, own, product, dtype)

    monkeypatch.setattr(interior_point, "MetricBlock", block)
    return types


@pytest.mark.parametrize("hint", ["none", "right", "wrong"])
def test_the_bound_of_eq_7_holds_after_any_number_of_steps_in_float32(hint, types_of_steps):
    moments, roles, differences = wide_problem()
    optimum = convex.solve_metrics(differences, roles, 10.0, diagonal=False).objectives[0]
    right = solved(moments, roles).contested
    contested = {"none": None, "right": right, "wrong": ~right & (roles == 0)}[hint]
    for max_iter in (1, 3, 6, 9, 100):
        types_of_steps.clear()
        solution = solved(moments, roles, max_iter, contested)
        D = np.column_stack(
            [((each @ L) ** 2).sum(axis=(1, 2)) for each, L in zip(differences, solution.point, strict=True)]
        )
        own = D[roles == 1]
        objective = own.sum() + 10 * np.maximum(1 + own[:, None] - D, 0)[roles == 0].sum()
        assert solution.objectives[-1] == pytest.approx(objective, rel=1e-5)
        assert solution.bound <= optimum * (1 + 1e-5) <= objective * (1 + 1e-4)
    assert solution.converged
    assert set(types_of_steps) == {np.float32}


def test_float64_takes_over_where_float32_fails(types_of_steps, monkeypatch):
    under = OuterProducts.under

    def too_near(self, metric):
        return under(self, metric) * (1.5 if self.shared.dtype == np.float32 else 1)

    monkeypatch.setattr(OuterProducts, "under", too_near)
    assert solved(*wide_problem()[:2], max_iter=30).converged
    assert types_of_steps == [np.float32] * 3 + [np.float64] * 3


def test_threads_change_no_digit(monkeypatch):
    monkeypatch.setattr(interior_point, "_MANY_FEATURES", 1)
    points = []
    for threads in (1, 2):
        with own_threads(threads):
            points.append(solved(*wide_problem()[:2]).point)
    assert np.array_equal(*points)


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
    monkeypatch.setattr(m3i_stages, "_MOST_LABELS", 10)
    data, model = labelled_bags("multiclass", count=15, gap=1), M3I("paper", learn="metric", metric_C=1)
    with pytest.warns(ConvergenceWarning, match="solver='exact'"):
        model.fit(*data)
    assert model.set_params(solver="exact").fit(*data).converged_


def test_a_higher_cost_is_solved_only_while_slack_is_needed():
    def solve(C):
        return Solution(np.array(C), [1.0], converged=True, needs_slack=C < 5)

    assert [each.point for each in m3i_stages.along_grid([100, 1, 10, 3], solve)] == [10, 1, 10, 3]


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning", "ignore:Many bags are near")
@pytest.mark.parametrize(
    "kind", ["all alike", "copies", "one huge bag", "rare class", "tokens", "one outlier"]
)
def test_wide_awkward_data_converge(kind):
    rng = np.random.default_rng(0)
    bags, y = [rng.normal(size=(rng.integers(1, 5), 12)) for _ in range(40)], np.arange(40) % 3
    bags = {
        "all alike": [bags[0]] * 40,
        "copies": bags[:8] * 5,
        "one huge bag": [rng.normal(size=(2000, 12)), *bags[1:]],
        "tokens": [np.eye(12)[bag.argmax(axis=1)] for bag in bags],
        "one outlier": [1e4 * bags[0], *bags[1:]],
    }.get(kind, bags)
    y = (np.arange(40) < 2) if kind == "rare class" else y
    assert M3I("paper", metric_C=[1, 10], weight_C=1, cv=2).fit(bags, y).gap_ <= 0.01
