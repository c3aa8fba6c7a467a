"""The regressors' parts, beside slow and literal versions of their formulas."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.stats import spearmanr
from sklearn import metrics as reference
from sklearn.linear_model import Ridge
from toy import measured_bags, random_bags

from superbag import make_method, metrics
from superbag.core.groups import Groups
from superbag.core.validation import check_bags
from superbag.estimators.regression.auto import TanimotoKernel, fingerprint_columns
from superbag.estimators.regression.base import Residuals
from superbag.estimators.regression.stacking import stacking_weights
from superbag.metrics.base import Predictions
from superbag.solvers.primary_instance import Concept, ConceptProblem
from superbag.solvers.ridge import held_out_with_columns
from superbag.tasks.regression import Regression


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_metrics_are_scikit_learns_and_pass_over_gaps(rng):
    y, predicted = rng.integers(5, size=(2, 30, 2)).astype(float)
    y[:4, 1] = np.nan
    pairs = [(y[:, 0], predicted[:, 0]), (y[4:, 1], predicted[4:, 1])]
    literal = {
        metrics.rmse: reference.root_mean_squared_error,
        metrics.mae: reference.mean_absolute_error,
        metrics.r2: reference.r2_score,
        metrics.spearman: lambda *pair: spearmanr(*pair).statistic,
    }
    for ours, theirs in literal.items():
        assert ours(y, predicted) == pytest.approx(np.mean([theirs(*pair) for pair in pairs]))
    assert metrics.spearman([1, 2, 3], [5, 5, 5]) == 0


def test_a_draw_of_counts_scores_as_the_repeated_bags_do(rng):
    y, predicted = rng.normal(size=(2, 12, 1))
    counts = rng.integers(4, size=(1, 12))
    task, intervals = Regression(("y",)), np.stack([predicted - 1, predicted + 1], axis=-1)
    drawn = task.score(y, Predictions(predicted, intervals=intervals), task.metrics, counts)
    repeated = y.repeat(counts[0]), predicted.repeat(counts[0])
    for name in ("r2", "rmse", "mae", "spearman"):
        assert drawn[name] == pytest.approx(getattr(metrics, name)(*repeated))
    assert drawn["interval_coverage"] == pytest.approx(np.mean(abs(np.subtract(*repeated)) <= 1))


@pytest.mark.parametrize("count", [9, 10, 19, 50])
def test_single_bags_get_the_usual_conformal_quantile(count, rng):
    errors = rng.normal(size=count)
    expected = np.sort(abs(errors))[-(-9 * (count + 1) // 10) - 1]  # the ceil(0.9 (n + 1))-th smallest
    assert Residuals.of(errors, Groups.singletons(count)).half_width(0.9) == expected


def test_a_large_group_counts_as_one():
    errors, names = np.append(np.zeros(1000), np.arange(1, 19)), np.append(np.zeros(1000), np.arange(1, 19))
    assert Residuals.of(errors, Groups.named(names)).half_width(0.9) == 17


def test_a_concept_is_its_formula_and_its_gradient_is_right(rng):
    bags, point = check_bags(random_bags(0)), np.append(rng.random(7), [0.4, -0.2])
    concept, expected = Concept.of(point), []
    for bag in bags:
        energies = np.array([concept.linear @ x - concept.quadratic @ x**2 + concept.offset for x in bag])
        pooled = np.average(energies, weights=np.exp(energies / 0.1))
        expected.append(pooled + 0.4 * np.sqrt(1 + pooled**2) - 0.2)
    np.testing.assert_allclose(concept(bags), expected)
    problem = ConceptProblem(bags, rng.normal(size=len(bags)), rng.random(len(bags)), penalty=1)
    value, gradient = (lambda p: problem.objective(p, 0.3)[0]), (lambda p: problem.objective(p, 0.3)[1])
    assert check_grad(value, gradient, point) < 1e-4


def test_tanimotos_kernel_is_the_sum_of_minima_over_that_of_maxima(rng):
    counts = np.vstack([rng.poisson(0.5, (5, 20)), np.zeros(20)])
    kernel = TanimotoKernel(np.arange(20))
    vectors = kernel.vectors(check_bags(counts[:, None]))
    roots = np.sqrt(counts)
    expected = [[np.minimum(a, b).sum() / np.maximum(a, b).sum() for b in roots] for a in roots[:5]]
    np.testing.assert_allclose(kernel(vectors, vectors)[:5], expected, atol=1e-6)
    assert kernel(vectors, vectors)[5, 5] == 1


def fingerprinted(rng, count):
    counts = rng.poisson(0.3, (count, 1, 70))
    bags = np.concatenate([counts.repeat(2, axis=1), rng.normal(size=(count, 2, 2))], axis=2)
    return check_bags(bags), (counts[:, 0, :20] > 0).sum(axis=1)


def test_only_counts_that_a_bags_instances_share_are_a_fingerprint(rng):
    assert fingerprint_columns(fingerprinted(rng, 20)[0]).tolist() == list(range(70))
    assert len(fingerprint_columns(check_bags(rng.poisson(0.3, (20, 2, 70))))) == 0


def test_stacking_follows_the_good_learner_and_distrusts_chance(rng):
    target, noise = rng.normal(size=200), rng.normal(size=(200, 20))
    weights = stacking_weights(np.column_stack([target + 0.1 * noise[:, 0], noise]), target, np.ones(200))
    assert weights[0] == pytest.approx(1, abs=0.03)
    assert weights[1:].max() < 0.03
    on_noise = [stacking_weights(rng.normal(size=(40, 5)), target[:40], np.ones(40)).sum() for _ in range(20)]
    assert np.median(on_noise) < 0.05


def test_auto_finds_a_point_that_lowers_the_target_among_idle_features(rng):
    bags = rng.normal(size=(220, 5, 10))
    y = np.linalg.norm(bags[:, :, :3] - 0.5, axis=2).min(axis=1)
    model = make_method("auto", task="regression", scale="standard").fit(bags[:120], y[:120])
    assert model.score(bags[120:], y[120:]) > 0.9


@pytest.mark.filterwarnings("ignore:Measuring bags against")
def test_many_bags_are_streamed_and_keep_their_fingerprint(rng, monkeypatch):
    for module in ("kernel.kernel_search", "kernel.thinning"):
        monkeypatch.setattr(f"superbag.estimators.{module}.MOST_DUAL_BAGS", 100)
    monkeypatch.setattr("superbag.estimators.kernel.kernel_search._JUDGED_BAGS", 150)
    bags, y = fingerprinted(rng, 600)
    model = make_method("auto", task="regression", scale="standard").fit(bags[:400], y[:400])
    low, high = model.predict_interval(bags[400:]).T
    assert model[-1].best_params_["fingerprint"]["weight"] > 0.5
    assert model.score(bags[400:], y[400:]) > 0.7
    assert 0.8 < np.mean((low <= y[400:]) & (y[400:] <= high)) < 0.97


def test_large_bags_are_fitted_on_their_likeliest_instances(monkeypatch):
    monkeypatch.setattr("superbag.estimators.regression.auto._MOST_VALUES", 1000)
    monkeypatch.setattr("superbag.estimators.kernel.thinning._WORK", 1e6)
    bags, y = measured_bags(count=80)
    bags = [np.vstack([bag, np.linspace([-3, -1], [-2, 1], 60)]) for bag in bags]
    model = make_method("auto", task="regression", scale="standard").fit(bags[:50], y[:50])
    assert model.score(bags[50:], y[50:]) > 0.9


def test_folds_that_take_their_columns_along_equal_literal_refits(rng):
    features, targets, weights = rng.random((12, 24)), rng.normal(size=(12, 1)), rng.random(12) + 0.5
    owners, folds = np.arange(24) // 2, np.arange(12) % 3
    held_out = held_out_with_columns(features.copy(), owners, targets, weights, folds, 0.3)
    for held in (folds == fold for fold in range(3)):
        rest = features[np.ix_(~held, ~held[owners])]
        unit = np.cov(rest.T, aweights=weights[~held], bias=True).trace()
        literal = Ridge(alpha=0.3 * unit).fit(rest, targets[~held, 0], weights[~held])
        np.testing.assert_allclose(held_out[held, 0], literal.predict(features[np.ix_(held, ~held[owners])]))


def test_intervals_hold_where_a_bag_is_near_to_its_own_instances_alone(rng):
    """As in many dimensions."""
    bags, y = rng.normal(size=(260, 30, 128)), rng.random(260) / 2
    bags[:, :, :8] += 2 * (rng.random((260, 30, 1)) < y[:, None, None])
    model = make_method("kernel-c2b", task="regression", scale="standard", width=0.25).fit(bags[:60], y[:60])
    low, high = model.predict_interval(bags[60:]).T
    assert np.mean((low <= y[60:]) & (y[60:] <= high)) > 0.83
