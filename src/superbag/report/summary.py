"""The tables that a run prints when it ends."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from superbag.experiment.added_value import AddedValue
from superbag.experiment.cross_validation import (
    FINISHED,
    UNCONVERGED,
    Result,
    convergence_mark,
)
from superbag.experiment.evaluation import Evaluation, protocol_text, spread
from superbag.experiment.leaderboard import (
    DIFFERENCE,
    INTERVAL,
    Entry,
    Leaderboard,
    conclusion,
    difference_texts,
    leaderboards_of,
    overall_ranks,
)
from superbag.report.document import Cell, Section, Table
from superbag.report.formats import to_lines
from superbag.report.results import benchmark_accuracies, unconverged_on_benchmarks
from superbag.report.suite import HOW_TO_READ, MEAN_RANK, sources_text, suite_table
from superbag.reproduction.published import RECORDS, STANDS_FOR, published_on
from superbag.reproduction.suite import SUITE_METRICS, summarise_suite
from superbag.tasks.metrics import mean_and_std


def summary_text(evaluations: Sequence[Evaluation]) -> str:
    """For each data set, each method's difference from the best and its scores; then which one wins."""
    leaderboards = leaderboards_of(evaluations)
    skipped = [each for each in evaluations if each.data is None and each.results]
    sections = [Section(f"{each.dataset}: skipped. {each.results[0].reason}", [], []) for each in skipped]
    for found in filter(None, map(AddedValue.of, evaluations)):
        sections.append(Section("", [], [], found.sentences()))
    for leaderboard in leaderboards:
        sentences = conclusion(leaderboards) if len(leaderboards) == 1 else leaderboard.sentences()
        sections.append(Section(_title(leaderboard.evaluation), [], _dataset_tables(leaderboard), sentences))
    sections += [_benchmark_section(evaluations), _suite_section(evaluations)]
    if len(leaderboards) > 1:
        sections.append(Section("", [], _rank_tables(leaderboards), conclusion(leaderboards)))
    return "\n".join(to_lines(sections))


def _title(evaluation: Evaluation) -> str:
    name, data = evaluation.dataset, evaluation.data
    assert data is not None
    title = f"{name}: {len(data.bags)} bags, {protocol_text(evaluation)}"
    if name in STANDS_FOR:
        return f"{title}; [published on {STANDS_FOR[name]}, with other features]"
    return f"{title}; [published]" if len(published_on(name)) else title


def _dataset_tables(leaderboard: Leaderboard) -> list[Table]:
    notes = [
        f"{result.label}: {message}"
        for result in leaderboard.results
        for message in dict.fromkeys([result.reason, *result.warnings])
        if message
    ]
    scores, metric = _scores(leaderboard), leaderboard.metric
    if not leaderboard.has_comparison:
        return [_table("", scores, notes)]
    # Two tables, as one would be wider than a terminal.
    rows = {_name(entry.result): _against_best(entry, metric) for entry in leaderboard.entries}
    comparison = scores[[metric]].join(pd.DataFrame.from_dict(rows, orient="index")).fillna("")
    return [_table("", comparison), _table("", scores.drop(columns=metric).loc[list(rows)], notes)]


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
    metrics, rows = leaderboard.evaluation.shown_metrics, {}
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


def _benchmark_section(evaluations: Sequence[Evaluation]) -> Section:
    """Of the methods that ran on all five."""
    means = benchmark_accuracies(evaluations).dropna()
    if means.empty:
        return Section("", [], [])
    unconverged = unconverged_on_benchmarks(evaluations)
    means.index = [f"{label} {UNCONVERGED}" if label in unconverged else label for label in means.index]
    records = pd.DataFrame(RECORDS.values(), [f"[{name}]" for name in RECORDS], means.columns)
    table = pd.concat([means, records]).assign(mean=lambda table: table.mean(axis=1))
    title = "The five benchmarks: accuracy; [published, by repeated 10-fold]"
    return Section(title, [], [_table("", table.map("{:.3f}".format))])


def _rank_tables(leaderboards: Sequence[Leaderboard]) -> list[Table]:
    if (ranks := overall_ranks(leaderboards)).empty:
        return []
    means = ranks.mean(axis=1)
    table = pd.DataFrame({MEAN_RANK: means, "behind the first": means - means.min()})
    return [_table(f"Ranks over {ranks.shape[1]} data sets", table.map("{:.2f}".format))]


def _suite_section(evaluations: Sequence[Evaluation]) -> Section:
    if (summary := summarise_suite(evaluations)).empty:
        return Section("", [], [])
    tables = [
        _table(f"The suite by family: {metric}; [published]", suite_table(summary, metric))
        for metric in SUITE_METRICS
    ]
    return Section("", [*HOW_TO_READ, *sources_text(summary)], tables)


def _table(title: str, texts: pd.DataFrame, notes: Sequence[str] = ()) -> Table:
    return Table(title, ["", *texts.columns], [list(map(Cell, row)) for row in texts.itertuples()], notes)
