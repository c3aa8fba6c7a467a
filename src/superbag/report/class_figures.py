"""What is shown of classes, grades and label sets: recalls, curves, confusion matrices and mistakes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve, roc_curve

from superbag.core.bags import Array
from superbag.core.groups import Groups
from superbag.experiment.cross_validation import UNCONVERGED, marked_label
from superbag.experiment.folds import repeat_numbers
from superbag.experiment.leaderboard import CHANCE, Leaderboard
from superbag.metrics.classes import (
    ACCURACY,
    AUC,
    BALANCED_ACCURACY,
    BALANCED_ACCURACY_OF_LABELS,
    SENSITIVITY,
    are_wrong,
    rankable_columns,
)
from superbag.report.canvas import plotted
from superbag.report.comparison import intervals_table
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.titles import shortened
from superbag.tasks.base import Scored, Task
from superbag.tasks.classification import Classification, Multilabel
from superbag.tasks.metrics import value_text
from superbag.tasks.ordinal import Ordinal

Curve = tuple[Array, Array]  # x and y
GRID = np.linspace(0, 1, 201)
_BINS, _FEWEST_BAGS_IN_A_BIN = 10, 10
_MOST_CURVES = 5
_MOST_CLASSES_IN_A_TABLE, _MOST_NAMED_CLASSES = 8, 40
_INCHES, _INCHES_PER_LEGEND_ROW = 3.5, 0.18
_LONGEST_LABEL = 44
_MOST_LISTED_CLASSES, _MOST_MISTAKES = 30, 20
_GUIDES = "Dotted lines show chance, or perfect calibration."
_HOW_TO_READ = (
    f"Out-of-fold predictions of the best methods, up to {_MOST_CURVES}; for calibration, of the best that "
    f"give probabilities. ROC and precision-recall curves are means over the folds. {_GUIDES}"
)


def held_out_facts(test: Scored, groups: Groups) -> Iterator[tuple[str, str]]:
    task, truth, predictions = test
    is_multilabel = isinstance(task, Multilabel)
    accuracy = value_text(ACCURACY.value(truth, predictions))
    yield ACCURACY.title, f"{accuracy} (all labels right)" if is_multilabel else accuracy
    balanced = BALANCED_ACCURACY_OF_LABELS if is_multilabel else BALANCED_ACCURACY
    yield balanced.title, value_text(balanced.value(truth, predictions))
    table = task.bootstrap(truth, predictions, groups, np.random.default_rng(0), [AUC])
    value, low, high = table.set_index("metric").loc[AUC.name]
    if not np.isnan(value):  # bags of one class have none
        yield AUC.title, f"{value:.3f} (95% interval {value_text(low)} to {value_text(high)})"
    counts = (truth == 1).sum(axis=0)
    recalls = SENSITIVITY.by_column(truth, predictions, np.ones((1, len(truth))))
    assert recalls is not None
    present = np.flatnonzero(counts)
    commonest = np.sort(present[np.argsort(-counts[present], kind="stable")[:_MOST_LISTED_CLASSES]])
    for k in commonest:
        yield f"recall of {task.names[k]}", f"{recalls[0, k]:.3f} ({counts[k]:,} bags)"
    if len(present) > len(commonest):
        yield "and", f"{len(present) - len(commonest):,} rarer classes"


def evaluation_sections(test: Scored, groups: Groups, bag_ids: Array, method: str) -> list[Section]:
    task, truth, _ = test
    counted = truth[:, task.is_positive & (truth == 1).any(axis=0)]
    chance_precision = float(np.nanmean(counted)) if counted.size else 0
    blocks: list[Table | Figure] = [*_curve_figures({method: lambda: [test]}, task, chance_precision, "test")]
    if not isinstance(task, Multilabel):
        blocks.append(_confusion_block([test], "Confusion matrix", "test"))
    return [Section("Curves", [_GUIDES], blocks), _mistakes(test, bag_ids)]


def comparison_section(leaderboards: Sequence[Leaderboard], is_one_of_several: bool) -> Section:
    """For data with one class a bag: the best methods' curves, and the mistakes of the very best."""
    blocks: list[Table | Figure] = []
    for leaderboard in leaderboards:
        evaluation, ranked = leaderboard.evaluation, [entry.result for entry in leaderboard.entries]
        task, dataset = evaluation.task, evaluation.dataset
        suffix, repeats = (
            f", {dataset}" if is_one_of_several else "",
            repeat_numbers(evaluation.splits)[-1] + 1,
        )
        by_method = {
            marked_label(result): cache(partial(evaluation.out_of_fold, result))
            for result in ranked
            if result.method != CHANCE
        }
        chance_precision = float(evaluation.truth[:, task.is_positive].mean())
        blocks += _curve_figures(by_method, task, chance_precision, dataset, suffix, repeats)
        title = f"Confusion matrix of {marked_label(ranked[0])}{suffix}"
        blocks.append(_confusion_block(evaluation.out_of_fold(ranked[0]), title, dataset, repeats))
    return Section("Curves and mistakes", [_HOW_TO_READ], blocks)


