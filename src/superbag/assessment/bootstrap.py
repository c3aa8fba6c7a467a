"""Metrics with percentile intervals, from test sets whose groups are drawn with replacement.

A draw is a row of counts, which say how often each bag occurs. Each metric is computed for many draws at
once, and is NaN in those that do not define it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from superbag import metrics
from superbag.core.bags import Array
from superbag.core.groups import Groups
from superbag.experiment.curves import Answers

Scorer: TypeAlias = Callable[[Array], dict[str, Array]]  # from (B, N) counts to B values of each metric

DRAWS = 2000
_QUANTILES = (0.025, 0.975)
_COUNTS_PER_BATCH = 2**20


def metrics_table(scorer: Scorer, groups: Groups, rng: np.random.Generator) -> pd.DataFrame:
    """The columns ``metric``, ``value``, ``low`` and ``high``."""
    # NaN is meant: it marks a draw without a class, and a mean or a quantile passes over it.
    with np.errstate(invalid="ignore", divide="ignore"), warnings.catch_warnings(action="ignore"):
        values = pd.DataFrame(scorer(np.ones((1, len(groups.of))))).iloc[0]
        drawn = pd.concat(pd.DataFrame(scorer(counts)) for counts in _draws(groups, rng))
    low, high = (drawn.quantile(quantile) if groups.count > 1 else np.nan for quantile in _QUANTILES)
    return pd.DataFrame({"value": values, "low": low, "high": high}).rename_axis("metric").reset_index()


def bootstrap_summary(n_bags: int, n_groups: int) -> str:
    unit = "bags" if n_groups == n_bags else f"{n_groups:,} groups"
    return f"{n_bags:,} test bags, with 95% intervals from a bootstrap over {unit}."


def _draws(groups: Groups, rng: np.random.Generator) -> Iterator[Array]:
    size = max(1, _COUNTS_PER_BATCH // len(groups.of))
    for start in range(0, DRAWS, size):
        drawn = rng.integers(groups.count, size=(min(size, DRAWS - start), groups.count))
        yield np.array([np.bincount(row, minlength=groups.count) for row in drawn], float)[:, groups.of]


def class_scorer(answers: Answers, is_sought: Array) -> Scorer:
    """For one class a bag. A metric of one class against the rest is a mean over the sought classes."""
    truth, predicted = answers.truth, answers.predicted
    areas = _area_scorer(truth[:, is_sought], answers.scores[:, is_sought])

    def score(counts: Array) -> dict[str, Array]:
        total, true, called = counts.sum(axis=1), counts @ truth, counts @ predicted
        hits, others = counts @ (truth & predicted), total[:, None] - true
        defined = np.where(np.count_nonzero(true, axis=1) > 1, 1, np.nan)
        # Gorodkin's form of Matthews' correlation. A constant prediction gets 0.
        covariance = hits.sum(axis=1) * total - np.sum(true * called, axis=1)
        spreads = np.sqrt((total**2 - np.sum(true**2, axis=1)) * (total**2 - np.sum(called**2, axis=1)))
        values = {
            "accuracy": hits.sum(axis=1) / total,
            "balanced_accuracy": defined * np.nanmean(hits / true, axis=1),
            **areas(counts),
            "mcc": defined * np.nan_to_num(covariance / spreads),
            "sensitivity": np.nanmean((hits / true)[:, is_sought], axis=1),
            "specificity": np.nanmean((1 - (called - hits) / others)[:, is_sought], axis=1),
        }
        if answers.probabilities is not None:
            errors = np.sum((answers.probabilities - truth)[:, is_sought] ** 2, axis=1)
            values["brier"] = counts @ errors / total
        return values

    return score


def label_scorer(answers: Answers) -> Scorer:
    """For a matrix of labels: the five multi-label metrics, and the labels' mean AUC."""
    truth, areas = answers.truth, _area_scorer(answers.truth, answers.scores)
    ranked, wrong_shares = metrics.has_ranking(truth), np.mean(truth != answers.predicted, axis=1)
    by_bag = metrics.ranking_by_bag(truth, answers.scores) if ranked.any() else {}

    def score(counts: Array) -> dict[str, Array]:
        among_ranked = counts[:, ranked] / counts[:, ranked].sum(axis=1, keepdims=True)
        return {
            "hamming_loss": counts @ wrong_shares / counts.sum(axis=1),
            **{name: among_ranked @ values for name, values in by_bag.items()},
            "auc": areas(counts)["auc"],
        }

    return score


def _area_scorer(truth: Array, scores: Array) -> Scorer:
    """AUC and PR-AUC, as means over the columns that have both outcomes. The scores are sorted only once."""
    columns = []
    for has, column in zip(truth.T, scores.T, strict=True):
        order = np.argsort(-column, kind="stable")
        ties = np.flatnonzero(np.concatenate([[True], column[order][1:] != column[order][:-1]]))
        columns.append(partial(_areas, order, has[order], ties))

    def score(counts: Array) -> dict[str, Array]:
        auc, pr_auc = np.nanmean([areas(counts) for areas in columns], axis=0)
        return {"auc": auc, "pr_auc": pr_auc}

    return score


def _areas(order: Array, has: Array, ties: Array, counts: Array) -> Array:
    """From the highest score down; ``ties`` are where each run of equal scores starts."""
    counts = counts[:, order]
    positives, everyone = np.add.reduceat(counts * has, ties, axis=1), np.add.reduceat(counts, ties, axis=1)
    negatives, found = everyone - positives, positives.cumsum(axis=1)
    auc = np.sum(negatives * (found - positives / 2), axis=1) / (found[:, -1] * negatives.sum(axis=1))
    precisions = found / np.maximum(everyone.cumsum(axis=1), 1)
    pr_auc = np.sum(positives * precisions, axis=1) / found[:, -1]
    return np.array([auc, np.where(np.isnan(auc), np.nan, pr_auc)])
