"""The tables that a run prints when it ends."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from superbag.experiment.convergence import convergence_mark
from superbag.experiment.cross_validation import FINISHED
from superbag.experiment.evaluation import Evaluation, long_table, mean_and_std, summarise
from superbag.experiment.measures import metrics_in_order
from superbag.experiment.published import BENCHMARKS, RECORDS, STANDS_FOR, published_on
from superbag.experiment.standings import Standing, answer, standings_of
from superbag.experiment.suite_scores import SUITE_METRICS, summarise_suite
from superbag.experiment.suite_tables import HOW_TO_READ, sources_text, suite_table


def summary_text(evaluations: Sequence[Evaluation]) -> str:
    """For each data set, mean ± std of each method beside the published figures, and which one wins."""
    summary, standings = summarise(long_table(evaluations)), standings_of(evaluations)
    skipped = [each for each in evaluations if each.data is None and each.results]
    parts = [
        *(f"{evaluation.dataset}: skipped. {evaluation.results[0].reason}" for evaluation in skipped),
        *(_dataset_text(standing, summary) for standing in standings),
        *_benchmark_text(evaluations, summary),
        *_suite_text(evaluations),
        *(answer(standings) if len(standings) > 1 else ()),
    ]
    return "\n\n".join(parts)


def _dataset_text(standing: Standing, summary: pd.DataFrame) -> str:
    evaluation = standing.evaluation
    name, data = evaluation.dataset, evaluation.data
    assert data is not None
    published = (
        published_on(name)
        .groupby(["method", "metric"])["mean"]
        .agg(lambda means: " / ".join(f"{m:.3f}" for m in means))
    )
    rows, notes = {}, []
    for result in standing.results:
        row = {}
        for metric in metrics_in_order(evaluation):
            key = (name, result.method, result.variant, metric)
            row[metric] = (
                mean_and_std(summary.loc[key, "mean"], summary.loc[key, "std"], metric)
                if key in summary.index
                else "undefined"
            )
            row[metric] = row[metric] if result.status == FINISHED else result.status
            if (result.method, metric) in published:
                row[metric] += f" [{published[result.method, metric]}]"
        rows[" ".join(filter(None, [result.label, convergence_mark(result)]))] = row
        messages = [result.reason, *result.warnings]
        notes += [f"{result.label}: {message}" for message in dict.fromkeys(messages) if message]
    title = f"{name}: {len(data.bags)} bags, " + (
        f"{len(evaluation.splits)} folds" if data.is_test is None else "official split"
    )
    if len(published):
        title += "; [published" + (
            f" on {STANDS_FOR[name]}, with other features]" if name in STANDS_FOR else "]"
        )
    return "\n".join(
        [title, _aligned(pd.DataFrame.from_dict(rows, orient="index")), *notes, *standing.sentences()]
    )


def _benchmark_text(evaluations: Sequence[Evaluation], summary: pd.DataFrame) -> list[str]:
    means: dict[str, dict[str, float]] = {}
    for evaluation in evaluations:
        for result in evaluation.results if evaluation.dataset in BENCHMARKS else ():
            key = (result.dataset, result.method, result.variant, "accuracy")
            means.setdefault(result.label, {})[result.dataset] = summary.loc[key, "mean"]
    means |= {f"[{name}]": dict(zip(BENCHMARKS, figures, strict=True)) for name, figures in RECORDS.items()}
    table = pd.DataFrame.from_dict(means, orient="index").dropna()
    if len(table) == len(RECORDS):
        return []
    table = table[list(BENCHMARKS)].assign(mean=table.mean(axis=1))
    return [
        "The five benchmarks: accuracy; [published, by repeated 10-fold]\n"
        + _aligned(table.map("{:.3f}".format))
    ]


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
