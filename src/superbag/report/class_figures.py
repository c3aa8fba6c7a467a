"""For classes and label sets: ROC, precision-recall and calibration curves, and confusion matrices."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from superbag.core.bags import Array
from superbag.core.targets import ClassTargets, encode_labels, per_class
from superbag.experiment.convergence import UNCONVERGED, marked_label
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.folds import repeat_numbers
from superbag.experiment.leaderboard import CHANCE, Leaderboard
from superbag.experiment.scoring import ranked_columns
from superbag.report.canvas import plotted
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.titles import shortened

Curve = tuple[Array, Array]  # x and y
GRID = np.linspace(0, 1, 201)
_BINS, _FEWEST_BAGS_IN_A_BIN = 10, 10
_MOST_CURVES = 5
_MOST_CLASSES_IN_A_TABLE, _MOST_NAMED_CLASSES = 8, 40
_INCHES, _INCHES_PER_LEGEND_ROW = 3.5, 0.18
_LONGEST_LABEL = 44
_HOW_TO_READ = (
    f"Out-of-fold answers of the best methods, up to {_MOST_CURVES}; for calibration, of the best that give "
    "probabilities. ROC and precision-recall curves are means over the folds. Dotted lines show chance, "
    "or perfect calibration."
)


class Answers(NamedTuple):
    """One fold's test bags, with a column for each of the data's classes, of which ``known`` were trained."""

    truth: Array
    predicted: Array
    scores: Array
    probabilities: Array | None
    known: Array


def fold_answers(evaluation: Evaluation, result: Result) -> Iterator[Answers]:
    """For data with one label a bag."""
    flags = encode_labels(_labels(evaluation))[1]
    for split, outcome in zip(evaluation.splits, result.fold_results, strict=True):
        known, arrays = np.asarray(flags[split.train].any(axis=0)), outcome.arrays
        yield Answers(
            flags[split.test],
            _widened(arrays["predicted"], known),
            _widened(per_class(arrays["decision"]), known),
            _widened(arrays["probabilities"], known) if "probabilities" in arrays else None,
            known,
        )


class Judged(NamedTuple):
    """A model's answers on each test set, and a mask of the classes whose curves count."""

    folds: Sequence[Answers]
    is_sought: Array
    repeats: int = 1

    @classmethod
    def of(cls, evaluation: Evaluation, result: Result) -> Judged:
        y, repeats = _labels(evaluation), repeat_numbers(evaluation.splits)[-1] + 1
        return cls(
            list(fold_answers(evaluation, result)), np.isin(encode_labels(y)[0], evaluation.sought), repeats
        )


def roc(judged: Judged) -> Curve | None:
    """The true positive rate at each false positive rate of ``GRID``."""
    return _mean_curve(judged, _roc)


def precision_recall(judged: Judged) -> Curve | None:
    """The precision at each recall of ``GRID``."""
    return _mean_curve(judged, _precision)


def calibration(judged: Judged) -> Curve | None:
    """The mean probability, and how often it came true, in bins of a tenth.

    It is the sought class's probability; among many classes, that of each bag's likeliest.
    """
    sought = np.flatnonzero(judged.is_sought)
    stated, came_true = [], []
    for fold in judged.folds:
        if fold.probabilities is None:
            return None
        bags = np.arange(len(fold.truth))
        column = sought[fold.probabilities[:, sought].argmax(axis=1)]
        stated.append(fold.probabilities[bags, column])
        came_true.append(fold.truth[bags, column])
    probability, outcome = np.concatenate(stated), np.concatenate(came_true)
    bins = _bins(probability, fewest=_FEWEST_BAGS_IN_A_BIN * judged.repeats)
    sizes = np.bincount(bins)
    return np.bincount(bins, probability) / sizes, np.bincount(bins, outcome) / sizes


def _bins(probability: Array, fewest: float) -> Array:
    """Each one's bin. A bin that is too small joins the next, and the last the one before."""
    tenths = np.minimum(probability * _BINS, _BINS - 1).astype(int)
    joined, full_bins, held = np.empty(_BINS, int), 0, 0
    for tenth, size in enumerate(np.bincount(tenths, minlength=_BINS)):
        joined[tenth], held = full_bins, held + size
        if held >= fewest:
            full_bins, held = full_bins + 1, 0
    return np.minimum(joined, max(full_bins - 1, 0))[tenths]


def confusion(judged: Judged) -> Array:
    """Test bags by true class (rows) and predicted class, over all folds."""
    return np.sum([fold.truth.T.astype(int) @ fold.predicted for fold in judged.folds], axis=0)


