import numpy as np
import pytest
from scipy.special import expit

from superbag import M3I, make_method
from superbag.core.bags import Bags
from superbag.estimators.class_to_bag.class_distance import ClassDistance, mean_distance
from superbag.estimators.class_to_bag.decision import LogisticRule
from superbag.metrics import average_precision


def ring(seed):
    """Three distances; the first label holds where the second distance is near its mean."""
    distances = np.random.default_rng(seed).normal(10, 1, (600, 3))
    return distances, np.column_stack([abs(distances[:, 1] - 10) < 0.7, distances[:, 1:] < 10])


@pytest.mark.parametrize("curved", [False, True])
def test_only_the_curved_rule_learns_a_curve(curved):
    rule, (distances, Y) = LogisticRule.fit(*ring(0), True, curved=curved), ring(1)
    bent, *straight = ((rule(distances) > 0) == Y).mean(axis=0)
    assert min(straight) > 0.95
    assert bent > 0.9 if curved else bent < 0.6


@pytest.mark.parametrize("curved", [False, True])
def test_probabilities_average_to_the_label_frequencies(curved):
    distances, Y = ring(0)
    probabilities = expit(LogisticRule.fit(distances, Y, True, curved=curved)(distances))
    assert probabilities.mean(axis=0) == pytest.approx(Y.mean(axis=0), abs=0.01)


@pytest.mark.parametrize("learn", ["weights", "metric"])
def test_mean_distance_leaves_out_a_model_that_lacks_the_class(learn):
    rng = np.random.default_rng(0)
    instances, bags = rng.normal(size=(6, 2)), Bags.from_sizes(rng.normal(size=(5, 2)), [2, 3])
    weights, baselines = rng.random((3, 6, 2)), rng.normal(size=(3, 2))
    weights[0, :, 1] = 0
    L = rng.normal(size=(3, 2, 2, 2)) if learn == "metric" else np.tile(np.eye(2), (3, 2, 1, 1))
    models = [
        ClassDistance(instances, weights[m], L[m] if learn == "metric" else None, baseline=baselines[m])
        for m in range(3)
    ]

    def literal(m, k, bag):
        nearest = [min(np.sum(((s - x) @ L[m, k]) ** 2) for x in bag) for s in instances]
        return weights[m, :, k] @ nearest - baselines[m, k]

    expected = [[np.mean([literal(m, k, bag) for m in range(k, 3)]) for k in range(2)] for bag in bags]
    assert mean_distance(models, bags) == pytest.approx(np.array(expected))


def tokens(n_bags, seed):
    """Two of forty ever rarer labels a bag. Each shows as its token half the time, among random tokens."""
    rng, frequency = np.random.default_rng(seed), 1 / np.arange(1, 41)
    labels = [rng.choice(40, 2, replace=False, p=frequency / frequency.sum()) for _ in range(n_bags)]
    shown = [np.where(rng.random(2) < 0.5, pair % 30, rng.integers(30, size=2)) for pair in labels]
    bags = [np.eye(30)[[*pair, *rng.integers(30, size=3)]] for pair in shown]
    return bags, np.array([np.isin(range(40), pair) for pair in labels])


def test_a_learned_metric_beats_the_prior_on_many_rare_labels():
    bags, Y = tokens(300, 9)
    learned, prior = (
        average_precision(Y, model.fit(*tokens(200, 2)).decision_function(bags))
        for model in (M3I(learn="metric", metric_C=1, width=np.inf), make_method("prior"))
    )
    assert learned > prior + 0.02
