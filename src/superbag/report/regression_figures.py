"""For a regression: predicted against measured, and each target's own figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from superbag.core.bags import Array, sample
from superbag.core.continuous_targets import ContinuousTargets
from superbag.experiment.convergence import marked_label
from superbag.experiment.evaluation import mean_and_std, spread
from superbag.experiment.leaderboard import CHANCE, Leaderboard
from superbag.experiment.scoring import REGRESSION_METRICS, of_target
from superbag.report.canvas import plotted
from superbag.report.comparison import name_cell
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.titles import metric_title, shortened

HOW_TO_READ = (
    "A dot is a bag, and on the dotted line the prediction is exact. "
    "Orange dots lie outside their 90% interval."
)
_MOST_METHODS, _MOST_TARGETS, _MOST_DOTS = 3, 6, 5000
_INCHES = 3.5, 3.5
_INSIDE, _OUTSIDE, _GUIDE = "#1f66ad", "#c2571a", "#8b949e"


def scatter_section(leaderboards: Sequence[Leaderboard]) -> Section:
    blocks: list[Table | Figure] = []
    for leaderboard in leaderboards:
        data = leaderboard.evaluation.data
        if data is not None and data.is_regression and leaderboard.entries:
            blocks += _out_of_fold(leaderboard, data.measurements)
            if data.measurements.values.shape[1] > 1:
                blocks.append(_by_target(leaderboard, data.measurements))
    return Section(
        "Predicted against measured", [f"Out-of-fold answers of the best methods. {HOW_TO_READ}"], blocks
    )


def _out_of_fold(leaderboard: Leaderboard, targets: ContinuousTargets) -> Iterator[Figure]:
    dataset, tested = leaderboard.evaluation.dataset, [split.test for split in leaderboard.evaluation.splits]
    ranked = [entry.result for entry in leaderboard.entries]
    ranked = [result for result in ranked if result.method != CHANCE] or ranked
    for entry, result in enumerate(ranked[: 1 if targets.values.shape[1] > 1 else _MOST_METHODS], 1):
        answers = {
            name: np.concatenate([outcome.arrays[name] for outcome in result.fold_results])
            for name in ("values", "intervals")
            if name in result.fold_results[0].arrays
        }
        figures = scatter_figures(
            targets[np.concatenate(tested)],
            answers["values"],
            answers.get("intervals"),
            f"{dataset}-{entry}",
            f"{marked_label(result)} on {dataset}",
        )
        yield from (figure._replace(starts_row=figure.starts_row and entry == 1) for figure in figures)


def scatter_figures(
    truth: ContinuousTargets, predicted: Array, intervals: Array | None, stem: str, title: str
) -> Iterator[Figure]:
    """One for each of the first few targets that some bag has."""
    for column in np.flatnonzero(~np.isnan(truth.values).all(axis=0))[:_MOST_TARGETS]:
        known = np.flatnonzero(~np.isnan(truth.values[:, column]))
        shown = known[sample(len(known), _MOST_DOTS)]
        measured, is_outside = truth.values[shown, column], np.zeros(len(shown), bool)
        if intervals is not None:
            is_outside = (measured < intervals[shown, column, 0]) | (measured > intervals[shown, column, 1])
        name = f"predicted-{stem}-{column + 1}.png"
        target = f" {shortened(truth.target_names[column])}" if truth.values.shape[1] > 1 else ""
        draw = partial(_draw, measured, predicted[shown, column], is_outside, target)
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


def _by_target(leaderboard: Leaderboard, targets: ContinuousTargets) -> Table:
    rows = []
    for number, name in enumerate(targets.target_names, 1):
        for entry in leaderboard.entries:
            figures = {
                metric: spread(entry.result, of_target(number, metric)) for metric in REGRESSION_METRICS
            }
            cells = [
                Cell("n/a" if np.isnan(own[0]) else mean_and_std(*own, metric))
                for metric, own in figures.items()
            ]
            rows.append(
                [Cell(name if entry is leaderboard.entries[0] else ""), name_cell(entry.result), *cells]
            )
    columns = ["target", "method", *map(metric_title, REGRESSION_METRICS)]
    return Table(f"{leaderboard.evaluation.dataset}, by target", columns, rows, n_labels=2)