def _mean_curve(judged: Judged, curve: Callable[[Array, Array], Array]) -> Curve | None:
    """Averaged over classes and then folds, as the areas are: two folds' scores have no common scale."""
    by_fold = []
    for fold in judged.folds:
        counted = judged.is_sought & fold.known
        if columns := ranked_columns(fold.truth[:, counted], fold.scores[:, counted]):
            by_fold.append(np.mean([curve(*column) for column in columns], axis=0))
    return (GRID, np.mean(by_fold, axis=0)) if by_fold else None


def _roc(truth: Array, scores: Array) -> Array:
    false_rate, true_rate, _ = roc_curve(truth, scores)
    return np.interp(GRID, false_rate, true_rate)


def _precision(truth: Array, scores: Array) -> Array:
    precision, recall, _ = precision_recall_curve(truth, scores)
    # From the highest threshold down, without the made-up point at a recall of 0.
    precision, recall = precision[-2::-1], recall[-2::-1]
    return precision[np.searchsorted(recall, np.maximum(GRID, np.finfo(float).eps))]


def _labels(evaluation: Evaluation) -> Array:
    assert evaluation.data is not None
    assert evaluation.data.y is not None
    return evaluation.data.y


def _widened(values: Array, known: Array) -> Array:
    widened = np.zeros((len(values), len(known)), values.dtype)
    widened[:, known] = values
    return widened


class _Plot(NamedTuple):
    title: str
    curve: Callable[[Judged], Curve | None]
    x: str
    y: str
    style: str = "-"
    guide_is_diagonal: bool = True
    of_many_classes: str = "Each class against the rest, averaged."


_PLOTS = (
    _Plot("ROC", roc, "false positive rate", "true positive rate"),
    _Plot("Precision-recall", precision_recall, "recall", "precision", guide_is_diagonal=False),
    _Plot(
        "Calibration",
        calibration,
        "stated probability",
        "share that came true",
        style="o-",
        of_many_classes="Of each bag's likeliest class.",
    ),
)


def curves_section(leaderboards: Sequence[Leaderboard]) -> Section:
    blocks: list[Table | Figure] = []
    for leaderboard in leaderboards:
        data = leaderboard.evaluation.data
        if _has_answers(leaderboard) and data is not None and data.y is not None and data.y.ndim == 1:
            suffix = f", {leaderboard.evaluation.dataset}" if len(leaderboards) > 1 else ""
            blocks += [*_plots(leaderboard, data.y, suffix), _confusion(leaderboard, data.y, suffix)]
    return Section("Curves and mistakes", [_HOW_TO_READ], blocks)


def _has_answers(leaderboard: Leaderboard) -> bool:
    """A program may report results that hold scores alone."""
    fold_results = [entry.result.fold_results for entry in leaderboard.entries]
    return bool(fold_results) and all(own and "predicted" in own[0].arrays for own in fold_results)


def _plots(leaderboard: Leaderboard, y: Array, suffix: str) -> Iterator[Figure]:
    evaluation, sought = leaderboard.evaluation, leaderboard.evaluation.sought
    ranked = [entry.result for entry in leaderboard.entries if entry.result.method != CHANCE]
    answers = {marked_label(result): cache(partial(Judged.of, evaluation, result)) for result in ranked}
    chance_precision = float(np.mean([np.mean(y == label) for label in sought]))
    positive = str(sought[0]) if len(sought) == 1 else None
    return curve_figures(answers, positive, chance_precision, evaluation.dataset, suffix)


def curve_figures(
    answers: Mapping[str, Callable[[], Judged]],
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
    lines: dict[str, Curve],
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
            zorder=_MOST_CURVES + 2 - entry,
        )[0]
        for entry, (label, line) in enumerate(lines.items())
    ]
    axes.set(xlabel=plot.x, ylabel=plot.y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid()
    figure.legend(handles, [_legend_entry(label) for label in lines], loc="outside lower left")


def _legend_entry(label: str) -> str:
    """A long name is cut, and never its mark."""
    name = label.removesuffix(f", {UNCONVERGED}")
    mark = label.removeprefix(name)
    return shortened(name, _LONGEST_LABEL - len(mark)) + mark


def _confusion(leaderboard: Leaderboard, y: Array, suffix: str) -> Table | Figure:
    evaluation, best = leaderboard.evaluation, leaderboard.entries[0].result
    title = f"Confusion matrix of {marked_label(best)}{suffix}"
    return confusion_block(
        Judged.of(evaluation, best), ClassTargets(y).class_names, title, evaluation.dataset
    )


def confusion_block(judged: Judged, names: list[str], title: str, dataset: str) -> Table | Figure:
    counts, repeats = confusion(judged), judged.repeats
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
