"""Weighing a decision rule, for weights that a method's loss cannot take: a shift of each class's score."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.logistic import descend, log_loss

_PENALTY = 0.1
_LEAST_SLOPE = 0.1  # logits per standard deviation; scores that say nothing would get an endless shift
_LEAST_SHIFT = 0.15  # standard deviations for each unit of emphasis
_LEAST_EMPHASIS = 0.01


def logit_shifts(factors: Array, train: SuperBags) -> Array:
    """For calibrated scores the rule is Bayes's: weighing a class multiplies its odds."""
    is_one_problem = train.targets.shape[1] < len(factors)
    return np.diff(np.log(factors)) if is_one_problem else np.log(factors)


def favours_a_class(train: SuperBags) -> bool:
    return bool(np.abs(_emphasis(train)).max() > _LEAST_EMPHASIS)


def rescaled(values: Array, known: Array, wanted: Array) -> Array:
    """``values`` under the map that gives each column of ``known`` the mean and spread of ``wanted``."""
    spread = known.std(axis=0)
    stretch = np.divide(wanted.std(axis=0), spread, out=np.ones(len(spread)), where=spread > 0)
    return (values - known.mean(axis=0)) * stretch + wanted.mean(axis=0)


def weighted_shifts(held_out: Array, train: SuperBags) -> Array:
    """What to add to each column of the scores, so that the decision has the least weighted error.

    ``held_out`` has the columns of ``train.targets``, and NaN where a bag was not scored. A method that
    already favours a class more than its weight asks is still moved toward it, so that a higher weight
    never lowers a class's recall.
    """
    Y, emphasis = train.targets, _emphasis(train)
    if not train.multilabel:
        lowest = np.where(np.isnan(held_out), np.inf, held_out).min(axis=1, keepdims=True)
        scores = np.where(np.isnan(held_out), lowest, held_out)
        return _shifts(scores, Y, train.weights * (train.Y @ _factors(train)), emphasis)
    shifts = np.zeros(Y.shape[1])
    for k in np.flatnonzero(emphasis):
        weights = train.weights * np.where(Y[:, k], _factors(train)[k], 1)
        shifts[k] = _shifts(held_out[:, [k]], Y[:, [k]], weights, emphasis[[k]])[0]
    return shifts


def _factors(train: SuperBags) -> Array:
    return np.ones(train.Y.shape[1]) if train.class_factors is None else train.class_factors


def _emphasis(train: SuperBags) -> Array:
    """For each column of ``train.targets``, the logarithm of how much more its bags weigh than the rest."""
    having = np.log(_factors(train) * (train.weights @ train.Y) / (train.shares @ train.Y))
    if not train.multilabel:
        return np.diff(having) if len(having) == 2 else having - having.mean()
    emphasis, mixed = np.zeros(len(having)), ~train.Y.all(axis=0)
    lacks = ~train.Y[:, mixed]
    emphasis[mixed] = having[mixed] - np.log(train.weights @ lacks / (train.shares @ lacks))
    return emphasis


def _shifts(scores: Array, Y: Array, weights: Array, emphasis: Array) -> Array:
    scored = np.isfinite(scores).all(axis=1)
    if not scored.any():
        return np.zeros(len(emphasis))
    slope, intercepts = _logistic_line(scores[scored], Y[scored], weights[scored])
    least, best = _LEAST_SHIFT * emphasis * scores[scored].std(axis=0).mean(), intercepts / slope
    # Weights that are nearly equal leave the method's own rule nearly as it is.
    best *= min(1.0, np.ptp(emphasis) if len(emphasis) > 1 else abs(emphasis[0]))
    return np.where(emphasis > 0, np.maximum(best, least), np.minimum(best, least))


def _logistic_line(scores: Array, Y: Array, weights: Array) -> tuple[float, Array]:
    """One slope, and an intercept per column, that turn the scores into weighted logits (Platt 1999)."""
    centre = scores.mean(axis=0)
    unit = float((scores - centre).std()) or 1.0
    standard = (scores - centre) / unit

    def objective(point: Array) -> tuple[float, Array]:
        loss, residuals = log_loss(point[0] * standard + point[1:], Y, Y.shape[1] == 1, weights)
        gradient = np.append(np.vdot(residuals, standard), residuals.sum(axis=0))
        return loss + _PENALTY * float(point @ point) / 2, gradient + _PENALTY * point

    bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * Y.shape[1]
    point, _ = descend(objective, np.append(1.0, np.zeros(Y.shape[1])), bounds)
    slope = float(point[0] / unit)
    return slope, point[1:] - slope * centre
