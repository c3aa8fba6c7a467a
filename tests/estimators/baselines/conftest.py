import numpy as np
import pytest

from superbag.core.bags import Bags


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def bags(rng):
    """Twelve bags of one to five instances with three features."""
    sizes = [1, 4, 2, 5, 3, 1, 2, 4, 3, 5, 2, 3]
    return Bags.from_sizes(rng.normal(size=(sum(sizes), 3)), sizes)


@pytest.fixture
def Y():
    """Three overlapping labels for those bags."""
    return np.arange(12)[:, None] % [2, 3, 4] == [0, 1, 3]


@pytest.fixture
def slope_of():
    """The gradient of a function of one vector, by central differences."""

    def differences(function, point):
        steps = 1e-6 * np.eye(len(point))
        return np.array([function(point + step) - function(point - step) for step in steps]) / 2e-6

    return differences
