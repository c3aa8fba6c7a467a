import numpy as np
import pytest
from scipy.special import expit

from superbag.methods.decision import LogisticRule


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
