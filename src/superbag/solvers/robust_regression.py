"""ISD's Algorithm 1: a projection and significance coefficients for one class, by robust regression."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled

SMOOTHING = 1e-8  # residuals reach exactly 0, where |r|^(p - 2) is infinite
# The dual form has a column more for each other bag, so it pays only where features far outnumber those.
_FEATURES_PER_BAG_FOR_DUAL = 4

# (projected instances, offsets) -> coefficients
SimplexSolver = Callable[[Array, Array], Array]


class Regression(NamedTuple):
    projection: Array  # w_k
    significance: Array  # s_ik, bag after bag
    objectives: list[float]


@compiled()
def simplex_weights(projected: Array, offsets: Array) -> Array:
    """ISD Eq. 8 in closed form: for each bag, the s on the simplex that brings s'z nearest the target 1.

    If the target lies outside the bag's z, the extreme instance takes all the weight. Inside, many s are
    optimal: we move from uniform weights toward the extreme instance until s'z is 1. Instances that tie
    for the extreme share alike.
    """
    weights = np.empty(len(projected))
    for bag in range(len(offsets) - 1):
        z, s = projected[offsets[bag] : offsets[bag + 1]], weights[offsets[bag] : offsets[bag + 1]]
        mean, slack = z.mean(), 1e-12 * max(z.max(), -z.min())
        extreme = z.max() if mean < 1 else z.min()
        share = min(1.0, (1 - mean) / (extreme - mean)) if abs(extreme - mean) > slack else 0.0
        ties = 0
        for value in z:
            ties += abs(value - extreme) <= slack
        for j in range(len(z)):
            s[j] = (1 - share) / len(z) + (share / ties if abs(z[j] - extreme) <= slack else 0.0)
    return weights


@compiled()
def sparse_simplex_weights(projected: Array, offsets: Array) -> Array:
    """ISD Eq. 8's sparsest optimum: the nearest instance on each side of the target 1, or on its one side.

    Instances that tie share alike.
    """
    weights = np.empty(len(projected))
    for bag in range(len(offsets) - 1):
        z, s = projected[offsets[bag] : offsets[bag + 1]], weights[offsets[bag] : offsets[bag + 1]]
        below, above, slack = z.min(), z.max(), 1e-12 * max(z.max(), -z.min())
        for value in z:
            below = max(below, value) if value <= 1 else below
            above = min(above, value) if value >= 1 else above
        upper_share = min(max((1 - below) / (above - below), 0.0), 1.0) if above - below > slack else 0.5
        n_below = n_above = 0
        for value in z:
            n_below += abs(value - below) <= slack
            n_above += abs(value - above) <= slack
        for j in range(len(z)):
            s[j] = (1 - upper_share) / n_below if abs(z[j] - below) <= slack else 0.0
            s[j] += upper_share / n_above if abs(z[j] - above) <= slack else 0.0
    return weights


@compiled(fastmath=True)
def _pool(instances: Array, offsets: Array, weights: Array, factors: Array) -> Array:
    """A row ``factor_i * X_i s_i`` per bag."""
    pooled = np.zeros((len(offsets) - 1, instances.shape[1]))
    for bag in range(len(pooled)):
        for row in range(offsets[bag], offsets[bag + 1]):
            weight = weights[row] * factors[bag]
            if weight != 0:
                for column in range(instances.shape[1]):
                    pooled[bag, column] += weight * instances[row, column]
    return pooled


def _ridge(rows: Array, targets: Array, gamma: float) -> Array:
    """Minimise |rows w - targets|^2 + gamma |w|^2, in the smaller of the primal and the dual."""
    is_dual = len(rows) < rows.shape[1]
    gram = rows @ rows.T if is_dual else rows.T @ rows
    gram.flat[:: len(gram) + 1] += gamma
    _, solution, failed = lapack.dposv(
        gram.T, targets if is_dual else rows.T @ targets, lower=1, overwrite_a=1
    )
    if failed:  # gamma vanished in rounding beside the data
        left, singular, right = np.linalg.svd(rows, full_matrices=False)
        return right.T @ (singular / (singular**2 + gamma) * (left.T @ targets))
    return rows.T @ solution if is_dual else solution


def regress(
    bags: Bags,
    gamma: float,
    *,
    p: float,
    max_iter: int | None,
    tol: float,
    smoothing: float = SMOOTHING,
    solve_simplex: SimplexSolver = simplex_weights,
    weights: Array | None = None,
    targets: Array | None = None,
) -> Regression:
    """Minimise ISD Eq. 6, sum_i (r_i^2 + smoothing)^(p/2) + gamma |w|^2, for one class.

    Starts from uniform coefficients and D = I. Stops when an iteration lowers the objective by less
    than ``tol * p / 2`` per bag: the objective's whole range is proportional to p. ``weights``
    multiply the bags' terms. ``targets`` are their Y_ik, by default all 1.
    """
    instances, offsets = bags.instances, bags.offsets
    significance = 1 / bags.sizes[bags.owners]
    weights = np.ones(len(bags)) if weights is None else weights
    targets = np.ones(len(bags)) if targets is None else targets
    shifts = (1.0 - targets)[bags.owners]  # Eq. 8's solvers aim at 1
    root_d = np.sqrt(weights)
    objectives: list[float] = []
    while True:
        w = _ridge(_pool(instances, offsets, significance, root_d), root_d * targets, gamma)
        projected = instances @ w + shifts
        significance = solve_simplex(projected, offsets)
        squares = (np.add.reduceat(projected * significance, offsets[:-1]) - 1) ** 2 + smoothing
        root_d = np.sqrt(p / 2 * squares ** (p / 2 - 1) * weights)
        objectives.append(float((weights * squares ** (p / 2)).sum() + gamma * w @ w))
        gain = objectives[-2] - objectives[-1] if len(objectives) > 1 else np.inf
        is_falling = gain >= tol * p / 2 * len(bags)  # false for NaN too
        if not is_falling or len(objectives) == max_iter:
            return Regression(w, significance, objectives)


class _Axes(NamedTuple):
    """Coordinates in which the other bags' scatter is diagonal."""

    coordinates: Array  # a row per instance
    scatter: Array  # along each coordinate
    to_features: Callable[[Array], Array]  # turns a projection of the coordinates into one of the features


