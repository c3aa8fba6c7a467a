"""A bounded sample of training instances, and the Gaussian kernel as features on it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from superbag.core.bags import Array, Bags
from superbag.distances import nearest_table
from superbag.distances.table import gaussian, squared_distances
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.svm import Machines

_INSTANCES_PER_PASS = 16_384
_LEAST_NOVELTY = 1e-4  # a landmark that the others explain this well would only amplify rounding
_LEAST_SPREAD = 1e-6


def draw_landmarks(train: SuperBags, count: int, rng: np.random.Generator) -> Array:
    """Rising rows of at most ``count`` training instances. A rare class gets as many as a common one."""
    total = len(train.bags.instances)
    if total <= count:
        return np.arange(total)
    members = np.column_stack([train.Y, ~train.Y.any(axis=1)])  # bags with no label are a class too
    class_sizes = np.maximum(train.bags.sizes @ members, 1)
    chances = (members / class_sizes).max(axis=1)[train.bags.owners]
    return np.sort(rng.choice(total, count, replace=False, p=chances / chances.sum()))


def distances_to(landmarks: Array, bags: Bags) -> Array:
    """(N, L): the squared distance from each landmark to the nearest instance of each bag, in float32."""
    centre = landmarks.mean(axis=0)  # taken off first, so that float32 keeps the differences
    probes = (landmarks - centre).astype(np.float32)
    table = np.empty((len(bags), len(landmarks)), np.float32)
    for span in bags.spans(_INSTANCES_PER_PASS):
        part = bags[span]
        table[span] = nearest_table(probes, part.with_instances((part.instances - centre).astype(np.float32)))
    return table


class KernelFeatures(NamedTuple):
    """Features whose products approximate a Gaussian kernel (Williams and Seeger, NIPS 2000).

    They are centred and have a mean squared length of 1, so that a cost means the same at every width.
    A last, constant column carries the intercept.
    """

    values: Array  # (T, R + 1)
    used: Array  # (R,): the landmarks that they rest on
    centre: Array  # (R,): the mean similarity to each
    whitening: Array  # (R, R)

    @classmethod
    def build(cls, distances: Array, landmark_distances: Array, width: float) -> KernelFeatures:
        """From the squared distances of instances (T, L) and of landmarks (L, L) to the landmarks."""
        kernel = gaussian(landmark_distances, width)
        # A wide kernel is nearly constant, and what it knows lies in small differences.
        least_novelty = _LEAST_NOVELTY * max(1 - kernel.mean(), _LEAST_SPREAD)
        factor, pivots, rank, _ = lapack.dpstrf(kernel, tol=least_novelty)
        used = pivots[:rank] - 1  # LAPACK counts from 1
        whitening = solve_triangular(factor[:rank, :rank], np.eye(rank))
        similarities = gaussian(distances.take(used, axis=1), width)
        centre = similarities.mean(axis=0, dtype=float)
        similarities -= centre.astype(np.float32)
        values = np.ones((len(distances), rank + 1), np.float32)
        whitened = np.matmul(similarities, whitening.astype(np.float32), out=values[:, :rank])
        spread = max(float(np.sqrt(np.einsum("ij,ij->i", whitened, whitened).mean())), _LEAST_SPREAD)
        whitened /= spread
        return cls(values, used, centre, whitening / spread)

    def as_machines(self, weights: Array) -> Machines:
        """Linear (R + 1, K) weights on the features, as machines on the similarities to ``used``."""
        coefficients = self.whitening @ weights[:-1]
        return Machines(coefficients, weights[-1] - self.centre @ coefficients)


def distances_among(landmarks: Array) -> Array:
    """(L, L), in float64, which factoring their kernel needs."""
    points = landmarks.astype(np.float64)
    return squared_distances(points, points)
