"""A bag's value as a rising function of its best instance's nearness to one learned point.

An instance's energy is e(x) = sum_k (l_k x_k - q_k x_k²) + a with q >= 0: a negative weighted squared
distance from a point, which may lie infinitely far away. A bag's energy u is a soft maximum of its
instances', and its value is u + k sqrt(1 + u²) + b. The bend k lies between -1 and 1, so this rises with u.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from superbag.core.bags import Array, Bags

TEMPERATURES = (1.0, 0.3, 0.1)  # of the soft maximum. A warm start lets every instance pull.
_STEPS = 60  # at each temperature
_MOST_BEND = 0.95
_KNEE = 0.02  # the penalty on a coefficient is quadratic below this, and linear above
_LEAST_ERROR = 0.01  # a mean squared error; without it, fitting the bags exactly would gain without bound


class Concept(NamedTuple):
    """l, q, a, k and b."""

    linear: Array
    quadratic: Array
    offset: float
    bend: float
    intercept: float

    @classmethod
    def of(cls, point: Array) -> Concept:
        linear, quadratic = np.split(point[:-3], 2)
        offset, bend, intercept = point[-3:].tolist()
        return cls(linear, quadratic, offset, bend, intercept)

    def energies(self, instances: Array, squares: Array | None = None) -> Array:
        squares = instances**2 if squares is None else squares
        return instances @ self.linear - squares @ self.quadratic + self.offset

    def value_at(self, energy: Array) -> Array:
        return energy + self.bend * np.hypot(1, energy) + self.intercept

    def __call__(self, bags: Bags) -> Array:
        return self.value_at(_soft_maximum(bags, self.energies(bags.instances), TEMPERATURES[-1])[0])


def _soft_maximum(bags: Bags, energies: Array, temperature: float) -> tuple[Array, Array]:
    """Each bag's mean energy under softmax weights, and its derivative by each instance's energy."""
    starts, owners = bags.offsets[:-1], bags.owners
    shares = np.exp((energies - np.maximum.reduceat(energies, starts)[owners]) / temperature)
    shares /= np.add.reduceat(shares, starts)[owners]
    pooled = np.add.reduceat(shares * energies, starts)
    return pooled, shares * (1 + (energies - pooled[owners]) / temperature)


class ConceptProblem:
    """n log(mean squared error) / 2, plus ``penalty`` sqrt(n) times a smoothed L1 norm of l and q.

    The logarithm lets the penalty fade where the fit is good, as in the square-root lasso.
    """

    def __init__(self, bags: Bags, target: Array, weights: Array, penalty: float) -> None:
        self.bags, self.squares, self.target = bags, bags.instances**2, target
        self.shares, self.count = weights / weights.sum(), float(weights.sum())
        self.penalty = penalty * np.sqrt(self.count)

    def objective(self, point: Array, temperature: float) -> tuple[float, Array]:
        """Its value, and its gradient."""
        concept, bags = Concept.of(point), self.bags
        energy, slopes = _soft_maximum(bags, concept.energies(bags.instances, self.squares), temperature)
        residuals, root = concept.value_at(energy) - self.target, np.hypot(1, energy)
        error = self.shares @ residuals**2 + _LEAST_ERROR
        by_value = self.count / error * self.shares * residuals
        by_energy = by_value * (1 + concept.bend * energy / root)
        by_instance = by_energy[bags.owners] * slopes
        sizes = np.hypot(point[:-3], _KNEE)
        by_coefficients = np.concatenate([by_instance @ bags.instances, -(by_instance @ self.squares)])
        by_coefficients += self.penalty * point[:-3] / sizes
        value = self.count * np.log(error) / 2 + self.penalty * sizes.sum()
        return value, np.append(by_coefficients, [by_energy.sum(), by_value @ root, by_value.sum()])

    def improve(self, point: Array, temperature: float) -> tuple[Array, float]:
        """A bounded number of L-BFGS steps."""
        free, d = (None, None), self.bags.n_features
        bounds = [*[free] * d, *[(0, None)] * d, free, (-_MOST_BEND, _MOST_BEND), free]
        found = minimize(
            self.objective,
            point,
            (temperature,),
            "L-BFGS-B",
            jac=True,
            bounds=bounds,
            options={"maxiter": _STEPS},
        )
        return found.x, float(found.fun)
