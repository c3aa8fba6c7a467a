"""The ranking across data sets, the ablation of the calibration steps, and ISD's convergence."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.estimators.registry import ABLATION, BOTH
from superbag.experiment.convergence import UNCONVERGED, is_unconverged
from superbag.experiment.evaluation import Evaluation, mean_and_std
from superbag.experiment.measures import finished, metric_name, p_text, papers_metric, spread
from superbag.experiment.places import UNRESOLVED, WORSE
from superbag.experiment.rank_tests import RankTest
from superbag.experiment.report.canvas import plotted
from superbag.experiment.report.comparison_tables import methods_by_data_sets
from superbag.experiment.report.critical_difference import critical_difference_figure
from superbag.experiment.report.document import Cell, Section, Table
from superbag.experiment.report.titles import caveats, find_result, metric_title
from superbag.experiment.standings import merits_of, shared_ranks, standings_of, unconverged_of

_KINDS = {"paper": ("as printed", "#c2571a"), "calibrated": ("calibrated", "#1f66ad")}
_OBJECTIVE = "ISD's objective"
_ONE_FORM = ("other methods", "#555c66")


def ranking_section(evaluations: Sequence[Evaluation]) -> Section:
    standings = standings_of(evaluations)
    if len(standings) < 2:
        return Section("Ranking", [], [])
    merits, scores = merits_of(standings), methods_by_data_sets(standings)
    if (ranks := shared_ranks(merits, unconverged_of(standings))).empty:
        return Section("Ranking", [], [scores])
    metrics = dict.fromkeys(metric_name(s.metric) for s in standings if s.evaluation.dataset in ranks.columns)
    paragraphs = [
        f"Ranks by {' or '.join(metrics)} on {', '.join(ranks.columns)}. Ties share their ranks, and methods "
        "that failed on a set share the last ones there.",
        *_left_out(merits, ranks, unconverged_of(standings)),
        *caveats(list(ranks.columns)),
    ]
    kinds = {r.label: _KINDS.get(r.variant, _ONE_FORM) for standing in standings for r in standing.results}
    inches, draw = (8, 1.2 + 0.24 * len(ranks)), partial(_draw_ranking, ranks, kinds)
    caption = "Large dots are means, small dots single data sets."
    dots = plotted("ranking.png", inches, draw, "Mean rank across data sets", caption)
    test = RankTest.of(ranks)
    return Section(
        "Ranking", paragraphs, [critical_difference_figure(test), scores, _ranks_table(ranks, test), dots]
    )


def _left_out(merits: pd.DataFrame, ranks: pd.DataFrame, unconverged: list[tuple[str, str]]) -> list[str]:
    marked = {label for label, _ in unconverged}
    methods = [label for label in merits.index if label not in ranks.index]
    datasets = [name for name in merits.columns if name not in ranks.columns]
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
            trace = result.outcomes[0].arrays["objective_trace"]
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
