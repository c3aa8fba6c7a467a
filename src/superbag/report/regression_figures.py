"""What is shown of a regression: predicted against measured, each target's metrics, the largest errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from superbag.core.bags import Array, sample
from superbag.core.groups import Groups
from superbag.experiment.cross_validation import marked_label
from superbag.experiment.evaluation import spread
from superbag.experiment.leaderboard import CHANCE, Leaderboard
from superbag.experiment.scoring import of_target
from superbag.report.canvas import plotted
from superbag.report.comparison import name_cell
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.titles import metric_title, shortened
from superbag.tasks.base import Scored
from superbag.tasks.metrics import mean_and_std

_TITLE = "Predicted against measured"
_HOW_TO_READ = (
    "A dot is a bag, and on the dotted line the prediction is exact. "
    "Orange dots lie outside their 90% interval."
)
_MOST_METHODS, _MOST_TARGETS, _MOST_DOTS, _MOST_MISTAKES = 3, 6, 5000, 20
_INCHES = 3.5, 3.5
_INSIDE, _OUTSIDE, _GUIDE = "#1f66ad", "#c2571a", "#8b949e"


def evaluation_sections(test: Scored, groups: Groups, bag_ids: Array, method: str) -> list[Section]:
    plots = [plot._replace(starts_row=False) for plot in _scatter_figures(test, "test", method)]
    return [
        Section(_TITLE, [_HOW_TO_READ], plots),
        Section("Worst mistakes", [], [_largest_errors(test, bag_ids)]),
    ]


def comparison_section(leaderboards: Sequence[Leaderboard], is_one_of_several: bool) -> Section:
    blocks: list[Table | Figure] = []
    for leaderboard in leaderboards:
        blocks += _out_of_fold(leaderboard)
        if leaderboard.evaluation.task.scores_each_column:
            blocks.append(_by_target(leaderboard))
    return Section(_TITLE, [f"Out-of-fold predictions of the best methods. {_HOW_TO_READ}"], blocks)


def _out_of_fold(leaderboard: Leaderboard) -> Iterator[Figure]:
    evaluation, ranked = leaderboard.evaluation, [entry.result for entry in leaderboard.entries]
    ranked = [result for result in ranked if result.method != CHANCE] or ranked
    for rank, result in enumerate(ranked[: 1 if len(evaluation.task.names) > 1 else _MOST_METHODS], 1):
        test = Scored.pooled(evaluation.out_of_fold(result))
        title = f"{marked_label(result)} on {evaluation.dataset}"
        for figure in _scatter_figures(test, f"{evaluation.dataset}-{rank}", title):
            yield figure._replace(starts_row=figure.starts_row and rank == 1)


def _scatter_figures(test: Scored, stem: str, title: str) -> Iterator[Figure]:
    """One for each of the first few targets that some bag has."""
    task, truth, predictions = test
    for column in np.flatnonzero(~np.isnan(truth).all(axis=0))[:_MOST_TARGETS]:
        known = np.flatnonzero(~np.isnan(truth[:, column]))
        shown = known[sample(len(known), _MOST_DOTS)]
        measured, is_outside = truth[shown, column], np.zeros(len(shown), bool)
        if predictions.intervals is not None:
            low, high = predictions.intervals[shown, column].T
            is_outside = (measured < low) | (measured > high)
        name = f"predicted-{stem}-{column + 1}.png"
        target = f" {shortened(task.names[column])}" if len(task.names) > 1 else ""
        draw = partial(_draw, measured, predictions.values[shown, column], is_outside, target)
        caption = f"{len(shown):,} of {len(known):,} predictions." if len(shown) < len(known) else ""
        yield plotted(name, _INCHES, draw, title, caption)._replace(starts_row=column == 0)


def _draw(measured: Array, predicted: Array, is_outside: Array, target: str, figure: Any) -> None:
    axes = figure.subplots()
    ends = min(measured.min(), predicted.min()), max(measured.max(), predicted.max())
    axes.plot(ends, ends, color=_GUIDE, linestyle=":", linewidth=1)
    axes.scatter(
        measured, predicted, s=12, c=np.where(is_outside, _OUTSIDE, _INSIDE), alpha=0.6, linewidths=0
    )
    axes.set(xlabel=f"measured{target}", ylabel=f"predicted{target}")
    axes.grid()


def _by_target(leaderboard: Leaderboard) -> Table:
    rows, metrics = [], leaderboard.evaluation.main_metrics
    for number, name in enumerate(leaderboard.evaluation.task.names, 1):
        for entry in leaderboard.entries:
            figures = {metric: spread(entry.result, of_target(number, metric)) for metric in metrics}
            cells = [
                Cell("n/a" if np.isnan(own[0]) else mean_and_std(*own, metric))
                for metric, own in figures.items()
            ]
            rows.append(
                [Cell(name if entry is leaderboard.entries[0] else ""), name_cell(entry.result), *cells]
            )
    columns = ["target", "method", *map(metric_title, metrics)]
    return Table(f"{leaderboard.evaluation.dataset}, by target", columns, rows, n_labels=2)


def _largest_errors(test: Scored, bag_ids: Array) -> Table:
    """Several targets are compared in units of their intervals."""
    task, truth, predictions = test
    values, intervals = predictions.values, predictions.intervals
    assert intervals is not None
    widths = np.maximum(np.diff(intervals)[..., 0], np.finfo(float).tiny)
    cells = np.argwhere(~np.isnan(truth))
    with np.errstate(over="ignore"):
        badness = (abs(values - truth) / widths)[tuple(cells.T)]
    labels, rows = ["bag", "target"] if len(task.names) > 1 else ["bag"], []
    for bag, column in cells[np.argsort(-badness, kind="stable")[:_MOST_MISTAKES]]:
        names = [str(bag_ids[bag]), task.names[column]][: len(labels)]
        numbers = truth[bag, column], values[bag, column], *intervals[bag, column]
        rows.append([Cell(text) for text in (*names, *(f"{number:.4g}" for number in numbers))])
    columns = [*labels, "measured", "predicted", "low", "high"]
    return Table("The largest errors first", columns, rows, n_labels=len(labels))
