"""For two or many classes: the best methods' curves, and the mistakes of the very best."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.core.targets import ClassTargets
from superbag.experiment import curves
from superbag.experiment.convergence import UNCONVERGED, marked_label
from superbag.experiment.places import CHANCE
from superbag.experiment.report.canvas import plotted
from superbag.experiment.report.document import Cell, Figure, Section, Table
from superbag.experiment.report.titles import shortened
from superbag.experiment.standings import Standing

_MOST_CURVES = 5
_MOST_CLASSES_IN_A_TABLE, _MOST_NAMED_CLASSES = 8, 40
_INCHES, _INCHES_PER_LEGEND_ROW = 3.5, 0.18
_LONGEST_LABEL = 44
_HOW_TO_READ = (
    f"Out-of-fold answers of the best methods, up to {_MOST_CURVES}; for calibration, of the best that give "
    "probabilities. ROC and precision-recall curves are means over the folds. Dotted lines show chance, "
    "or perfect calibration."
)


class _Plot(NamedTuple):
    title: str
    curve: Callable[[curves.Judged], curves.Curve | None]
    x: str
    y: str
    style: str = "-"
    guide_is_diagonal: bool = True
    of_many_classes: str = "Each class against the rest, averaged."


_PLOTS = (
    _Plot("ROC", curves.roc, "false positive rate", "true positive rate"),
    _Plot("Precision-recall", curves.precision_recall, "recall", "precision", guide_is_diagonal=False),
    _Plot(
        "Calibration",
        curves.calibration,
        "stated probability",
        "share that came true",
        style="o-",
        of_many_classes="Of each bag's likeliest class.",
    ),
)


def curves_section(standings: Sequence[Standing]) -> Section:
    blocks: list[Table | Figure] = []
    for standing in standings:
        data = standing.evaluation.data
        if _has_answers(standing) and data is not None and data.y is not None and data.y.ndim == 1:
            suffix = f", {standing.evaluation.dataset}" if len(standings) > 1 else ""
            blocks += [*_plots(standing, data.y, suffix), _confusion(standing, data.y, suffix)]
    return Section("Curves and mistakes", [_HOW_TO_READ], blocks)


def _has_answers(standing: Standing) -> bool:
    """A program may report results that hold scores alone."""
    outcomes = [place.result.outcomes for place in standing.places]
    return bool(outcomes) and all(own and "predicted" in own[0].arrays for own in outcomes)


def _plots(standing: Standing, y: Array, suffix: str) -> Iterator[Figure]:
    evaluation, sought = standing.evaluation, standing.evaluation.sought
    ranked = [place.result for place in standing.places if place.result.method != CHANCE]
    answers = {
        marked_label(result): cache(partial(curves.Judged.of, evaluation, result)) for result in ranked
    }
    chance_precision = float(np.mean([np.mean(y == label) for label in sought]))
    positive = str(sought[0]) if len(sought) == 1 else None
    return curve_figures(answers, positive, chance_precision, evaluation.dataset, suffix)


def curve_figures(
    answers: Mapping[str, Callable[[], curves.Judged]],
    positive: str | None,
    chance_precision: float,
    dataset: str,
    suffix: str = "",
) -> Iterator[Figure]:
    """Of the first few methods, whose answers are fetched as needed. ``positive`` is the one class sought."""
    colours: dict[str, str] = {}  # a method keeps its colour from plot to plot
    for plot in _PLOTS:
        found = ((label, plot.curve(judged())) for label, judged in answers.items())
        lines = dict(islice(((label, line) for label, line in found if line is not None), _MOST_CURVES))
        if not lines:
            continue
        for label in lines:
            colours.setdefault(label, f"C{len(colours)}")
        guide = (0, 1) if plot.guide_is_diagonal else (chance_precision, chance_precision)
        name = f"{plot.title.lower()}-{dataset}.png"
        inches = _INCHES, _INCHES + _INCHES_PER_LEGEND_ROW * len(lines)
        draw = partial(_draw_lines, plot, lines, colours, guide)
        caption = plot.of_many_classes if positive is None else f"Of the class {positive}."
        yield plotted(name, inches, draw, plot.title + suffix, caption)._replace(starts_row=plot is _PLOTS[0])


def _draw_lines(
    plot: _Plot,
    lines: dict[str, curves.Curve],
    colours: dict[str, str],
    guide: tuple[float, float],
    figure: Any,
) -> None:
    axes = figure.subplots()
    axes.plot((0, 1), guide, color="#8b949e", linestyle=":", linewidth=1)
    handles = [
        axes.plot(
            *line,
            plot.style,
            color=colours[label],
            markersize=4,
            linewidth=1.4,
            zorder=_MOST_CURVES + 2 - place,
        )[0]
        for place, (label, line) in enumerate(lines.items())
    ]
    axes.set(xlabel=plot.x, ylabel=plot.y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid()
    figure.legend(handles, [_legend_entry(label) for label in lines], loc="outside lower left")


def _legend_entry(label: str) -> str:
    """A long name is cut, and never its mark."""
    name = label.removesuffix(f", {UNCONVERGED}")
    mark = label.removeprefix(name)
    return shortened(name, _LONGEST_LABEL - len(mark)) + mark


def _confusion(standing: Standing, y: Array, suffix: str) -> Table | Figure:
    evaluation, best = standing.evaluation, standing.places[0].result
    title = f"Confusion matrix of {marked_label(best)}{suffix}"
    return confusion_block(
        curves.Judged.of(evaluation, best), ClassTargets(y).class_names, title, evaluation.dataset
    )


def confusion_block(judged: curves.Judged, names: list[str], title: str, dataset: str) -> Table | Figure:
    counts, repeats = curves.confusion(judged), judged.repeats
    note = "Test bags by their true class (rows) and their predicted class (columns)."
    note += f" Each bag counts once in each of {repeats} repeats." * (repeats > 1)
    if len(names) <= _MOST_CLASSES_IN_A_TABLE:
        rows = [
            [Cell(name), *(Cell(str(count), best=column == row) for column, count in enumerate(counts[row]))]
            for row, name in enumerate(names)
        ]
        return Table(title, ["true class", *map(shortened, names)], rows, [note])
    return plotted(f"confusion-{dataset}.png", (7, 6.2), partial(_draw_confusion, counts, names), title, note)


def _draw_confusion(counts: Array, names: list[str], figure: Any) -> None:
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, shrink=0.7, label="share of the true class")
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(names) > _MOST_NAMED_CLASSES:
        return
    axes.set_xticks(range(len(names)), map(shortened, names), rotation=90)
    axes.set_yticks(range(len(names)), map(shortened, names))
    for row, column in np.argwhere(counts):
        ink = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=6, color=ink)
