"""The one pass and the solvers, each beside its formula written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from toy import random_bags

from superbag import load_model, make_method, save_model
from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.groups import Groups
from superbag.core.resources import own_threads
from superbag.core.validation import check_bags
from superbag.distances import fused_kernel
from superbag.distances.table import Quantiser
from superbag.estimators.codebook import centres as centres_module
from superbag.estimators.codebook.centres import Centres, sampled_rows
from superbag.estimators.kernel.scalings import principal_axes
from superbag.solvers.clustering import ward_nodes
from superbag.solvers.fold_ridge import fold_ridge, screened_ridge
from superbag.solvers.ridge import Rows, kernel_ridge, squared_error


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 5, 64, 100, 256])
def test_both_ways_of_the_quantiser_match_a_loop(count, dtype, is_fused, monkeypatch):
    monkeypatch.setattr(fused_kernel, "MAX_NUMBERED", fused_kernel.MAX_NUMBERED if is_fused else 0)
    bags = check_bags([bag.astype(dtype) for bag in random_bags(count, 9, 7, 40)])
    centres = np.random.default_rng(0).normal(size=(count, 7)).astype(dtype)
    table, nearest = Quantiser(centres)(bags)
    distances = cdist(bags.instances, centres, "sqeuclidean")
    assert_allclose(table, [own.min(axis=0) for own in bags.split(distances)], atol=1e-4)
    # A near tie may go either way.
    assert_allclose(distances[np.arange(len(nearest)), nearest], distances.min(axis=1), rtol=1e-4)


@pytest.mark.parametrize("scale", ["auto", "minmax", "l2", "none"])
@pytest.mark.parametrize("n_features", [1, 5, 80])
def test_the_pass_matches_a_loop_though_bags_straddle_its_pieces(n_features, scale, monkeypatch):
    monkeypatch.setattr(centres_module, "_ROWS_PER_PIECE", 150)
    monkeypatch.setattr(centres_module, "_VALUES_IN_CACHE", 1)
    sizes = [1, 400, 3, 150, 1, 1, 70]
    bags = Bags.from_sizes(np.random.default_rng(0).normal(3, 2, (sum(sizes), n_features)), sizes)
    centres = Centres.fit(bags, np.random.default_rng(0), scale)
    with own_threads(2):
        summary = centres.summarise(bags)
    for number, bag in enumerate(bags):
        scaled = centres.scaling(bag)
        distances = cdist(scaled if centres.axes is None else scaled @ centres.axes, centres.points) ** 2
        counts = np.bincount(distances.argmin(axis=1), minlength=len(centres.points))
        moments = scaled.sum(axis=0), (scaled**2).sum(axis=0), scaled.min(axis=0), scaled.max(axis=0)
        for found, expected in zip(summary, (counts, distances.min(axis=0), *moments), strict=True):
            assert_allclose(found[number], expected, atol=1e-8)


def test_a_strong_direction_does_not_drown_the_lesser_principal_axes():
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(200, 20)))[0].T
    spreads = np.append(1000, np.full(19, 5))
    points = (rng.normal(size=(500, 20)) * spreads) @ directions + rng.normal(size=(500, 200))
    exact = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:20]
    assert_allclose(np.linalg.norm(exact @ principal_axes(points, 20), axis=1), 1, atol=1e-3)


def test_centres_refuse_bags_of_another_width():
    centres = Centres.fit(check_bags(random_bags(0, 9, 4, 20)), np.random.default_rng(0))
    with pytest.raises(InputError, match="4 features cannot meet bags of 5"):
        centres.nearest(np.zeros((3, 5)))


def test_a_model_file_whose_centres_have_another_width_is_refused(tmp_path):
    model = make_method("codebook").fit(random_bags(0, 10, 4, 20), np.arange(10) % 2)
    vars(model[-1].centres_)["points"] = np.zeros((5, 9))
    save_model(model, tmp_path / "model")
    with pytest.raises(InputError, match="'centres' do not fit together"):
        load_model(tmp_path / "model")


def test_a_huge_bag_does_not_take_over_the_sample():
    bags = Bags.from_sizes(np.zeros((1_020_000, 1)), [1_000_000] + [1000] * 20)
    assert np.mean(bags.owners[sampled_rows(bags, np.random.default_rng(0))] == 0) < 0.2


def test_the_tree_joins_neighbours_first_and_has_no_root():
    nodes = ward_nodes(np.array([[0.0], [10], [1], [12]]))
    assert nodes.astype(int).tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]


def regression_problem(n_features):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, n_features))
    targets = features[:, :2] + 1 + 0.3 * rng.normal(size=(60, 2))
    return features, targets, rng.uniform(0.5, 2, 60), np.arange(60) % 4


def test_ridge_by_folds_matches_refits():
    features, targets, weights, folds = regression_problem(5)
    found = fold_ridge(features, targets, [0.3, 1e6], weights, folds, squared_error)
    literal = Ridge(0.3 * np.average((features**2).sum(axis=1), weights=weights))
    for held in (folds == fold for fold in range(4)):
        literal.fit(features[~held], targets[~held], weights[~held])
        assert_allclose(found.held_out[held], literal.predict(features[held]))
    literal.fit(features, targets, weights)
    assert_allclose(features @ found.coefficients + found.intercepts, literal.predict(features))


def test_screened_ridge_matches_refits_that_screen_anew():
    features, targets, weights, folds = regression_problem(300)
    found = screened_ridge(features, targets[:, :1], [2.0], weights, folds, squared_error)

    def literal(kept):
        X, y, w = features[kept], targets[kept, 0], weights[kept]
        covariances = abs(np.array([np.cov(column, y, aweights=w)[0, 1] for column in X.T]))
        relevance = (
            np.where(covariances >= np.sort(covariances)[-64], covariances / covariances.max(), 0) ** 4
        )
        unit = np.trace(np.cov((X * relevance).T, aweights=w, bias=True))
        return Ridge(2.0 * unit).fit(X * relevance, y, w).predict(features * relevance)

    for held in (folds == fold for fold in range(4)):
        assert_allclose(found.held_out[held, 0], literal(~held)[held])
    assert_allclose((features @ found.coefficients + found.intercepts)[:, 0], literal(folds >= 0))


def test_one_alpha_gives_by_cholesky_what_several_give_by_eigenvectors():
    features, targets, weights, _ = regression_problem(80)
    rows, gram = Rows(weights, Groups.named(np.arange(60) // 3 % 15)), features @ features.T
    one, two = (kernel_ridge(gram, targets, alphas, rows, squared_error) for alphas in ([0.1], [0.1, 0.1]))
    for found, expected in zip(one, two, strict=True):
        assert_allclose(found, expected, atol=1e-8)