def _primal_axes(instances: Array, deviations: Array) -> _Axes:
    """All d eigenvectors of the d x d scatter matrix."""
    scatter, axes = np.linalg.eigh(deviations.T @ deviations)
    return _Axes(instances @ axes, np.maximum(scatter, 0), lambda projection: axes @ projection)


def _dual_axes(instances: Array, deviations: Array) -> _Axes:
    """Only the axes that the other bags span, one for each, so that no d x d matrix is formed.

    The rest of an instance meets no scatter in any direction, so it can stay in the features' coordinates.
    """
    axes, singular, _ = np.linalg.svd(deviations.T, full_matrices=False)
    along = instances @ axes
    rest = instances - along @ axes.T

    def to_features(projection: Array) -> Array:
        of_axes, of_rest = np.split(projection, [len(singular)])
        return axes @ of_axes + of_rest

    scatter = np.append(singular**2, np.zeros(rest.shape[1]))
    return _Axes(np.hstack([along, rest]), scatter, to_features)


def regress_against(
    bags: Bags,
    others: Array,
    gammas: Sequence[float],
    solve: Callable[[Bags, float], Regression],
    *,
    p: float,
    weights: Array | None = None,
    dual: bool | None = None,
) -> Iterator[Regression]:
    """Eq. 6 with an intercept b and the other bags: it gains (p/2) sum_n (w' mean_n + b)^2, for each gamma.

    A negative label holds for every instance of a bag, so those bags need neither coefficients nor a
    robust loss. Their term is a quadratic penalty on (w, b); whitening by it gives Eq. 6 back, with
    gamma = 1, and one eigendecomposition serves every gamma. ``others`` holds their mean instances,
    and ``weights`` how much each counts. ``dual`` forces a form; both give the same solution.
    """
    weights = np.ones(len(others)) if weights is None else weights
    centre = np.average(others, axis=0, weights=weights) if len(others) else np.zeros(bags.n_features)
    deviations = (others - centre) * np.sqrt(weights)[:, None]
    if dual is None:
        dual = bags.n_features > _FEATURES_PER_BAG_FOR_DUAL * len(others)
    axes = (_dual_axes if dual else _primal_axes)(bags.instances - centre, deviations)
    rotated = np.column_stack([axes.coordinates, np.ones(len(bags.instances))])
    for gamma in gammas:
        penalty = np.append(p / 2 * axes.scatter + gamma, p / 2 * max(weights.sum(), 1))
        fitted = solve(bags.with_instances(rotated / np.sqrt(penalty)), 1.0)
        without_intercept = (fitted.projection / np.sqrt(penalty))[:-1]
        yield fitted._replace(projection=axes.to_features(without_intercept))
