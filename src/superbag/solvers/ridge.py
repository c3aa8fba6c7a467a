"""Ridge regression with an intercept, and its held-out scores for every penalty ``alpha`` at once.

``kernel_ridge`` and ``feature_ridge`` solve the dual, and ``streamed_ridge`` the primal. Each leaves out one
group at a time in closed form. ``held_out_with_columns`` refits, for features that come from the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from superbag.core.bags import Array
from superbag.core.groups import Groups

Loss: TypeAlias = Callable[[Array, Array, Array], float]  # of held-out scores, targets and weights
_LIFT = 4  # makes an eigenvalue of 4N, where the others add up to N
_LEAST_SLACK = 1e-6  # of one less a leverage, which rounding could take to 0
_ROUNDING = 1e-6  # the share of a Gram matrix that centring leaves of rows that are all alike


class Ridge(NamedTuple):
    """``features @ coefficients + intercepts``, at the ``alpha`` with the lowest held-out loss."""

    coefficients: Array
    intercepts: Array
    held_out: Array
    loss: float
    alpha: float


class Rows(NamedTuple):
    """How much each row counts, and which rows are held out together."""

    weights: Array
    groups: Groups

    @classmethod
    def plain(cls, count: int) -> Rows:
        return cls(np.ones(count), Groups.singletons(count))


def squared_hinge(scores: Array, targets: Array, weights: Array | None = None) -> float:
    """The loss that chooses: unlike the squared error, it does not blame a score for being too sure."""
    return float(np.average((np.maximum(1 - scores * targets, 0) ** 2).mean(axis=1), weights=weights))


def squared_error(scores: Array, targets: Array, weights: Array) -> float:
    """The loss that chooses for continuous targets."""
    return float(np.average(((scores - targets) ** 2).mean(axis=1), weights=weights))


def kernel_ridge(
    gram: Array,
    targets: Array,
    alphas: Sequence[float],
    rows: Rows | None = None,
    criterion: Loss = squared_hinge,
) -> Ridge:
    """Coefficients for the columns of ``gram``. ``alphas`` are in units of the mean eigenvalue.

    Rows and targets t are multiplied by the roots s of their weights, and G is centred. With
    H = (G + a I)^-1 - ss' / (a s's), where the last term is the free intercept, the dual solution is c = Ht.
    Leaving out the group g changes its residuals to solve(H[g, g], c[g]).
    """
    weights, groups = rows or Rows.plain(len(gram))
    shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
    means = np.einsum("i,ij->j", shares, gram)
    centring = (means - shares @ means / 2).astype(gram.dtype)
    centred = gram - centring
    centred -= centring[:, None]
    unit = float(shares @ centred.diagonal())
    if unit <= _ROUNDING * float(shares @ gram.diagonal()):  # all bags look alike
        centred, unit = np.zeros_like(centred), 1.0
    # Lifting the intercept's direction far above the rest takes it out of H without a subtraction.
    centred /= unit
    centred += _LIFT
    centred *= roots.astype(gram.dtype)
    centred *= roots.T.astype(gram.dtype)
    vectors, inverses = _factors(centred, alphas, roots)
    rotated, diagonals = vectors.T @ (roots * targets).astype(vectors.dtype), vectors**2 @ inverses
    members = [(each, vectors[each].astype(float)) for each in groups.by_size()]
    fits = []
    for alpha, inverse, diagonal in zip(alphas, inverses.T, diagonals.T, strict=True):
        dual = (vectors @ (rotated * inverse[:, None])).astype(float)
        residuals = dual / diagonal[:, None]
        for each, their_vectors in members:
            residuals[each] = np.linalg.solve((their_vectors * inverse) @ their_vectors.mT, dual[each])
        held_out = targets - residuals / roots
        dual *= roots
        dual = (dual - shares[:, None] * dual.sum(axis=0)) / unit
        loss = criterion(held_out, targets, weights)
        fits.append(Ridge(dual, shares @ targets - means @ dual, held_out, loss, alpha))
    return min(fits, key=lambda fit: fit.loss)


def _factors(lifted: Array, alphas: Sequence[float], roots: Array) -> tuple[Array, Array]:
    """V, and a column w for each alpha, such that H = V diag(w) V'."""
    if len(alphas) == 1:  # Cholesky's factor is several times faster than the eigenvectors
        system = lifted.astype(float)
        system[np.diag_indices(len(system))] += alphas[0]
        lower, failed = linalg.lapack.dpotrf(system.T, lower=True, overwrite_a=True)
        if not failed:  # a kernel in float32 can round to below zero
            vectors = linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
            vectors -= roots * (roots.T @ vectors / (roots.T @ roots))
            return vectors, np.ones((len(vectors), 1))
    values, vectors = _eigh(lifted)
    return vectors[:, :-1], 1 / (values[:-1, None] + np.asarray(alphas, dtype=values.dtype))


def feature_ridge(
    features: Array,
    targets: Array,
    alphas: Sequence[float],
    rows: Rows | None = None,
    criterion: Loss = squared_hinge,
) -> Ridge:
    """Coefficients for the columns of ``features``, solved in the dual. Overwrites ``features``."""
    rows = rows or Rows.plain(len(features))
    shares = rows.weights / rows.weights.sum()
    means = np.einsum("i,ij->j", shares, features).astype(features.dtype)
    features -= means
    dual = kernel_ridge(features @ features.T, targets, alphas, rows, criterion)
    coefficients = (features.T @ dual.coefficients.astype(features.dtype)).astype(float)
    return dual._replace(coefficients=coefficients, intercepts=shares @ targets - means @ coefficients)


