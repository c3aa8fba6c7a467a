"""The logistic loss that calibrates every score, and SciPy's L-BFGS on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from superbag.core.bags import Array


def log_loss(logits: Array, Y: Array, multilabel: bool, weights: Array | None = None) -> tuple[float, Array]:
    """Summed cross-entropy, per label or over the classes, and its gradient. ``weights`` are per bag."""
    if multilabel:
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        losses, residuals = (softplus - logits * Y).sum(axis=1), expit(logits) - Y
    else:
        log_probabilities = log_softmax(logits, axis=1)
        losses, residuals = -log_probabilities[Y], np.exp(log_probabilities) - Y
    if weights is None:
        return float(losses.sum()), residuals
    return float(weights @ losses), residuals * weights[:, None]


def descend(
    objective: Callable[[Array], tuple[float, Array]], start: Array, bounds: Any = None, **options: float
) -> tuple[Array, float]:
    """The lowest point that L-BFGS-B finds of a function that gives its value and gradient, and the value."""
    result = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return result.x, float(result.fun)
