import numpy as np
import pytest
from scipy.spatial.distance import cdist

from superbag.baselines import b2c_m
from superbag.baselines.b2c import B2C
from superbag.baselines.b2c_m import B2CM


def residuals(bag, pool):
    return bag - pool[cdist(bag, pool).argmin(axis=1)]


def mean_square(rows):
    return (rows**2).sum(axis=1).mean()


def test_b2c_is_the_mean_distance_to_each_class_pool(bags, Y, rng):
    queries = rng.normal(size=(5, 3, 3))
    expected = [[-mean_square(residuals(query, bags[y].instances)) for y in Y.T] for query in queries]
    np.testing.assert_allclose(B2C().fit(bags, Y).decision_function(queries), expected)


def test_thresholds_leave_a_bags_own_instances_out(bags, Y):
    def held_out(index, y):
        return mean_square(residuals(bags[index], bags[y & (np.arange(12) != index)].instances))

    expected = [np.mean([held_out(index, y) for index in np.flatnonzero(y)]) for y in Y.T]
    with_a_lone_bag = np.column_stack([Y, np.arange(12) == 0])
    np.testing.assert_allclose(B2C().fit(bags, with_a_lone_bag).thresholds_, [*expected, 0])


def test_a_bag_gets_the_labels_within_their_thresholds_or_else_the_nearest():
    model = B2C().fit([[[0]], [[2]], [[3]], [[5]]], [[1, 0], [1, 0], [0, 1], [0, 1]])
    assert model.predict([[[2.4]], [[0.5]], [[50]]]).tolist() == [[1, 1], [1, 0], [0, 1]]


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
