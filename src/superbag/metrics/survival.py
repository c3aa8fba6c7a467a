"""Metrics of a risk and of survival curves, on times of which some are censored.

The truth is (N, 2): a time, and 1 for an event. Ties and weights follow scikit-survival. All metrics but
Harrell's C weigh a bag by the inverse of its chance of being still followed, which is Kaplan and Meier's
estimate from the scored bags themselves. Those weights explode at the end of follow-up, so these metrics
stop at the ``horizon``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.core.errors import InputError
from superbag.core.survival_targets import SurvivalTargets
from superbag.core.weights import check_weights
from superbag.metrics.base import Metric, Predictions

_HORIZON_QUANTILE = 0.9
_MOST_TIMES = 20
_BRIER_OF_A_COIN = 0.25


def horizon(truth: Array) -> float:
    """The time by which nine tenths of the bags have had the event or left."""
    return float(np.quantile(truth[:, 0], _HORIZON_QUANTILE, method="higher"))


def scored_times(truth: Array) -> Array:
    """The times of the events before the horizon; of many, some at even ranks."""
    times = np.unique(truth[(truth[:, 1] == 1) & (truth[:, 0] < horizon(truth)), 0])
    return times[np.unique(np.linspace(0, len(times) - 1, min(len(times), _MOST_TIMES)).round().astype(int))]


def _kaplan_meier(truth: Array, counts: Array) -> tuple[Array, Array, Array]:
    """The distinct times; and (B, T) chances of being past each without the event, and without censoring."""
    order = np.argsort(truth[:, 0], kind="stable")
    times, starts = np.unique(truth[order, 0], return_index=True)
    ended = np.add.reduceat(counts[:, order], starts, axis=1)
    events = np.add.reduceat(counts[:, order] * truth[order, 1], starts, axis=1)
    at_risk = np.cumsum(ended[:, ::-1], axis=1)[:, ::-1]
    # At one time, events come before censoring.
    hazards = np.nan_to_num(events / at_risk), np.nan_to_num((ended - events) / (at_risk - events))
    survival, followed = (np.cumprod(1 - hazard, axis=1) for hazard in hazards)
    return times, survival, followed


def _event_weights(truth: Array, times: Array, followed: Array) -> Array:
    """(B, N): 1 / G(t) for an event before the horizon, where G is the chance of being followed; else 0."""
    chances = followed[:, np.searchsorted(times, truth[:, 0])]
    counts_as_event = (truth[:, 1] == 1) & (truth[:, 0] < horizon(truth)) & (chances > 0)
    return np.where(counts_as_event, 1 / chances, 0)


def _concordance(truth: Array, risks: Array, counts: Array, event_weights: Array) -> Array:
    """sum w_i [r_i > r_j] / sum w_i, over the pairs in which bag i had the event and bag j outlasted it."""
    times, is_censored = truth[:, 0], truth[:, 1] == 0
    order = np.lexsort((is_censored, times))[::-1]
    is_new_step = (np.diff(times[order]) != 0) | np.diff(is_censored[order])
    steps = np.flatnonzero(np.concatenate([[True], is_new_step, [True]]))
    ranks = np.unique(risks, return_inverse=True)[1][order]
    by_draw = (np.ascontiguousarray(each[:, order], float) for each in (counts, counts * event_weights))
    in_order, pairs = _count_pairs(steps, ranks, *by_draw)
    return in_order / pairs


@compiled()
def _count_pairs(steps: Array, ranks: Array, counts: Array, event_weights: Array) -> tuple[Array, Array]:
    """From the last time to the first. A Fenwick tree holds the bags that lasted longer, by their risk."""
    in_order, pairs = np.zeros(len(counts)), np.zeros(len(counts))
    for draw in range(len(counts)):
        tree, at_rank, total = np.zeros(len(ranks) + 1), np.zeros(len(ranks)), 0.0
        for step in range(len(steps) - 1):
            for bag in range(steps[step], steps[step + 1]):
                lower, node = at_rank[ranks[bag]] / 2, ranks[bag]  # a tie counts as half
                while node > 0:
                    lower += tree[node]
                    node -= node & -node
                in_order[draw] += event_weights[draw, bag] * lower
                pairs[draw] += event_weights[draw, bag] * total
            for bag in range(steps[step], steps[step + 1]):
                total += counts[draw, bag]
                at_rank[ranks[bag]] += counts[draw, bag]
                node = ranks[bag] + 1
                while node < len(tree):
                    tree[node] += counts[draw, bag]
                    node += node & -node
    return in_order, pairs


def _harrell(truth: Array, predictions: Predictions, counts: Array) -> Array:
    return _concordance(truth, predictions.values[:, 0], counts, truth[:, 1])


def _uno(truth: Array, predictions: Predictions, counts: Array) -> Array:
    """Uno, Cai, Pencina, D'Agostino and Wei (2011), Eq. 3: an event has the weight 1 / G(t)²."""
    times, _, followed = _kaplan_meier(truth, counts)
    return _concordance(truth, predictions.values[:, 0], counts, _event_weights(truth, times, followed) ** 2)


