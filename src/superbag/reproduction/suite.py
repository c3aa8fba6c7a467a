"""The suite's results by family: means, mean ranks, and the published figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superbag.datasets.suite import SUITE
from superbag.experiment.cross_validation import UNCONVERGED, is_unconverged
from superbag.experiment.evaluation import Evaluation, long_table, summarise
from superbag.experiment.leaderboard import ranks_with_gaps_last
from superbag.reproduction.published import published_on_suite

SUITE_METRICS = ("auc", "balanced_accuracy", "accuracy")
ALL_SETS = "all"  # stands in the column of the family
PUBLISHED = "published"  # stands in the column of the variant
COLUMNS = [
    "family",
    "method",
    "variant",
    "metric",
    "mean",
    "mean_rank",
    "sets",
    "sets_scored",
    "protocol",
    "source",
    UNCONVERGED,
]


def summarise_suite(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """A row per metric, family and method, over those of the suite's sets that ran. Empty if none did."""
    ran = [each for each in evaluations if each.dataset in SUITE and each.data is not None and each.results]
    if not ran:
        return pd.DataFrame(columns=COLUMNS)
    datasets = [evaluation.dataset for evaluation in ran]
    families: dict[str, list[str]] = {}
    for dataset in datasets:
        families.setdefault(SUITE[dataset].family, []).append(dataset)
    unconverged = [result for each in ran for result in each.results if is_unconverged(result)]
    unranked = list({(result.method, result.variant) for result in unconverged})
    rows: list[dict[str, Any]] = []
    for metric, scores in _scores_by_metric(ran).items():
        ranks = ranks_with_gaps_last(scores.drop(index=unranked)).reindex(scores.index)
        for family, members in (families | {ALL_SETS: datasets}).items():
            shared = {"family": family, "metric": metric, "sets": len(members), UNCONVERGED: False}
            marked = {(result.method, result.variant) for result in unconverged if result.dataset in members}
            rows += [shared | row for row in _our_rows(scores[members], ranks[members], marked)]
            if family != ALL_SETS:
                rows += [shared | row for row in _published_rows(members, metric)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _scores_by_metric(evaluations: Sequence[Evaluation]) -> dict[str, pd.DataFrame]:
    """Means over the folds, by (method, variant) and data set. NaN where a method has none."""
    means = summarise(long_table(evaluations))["mean"].to_dict()
    results = [result for evaluation in evaluations for result in evaluation.results]
    methods = pd.MultiIndex.from_tuples([(result.method, result.variant) for result in results]).unique()
    datasets = [evaluation.dataset for evaluation in evaluations]
    tables = {}
    for metric in SUITE_METRICS:
        rows = [[means.get((name, *method, metric), np.nan) for name in datasets] for method in methods]
        tables[metric] = pd.DataFrame(rows, index=methods, columns=datasets)
    return tables


def _our_rows(
    scores: pd.DataFrame, ranks: pd.DataFrame, unconverged: set[tuple[str, str]]
) -> Iterator[dict[str, Any]]:
    for method, variant in scores.index:
        by_set = scores.loc[(method, variant)]
        yield {
            "method": method,
            "variant": variant,
            "mean": by_set.mean(skipna=False),  # a mean of the easier sets alone would flatter
            "mean_rank": ranks.loc[(method, variant)].mean(),
            "sets_scored": by_set.count(),
            UNCONVERGED: (method, variant) in unconverged,
        }


def _published_rows(datasets: list[str], metric: str) -> Iterator[dict[str, Any]]:
    """The methods that have a published figure on every one of these sets."""
    figures = published_on_suite()
    figures = figures[figures["dataset"].isin(datasets) & (figures["metric"] == metric)]
    for (method, protocol, source), by_set in figures.groupby(["method", "protocol", "source"], sort=False):
        if len(by_set) == len(datasets):
            yield {
                "method": method,
                "variant": PUBLISHED,
                "mean": by_set["mean"].mean(),
                "sets_scored": len(by_set),
                "protocol": protocol,
                "source": source,
            }
