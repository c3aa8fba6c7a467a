"""Ridge regression with an intercept, and its exact leave-one-out scores for every strength at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from superbag.core.bags import Array


class Ridge(NamedTuple):
    """``features @ coefficients + intercepts``, at the strength with the lowest leave-one-out loss."""

    coefficients: Array
    intercepts: Array
    held_out: Array
    loss: float
    strength: float


def squared_hinge(scores: Array, targets: Array) -> float:
    """The loss that chooses: unlike the squared error, it does not blame a score for being too sure."""
    return float(np.mean(np.maximum(1 - scores * targets, 0) ** 2))


def _eigh(matrix: Array) -> tuple[Array, Array]:
    values, vectors = linalg.eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    return np.maximum(values, 0), vectors


def kernel_ridge(gram: Array, targets: Array, strengths: Sequence[float]) -> Ridge:
    """Coefficients for the columns of ``gram``. Strengths are in units of the mean eigenvalue.

    With G centred and c = (G + a I)^-1 t, leaving out bag i changes its residual to c_i / H_ii, where
    H = (G + a I)^-1 - 11' / (N a); the last term is the free intercept.
    """
    means = gram.mean(axis=0, dtype=float)
    centred = gram - (means - means.mean() / 2).astype(gram.dtype)
    centred -= (means - means.mean() / 2).astype(gram.dtype)[:, None]
    unit = float(np.trace(centred)) / len(gram)
    if unit <= 1e-6 * float(np.trace(gram)) / len(gram):  # all bags look alike
        centred, unit = np.zeros_like(centred), 1.0
    # Lifting the constant direction far above the rest takes it out of H without a subtraction.
    values, vectors = _eigh(centred / unit + 4)
    values, vectors = values[:-1], vectors[:, :-1]
    inverses = 1 / (values[:, None] + np.asarray(strengths, dtype=values.dtype))
    rotated, diagonals = vectors.T @ targets.astype(vectors.dtype), vectors**2 @ inverses
    fits = []
    for strength, inverse, diagonal in zip(strengths, inverses.T, diagonals.T, strict=True):
        dual = (vectors @ (rotated * inverse[:, None])).astype(float)
        held_out = targets - dual / diagonal[:, None]
        dual = (dual - dual.mean(axis=0)) / unit
        fits.append(
            Ridge(
                dual,
                targets.mean(axis=0) - means @ dual,
                held_out,
                squared_hinge(held_out, targets),
                strength,
            )
        )
    return min(fits, key=lambda fit: fit.loss)


def feature_ridge(features: Array, targets: Array, strengths: Sequence[float]) -> Ridge:
    """Coefficients for the columns of ``features``, solved in the dual. Overwrites ``features``."""
    means = features.mean(axis=0, dtype=float).astype(features.dtype)
    features -= means
    dual = kernel_ridge(features @ features.T, targets, strengths)
    coefficients = (features.T @ dual.coefficients.astype(features.dtype)).astype(float)
    return dual._replace(coefficients=coefficients, intercepts=targets.mean(axis=0) - means @ coefficients)


def streamed_ridge(
    blocks: Iterable[tuple[Array, Array]], judged: tuple[Array, Array], strengths: Sequence[float]
) -> Ridge:
    """The same in the primal, from blocks of (features, targets) that are seen once.

    ``judged`` is a sample of those rows: leave-one-out scores are computed for it alone.
    """
    shift = judged[0].mean(axis=0)  # near the true mean, so that the sums below do not cancel
    scatter, cross = np.zeros((len(shift), len(shift))), np.zeros((len(shift), judged[1].shape[1]))
    total, target_total, count = np.zeros(len(shift)), np.zeros(judged[1].shape[1]), 0
    for features, targets in blocks:
        features = features - shift
        scatter += features.T @ features
        cross += features.T @ targets.astype(features.dtype)
        total, target_total, count = (
            total + features.sum(axis=0),
            target_total + targets.sum(axis=0),
            count + len(targets),
        )
    means, target_means = total / count, target_total / count
    scatter -= np.outer(total, means)
    unit = float(np.trace(scatter)) / count or 1.0
    values, vectors = _eigh((scatter / unit).astype(shift.dtype))
    rotated = vectors.T @ (cross - np.outer(total, target_means))
    rows, truth = (judged[0] - shift - means.astype(shift.dtype)) @ vectors, judged[1]
    fits = []
    for strength in strengths:
        inverse = 1 / ((values + strength) * unit)
        leverage = np.minimum(rows**2 @ inverse + 1 / count, 1 - 1e-6)
        solution = rotated * inverse[:, None]
        held_out = truth - (truth - rows @ solution - target_means) / (1 - leverage[:, None])
        coefficients = vectors @ solution
        intercepts = target_means - (shift + means) @ coefficients
        fits.append(Ridge(coefficients, intercepts, held_out, squared_hinge(held_out, truth), strength))
    return min(fits, key=lambda fit: fit.loss)
