"""Held-out predictions of a ridge regression whose columns belong to its rows, and leave with them."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from superbag.core.bags import Array

_ROUNDING = 1e-6


def held_out_with_columns(
    features: Array, owners: Array, targets: Array, weights: Array, folds: Array, strength: float
) -> Array:
    """Each row's prediction by a fit that lacked its fold's rows and their columns. Overwrites ``features``.

    ``owners`` is the row of each column. A bag is at distance 0 from its own columns, and no new bag
    is, so the closed form, which keeps them, can promise far more than new bags get. ``strength`` is in
    units of the mean eigenvalue, as for ``kernel_ridge``.
    """
    features -= np.average(features, axis=0, weights=weights).astype(features.dtype)
    whole, held_out = (features @ features.T).astype(float), np.empty(targets.shape)
    for fold in np.unique(folds):
        theirs, held = features[:, folds[owners] == fold], folds == fold
        gram = whole - theirs @ theirs.T
        held_out[held] = _predict(
            gram[np.ix_(~held, ~held)], gram[np.ix_(held, ~held)], targets[~held], weights[~held], strength
        )
    return held_out


def _predict(gram: Array, across: Array, targets: Array, weights: Array, strength: float) -> Array:
    """From (G + a / weights) c + b = targets, where the c add up to 0."""
    shares = weights / weights.sum()
    unit = shares @ gram.diagonal() - shares @ gram @ shares
    if unit <= _ROUNDING * abs(gram).max():  # all these bags look alike
        return np.tile(shares @ targets, (len(across), 1))
    system = gram / unit + np.diag(strength / weights)
    solved = linalg.lu_solve(linalg.lu_factor(system), np.column_stack([np.ones(len(gram)), targets]))
    intercepts = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
    return across @ (solved[:, 1:] - solved[:, :1] * intercepts) / unit + intercepts
