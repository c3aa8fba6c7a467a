"""Ridge regression in the primal, held out by folds: its time is linear in the rows, whatever the groups."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from superbag.core.bags import Array
from superbag.solvers.ridge import Loss, Ridge

_SCREENED_PER_TARGET, _MOST_SCREENED, _RELEVANCE_POWER = 64, 256, 4
_ROUNDING = 1e-6  # a covariance of standardised columns that is none


def fold_ridge(
    features: Array, targets: Array, alphas: Sequence[float], weights: Array, folds: Array, criterion: Loss
) -> Ridge:
    """The primal, held out by ``folds``. Each fit's sums are the whole's less its fold's."""

    def sums_of(chosen: Array) -> tuple[Array, Array]:
        roots = np.sqrt(weights[chosen])[:, None]
        # In float64: the rounding of many rows' sums must stay below the penalty.
        rooted = np.column_stack([roots * features[chosen], roots])
        return rooted.T @ rooted, rooted.T @ (roots * targets[chosen])

    def solved(scatter: Array, cross: Array, alpha: float) -> Array:
        penalties = np.append(np.full(features.shape[1], alpha * unit), 0)  # the intercept is free
        factor = linalg.cho_factor(scatter + np.diag(penalties), overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, cross, check_finite=False)

    masks = [folds == fold for fold in np.unique(folds)]
    parts = [sums_of(held) for held in masks]
    scatter, cross = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    unit = float(np.trace(scatter[:-1, :-1]) / scatter[-1, -1]) or 1.0
    held_out = np.empty((len(alphas), *targets.shape))
    for held, (their_scatter, their_cross) in zip(masks, parts, strict=True):
        solutions = np.array(
            [solved(scatter - their_scatter, cross - their_cross, alpha) for alpha in alphas]
        )
        held_out[:, held] = features[held] @ solutions[:, :-1].astype(features.dtype) + solutions[:, -1:]
    losses = [criterion(scores, targets, weights) for scores in held_out]
    best = int(np.argmin(losses))
    solution = solved(scatter, cross, alphas[best])
    return Ridge(solution[:-1], solution[-1], held_out[best], losses[best], alphas[best])


def screened_ridge(
    features: Array, targets: Array, alphas: Sequence[float], weights: Array, folds: Array, criterion: Loss
) -> Ridge:
    """Ridge regression in which the columns that go best with a target are penalised least.

    A column is multiplied by the fourth power of its covariance over the best column's, and only the best
    are kept. That uses the targets, so each of the ``folds`` screens anew. The columns must be in one unit.
    """
    count = min(_SCREENED_PER_TARGET * targets.shape[1], _MOST_SCREENED)

    def fits(kept: Array) -> tuple[Array, Array, Array]:
        """The chosen columns, and for each alpha their coefficients and the intercepts."""
        shares = weights * kept / (weights @ kept)
        target_means = shares @ targets
        pulls = shares[:, None] * (targets - target_means)
        covariances = abs(features.T @ pulls.astype(features.dtype))
        relevance = (covariances / covariances.max(axis=0).clip(_ROUNDING)).max(axis=1) ** _RELEVANCE_POWER
        columns = np.argsort(-relevance, kind="stable")[:count]
        means = shares @ features[:, columns]
        points = features[:, columns] - means
        points *= relevance[columns]
        values, vectors = np.linalg.eigh((points.T * shares) @ points)
        penalties = np.asarray(alphas) * (values.sum() or 1.0) / (weights @ kept)
        rotated = (vectors.T @ (points.T @ pulls)) / (values + penalties[:, None])[..., None]
        coefficients = relevance[columns, None] * (vectors @ rotated)
        return columns, coefficients, target_means - means @ coefficients

    held_out = np.empty((len(alphas), *targets.shape))
    for held in (folds == fold for fold in np.unique(folds)):
        columns, coefficients, intercepts = fits(~held)
        held_out[:, held] = features[np.ix_(held, columns)] @ coefficients + intercepts[:, None]
    losses = [criterion(scores, targets, weights) for scores in held_out]
    best, of_all = int(np.argmin(losses)), np.zeros((features.shape[1], targets.shape[1]))
    columns, coefficients, intercepts = fits(np.ones(len(features), bool))
    of_all[columns] = coefficients[best]
    return Ridge(of_all, intercepts[best], held_out[best], losses[best], alphas[best])