def _time_dependent_auc(truth: Array, predictions: Predictions, counts: Array) -> Array:
    """The AUC of the events up to t against the bags that outlast t (Uno, Cai, Tian and Wei, 2007).

    Its mean over the ``scored_times`` weighs each by the fall of the survival curve since the one before.
    """
    times, survival, followed = _kaplan_meier(truth, counts)
    order, scored = np.argsort(predictions.values[:, 0], kind="stable"), scored_times(truth)
    ties = np.append(np.unique(predictions.values[order, 0], return_index=True)[1], len(order))
    event_weights = counts * _event_weights(truth, times, followed)
    by_draw = (np.ascontiguousarray(each[:, order], float) for each in (counts, event_weights))
    in_order, pairs = _count_pairs_at(scored, truth[order, 0], ties, *by_draw)
    falls = -np.diff(survival[:, np.searchsorted(times, scored)], prepend=1, axis=1) * (pairs > 0)
    return (falls * np.nan_to_num(in_order / pairs)).sum(axis=1) / falls.sum(axis=1)


@compiled()
def _count_pairs_at(
    scored: Array, times: Array, ties: Array, counts: Array, event_weights: Array
) -> tuple[Array, Array]:
    """(B, T) each. The bags come by rising risk, and those between two ``ties`` have the same."""
    in_order, pairs = np.zeros((len(counts), len(scored))), np.zeros((len(counts), len(scored)))
    for draw in range(len(counts)):
        for step, time in enumerate(scored):
            outranked = all_cases = all_controls = 0.0
            for tie in range(len(ties) - 1):
                cases = controls = 0.0
                for bag in range(ties[tie], ties[tie + 1]):
                    cases += event_weights[draw, bag] * (times[bag] <= time)
                    controls += counts[draw, bag] * (times[bag] > time)
                outranked += cases * (all_controls + controls / 2)
                all_cases, all_controls = all_cases + cases, all_controls + controls
            in_order[draw, step], pairs[draw, step] = outranked, all_cases * all_controls
    return in_order, pairs


def survival_at(curves: Array, times: Array) -> Array:
    """(N, T) probabilities of lasting past rising times, by the steps of ``Predictions.curves``."""
    chances, bags = np.ones((len(curves), len(times) + 1)), np.arange(len(curves))[:, None]
    np.minimum.at(chances, (bags, np.searchsorted(times, curves[..., 0])), curves[..., 1])
    return np.minimum.accumulate(chances, axis=1)[:, :-1]


def _integrated_brier(truth: Array, predictions: Predictions, counts: Array) -> Array | None:
    """Graf, Schmoor, Sauerbrei and Schumacher (1999), averaged from the first scored time to the last."""
    if predictions.curves is None:
        return None
    if len(scored := scored_times(truth)) < 2:
        return np.full(len(counts), np.nan)
    times, _, followed = _kaplan_meier(truth, counts)
    stated = survival_at(predictions.curves, scored)
    has_ended = truth[:, [0]] <= scored
    of_events = (counts * _event_weights(truth, times, followed)) @ (has_ended * stated**2)
    of_others = counts @ (~has_ended * (1 - stated) ** 2) / followed[:, np.searchsorted(times, scored)]
    scores = (of_events + of_others) / counts.sum(axis=1, keepdims=True)
    return np.trapezoid(scores, scored, axis=1) / np.ptp(scored)


def _brier_scale(truth: Array) -> float:
    return _BRIER_OF_A_COIN


HARRELL_C = Metric("harrell_c", "Harrell's C", _harrell, is_main=True)
UNO_C = Metric("uno_c", "Uno's C", _uno, is_main=True)
TIME_DEPENDENT_AUC = Metric("time_dependent_auc", "time-dependent AUC", _time_dependent_auc, is_main=True)
INTEGRATED_BRIER = Metric(
    "integrated_brier",
    "integrated Brier score",
    _integrated_brier,
    lower_is_better=True,
    is_main=True,
    scale=_brier_scale,
)


def concordance(y: Any, risks: Any, *, sample_weight: Any = None) -> float:
    """Harrell's C: of the pairs whose order is known, the share in which the earlier has the higher risk.

    ``y`` holds each bag's time and event. Equal risks count as half, so chance is 0.5.

    >>> concordance([[1, 1], [2, 0], [3, 1]], [0.9, 0.5, 0.9])
    0.75
    """
    values = np.asarray(risks, dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(f"Expected one finite risk for each bag; got the shape {values.shape}.")
    truth = SurvivalTargets.checked(y, len(values)).truth
    value = HARRELL_C.value(truth, Predictions(values[:, None]), check_weights(sample_weight, len(values)))
    if np.isnan(value):
        raise InputError("The concordance needs an event, and a bag that outlasted it.")
    return value