def grade_sections(test: Scored, groups: Groups, bag_ids: Array, method: str) -> list[Section]:
    as_classes = _as_classes(test)
    confusion = _confusion_block([as_classes], "Confusion matrix", "test")
    return [Section("Grades", [], [confusion]), _mistakes(as_classes, bag_ids)]


def grade_comparison(leaderboards: Sequence[Leaderboard], is_one_of_several: bool) -> Section:
    blocks: list[Table | Figure] = []
    for leaderboard in leaderboards:
        evaluation, best = leaderboard.evaluation, leaderboard.entries[0].result
        tests = list(map(_as_classes, evaluation.out_of_fold(best)))
        title = f"Confusion matrix of {marked_label(best)} on {evaluation.dataset}"
        repeats = repeat_numbers(evaluation.splits)[-1] + 1
        blocks += [intervals_table(leaderboard), _confusion_block(tests, title, evaluation.dataset, repeats)]
    return Section("Grades", [], blocks)


def _as_classes(test: Scored) -> Scored:
    assert isinstance(test.task, Ordinal)
    return test.task.as_classes(test.truth, test.predictions)


def _mistakes(test: Scored, bag_ids: Array) -> Section:
    """The worst is the bag whose wrongly predicted class most outscores a class that was missed."""
    task, truth, predictions = test
    predicted, scores, probabilities = predictions.values, predictions.scores, predictions.probabilities
    assert isinstance(task, Classification)
    assert scores is not None
    # A bag may lack either kind of mistake; a score of 0, which decides, then stands in.
    added = np.where(predicted & (truth == 0), scores, -np.inf).max(axis=1)
    missed = np.where((truth == 1) & ~predicted, scores, np.inf).min(axis=1)
    badness = np.nan_to_num(added, neginf=0) - np.nan_to_num(missed, posinf=0)
    wrong = np.flatnonzero(are_wrong(truth, predicted).any(axis=1))
    worst = wrong[np.argsort(-badness[wrong], kind="stable")][:_MOST_MISTAKES]
    word, sureness = ("score", scores) if probabilities is None else ("probability", probabilities)
    columns = {
        "bag": bag_ids[worst],
        "truth": task.spelled(truth[worst]),
        "predicted": task.spelled(predicted[worst]),
        f"{word} of the truth": [
            value_text(min(sureness[bag, truth[bag] == 1], default=np.nan)) for bag in worst
        ],
    }
    if predictions.novelty is not None:
        columns["novelty percentile"] = [f"{value:.0f}" for value in predictions.novelty[worst]]
    rows = [[Cell(str(text)) for text in row] for row in zip(*columns.values(), strict=True)]
    count = f"{len(wrong):,} of {len(truth):,} bags were predicted wrongly."
    advice = "To see what a prediction rests on, run superbag explain with --bag and --html."
    tables = [Table("The surest mistakes first", list(columns), rows, [advice], n_labels=3)] if rows else []
    return Section("Worst mistakes", [count], tables)


def roc(tests: Sequence[Scored]) -> Curve | None:
    """The true positive rate at each false positive rate of ``GRID``."""
    return _mean_curve(tests, _roc)


def precision_recall(tests: Sequence[Scored]) -> Curve | None:
    """The precision at each recall of ``GRID``."""
    return _mean_curve(tests, _precision)


