"""Metrics with 95% intervals, from a Bayesian bootstrap (Rubin 1981) that allows for one unseen group.

A draw is a row of random weights, one for each group. Each metric is computed for many draws at once.

A small test set may lack the mistakes that a model makes, and no resampling of it can show those. So each
end of an interval comes from draws with one more, made-up group, which the model gets all wrong or all
right (Gaffke 2005). For a share of single bags, this is Clopper and Pearson's exact interval.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from superbag import metrics
from superbag.core.bags import Array
from superbag.core.groups import Groups
from superbag.report.class_figures import Answers

Scorer: TypeAlias = Callable[[Array], dict[str, Array]]  # from (B, N) weights to B values of each metric

_DRAWS, _DRAWS_OF_MANY_BAGS, _MANY_BAGS = 2000, 1000, 1000
_QUANTILES = (0.025, 0.975)
_CLEAR = 0.75  # a clear case of a class outscores this share of its bags
_WEIGHTS_PER_BATCH = 2**20


class Unseen(NamedTuple):
    """A scorer of the bags and, last, a made-up one that stands for a group of ``size`` bags."""

    scorer: Scorer
    size: float


def metrics_table(
    scorer: Scorer, unseen: Sequence[Unseen], groups: Groups, rng: np.random.Generator
) -> pd.DataFrame:
    """The columns ``metric``, ``value``, ``low`` and ``high``: the widest ends that any ``unseen`` gives."""
    drawn: list[list[pd.DataFrame]] = [[] for _ in unseen]
    # NaN is meant: it marks a metric that the bags do not define.
    with np.errstate(invalid="ignore", divide="ignore"), warnings.catch_warnings(action="ignore"):
        values = pd.DataFrame(scorer(np.ones((1, len(groups.of))))).iloc[0]
        for weights, extra in _draws(groups, rng):
            for own, (with_one_more, size) in zip(drawn, unseen, strict=True):
                own.append(pd.DataFrame(with_one_more(np.column_stack([weights, size * extra]))))
    ends = pd.concat([values.to_frame().T, *(pd.concat(own).quantile(list(_QUANTILES)) for own in drawn)])
    has_interval = values.notna() & (groups.count > 1)
    table = pd.DataFrame(
        {"value": values, "low": ends.min().where(has_interval), "high": ends.max().where(has_interval)}
    )
    return table.loc[values.index].rename_axis("metric").reset_index()


def bootstrap_summary(n_bags: int, n_groups: int) -> str:
    unit = "bags" if n_groups == n_bags else f"{n_groups:,} groups"
    return f"{n_bags:,} test bags, with 95% intervals from a bootstrap over {unit}."


def _draws(groups: Groups, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """(B, N) weights of the bags, and the (B,) weights of one more group."""
    total = _DRAWS if len(groups.of) < _MANY_BAGS else _DRAWS_OF_MANY_BAGS
    size = max(1, _WEIGHTS_PER_BATCH // len(groups.of))
    for start in range(0, total, size):
        weights = rng.exponential(size=(min(size, total - start), groups.count + 1))
        yield weights[:, groups.of], weights[:, -1]


def typical_size(sizes: Array) -> float:
    """Of the group that a random bag is in."""
    return float(sizes @ sizes / sizes.sum())


def class_metrics(
    answers: Answers, is_sought: Array, groups: Groups, rng: np.random.Generator
) -> pd.DataFrame:
    """For one class a bag. The unseen group matters most in the rarest class, sought or not."""
    by_group, one_hot = groups.sum(answers.truth), np.eye(len(is_sought), dtype=bool)
    rarest_first = [
        k for k in np.argsort(np.count_nonzero(by_group, axis=0), kind="stable") if by_group[:, k].any()
    ]
    unseen = []
    for k in {is_sought[k]: k for k in reversed(rarest_first)}.values():
        mistaken_for = max((j for j in range(len(one_hot)) if j != k), key=lambda j: is_sought[j])
        right = _with_bag(answers, one_hot[k], one_hot[k], np.where(one_hot[k], np.inf, -np.inf))
        wrong = _with_bag(answers, one_hot[k], one_hot[mistaken_for], _misleading_scores(answers, k))
        unseen += [
            Unseen(class_scorer(each, is_sought), typical_size(by_group[:, k])) for each in (right, wrong)
        ]
    table = metrics_table(class_scorer(answers, is_sought), unseen, groups, rng)
    return _with_exact_ends(table, _shares(answers, is_sought)) if groups.are_single_bags else table


def label_metrics(answers: Answers, groups: Groups, rng: np.random.Generator) -> pd.DataFrame:
    """For a matrix of labels. The unseen group has the rarest label, and any that every bag has."""
    counts = answers.truth.sum(axis=0)
    truth = counts == len(answers.truth)
    truth[np.where(counts > 0, counts, np.inf).argmin()] = True
    unseen = []
    for predicted in (truth, ~truth):
        extended = _with_bag(answers, truth, predicted, np.where(predicted, np.inf, -np.inf))
        unseen.append(Unseen(label_scorer(extended), typical_size(groups.sizes)))
    return metrics_table(label_scorer(answers), unseen, groups, rng)


def _misleading_scores(answers: Answers, k: int) -> Array:
    """Those of a bag of class k that looks like a clear case of the others."""
    scores = np.zeros(answers.truth.shape[1])
    for j, (has_class, column) in enumerate(zip(answers.truth.T, answers.scores.T, strict=True)):
        others, quantile = (column[~has_class], 1 - _CLEAR) if j == k else (column[has_class], _CLEAR)
        if len(others):
            scores[j] = np.nextafter(
                np.quantile(others, quantile, method="nearest"), -np.inf if j == k else np.inf
            )
    return scores


def _with_bag(answers: Answers, truth: Array, predicted: Array, scores: Array) -> Answers:
    """With one more bag, whose predicted classes have the probability 1."""
    return Answers(
        np.vstack([answers.truth, truth]),
        np.vstack([answers.predicted, predicted]),
        np.vstack([answers.scores, scores]),
        None if answers.probabilities is None else np.vstack([answers.probabilities, predicted]),
        answers.known,
    )


def _shares(answers: Answers, is_sought: Array) -> Iterator[tuple[str, Array]]:
    """The metrics that are a share of some bags, each with the flags of those that count as hits."""
    yield "accuracy", (answers.truth == answers.predicted).all(axis=1)
    if is_sought.sum() == 1:
        has_class, is_called = answers.truth[:, is_sought], answers.predicted[:, is_sought]
        yield "sensitivity", is_called[has_class]
        yield "specificity", ~is_called[~has_class]


def _with_exact_ends(table: pd.DataFrame, shares: Iterable[tuple[str, Array]]) -> pd.DataFrame:
    """What endless draws would give."""
    for metric, hits in shares:
        if len(hits):
            ends = binomtest(int(hits.sum()), len(hits)).proportion_ci(_QUANTILES[1] - _QUANTILES[0])
            table.loc[table["metric"] == metric, ["low", "high"]] = ends.low, ends.high
    return table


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
    precisions = found / np.maximum(everyone.cumsum(axis=1), np.finfo(float).tiny)
    pr_auc = np.sum(positives * precisions, axis=1) / found[:, -1]
    return np.array([auc, np.where(np.isnan(auc), np.nan, pr_auc)])
