"""From class distances or raw scores to labels: the papers' thresholds, and a small logistic model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from superbag.core.bags import Array, sample
from superbag.core.groups import Groups
from superbag.distances import typical_distance
from superbag.metrics import average_precision
from superbag.solvers.logistic import descend, log_loss

_CROSS_PENALTY, _OWN_PENALTY = 1.0, 0.1
_CURVED_PENALTIES = 10.0, 0.3  # on the distances, and on the bumps
_BUMPS = 200
_WORK = 2e10  # multiply-adds that one fit may spend
_FEWEST_STEPS, _MOST_STEPS = 40, 300
_TOLERANCE = 2e-6


def mean_thresholds(distances: Array, Y: Array, weights: Array | None = None) -> Array:
    """ISD Eq. 16: the mean distance from each class to its own bags."""
    shares = (Y & ~np.isnan(distances)) * (1.0 if weights is None else weights[:, None])
    totals = shares.sum(axis=0)
    return (np.where(shares > 0, distances, 0) * shares).sum(axis=0) / np.where(totals > 0, totals, 1)


def ranking_error(scores: Array, Y: Array, weights: Array | None = None) -> float:
    """One minus the average precision of (N, K) scores, where NaN is the lowest score.

    For single labels that is one minus the mean reciprocal rank, and for two classes half the error rate.
    """
    if not (Y.any(axis=1) & ~Y.all(axis=1)).any():
        return 0.0
    return 1 - average_precision(Y, np.where(np.isnan(scores), -np.inf, scores), sample_weight=weights)


def redundancy_of(distances: Array, Y: Array, groups: Groups, weights: Array) -> float:
    """How many bags' held-out distances tell the logistic rule as much as one independent bag's."""
    mean = _known_mean(distances)
    return groups.redundancy(_standardise(distances, mean, _spread(distances, mean))[:, :-1], Y, weights)


def _known_mean(distances: Array) -> Array:
    return np.nansum(distances, axis=0) / np.maximum((~np.isnan(distances)).sum(axis=0), 1)


def _standardise(distances: Array, mean: Array, spread: Array) -> Array:
    """Each class's standard score less the bag's mean score, then that mean.

    A large or central bag is near every class; this takes that common part out of the K distances.
    """
    standard = np.nan_to_num((distances - mean) / spread)
    common = standard.mean(axis=1, keepdims=True)
    return np.hstack([standard - common, common])


def _spread(values: Array, mean: Array) -> Array:
    deviation = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / len(values))
    return np.where(deviation > 1e-9 * np.maximum(np.abs(mean), 1e-300), deviation, np.inf)


class Bumps(NamedTuple):
    """Gaussian bumps around some training bags' whitened distances, which let a linear rule bend."""

    whitening: Array
    centres: Array

    @classmethod
    def around(cls, features: Array) -> Bumps:
        variances, axes = np.linalg.eigh(features.T @ features / len(features))
        whitening = axes / np.sqrt(np.maximum(variances, 0) + (0.1 * variances.mean() or 1))
        centres = features[sample(len(features), _BUMPS)] @ whitening
        width = np.sqrt(typical_distance(cdist(centres, centres, "sqeuclidean")))
        return cls(whitening / width, centres / width)

    def __call__(self, features: Array) -> Array:
        return np.exp(-cdist(features @ self.whitening, self.centres, "sqeuclidean"))

    def basis(self) -> Array:
        """Combinations of bumps in which a ridge penalty is the kernel's norm (Nystrom's method)."""
        values, vectors = np.linalg.eigh(np.exp(-cdist(self.centres, self.centres, "sqeuclidean")))
        return vectors[:, values > 1e-4] / np.sqrt(values[values > 1e-4])


@dataclass(frozen=True, eq=False)
class LogisticRule:
    """Logits that are linear in the K standardised class distances, and optionally in bumps on them.

    All classes share one slope on their own distance, which is barely penalised, so that a rare label
    borrows it from the others. Each class's further coefficients are shrunk to 0.
    """

    mean: Array
    spread: Array
    units: Array
    bumps: Bumps | None
    coefficients: Array
    intercepts: Array
    loss: float

    @classmethod
    def fit(
        cls,
        distances: Array,
        Y: Array,
        multilabel: bool,
        *,
        curved: bool = False,
        weights: Array | None = None,
    ) -> LogisticRule:
        """Fit on distances of bags that the class distance has not seen. NaN stands for the mean."""
        weights = np.ones(len(Y)) if weights is None else weights
        mean = _known_mean(distances)
        spread = _spread(distances, mean)
        features = _standardise(distances, mean, spread)
        unit = np.sqrt(np.mean(features[:, :-1] ** 2)), features[:, -1].std()
        units = np.repeat([value if value > 1e-9 else np.inf for value in unit], [Y.shape[1], 1])
        features /= units
        if not curved:
            penalties = np.full(len(units), _CROSS_PENALTY)
            return cls(mean, spread, units, None, *_logistic(features, penalties, Y, multilabel, weights))
        bumps = Bumps.around(features)
        heights, basis = bumps(features), bumps.basis()
        usual = heights.mean(axis=0)
        penalties = np.repeat(_CURVED_PENALTIES, [len(units), basis.shape[1]])
        coefficients, intercepts, loss = _logistic(
            np.hstack([features, (heights - usual) @ basis]), penalties, Y, multilabel, weights
        )
        linear, bent = coefficients[: len(units)], basis @ coefficients[len(units) :]
        return cls(mean, spread, units, bumps, np.vstack([linear, bent]), intercepts - usual @ bent, loss)

    def __call__(self, distances: Array) -> Array:
        features = _standardise(distances, self.mean, self.spread) / self.units
        if self.bumps is not None:
            features = np.hstack([features, self.bumps(features)])
        return features @ self.coefficients + self.intercepts


def _logistic(
    features: Array, penalties: Array, Y: Array, multilabel: bool, weights: Array
) -> tuple[Array, Array, float]:
    """Coefficients, intercepts and the mean loss. Feature k is class k's own distance."""
    n_bags, n_classes = Y.shape
    frequency = (weights @ Y + 0.5) / (weights.sum() + 1)
    base = np.log(frequency / (1 - frequency) if multilabel else frequency)
    own = np.eye(features.shape[1], n_classes)
    # Steps in the shared slope move all K classes; this evens out the curvature.
    shared = 1 / np.sqrt(n_classes)

    def unpack(point: Array) -> tuple[Array, Array, float]:
        return point[: own.size].reshape(own.shape), point[own.size : -1], point[-1] * shared

    def objective(point: Array) -> tuple[float, Array]:
        cross, offset, slope = unpack(point)
        loss, residual = log_loss(features @ (cross - slope * own) + base + offset, Y, multilabel, weights)
        pull, shrinkage = features.T @ residual, penalties[:, None] * cross
        loss += (np.vdot(shrinkage, cross) + _OWN_PENALTY * (slope**2 + offset @ offset)) / 2
        gradient = [
            (pull + shrinkage).ravel(),
            residual.sum(axis=0) + _OWN_PENALTY * offset,
            [(_OWN_PENALTY * slope - np.trace(pull)) * shared],
        ]
        return loss, np.concatenate(gradient)

    steps = int(np.clip(_WORK / (n_bags * own.size), _FEWEST_STEPS, _MOST_STEPS))
    best, loss = descend(objective, np.zeros(own.size + n_classes + 1), maxiter=steps, ftol=_TOLERANCE)
    cross, offset, slope = unpack(best)
    return cross - slope * own, base + offset, loss / weights.sum()
