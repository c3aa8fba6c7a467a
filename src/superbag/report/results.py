"""Tables of our own results: by data set, by instance, and beside the published records."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from superbag.experiment.cross_validation import FINISHED, UNCONVERGED, Result, is_unconverged
from superbag.experiment.evaluation import Evaluation, finished, protocol_text, spread
from superbag.experiment.leaderboard import Leaderboard
from superbag.report.comparison import (
    differences_table,
    name_cell,
    score_column,
    status_cell,
    with_best_marked,
)
from superbag.report.document import Cell, Section, Table
from superbag.report.titles import caveats, metric_title
from superbag.reproduction.published import BENCHMARKS, RECORDS
from superbag.tasks.metrics import value_text

_INSTANCE_METRICS = ("top_instance_precision", "instance_auc")
_REUSED = "†"


def results_section(evaluations: Sequence[Evaluation]) -> Section:
    paragraphs = [
        "Mean ± standard deviation over the folds, which all methods share. A column's best mean is bold. "
        "prior ignores the instances, so it shows what chance scores.",
    ]
    if any(result.variant == "paper" for evaluation in evaluations for result in evaluation.results):
        paragraphs.append(
            "The paper variant follows the equations as printed. The calibrated variant normalises each "
            "class's weights, measures training bags without their own instances, and decides by a "
            "logistic model."
        )
    # The report of a single data set opens with its comparison.
    are_several = sum(evaluation.data is not None for evaluation in evaluations) > 1
    tables = []
    for evaluation in evaluations:
        if (
            are_several
            and evaluation.data is not None
            and (leaderboard := Leaderboard.of(evaluation)).has_comparison
        ):
            tables.append(differences_table(leaderboard)._replace(notes=leaderboard.sentences()))
        tables.append(_results_table(evaluation))
    return Section("Results", paragraphs, tables)


def _results_table(evaluation: Evaluation) -> Table:
    if evaluation.data is None:
        rows = [[Cell(result.label), status_cell(result)] for result in evaluation.results]
        notes = [evaluation.results[0].reason]
        return Table(f"{evaluation.dataset}: skipped", ["method", "status"], rows, notes)
    leaderboard = Leaderboard.of(evaluation)
    ranked = [entry.result for entry in leaderboard.entries]
    columns = {
        "method": [name_cell(result) for result in ranked],
        **{metric_title(metric): score_column(ranked, metric) for metric in evaluation.shown_metrics},
        **_interval_columns(ranked),
        "seconds per fit": [_seconds(result) for result in ranked],
    }
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    blanks = [Cell()] * (len(columns) - 2)
    rows += [
        [Cell(result.label), status_cell(result), *blanks] for result in leaderboard.results[len(ranked) :]
    ]
    notes = [
        _description(evaluation),
        *_notes_on_times(ranked),
        *caveats([evaluation.dataset]),
        *(note for result in leaderboard.results for note in _problems(result)),
    ]
    return Table(evaluation.dataset, list(columns), rows, notes)


def _interval_columns(results: Sequence[Result]) -> dict[str, list[Cell]]:
    """Nothing is marked: a wide interval covers more, and a narrow one less."""
    titles = {"interval_coverage": "within the 90% interval", "interval_width": "its width"}
    return {
        title: [Cell(value_text(spread(result, metric)[0], metric)) for result in results]
        for metric, title in titles.items()
        if any(metric in scores for result in results for scores in result.scores)
    }


def _description(evaluation: Evaluation) -> str:
    data = evaluation.data
    assert data is not None
    scaling = "as inner folds choose" if evaluation.readings else evaluation.protocol.scale
    description = (
        f"{len(data.bags)} bags, {data.bags.n_instances} instances, {data.bags.n_features} features, "
        f"{evaluation.task.description}; {protocol_text(evaluation)}; scaling: {scaling}."
    )
    if (positive := evaluation.task.positive_name) is not None:
        share = evaluation.truth[:, evaluation.task.is_positive].mean()
        description += f" PR-AUC is that of the class {positive}, which has {share:.1%} of the bags."
    return description


def _seconds(result: Result) -> Cell:
    seconds = f"{spread(result, 'fit_seconds')[0]:.2f}"
    return Cell(f"{seconds} {_REUSED}" if result.reused_work else seconds)


def _notes_on_times(results: Sequence[Result]) -> list[str]:
    notes = []
    if any(result.reused_work for result in results):
        notes.append(
            f"{_REUSED} This time leaves out work reused from another method: a table of distances, "
            "learned metrics or regressions. Alone, the fit takes longer."
        )
    if resumed := [result.label for result in results if result.reused]:
        notes.append(f"Folds were reused from an earlier run, with their times, for: {', '.join(resumed)}.")
    return notes


def _problems(result: Result) -> list[str]:
    if result.status != FINISHED:
        return [f"{result.label}, {result.status}: {result.reason}"]
    return [
        f"{result.label} warned on {count} of {len(result.fold_results)} fits: {message}"
        for message, count in result.warnings.items()
    ]


def instances_section(evaluations: Sequence[Evaluation]) -> Section:
    tables = []
    for evaluation in evaluations:
        results = [
            result
            for result in finished(evaluation)
            if any(metric in scores for scores in result.scores for metric in _INSTANCE_METRICS)
        ]
        if results:
            names = [name_cell(result) for result in results]
            rows = list(
                zip(names, *(score_column(results, metric) for metric in _INSTANCE_METRICS), strict=True)
            )
            columns = ["method", *map(metric_title, _INSTANCE_METRICS)]
            tables.append(Table(evaluation.dataset, columns, rows, caveats([evaluation.dataset])))
    paragraphs = [
        "No method sees the labels of instances. Top instance precision asks, of training bags that mix "
        "classes, how often a class's top-weighted instance is of that class. c2b weighs instances alike, "
        "so its figure is chance. Instance AUC scores the instances of test bags; chance is 0.5."
    ]
    return Section("Finding the instances", paragraphs, tables)


def benchmark_accuracies(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """By method and benchmark; NaN where it has none."""
    accuracy: dict[str, dict[str, float]] = {}
    for result in _on_benchmarks(evaluations):
        accuracy.setdefault(result.label, {})[result.dataset] = spread(result, "accuracy")[0]
    return pd.DataFrame(accuracy.values(), list(accuracy), list(BENCHMARKS), dtype=float)


def unconverged_on_benchmarks(evaluations: Sequence[Evaluation]) -> set[str]:
    return {result.label for result in _on_benchmarks(evaluations) if is_unconverged(result)}


def _on_benchmarks(evaluations: Sequence[Evaluation]) -> list[Result]:
    return [result for each in evaluations if each.dataset in BENCHMARKS for result in each.results]


def records_section(evaluations: Sequence[Evaluation]) -> Section:
    benchmarks = [evaluation for evaluation in evaluations if evaluation.dataset in BENCHMARKS]
    accuracy = {label: row for label, *row in benchmark_accuracies(evaluations).itertuples()}
    unconverged = unconverged_on_benchmarks(evaluations)
    accuracy |= {f"published: {name}": list(figures) for name, figures in RECORDS.items()}
    means = np.array([[*row, np.mean(row)] for row in accuracy.values()])
    is_out = [label in unconverged for label in accuracy]
    names = [Cell(label, tag=UNCONVERGED if label in unconverged else "", tone="alert") for label in accuracy]
    columns = [with_best_marked([(m, math.nan) for m in column], "accuracy", is_out) for column in means.T]
    protocols = " and ".join(dict.fromkeys(map(protocol_text, benchmarks)))
    note = (
        f"Ours: {protocols}. Published: repeated 10-fold cross-validation, on other folds. "
        "Fewer folds leave fewer bags to train on."
    )
    rows = list(zip(names, *columns, strict=True))
    table = Table("Accuracy", ["method", *BENCHMARKS, "mean"], rows, [note])
    return Section("The five benchmarks", [], [table] if benchmarks else [])
