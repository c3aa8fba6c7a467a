"""The ranking across data sets, the ablation of the calibration steps, and ISD's convergence."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.estimators.registry import ABLATION, BOTH
from superbag.experiment.evaluation import Evaluation, mean_and_std
from superbag.experiment.measures import finished, metric_name, papers_metric, spread
from superbag.experiment.report.canvas import render
from superbag.experiment.report.document import Cell, Figure, Section, Table
from superbag.experiment.report.titles import caveats, find_result, metric_title
from superbag.experiment.standings import merits_of, shared_ranks, standings_of

_KINDS = {"paper": ("as printed", "#c2571a"), "calibrated": ("calibrated", "#1f66ad")}
_ONE_FORM = ("other methods", "#555c66")


def ranking_section(evaluations: Sequence[Evaluation]) -> Section:
    standings = standings_of(evaluations)
    merits = merits_of(standings)
    if (ranks := shared_ranks(merits)).empty:
        return Section("Ranking", [], [])
    kinds = {r.label: _KINDS.get(r.variant, _ONE_FORM) for standing in standings for r in standing.results}
    metrics = dict.fromkeys(metric_name(standing.metric) for standing in standings)
    caption = (
        f"Rank by {' or '.join(metrics)} on {', '.join(ranks.columns)}. Large dots are means, "
        "small dots single data sets. A method that failed on a set takes the last rank there."
    )
    if left_out := [
        name for name in (*merits.columns, *merits.index) if name not in (*ranks.columns, *ranks.index)
    ]:
        caption += f" Left out, so that all methods meet the same opponents: {', '.join(left_out)}."
    caption = " ".join([caption, *caveats(list(ranks.columns))])
    content = render("ranking.png", (8, 1.2 + 0.24 * len(ranks)), partial(_draw_ranking, ranks, kinds))
    figure = Figure("ranking.png", content, "Mean rank across data sets", caption)
    rows = [
        [Cell(str(label)), Cell(f"{own.mean():.2f}"), *(Cell(f"{rank:g}", best=rank == 1) for rank in own)]
        for label, own in ranks.iterrows()
    ]
    return Section("Ranking", [], [figure, Table("Ranks", ["method", "mean rank", *ranks.columns], rows)])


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
        headline = papers_metric(evaluation)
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
    content = render("ablation.png", (1.6 + 3 * len(curves), 3.6), partial(_draw_ablation, curves, datasets))
    figure = Figure("ablation.png", content, "c2b, step by step", "Means over the folds.")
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
    for evaluation in evaluations:
        for result in finished(evaluation, "isd"):
            traces.setdefault(result.label, {})[evaluation.dataset] = result.outcomes[0].arrays[
                "objective_trace"
            ]
    if not traces:
        return Section("Convergence", [], [])
    datasets = [evaluation.dataset for evaluation in evaluations]
    draw = partial(_draw_convergence, traces, datasets)
    content = render("convergence.png", (1.6 + 3.8 * len(traces), 3.2), draw)
    caption = (
        "The smoothed Eq. 6, summed over the classes, on the first fold; the calibrated variant uses "
        "all bags. Each curve is scaled to run from 1 at its highest to 0 at its lowest. By the paper's "
        "Theorem 1 it should never rise."
    )
    caption = " ".join([caption, *caveats(datasets)])
    return Section("Convergence", [], [Figure("convergence.png", content, "ISD's objective", caption)])


def _draw_convergence(traces: dict[str, dict[str, Array]], datasets: list[str], figure: Any) -> None:
    legend = {}
    for axes, (label, lines) in zip(_panels(figure, len(traces)), traces.items(), strict=True):
        for dataset, trace in lines.items():
            scaled = (trace - trace.min()) / (np.ptp(trace) or 1)
            colour = f"C{datasets.index(dataset)}"
            (legend[dataset],) = axes.plot(
                np.arange(len(trace)) + 1, scaled, ".-", color=colour, markersize=4
            )
        axes.set(title=label, xlabel="iteration", ylabel="scaled objective")
        axes.locator_params(axis="x", integer=True)
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")


def _panels(figure: Any, count: int) -> Any:
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes in panels:
        axes.grid(axis="y")
    return panels
