import numpy as np
import pytest
from scipy.spatial.distance import cdist

from superbag.estimators.baselines import b2c_m
from superbag.estimators.baselines.b2c import B2C, ClassPools
from superbag.estimators.baselines.b2c_m import B2CM


def residuals(bag, pool):
    return bag - pool[cdist(bag, pool).argmin(axis=1)]


def mean_square(rows):
    return (rows**2).sum(axis=1).mean()


def test_b2c_is_the_mean_distance_to_each_class_pool(bags, Y, rng):
    queries = rng.normal(size=(5, 3, 3))
    expected = [[-mean_square(residuals(query, bags[y].instances)) for y in Y.T] for query in queries]
    np.testing.assert_allclose(B2C().fit(bags, Y).decision_function(queries), expected)


def test_a_training_bag_is_left_out_of_its_own_neighbours(bags, Y):
    Y = np.column_stack([Y, np.arange(12) == 0])
    found = ClassPools.of(bags, Y).neighbours(bags, own=np.arange(12))
    allowed = Y[bags.owners].T[:, None] & (bags.owners[:, None] != bags.owners)
    distances = np.where(allowed, cdist(bags.instances, bags.instances), np.inf)
    np.testing.assert_array_equal(found, np.where(allowed.any(axis=2), distances.argmin(axis=2), -1))


def test_a_bag_gets_the_labels_that_are_about_as_near_as_its_nearest():
    bags = [[[0]], [[1]], [[10]], [[11]], [[20]], [[21]]]
    model = B2C().fit(bags, [[1, 0], [1, 0], [1, 1], [1, 1], [0, 1], [0, 1]])
    assert model.best_params_ == {"reach": 1.01}
    assert model.predict([[[12]], [[2]], [[50]]]).tolist() == [[1, 1], [1, 0], [0, 1]]


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_b2c_m_measures_euclidean_neighbours_by_each_class_metric(bags, Y, rng, metric):
    model, query = B2CM(metric=metric, C=10).fit(bags, Y), rng.normal(size=(4, 3))
    transforms = [each if metric == "full" else np.diag(each) for each in model.transforms_]
    expected = [
        -mean_square(residuals(query, bags[y].instances) @ L) for y, L in zip(Y.T, transforms, strict=True)
    ]
    np.testing.assert_allclose(model.decision_function([query]), [expected])


def test_b2c_m_learns_to_ignore_noise_that_misleads_b2c(rng):
    y = np.arange(160) % 2
    bags = rng.normal(size=(160, 2, 9)) * [0.05, *[1] * 8]
    bags[..., 0] += 0.5 * y[:, None]
    plain, learned = (model.fit(bags[:60], y[:60]).score(bags[60:], y[60:]) for model in (B2C(), B2CM()))
    assert plain < 0.8 < 0.95 < learned


def test_equally_near_neighbours_are_chosen_alike_in_any_batch(rng):
    tokens = np.eye(12) * 0.1 + 1 / 3
    bags = [tokens[rng.choice(12, 2, replace=False)] for _ in range(30)]
    model = B2CM(metric="full", C=10).fit(bags[:9], np.arange(9) % 3)
    one_by_one = np.vstack([model.decision_function([bag]) for bag in bags])
    np.testing.assert_allclose(one_by_one, model.decision_function(bags), atol=1e-9)


def test_an_unaffordable_full_metric_is_not_tried(bags, Y, monkeypatch):
    monkeypatch.setattr(b2c_m, "_MOST_FULL_WORK", 1)
    assert B2CM().fit(bags, Y).transforms_.shape == (3, 3)


@pytest.mark.parametrize("model", [B2C(), B2CM(metric="diagonal", C=1)], ids=["b2c", "b2c-m"])
def test_classes_that_hold_the_same_tokens_are_ranked_by_how_often_they_do(model):
    # Each class has both tokens, so every distance is 0.
    tokens = np.eye(2)[[0, 0, 0, 1, 1, 1, 1, 0], None]
    y = list("aaaabbbb")
    assert model.fit(tokens, y).predict(np.eye(2)[:, None]).tolist() == ["a", "b"]
    Y = np.eye(2, dtype=int)[[0] * 4 + [1] * 4]
    assert np.diff(model.fit(tokens, Y).decision_function(np.eye(2)[:, None])).ravel().prod() < 0