def streamed_ridge(
    blocks: Iterable[tuple[Array, ...]],
    judged: tuple[Array, Array],
    alphas: Sequence[float],
    rows: Rows | None = None,
    criterion: Loss = squared_hinge,
) -> Ridge:
    """The same in the primal, from blocks of (features, targets), or with weights third, that are seen once.

    ``judged`` is a sample of whole groups of those rows, which ``rows`` describes: held-out scores are
    computed for it alone. With the hat matrix P, a group's residuals r become solve(I - P[g, g], r[g]).
    """
    weights, groups = rows or Rows.plain(len(judged[0]))
    origin, truth = judged[0].mean(axis=0), judged[1]  # near the true mean, so that the sums do not cancel
    scatter, cross, means, target_means, total = _centred_sums(blocks, origin)
    unit = float(np.trace(scatter)) / total or 1.0
    values, vectors = _eigh((scatter / unit).astype(origin.dtype))
    rotated, roots = vectors.T @ cross, np.sqrt(weights)[:, None]
    points = (judged[0] - origin - means.astype(origin.dtype)) @ vectors
    with_intercept = roots * np.column_stack([points, np.ones(len(points))])
    fits = []
    for alpha in alphas:
        inverse = 1 / ((values + alpha) * unit)
        solution, reach = rotated * inverse[:, None], np.append(inverse, 1 / total)
        fitted = roots * (truth - points @ solution - target_means)
        residuals = fitted / np.maximum(1 - with_intercept**2 @ reach, _LEAST_SLACK)[:, None]
        for each in groups.by_size():
            hat = (with_intercept[each] * reach) @ with_intercept[each].mT
            leverages, axes = np.linalg.eigh(hat)
            slack = np.maximum(1 - leverages, _LEAST_SLACK)[..., None]
            residuals[each] = axes @ (axes.mT @ fitted[each] / slack)
        held_out, coefficients = truth - residuals / roots, vectors @ solution
        intercepts = target_means - (origin + means) @ coefficients
        fits.append(Ridge(coefficients, intercepts, held_out, criterion(held_out, truth, weights), alpha))
    return min(fits, key=lambda fit: fit.loss)


def _centred_sums(
    blocks: Iterable[tuple[Array, ...]], origin: Array
) -> tuple[Array, Array, Array, Array, float]:
    """X'WX and X'Wt about the means; the means of X less ``origin``, and of t; and the total weight."""
    scatter, total = np.zeros((len(origin), len(origin))), 0.0
    cross: Any = 0.0
    sums, target_sums = [], []
    for features, targets, *given in blocks:
        weights = given[0] if given else np.ones(len(features))
        roots = np.sqrt(weights).astype(features.dtype)[:, None]
        rooted = features - origin
        sums.append(np.einsum("i,ij->j", weights, rooted))
        rooted *= roots
        scatter += rooted.T @ rooted
        cross += (rooted.T @ (roots * targets.astype(features.dtype))).astype(float)
        target_sums.append(weights @ targets)
        total += weights.sum()
    means, target_means = np.sum(sums, axis=0) / total, np.sum(target_sums, axis=0) / total
    scatter -= total * np.outer(means, means)
    return scatter, cross - total * np.outer(means, target_means), means, target_means, total


def _eigh(matrix: Array) -> tuple[Array, Array]:
    values, vectors = linalg.eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    return np.maximum(values, 0), vectors


def nystroem_basis(among_landmarks: Array, least_eigenvalue: float) -> Array:
    """Times this, a kernel's columns at the landmarks are features whose products approximate the kernel.

    Directions below ``least_eigenvalue`` of the largest are left out (Williams and Seeger, 2001).
    """
    values, axes = linalg.eigh(among_landmarks, driver="evd")
    is_kept = values > least_eigenvalue * values[-1]
    return axes[:, is_kept] / np.sqrt(values[is_kept])


def held_out_with_columns(
    features: Array, owners: Array, targets: Array, weights: Array, folds: Array, alpha: float
) -> Array:
    """Each row's prediction by a fit that lacked its fold's rows and their columns. Overwrites ``features``.

    ``owners`` is the row of each column. A bag is at distance 0 from its own columns, and no new bag
    is, so the closed form, which keeps them, can promise far more than new bags get. ``alpha`` is in
    units of the mean eigenvalue, as for ``kernel_ridge``.
    """
    features -= np.average(features, axis=0, weights=weights).astype(features.dtype)
    whole, held_out = (features @ features.T).astype(float), np.empty(targets.shape)
    for fold in np.unique(folds):
        theirs, held = features[:, folds[owners] == fold], folds == fold
        gram = whole - theirs @ theirs.T
        held_out[held] = _predict(
            gram[np.ix_(~held, ~held)], gram[np.ix_(held, ~held)], targets[~held], weights[~held], alpha
        )
    return held_out


def _predict(gram: Array, across: Array, targets: Array, weights: Array, alpha: float) -> Array:
    """From (G + a / weights) c + b = targets, where the c add up to 0."""
    shares = weights / weights.sum()
    unit = shares @ gram.diagonal() - shares @ gram @ shares
    if unit <= _ROUNDING * abs(gram).max():  # all these bags look alike
        return np.tile(shares @ targets, (len(across), 1))
    system = gram / unit + np.diag(alpha / weights)
    solved = linalg.lu_solve(linalg.lu_factor(system), np.column_stack([np.ones(len(gram)), targets]))
    intercepts = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
    return across @ (solved[:, 1:] - solved[:, :1] * intercepts) / unit + intercepts
