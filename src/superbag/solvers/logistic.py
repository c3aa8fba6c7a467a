"""The logistic loss that calibrates every score, and SciPy's L-BFGS on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from superbag.core.bags import Array
from superbag.core.compiling import compiled

_LARGEST_PRODUCT = 1e300  # twice this does not overflow


def log_loss(logits: Array, Y: Array, multilabel: bool, weights: Array | None = None) -> tuple[float, Array]:
    """Summed cross-entropy, per label or over the classes, and its gradient. ``weights`` are per bag."""
    if multilabel:
        logits, Y = (np.array(each, float, order="C") for each in np.broadcast_arrays(logits, Y))
        losses, residuals = _by_label(logits, np.exp(-np.abs(logits)), Y)
    else:
        log_probabilities = log_softmax(logits, axis=1)
        losses, residuals = -log_probabilities[Y], np.exp(log_probabilities) - Y
    if weights is None:
        return float(losses.sum()), residuals
    return float(weights @ losses), residuals * weights[:, None]


@compiled()
def _by_label(logits: Array, lesser_odds: Array, Y: Array) -> tuple[Array, Array]:
    """Each bag's loss, and the probabilities less ``Y``.

    A label's loss is max(z, 0) - zy + log(1 + exp(-|z|)). The logarithms cost most, so a bag takes one of
    their product.
    """
    losses, residuals = np.zeros(len(logits)), np.empty(logits.shape)
    for bag in range(len(logits)):
        product = 1.0
        for label in range(logits.shape[1]):
            logit, odds = logits[bag, label], lesser_odds[bag, label]
            residuals[bag, label] = (1.0 if logit > 0 else odds) / (1 + odds) - Y[bag, label]
            losses[bag] += max(logit, 0.0) - logit * Y[bag, label]
            product *= 1 + odds
            if product > _LARGEST_PRODUCT:
                losses[bag] += np.log(product)
                product = 1.0
        losses[bag] += np.log(product)
    return losses, residuals


def descend(
    objective: Callable[[Array], tuple[float, Array]], start: Array, bounds: Any = None, **options: float
) -> tuple[Array, float]:
    """The lowest point that L-BFGS-B finds of a function that gives its value and gradient, and the value."""
    result = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return result.x, float(result.fun)
