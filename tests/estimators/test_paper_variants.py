"""The "paper" variants against a literal reading of the equations."""

import numpy as np
import pytest
from estimators import literal
from numpy.testing import assert_allclose, assert_array_equal
from toy import FORMS, as_matrix, labelled_bags, random_bags

from superbag import C2B, ISD, M3I, make_method
from superbag.solvers.robust_regression import SMOOTHING

pytestmark = pytest.mark.filterwarnings("ignore:ISD did not converge")

SEVEN = ["c2b", "isd-ls", "isd", "isd-cd", "c2b-m", "c2b-sc", "m3i"]
QUERIES = random_bags(9, count=8, features=4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SEVEN)
def test_distances_thresholds_and_labels_follow_from_the_attributes(name, form):
    bags, y = labelled_bags(form, count=12, gap=1.5)
    Y = as_matrix(y)
    model = make_method(name, variant="paper", cv=2)["estimator"].fit(bags, y)
    metrics = getattr(model, "metrics_", None)
    if name == "isd-cd":
        metrics = [np.outer(w, w) for w in model.projections_]
    queries = QUERIES + bags
    expected = literal.class_distances(bags, Y, queries, model.significance_, metrics)
    thresholds = literal.thresholds(expected[len(QUERIES) :], Y)
    assert_allclose(model.class_distances(queries), expected, rtol=1e-5, atol=1e-9)
    assert_allclose(model.thresholds_, thresholds, rtol=1e-5)
    labels = expected < thresholds if form == "multilabel" else np.unique(y)[expected.argmin(axis=1)]
    assert_array_equal(model.predict(queries), labels)


@pytest.mark.parametrize("name", ["isd-cd", "m3i"])
def test_repeated_tokens_count_as_often_as_they_occur(name):
    rng = np.random.default_rng(0)
    tokens, y = rng.normal(size=(6, 4)), np.arange(24) % 3
    bags = [tokens[rng.integers(6, size=rng.integers(1, 5))] for _ in y]
    model = make_method(name, variant="paper", cv=2)["estimator"].fit(bags, y)
    metrics = model.metrics_ if name == "m3i" else [np.outer(w, w) for w in model.projections_]
    for queries in (bags, QUERIES):
        expected = literal.class_distances(bags, as_matrix(y), queries, model.significance_, metrics)
        assert_allclose(model.class_distances(queries), expected, rtol=1e-5, atol=1e-9)


def test_isd_runs_until_it_converges():
    bags, Y = labelled_bags("multilabel", count=30, gap=1.5)
    model = ISD("paper", p=1, gamma=0.1, tol=1e-5).fit(bags, Y)
    assert model.n_iter_ > 100
    assert model.converged_
    assert not model.set_params(max_iter=100).fit(bags, Y).converged_


@pytest.mark.parametrize("form", FORMS)
def test_c2b_learns_nothing(form):
    bags, y = labelled_bags(form, count=12)
    expected = literal.class_distances(bags, as_matrix(y), QUERIES)
    assert_allclose(C2B("paper").fit(bags, y).class_distances(QUERIES), expected)


def test_the_papers_sum_favours_the_smallest_class_and_the_calibrated_variant_does_not():
    bags, y = labelled_bags("binary", count=80, gap=2.5)
    chosen = [i for i in range(80) if y[i] == "ant" or i < 10]
    train, (test, truth) = ([bags[i] for i in chosen], y[chosen]), labelled_bags("binary", seed=1, gap=2.5)
    assert set(C2B("paper").fit(*train).predict(test)) == {"bee"}
    assert C2B().fit(*train).score(test, truth) > 0.9


