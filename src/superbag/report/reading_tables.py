"""The readings in the report: their range for each published figure, and what each choice does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from superbag.experiment.cross_validation import FINISHED, UNCONVERGED, Result, gap_mark, is_unconverged
from superbag.experiment.evaluation import Evaluation, spread
from superbag.report.canvas import plotted
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.paper_tables import are_incomparable, shown_verdict
from superbag.report.titles import PAPERS, caveats, metric_title
from superbag.reproduction.published import papers_metric
from superbag.reproduction.readings import CHOICES, DOES_NOT_REPRODUCE, OUTCOMES, REPRODUCES, reading_of

_TONES = {REPRODUCES: "good", DOES_NOT_REPRODUCE: "bad"}
_OURS, _THEIRS, _TOLERANCE = "#c2571a", "#1b1f24", "#d5d9de"
_PANELS_PER_ROW = 3
_RULES = [
    "A reading settles what the papers leave open: the scaling (none, standard, minmax, or l2 for unit "
    "length), whether ISD regresses on a class's own bags or on all, and whether Eq. 8's ties go to spread "
    "or sparse weights. Both papers print a sum over the super-bag. The mean is a departure, so it stands "
    "apart from the range.",
    "Inner folds choose a reading on each fold's training bags; the other sections are about that choice. "
    "The best reading is chosen in hindsight, by its test score, so it flatters the method.",
    "A figure reproduces if the inner folds' choice is within its tolerance or better. It does not "
    "reproduce only if no reading is, even with the mean.",
]


def readings_section(evaluations: Sequence[Evaluation], ranges: pd.DataFrame) -> Section:
    if ranges.empty:
        return Section("Readings", [], [])
    tables = [_ranges(cells) for _, cells in ranges.groupby(["paper", "table"])]
    effects = [_effects(evaluation) for evaluation in evaluations if evaluation.readings]
    return Section("Readings", _RULES, [*_picture(ranges), *_counts(ranges), *tables, *effects])


def _counts(ranges: pd.DataFrame) -> list[Table]:
    rows = [
        [Cell(f"{PAPERS[paper]} Table {table}")]
        + [Cell(str((cells["outcome"] == outcome).sum())) for outcome in OUTCOMES]
        for (paper, table), cells in ranges.groupby(["paper", "table"])
        if not are_incomparable(cells["outcome"])
    ]
    title = "Published figures of the papers' own methods"
    return [Table(title, ["table", *map(shown_verdict, OUTCOMES)], rows)] if rows else []


def _ranges(cells: pd.DataFrame) -> Table:
    first, is_accuracy = cells.iloc[0], (cells["metric"] == "accuracy").all()
    rows = [
        [
            Cell(row.method),
            Cell(row.dataset if is_accuracy else metric_title(row.metric)),
            Cell(tag=shown_verdict(row.outcome), tone=_TONES.get(row.outcome, "")),
            Cell(
                f"{row.published_mean:.3f}" + ("" if math.isnan(row.tolerance) else f" ± {row.tolerance:.3f}")
            ),
            Cell(
                f"{row.low:.3f} to {row.high:.3f}",
                tag=gap_mark(row.gap) if row.unconverged else "",
                tone="alert",
            ),
            Cell(
                f"{row.chosen:.3f}",
                tag=UNCONVERGED if row.chosen_unconverged else "",
                tone="alert",
                hint=row.chosen_readings,
            ),
            _best_reading(row.hindsight, row.hindsight_reading, otherwise="n/a"),
            _best_reading(row.departure, row.departure_reading, "n/a" if row.unconverged else "as the sum"),
            Cell(row.chosen_readings, is_prose=True),
        ]
        for row in cells.itertuples()
    ]
    columns = [
        *("method", "data set" if is_accuracy else "metric", "outcome", "published ± tolerance", "range"),
        *("inner folds' choice", "best, in hindsight", "best with the mean", "chosen (folds)"),
    ]
    title = (
        f"{PAPERS[first['paper']]} Table {first['table']}: {'accuracy' if is_accuracy else first['dataset']}"
    )
    notes = caveats([first["dataset"]])
    if are_incomparable(cells["outcome"]):
        outcome = columns.index("outcome")
        del columns[outcome]
        for row in rows:
            del row[outcome]
        notes = ["Our figures are not comparable with these, so none gets an outcome.", *notes]
    return Table(title, columns, rows, notes, n_labels=2)


def _best_reading(score: float, reading: str, otherwise: str) -> Cell:
    return Cell(otherwise if math.isnan(score) else f"{score:.3f} {reading}")


def _effects(evaluation: Evaluation) -> Table:
    """An ablation: each choice's score, as the mean over the other choices."""
    metric = papers_metric(evaluation.task)
    finished = [each for each in evaluation.readings if each.status == FINISHED]
    measures = {metric_title(metric): lambda result: spread(result, metric)[0]}
    measures[metric_title("auc")] = lambda result: spread(result, "auc")[0]
    measures["share of the top class"] = _share_of_top_class
    values = [value for choices in CHOICES.values() for value in choices]
    rows = []
    for method in dict.fromkeys(each.method for each in finished):
        own = [each for each in finished if each.method == method]
        for position, (name, measure) in enumerate(measures.items()):
            cells = [_mean_cell(measure, _having(value, own)) for value in values]
            rows.append([Cell("" if position else method), Cell(name), *cells])
    notes = [
        "A cell is the mean over the readings that make that choice. All but the last column take the sum. "
        "The top class is the one that is ranked first for the most test bags of a fold.",
        *(
            f"{each.label}, {each.status}: {each.reason}"
            for each in evaluation.readings
            if each.status != FINISHED
        ),
    ]
    return Table(
        f"What each choice does: {evaluation.dataset}", ["method", "measure", *values], rows, notes, 2
    )


