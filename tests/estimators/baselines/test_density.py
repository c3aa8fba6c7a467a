import numpy as np
import pytest

from superbag.core.bags import Bags
from superbag.estimators.baselines import dd
from superbag.estimators.baselines.dd import DiverseDensity, Found, expand, log_odds, noisy_or_loss
from superbag.estimators.baselines.dd_svm import DDSVM, distinct_maxima
from superbag.estimators.baselines.em_dd import EMDD, selected_loss


def literal_loss(bags, y, concept):
    point, scales = np.split(concept, 2)
    hits = np.array([1 - np.prod(1 - np.exp(-((bag - point) ** 2) @ scales**2)) for bag in bags])
    return -np.log(np.where(y, hits, 1 - hits)).sum()


def planted(rng, n_bags):
    """Positive bags hold an instance near (2, 2, anything), and no other instance is near it."""
    bags, y = rng.uniform(-3, 3, size=(n_bags, 4, 3)), np.arange(n_bags) % 2
    bags[(bags[..., :2] > 0.5).all(axis=2)] *= -1
    bags[y == 1, 0, :2] = rng.normal(2, 0.1, size=(n_bags // 2, 2))
    return bags, y


def test_noisy_or_loss_and_gradient_equal_the_formula(bags, Y, rng, slope_of):
    concepts = rng.normal(scale=0.6, size=(3, 6))
    losses, gradients = noisy_or_loss(expand(bags.instances), bags, concepts, Y)
    for concept, y, loss, gradient in zip(concepts, Y.T, losses, gradients, strict=True):
        assert loss == pytest.approx(literal_loss(bags, y, concept))
        expected = slope_of(lambda point, y=y: literal_loss(bags, y, point), concept)
        np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_selected_loss_is_that_of_bags_of_one_instance(bags, Y, rng, slope_of):
    concept, rows, y = rng.normal(scale=0.6, size=6), bags.offsets[1:] - 1, Y[:, 0].copy()
    selected = bags.instances[rows, None]
    (loss,), (gradient,) = selected_loss(bags.instances, rows[None], y[None], concept[None])
    assert loss == pytest.approx(literal_loss(selected, y, concept))
    np.testing.assert_allclose(
        gradient, slope_of(lambda point: literal_loss(selected, y, point), concept), atol=1e-5
    )


def test_a_positive_bag_whose_probability_underflows_still_pulls():
    bags = Bags.from_sizes(np.array([[100], [100]], np.float32), [2])
    concept = np.array([[0, 1]], np.float32)
    (loss,), (gradient,) = noisy_or_loss(expand(bags.instances), bags, concept, np.array([[True]]))
    assert loss == pytest.approx(10_000 - np.log(2))
    np.testing.assert_allclose(gradient, [-200, 20_000], rtol=1e-4)


def test_scores_are_log_odds_near_and_far():
    distances = np.array([[np.log(2)], [np.log(2)], [5000.0]])
    np.testing.assert_allclose(
        log_odds(distances, Bags.from_sizes(distances, [2, 1])), [[np.log(3)], [-5000]]
    )


@pytest.mark.parametrize("method", [DiverseDensity, EMDD, DDSVM])
def test_a_planted_concept_is_found_in_any_unit(method, rng):
    (train, y), (test, truth) = planted(rng, 60), planted(rng, 60)
    assert method().fit(train * 1e4, y).score(test * 1e4, truth) >= 0.95


def test_a_feature_that_was_constant_in_training_is_ignored(rng):
    bags, y = planted(rng, 20)
    bags[..., 2] = 7
    model = DiverseDensity().fit(bags, y)
    np.testing.assert_array_equal(
        model.decision_function(bags + np.array([0, 0, 50])), model.decision_function(bags)
    )


def test_starts_are_positive_instances_within_the_work_budget(bags, Y, rng, monkeypatch):
    search = dd.ConceptSearch(bags, Y)
    for starts, label in zip(search.starts(100, 10, rng), Y.T, strict=True):
        assert sorted(starts[:, :3].tolist()) == sorted(search.bags[label].instances.tolist())
    monkeypatch.setattr(dd, "_WORK", 1)
    assert DiverseDensity().fit(bags, Y).best_params_ == {"n_starts": 2}


def test_prototypes_drop_near_copies_and_weak_maxima():
    concepts = np.array([[1, 1], [1.01, -1], [0, 1], [0, 1], [9, 1]])
    assert distinct_maxima(Found(concepts, np.array([1, 2, 3, 4, 10]))).tolist() == [[1, 1], [0, 1]]