@pytest.mark.parametrize("features", [3, 9], ids=["primal", "dual"])
@pytest.mark.parametrize(("p", "gamma"), [(2, 1.0), (1, 0.3), (0.01, 0.1)])
def test_isd_is_algorithm_1(p, gamma, features):
    bags, Y = labelled_bags("multilabel", count=15, features=features, gap=1.5)
    model = ISD("paper", p=p, gamma=gamma, max_iter=3, tol=1e-300).fit(bags, Y)
    trace = 0
    for k, own in enumerate(Y.T.astype(bool)):
        w, s, objectives = literal.algorithm_1([bags[i] for i in np.flatnonzero(own)], gamma, p, 3, SMOOTHING)
        members = np.repeat(own, [len(bag) for bag in bags])
        assert_allclose(model.projections_[k], w, atol=1e-6)
        assert_allclose(model.significance_[members, k], np.concatenate(s), atol=1e-5)
        assert not model.significance_[~members, k].any()
        trace += np.array(objectives)
    assert_allclose(model.objective_trace_, trace, rtol=1e-6)


@pytest.mark.parametrize("ties", ["spread", "sparse"])
def test_isd_on_all_bags_is_algorithm_1_with_their_labels_as_targets(ties):
    bags, Y = labelled_bags("multilabel", count=15, gap=1.5)
    model = ISD("paper", p=1, gamma=0.3, max_iter=3, tol=1e-300, regress_on="all", ties=ties).fit(bags, Y)
    step = literal.simplex_step if ties == "spread" else literal.sparse_simplex_step
    for k, labels in enumerate(Y.T):
        w, s, _ = literal.algorithm_1(bags, 0.3, 1, 3, SMOOTHING, labels, step)
        assert_allclose(model.projections_[k], w, atol=1e-6)
        in_class = np.repeat(labels, [len(bag) for bag in bags])
        assert_allclose(model.significance_[:, k], np.concatenate(s) * in_class, atol=1e-5)


def test_normalised_isd_divides_each_sum_by_its_bags():
    bags, Y = labelled_bags("multilabel", count=14, gap=1.5)
    summed, averaged = (
        ISD(v, gamma=1).fit(bags, Y).class_distances(QUERIES) for v in ("paper", "normalised")
    )
    assert_allclose(averaged, summed / Y.sum(axis=0))


def test_a_mean_changes_eq_10_but_a_learned_metric_takes_it_up():
    bags, y = labelled_bags("multiclass", count=14, gap=1)
    Y = as_matrix(y)
    model = M3I("normalised", learn="weights", weight_C=1).fit(bags, y)
    means = [np.eye(4) / len(literal.super_bag(bags, Y, k)) for k in range(3)]
    assert_allclose(
        model.objective_trace_[-1], literal.weight_objective(bags, Y, model.significance_, means, 1)
    )
    summed, averaged = (M3I(v, metric_C=1, weight_C=1).fit(bags, y) for v in ("paper", "normalised"))
    assert_allclose(averaged.class_distances(QUERIES), summed.class_distances(QUERIES), rtol=1e-2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("variant", ["paper", "calibrated"])
@pytest.mark.parametrize("p", [0.01, 0.5, 2])
def test_theorem_1_the_objective_never_rises(p, variant, seed):
    bags, y = labelled_bags("multilabel", seed, count=40, gap=1)
    trace = ISD(variant, p=p, gamma=0.1, width=1, cv=2, tol=1e-5, max_iter=1000).fit(bags, y).objective_trace_
    assert (np.diff(trace) <= 1e-10 * trace[0]).all()
    assert trace[-1] < trace[0]


def test_c2b_m_and_c2b_sc_each_learn_one_half_of_m3i():
    bags, y = labelled_bags("multiclass", count=12, gap=1)
    metric, weights, both = (
        M3I("paper", learn=learn, metric_C=1, weight_C=1).fit(bags, y)
        for learn in ("metric", "weights", "both")
    )
    assert set(np.unique(metric.significance_)) == {0, 1}
    assert_array_equal(weights.metrics_, [np.eye(4)] * 3)
    assert_allclose(both.metrics_, metric.metrics_)
    assert np.linalg.eigvalsh(both.metrics_).min() > -1e-12
    assert np.count_nonzero(both.metrics_) == both.metrics_.size