def _having(value: str, readings: list[Result]) -> list[Result]:
    """A departure counts for its own column alone."""
    pairs = ((each, reading_of(each)) for each in readings)
    return [
        each for each, read in pairs if value == read.distance or (value in read and not read.is_departure)
    ]


def _mean_cell(measure: Callable[[Result], float], readings: list[Result]) -> Cell:
    if not readings:
        return Cell()
    mean = np.mean([measure(each) for each in readings])
    return Cell(f"{mean:.3f}", tag=UNCONVERGED if any(map(is_unconverged, readings)) else "", tone="alert")


def _share_of_top_class(result: Result) -> float:
    shares = []
    for fold in result.fold_results:
        first = np.argmax(np.asarray(fold.predictions.scores), axis=1)
        shares.append(np.bincount(first).max() / len(first))
    return float(np.mean(shares))


def _picture(ranges: pd.DataFrame) -> list[Figure]:
    cells = ranges[(ranges["metric"] == "accuracy") & ranges["tolerance"].notna()]
    if cells.empty:
        return []
    n_rows = math.ceil(cells["dataset"].nunique() / _PANELS_PER_ROW)
    inches, draw = (8, 0.7 + 1.6 * n_rows), partial(_draw, cells, n_rows)
    caption = "Accuracy of the methods as printed, on the papers' own data."
    return [plotted("readings.png", inches, draw, "Every reading, beside the published figure", caption)]


def _draw(cells: pd.DataFrame, n_rows: int, figure: Any) -> None:
    for number, (dataset, own) in enumerate(cells.groupby("dataset", sort=False)):
        axes, places = figure.add_subplot(n_rows, _PANELS_PER_ROW, number + 1), np.arange(len(own))
        published, allowed = own["published_mean"], own["tolerance"]
        legend = {
            "published": axes.plot(published, places, "|", color=_THEIRS, markersize=13, mew=2, zorder=4)[0],
            "its noise": axes.barh(places, 2 * allowed, 0.7, published - allowed, color=_TOLERANCE),
            "all readings": axes.hlines(places, own["low"], own["high"], color=_OURS, linewidth=2),
            "inner folds' choice": axes.plot(own["chosen"], places, "o", color=_OURS)[0],
            "best with a mean for the sum": axes.plot(own["departure"], places, "x", color=_OURS)[0],
        }
        axes.set_yticks(
            places, [row.method + f",\n{UNCONVERGED}" * row.unconverged for row in own.itertuples()]
        )
        axes.set(
            title=f"{dataset} ({PAPERS[own['paper'].iloc[0]]})", xlim=(0, 1), ylim=(len(own) - 0.4, -0.6)
        )
        axes.set_xlabel("accuracy" if number >= (n_rows - 1) * _PANELS_PER_ROW else "")
        axes.grid(axis="x")
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=len(legend))
