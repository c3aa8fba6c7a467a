"""The ranking across data sets, the ablation of the calibration steps, and ISD's convergence."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.estimators.registry import ABLATION, BOTH
from superbag.experiment.cross_validation import UNCONVERGED, is_unconverged
from superbag.experiment.evaluation import Evaluation, find_result, finished, p_equation, p_text, spread
from superbag.experiment.leaderboard import (
    UNRESOLVED,
    WORSE,
    leaderboards_of,
    shared_ranks,
    signed_scores,
    unconverged_of,
)
from superbag.experiment.significance import RankTest
from superbag.report.canvas import plotted
from superbag.report.comparison import methods_by_data_sets
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.titles import caveats, metric_title, shortened
from superbag.reproduction.published import papers_metric
from superbag.tasks.metrics import mean_and_std, metric_name

# Heights are in rows, each of which holds a name. The axis of the ranks is at 0, and rows count downwards.
_RULER_HEIGHT, _TOP, _BAR_SPACING = -2.2, -3.6, 0.45
_WIDTH_INCHES, _INCHES_PER_ROW = 9.0, 0.2
_OVERHANG = 0.02  # of the axis's length, by which the lines to the names pass its ends
_LONGEST_NAME = 32
_INK, _LINE, _BAR = "#1d2329", "#8b949e", "#1f66ad"
_KINDS = {"paper": ("as printed", "#c2571a"), "calibrated": ("calibrated", "#1f66ad")}
_OBJECTIVE = "ISD's objective"
_ONE_FORM = ("other methods", "#555c66")


def critical_difference_figure(test: RankTest) -> Figure:
    groups = test.groups()
    first_name_row = _BAR_SPACING * (len(groups) + 1) + 0.5
    bottom = first_name_row + math.ceil(len(test.mean_ranks) / 2)
    caption = (
        f"Mean ranks over {test.n_sets} data sets, best on the left. A bar joins methods that the tests "
        f"cannot tell apart, which does not make them equal. Friedman's test: {p_equation(test.p_value)}. "
        "If it finds a difference, two methods differ when they lie further apart than Nemenyi's critical "
        "difference."
    )
    inches = _WIDTH_INCHES, _INCHES_PER_ROW * (bottom - _TOP)
    draw = partial(_draw, test, groups, first_name_row, bottom)
    return plotted("critical-difference.png", inches, draw, "Critical-difference diagram", caption)


def _draw(test: RankTest, groups: list[list[str]], first_name_row: float, bottom: float, figure: Any) -> None:
    axes, last_rank = figure.subplots(), len(test.mean_ranks)
    overhang = _OVERHANG * (last_rank - 1)
    left, right = 1 - overhang, last_rank + overhang
    axes.set(xlim=(left, right), ylim=(bottom, _TOP), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_visible(False)
    axes.spines["top"].set(visible=True, position=("data", 0), bounds=(1, last_rank))
    axes.xaxis.tick_top()
    step = 1 if last_rank <= 20 else 5
    axes.set_xticks(sorted({1, *range(step, last_rank + 1, step)}))
    _draw_ruler(axes, test.critical_difference, last_rank)
    for number, group in enumerate(groups, 1):
        ends = test.mean_ranks[[group[0], group[-1]]]
        axes.plot(ends, [_BAR_SPACING * number] * 2, "o-", color=_BAR, linewidth=3, markersize=3, zorder=3)
    for position, (method, rank) in enumerate(test.mean_ranks.items()):
        # On either side the outermost method has the top row, so that no lines cross.
        is_left = position < last_rank / 2
        row = first_name_row + (position if is_left else last_rank - 1 - position)
        edge, name = left if is_left else right, shortened(str(method), _LONGEST_NAME)
        axes.plot([rank, rank, edge], [0, row, row], color=_LINE, linewidth=0.8)
        text = f"{name}  {rank:.2f} " if is_left else f" {rank:.2f}  {name}"
        axes.text(edge, row, text, ha="right" if is_left else "left", va="center", color=_INK)


def _draw_ruler(axes: Any, critical_difference: float, last_rank: int) -> None:
    text = f"critical difference: {critical_difference:.2f}"
    if 1 + critical_difference > last_rank:
        text += ", longer than the axis"
    axes.plot([1, 1 + critical_difference], [_RULER_HEIGHT] * 2, "|-", color=_INK, linewidth=1.2)
    axes.annotate(text, (1, _RULER_HEIGHT), xytext=(0, 6), textcoords="offset points", color=_INK)


def ranking_section(evaluations: Sequence[Evaluation]) -> Section:
    leaderboards = leaderboards_of(evaluations)
    if len(leaderboards) < 2:
        return Section("Ranking", [], [])
    scores, table = signed_scores(leaderboards), methods_by_data_sets(leaderboards)
    if (ranks := shared_ranks(scores, unconverged_of(leaderboards))).empty:
        return Section("Ranking", [], [table])
    metrics = dict.fromkeys(
        metric_name(s.metric) for s in leaderboards if s.evaluation.dataset in ranks.columns
    )
    paragraphs = [
        f"Ranks by {' or '.join(metrics)} on {', '.join(ranks.columns)}. Ties share their ranks, and methods "
        "that failed on a set share the last ones there.",
        *_left_out(scores, ranks, unconverged_of(leaderboards)),
        *caveats(list(ranks.columns)),
    ]
    kinds = {
        r.label: _KINDS.get(r.variant, _ONE_FORM) for leaderboard in leaderboards for r in leaderboard.results
    }
    inches, draw = (8, 1.2 + 0.24 * len(ranks)), partial(_draw_ranking, ranks, kinds)
    caption = "Large dots are means, small dots single data sets."
    dots = plotted("ranking.png", inches, draw, "Mean rank across data sets", caption)
    test = RankTest.of(ranks)
    return Section(
        "Ranking", paragraphs, [critical_difference_figure(test), table, _ranks_table(ranks, test), dots]
    )


def _left_out(scores: pd.DataFrame, ranks: pd.DataFrame, unconverged: list[tuple[str, str]]) -> list[str]:
    marked = {label for label, _ in unconverged}
    methods = [label for label in scores.index if label not in ranks.index]
    datasets = [name for name in scores.columns if name not in ranks.columns]
    by_reason = {
        "so that all methods meet the same opponents": datasets + [m for m in methods if m not in marked],
        f"as {UNCONVERGED}": [method for method in methods if method in marked],
    }
    return [f"Left out, {reason}: {', '.join(names)}." for reason, names in by_reason.items() if names]


def _ranks_table(ranks: pd.DataFrame, test: RankTest) -> Table:
    rows = [
        [
            Cell(str(label)),
            Cell(f"{own.mean():.2f}"),
            _against_leader(str(label), test),
            *(Cell(f"{rank:g}", best=rank == 1) for rank in own),
        ]
        for label, own in ranks.iterrows()
    ]
    notes = ["In brackets is the p-value of Nemenyi's post-hoc test, which allows for all pairs of methods."]
    columns = ["method", "mean rank", "against the first", *ranks.columns]
    return Table("Ranks", columns, rows, notes if test.is_significant else [])


def _against_leader(method: str, test: RankTest) -> Cell:
    leader = test.mean_ranks.index[0]
    if method == leader:
        return Cell()
    p_value = f" ({p_text(test.p_value_against_leader(method))})" if test.is_significant else ""
    return (
        Cell(tag=WORSE + p_value, tone="bad")
        if test.differ(leader, method)
        else Cell(tag=UNRESOLVED + p_value)
    )


def _draw_ranking(ranks: pd.DataFrame, kinds: dict[str, tuple[str, str]], figure: Any) -> None:
    axes, legend = figure.subplots(), {}
    for position, (label, row) in enumerate(ranks.iterrows()):
        kind, colour = kinds[str(label)]
        axes.plot(row, [position] * len(row), "o", color=colour, markersize=3.5, alpha=0.3)
        (legend[kind],) = axes.plot(row.mean(), position, "o", color=colour, markersize=8)
    axes.set_yticks(range(len(ranks)), ranks.index)
    axes.set(xlabel="rank (1 is best)", ylim=(len(ranks) - 0.4, -0.6))
    axes.locator_params(axis="x", integer=True)
    axes.grid(axis="y")
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=len(legend))


def ablation_section(evaluations: Sequence[Evaluation]) -> Section:
    curves: dict[str, dict[str, list[float]]] = {}
    rows = []
    for evaluation in (e for e in evaluations if len(finished(e, "c2b")) > len(BOTH)):
        headline = papers_metric(evaluation.task)
        # Holding bags out moves only the thresholds, which of these metrics Hamming loss alone can show.
        for metric in [headline] if headline == "accuracy" else [headline, "hamming_loss"]:
            steps = [spread(find_result(evaluation, "c2b", variant), metric) for variant in ABLATION]
            curves.setdefault(metric, {})[evaluation.dataset] = [mean for mean, _ in steps]
            cells = [Cell("n/a" if np.isnan(mean) else mean_and_std(mean, std)) for mean, std in steps]
            rows.append([Cell(evaluation.dataset * (metric == headline)), Cell(metric_title(metric)), *cells])
    if not rows:
        return Section("Calibration steps", [], [])
    paragraph = (
        "Each variant of c2b adds a step to the one before. normalised takes the mean over a super-bag in "
        "place of the sum. held-out sets the thresholds of multi-label decisions on held-out bags. logistic "
        "decides by a logistic model on the class distances. calibrated lets large distances level off."
    )
    datasets = [evaluation.dataset for evaluation in evaluations]
    draw = partial(_draw_ablation, curves, datasets)
    figure = plotted(
        "ablation.png", (1.6 + 3 * len(curves), 3.6), draw, "c2b, step by step", "Means over the folds."
    )
    table = Table("Ablation of c2b", ["data set", "metric", *ABLATION], rows, caveats(datasets), n_labels=2)
    return Section("Calibration steps", [paragraph], [figure, table])


def _draw_ablation(curves: dict[str, dict[str, list[float]]], datasets: list[str], figure: Any) -> None:
    legend = {}
    for axes, (metric, lines) in zip(_panels(figure, len(curves)), curves.items(), strict=True):
        for dataset, means in lines.items():
            (legend[dataset],) = axes.plot(means, "o-", color=f"C{datasets.index(dataset)}", markersize=4)
        axes.set_xticks(range(len(ABLATION)), ABLATION, rotation=30, ha="right")
        axes.set_title(metric_title(metric))
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")


def convergence_section(evaluations: Sequence[Evaluation]) -> Section:
    traces: dict[str, dict[str, Array]] = {}
    unconverged: set[tuple[str, str]] = set()
    for evaluation in evaluations:
        for result in finished(evaluation, "isd"):
            trace = result.fold_results[0].arrays["objective_trace"]
            traces.setdefault(result.label, {})[evaluation.dataset] = trace
            if is_unconverged(result):
                unconverged.add((result.label, evaluation.dataset))
    if not traces:
        return Section(_OBJECTIVE, [], [])
    datasets = [evaluation.dataset for evaluation in evaluations]
    draw = partial(_draw_convergence, traces, unconverged, datasets)
    caption = (
        "The smoothed Eq. 6, summed over the classes, on the first fold; the calibrated variant uses "
        "all bags. Each curve is scaled to run from 1 at its highest to 0 at its lowest. By the paper's "
        "Theorem 1 it should never rise."
    )
    caption = " ".join([caption, *caveats(datasets)])
    figure = plotted("convergence.png", (1.6 + 3.8 * len(traces), 3.2), draw, "By iteration", caption)
    return Section(_OBJECTIVE, [], [figure])


def _draw_convergence(
    traces: dict[str, dict[str, Array]], unconverged: set[tuple[str, str]], datasets: list[str], figure: Any
) -> None:
    legend = {}
    for axes, (label, lines) in zip(_panels(figure, len(traces)), traces.items(), strict=True):
        for dataset, trace in lines.items():
            scaled = (trace - trace.min()) / (np.ptp(trace) or 1)
            colour = f"C{datasets.index(dataset)}"
            is_marked = (label, dataset) in unconverged
            entry, style = (f"{dataset}, {UNCONVERGED}", "x:") if is_marked else (dataset, ".-")
            (legend[entry],) = axes.plot(np.arange(len(trace)) + 1, scaled, style, color=colour, markersize=4)
        axes.set(title=label, xlabel="iteration", ylabel="scaled objective")
        axes.locator_params(axis="x", integer=True)
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")


def _panels(figure: Any, count: int) -> Any:
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes in panels:
        axes.grid(axis="y")
    return panels