def calibration(tests: Sequence[Scored], repeats: int = 1) -> Curve | None:
    """The mean probability, and how often it came true, in bins of a tenth.

    It is the positive class's probability; among many classes, that of each bag's likeliest.
    """
    stated, came_true = [], []
    for task, truth, predictions in tests:
        if predictions.probabilities is None:
            return None
        bags, counted = np.arange(len(truth)), np.flatnonzero(task.is_positive)
        column = counted[predictions.probabilities[:, counted].argmax(axis=1)]
        is_tested = ~np.isnan(truth[bags, column])
        bags, column = bags[is_tested], column[is_tested]
        stated.append(predictions.probabilities[bags, column])
        came_true.append(truth[bags, column])
    probability, outcome = np.concatenate(stated), np.concatenate(came_true)
    bins = _bins(probability, fewest=_FEWEST_BAGS_IN_A_BIN * repeats)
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


def confusion(tests: Sequence[Scored]) -> Array:
    """Test bags by true class (rows) and predicted class, over all folds."""
    return np.sum([test.truth.T.astype(int) @ test.predictions.values for test in tests], axis=0)


def _mean_curve(tests: Sequence[Scored], curve: Callable[[Array, Array], Array]) -> Curve | None:
    """Averaged over classes and then folds, as the areas are: two folds' scores have no common scale."""
    by_fold = []
    for task, truth, predictions in tests:
        assert predictions.scores is not None
        truth, scores = truth[:, task.is_positive], predictions.scores[:, task.is_positive]
        # Ranks order the bags as the scores do, and unlike them are never infinite.
        known = [(k, ~np.isnan(truth[:, k])) for k in rankable_columns(truth, scores)]
        if curves := [curve(truth[bags, k], rankdata(scores[bags, k])) for k, bags in known]:
            by_fold.append(np.mean(curves, axis=0))
    return (GRID, np.mean(by_fold, axis=0)) if by_fold else None


def _roc(truth: Array, scores: Array) -> Array:
    false_rate, true_rate, _ = roc_curve(truth, scores)
    return np.interp(GRID, false_rate, true_rate)


def _precision(truth: Array, scores: Array) -> Array:
    precision, recall, _ = precision_recall_curve(truth, scores)
    # From the highest threshold down, without the made-up point at a recall of 0.
    precision, recall = precision[-2::-1], recall[-2::-1]
    return precision[np.searchsorted(recall, np.maximum(GRID, np.finfo(float).eps))]


class _Plot(NamedTuple):
    title: str
    x: str
    y: str
    style: str = "-"
    guide_is_diagonal: bool = True
    of_many_classes: str = "Each class against the rest, averaged."


_ROC = _Plot("ROC", "false positive rate", "true positive rate")
_PRECISION_RECALL = _Plot("Precision-recall", "recall", "precision", guide_is_diagonal=False)
_CALIBRATION = _Plot(
    "Calibration",
    "stated probability",
    "share that came true",
    style="o-",
    of_many_classes="Of each bag's likeliest class.",
)


def _curve_figures(
    by_method: Mapping[str, Callable[[], Sequence[Scored]]],
    task: Task,
    chance_precision: float,
    dataset: str,
    suffix: str = "",
    repeats: int = 1,
) -> Iterator[Figure]:
    """Of the first few methods, whose predictions are fetched as needed."""
    curves: dict[_Plot, Callable[[Sequence[Scored]], Curve | None]] = {
        _ROC: roc,
        _PRECISION_RECALL: precision_recall,
        _CALIBRATION: partial(calibration, repeats=repeats),
    }
    colours: dict[str, str] = {}  # a method keeps its colour from plot to plot
    for plot, curve in curves.items():
        found = ((label, curve(tests())) for label, tests in by_method.items())
        lines = dict(islice(((label, line) for label, line in found if line is not None), _MOST_CURVES))
        if not lines:
            continue
        for label in lines:
            colours.setdefault(label, f"C{len(colours)}")
        guide = (0, 1) if plot.guide_is_diagonal else (chance_precision, chance_precision)
        name = f"{plot.title.lower()}-{dataset}.png"
        inches = _INCHES, _INCHES + _INCHES_PER_LEGEND_ROW * len(lines)
        draw = partial(_draw_lines, plot, lines, colours, guide)
        caption = (
            plot.of_many_classes if task.positive_name is None else f"Of the class {task.positive_name}."
        )
        yield plotted(name, inches, draw, plot.title + suffix, caption)._replace(starts_row=plot is _ROC)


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


def _confusion_block(tests: Sequence[Scored], title: str, dataset: str, repeats: int = 1) -> Table | Figure:
    counts, names = confusion(tests), list(tests[0].task.names)
    note = "Test bags by their true class (rows) and their predicted class (columns)."
    if repeats > 1:
        note += f" Each bag counts once in each of {repeats} repeats."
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
