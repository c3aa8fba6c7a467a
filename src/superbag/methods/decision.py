"""From class distances or raw scores to labels: the papers' thresholds, and a small logistic model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax

from superbag.bags import Array
from superbag.methods.lbfgs import minimise
from superbag.metrics import average_precision

_CROSS_PENALTY, _OWN_PENALTY = 1.0, 0.1


def mean_thresholds(distances: Array, Y: Array) -> Array:
    """ISD Eq. 16: the mean distance from each class to its own bags."""
    known = Y & ~np.isnan(distances)
    return np.where(known, distances, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)


def ranking_error(scores: Array, Y: Array) -> float:
    """One minus the average precision of (N, K) scores, where NaN is the lowest score.

    For single labels that is one minus the mean reciprocal rank, and for two classes half the error rate.
    """
    if not (Y.any(axis=1) & ~Y.all(axis=1)).any():
        return 0.0
    return 1 - average_precision(Y, np.where(np.isnan(scores), -np.inf, scores))


def log_loss(logits: Array, Y: Array, multilabel: bool) -> tuple[float, Array]:
    """Summed cross-entropy, per label or over the classes, and its gradient in the logits."""
    if multilabel:
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return float((softplus - logits * Y).sum()), expit(logits) - Y
    log_probabilities = log_softmax(logits, axis=1)
    return -float(log_probabilities[Y].sum()), np.exp(log_probabilities) - Y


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


@dataclass(frozen=True, eq=False)
class LogisticRule:
    """Logits that are linear in the K standardised class distances.

    All classes share one slope on their own distance, which is barely penalised, so that a rare label
    borrows it from the others. Each class's further coefficients are shrunk to 0.
    """

    mean: Array
    spread: Array
    coefficients: Array
    intercepts: Array
    loss: float

    @classmethod
    def fit(cls, distances: Array, Y: Array, multilabel: bool) -> LogisticRule:
        """Fit on distances of bags that the class distance has not seen. NaN stands for the mean."""
        n_bags, n_classes = Y.shape
        mean = np.nansum(distances, axis=0) / np.maximum((~np.isnan(distances)).sum(axis=0), 1)
        spread = _spread(distances, mean)
        features = _standardise(distances, mean, spread)
        unit = np.sqrt(np.mean(features[:, :-1] ** 2)), features[:, -1].std()
        units = np.repeat([value if value > 1e-9 else np.inf for value in unit], [n_classes, 1])
        features /= units
        frequency = (Y.sum(axis=0) + 0.5) / (n_bags + 1)
        base = np.log(frequency / (1 - frequency) if multilabel else frequency)
        own = np.eye(n_classes + 1, n_classes)
        # Steps in the shared slope move all K classes; this evens out the curvature.
        shared = 1 / np.sqrt(n_classes)

        def unpack(point: Array) -> tuple[Array, Array, float]:
            return point[: own.size].reshape(own.shape), point[own.size : -1], point[-1] * shared

        def objective(points: Array, _: Array) -> tuple[Array, Array]:
            cross, shift, slope = unpack(points[0])
            loss, residual = log_loss(features @ (cross - slope * own) + base + shift, Y, multilabel)
            pull = features.T @ residual
            loss += (_CROSS_PENALTY * np.vdot(cross, cross) + _OWN_PENALTY * (slope**2 + shift @ shift)) / 2
            gradient = [
                (pull + _CROSS_PENALTY * cross).ravel(),
                residual.sum(axis=0) + _OWN_PENALTY * shift,
                [(_OWN_PENALTY * slope - np.trace(pull)) * shared],
            ]
            return np.array([loss]), np.concatenate(gradient)[None]

        start = np.zeros((1, own.size + n_classes + 1))
        steps = int(np.clip(2e10 / (n_bags * own.size), 40, 300))
        best, loss, _ = minimise(objective, start, max_iter=steps, tol=1e-5, history=10)
        cross, shift, slope = unpack(best[0])
        return cls(
            mean, spread, (cross - slope * own) / units[:, None], base + shift, float(loss[0]) / n_bags
        )

    def __call__(self, distances: Array) -> Array:
        return _standardise(distances, self.mean, self.spread) @ self.coefficients + self.intercepts
