"""The tables that a run prints when it ends."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from superbag.experiment.convergence import UNCONVERGED, convergence_mark, is_unconverged
from superbag.experiment.cross_validation import FINISHED, Result
from superbag.experiment.evaluation import Evaluation, mean_and_std, metrics_in_order, protocol_text, spread
from superbag.experiment.leaderboard import (
    DIFFERENCE,
    INTERVAL,
    Entry,
    Leaderboard,
    answer,
    difference_texts,
    leaderboards_of,
    overall_ranks,
)
from superbag.report.suite import HOW_TO_READ, MEAN_RANK, sources_text, suite_table
from superbag.reproduction.published import BENCHMARKS, RECORDS, STANDS_FOR, published_on
from superbag.reproduction.suite import SUITE_METRICS, summarise_suite


def summary_text(evaluations: Sequence[Evaluation]) -> str:
    """For each data set, each method's difference from the best and its scores; then which one wins."""
    leaderboards = leaderboards_of(evaluations)
    skipped = [each for each in evaluations if each.data is None and each.results]
    parts = [f"{evaluation.dataset}: skipped. {evaluation.results[0].reason}" for evaluation in skipped]
    for leaderboard in leaderboards:
        sentences = answer(leaderboards) if len(leaderboards) == 1 else leaderboard.sentences()
        parts += [_dataset_text(leaderboard), "\n".join(sentences)]
    parts += [*_benchmark_text(evaluations), *_suite_text(evaluations)]
    if len(leaderboards) > 1:
        parts += [_ranks_text(leaderboards), "\n".join(answer(leaderboards))]
    return "\n\n".join(filter(None, parts))


def _dataset_text(leaderboard: Leaderboard) -> str:
    evaluation = leaderboard.evaluation
    name, data = evaluation.dataset, evaluation.data
    assert data is not None
    title = f"{name}: {len(data.bags)} bags, {protocol_text(evaluation)}"
    if len(published_on(name)):
        title += "; [published" + (
            f" on {STANDS_FOR[name]}, with other features]" if name in STANDS_FOR else "]"
        )
    notes = [
        f"{result.label}: {message}"
        for result in leaderboard.results
        for message in dict.fromkeys([result.reason, *result.warnings])
        if message
    ]
    scores = _scores(leaderboard)
    if not leaderboard.has_comparison:
        return "\n".join([title, _aligned(scores), *notes])
    # Two tables, as one would be wider than a terminal.
    rows = {_name(entry.result): _against_best(entry, leaderboard.metric) for entry in leaderboard.entries}
    comparison = scores[[leaderboard.metric]].join(pd.DataFrame.from_dict(rows, orient="index")).fillna("")
    further = scores.drop(columns=leaderboard.metric).loc[list(rows)]
    return "\n".join([title, _aligned(comparison), "", _aligned(further), *notes])


def _name(result: Result) -> str:
    return " ".join(filter(None, [result.label, convergence_mark(result)]))


def _against_best(entry: Entry, metric: str) -> dict[str, str]:
    difference, interval = difference_texts(entry.difference, metric)
    return {DIFFERENCE: difference, INTERVAL: interval, "verdict": entry.full_verdict}


def _scores(leaderboard: Leaderboard) -> pd.DataFrame:
    """Mean ± std by method and metric, beside the published figures."""
    published = (
        published_on(leaderboard.evaluation.dataset)
        .groupby(["method", "metric"])["mean"]
        .agg(lambda means: " / ".join(f"{m:.3f}" for m in means))
    )
    metrics, rows = metrics_in_order(leaderboard.evaluation), {}
    for result in leaderboard.results:
        row = {}
        for metric in metrics:
            mean, std = spread(result, metric)
            figure = "undefined" if math.isnan(mean) else mean_and_std(mean, std, metric)
            row[metric] = figure if result.status == FINISHED else result.status
            if (result.method, metric) in published:
                row[metric] += f" [{published[result.method, metric]}]"
        rows[_name(result)] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def _benchmark_text(evaluations: Sequence[Evaluation]) -> list[str]:
    results = [result for each in evaluations if each.dataset in BENCHMARKS for result in each.results]
    unconverged = {result.label for result in results if is_unconverged(result)}
    means: dict[str, dict[str, float]] = {}
    for result in results:
        name = f"{result.label} {UNCONVERGED}" if result.label in unconverged else result.label
        means.setdefault(name, {})[result.dataset] = spread(result, "accuracy")[0]
    means |= {f"[{name}]": dict(zip(BENCHMARKS, figures, strict=True)) for name, figures in RECORDS.items()}
    table = pd.DataFrame.from_dict(means, orient="index").dropna()
    if len(table) == len(RECORDS):
        return []
    table = table[list(BENCHMARKS)].assign(mean=table.mean(axis=1))
    return [
        "The five benchmarks: accuracy; [published, by repeated 10-fold]\n"
        + _aligned(table.map("{:.3f}".format))
    ]


def _ranks_text(leaderboards: Sequence[Leaderboard]) -> str:
    if (ranks := overall_ranks(leaderboards)).empty:
        return ""
    means = ranks.mean(axis=1)
    table = pd.DataFrame({MEAN_RANK: means, "behind the first": means - means.min()})
    return f"Ranks over {ranks.shape[1]} data sets\n{_aligned(table.map('{:.2f}'.format))}"


def _suite_text(evaluations: Sequence[Evaluation]) -> list[str]:
    if (summary := summarise_suite(evaluations)).empty:
        return []
    tables = [
        f"The suite by family: {metric}; [published]\n{_aligned(suite_table(summary, metric))}"
        for metric in SUITE_METRICS
    ]
    return [*tables, "\n".join([*HOW_TO_READ, *sources_text(summary)])]


def _aligned(table: pd.DataFrame) -> str:
    lines = [["", *table.columns], *([label, *cells] for label, *cells in table.itertuples())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
