"""Weighted least-squares SVMs for many labels at once, on a Gaussian kernel to a few landmarks."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from superbag.core.bags import Array, sample
from superbag.distances.table import gaussian, squared_distances

_JITTER = 1e-3  # landmarks may repeat
_STEPS = 6


class LandmarkRidge(NamedTuple):
    landmarks: Array
    width: float
    coefficients: Array  # (landmarks + 1, K); the last row is the intercept

    @classmethod
    def fit(
        cls,
        points: Array,
        positive: Array,
        weights: Array,
        count: int,
        width: float,
        rng: np.random.Generator,
    ) -> tuple[Self, Array]:
        """Minimise sum(weights * (f(points) - ±1)^2) + |f|^2 per label. Also returns f(points)."""
        landmarks = points[sample(len(points), count, rng)]
        design = _design(points, landmarks, width).astype(np.float32)
        kernel = gaussian(squared_distances(landmarks, landmarks), width)
        penalty = linalg.block_diag(kernel, 0) + _JITTER * np.eye(len(landmarks) + 1)
        # In this basis the penalty is the identity and the features are uncorrelated.
        _, basis = linalg.eigh((design.T @ design).astype(float), penalty)
        features = design @ basis.astype(np.float32)
        solution = weighted_ridge(features, np.where(positive, weights, -weights), weights, _STEPS)
        return cls(landmarks, width, basis @ solution), features @ solution

    def outputs(self, points: Array) -> Array:
        return _design(points, self.landmarks, self.width) @ self.coefficients


def _design(points: Array, landmarks: Array, width: float) -> Array:
    return np.pad(gaussian(squared_distances(points, landmarks), width), ((0, 0), (0, 1)), constant_values=1)


def weighted_ridge(features: Array, weighted_targets: Array, weights: Array, steps: int) -> Array:
    """Conjugate gradients on (F' diag(w) F + I) a = F' (w * y), for each column of weights and targets."""
    diagonal = (features**2).T @ weights + 1
    residual = features.T @ weighted_targets
    solution, direction, previous = np.zeros_like(residual), np.zeros_like(residual), np.inf
    for _ in range(steps):
        scaled = residual / diagonal
        size = (residual * scaled).sum(axis=0) + 1e-20
        direction, previous = scaled + size / previous * direction, size
        outputs = features @ direction
        outputs *= weights
        curved = features.T @ outputs + direction
        length = size / ((direction * curved).sum(axis=0) + 1e-20)
        solution += length * direction
        residual -= length * curved
    return solution
