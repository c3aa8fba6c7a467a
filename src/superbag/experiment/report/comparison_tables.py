"""Tables that compare the methods: with the best on one data set, and side by side on all."""

from __future__ import annotations

import math
from collections.abc import Sequence

from superbag.experiment.conclusions import DIFFERENCE, INTERVAL, difference_texts
from superbag.experiment.convergence import UNCONVERGED, convergence_mark, is_unconverged
from superbag.experiment.cross_validation import FINISHED, SKIPPED, Result
from superbag.experiment.evaluation import mean_and_std
from superbag.experiment.measures import figure_text, metric_name, p_text, protocol_text, spread
from superbag.experiment.places import BEST, CHANCE, SEEMS_WORSE, TIED, WORSE
from superbag.experiment.report.document import Cell, Table
from superbag.experiment.report.titles import metric_title
from superbag.experiment.standings import Standing, overall_ranks
from superbag.experiment.suite_tables import MEAN_RANK
from superbag.metrics import LOWER_IS_BETTER

_TONES = {BEST: "good", TIED: "level", SEEMS_WORSE: "alert", WORSE: "bad", UNCONVERGED: "alert"}


def name_cell(result: Result) -> Cell:
    label = result.label + " (chance)" * (result.method == CHANCE)
    return Cell(label, tag=convergence_mark(result), tone="alert")


def status_cell(result: Result) -> Cell:
    return Cell(tag=result.status, tone="" if result.status == SKIPPED else "bad", hint=result.reason)


def score_column(results: Sequence[Result], metric: str) -> list[Cell]:
    figures = [spread(result, metric) for result in results]
    return with_best_marked(figures, metric, [is_unconverged(result) for result in results])


def with_best_marked(
    figures: Sequence[tuple[float, float]], metric: str, unconverged: Sequence[bool]
) -> list[Cell]:
    """Means and deviations. Means that print alike share the mark, and an unconverged one never has it."""
    choose = min if metric in LOWER_IS_BETTER else max
    means = [math.nan if is_out else mean for (mean, _), is_out in zip(figures, unconverged, strict=True)]
    best = choose((mean for mean in means if not math.isnan(mean)), default=math.nan)
    cells = []
    for (mean, std), is_out in zip(figures, unconverged, strict=True):
        is_best = not is_out and figure_text(mean, metric) == figure_text(best, metric)
        cells.append(Cell("n/a") if math.isnan(mean) else Cell(mean_and_std(mean, std, metric), is_best))
    return cells


def differences_table(standing: Standing) -> Table:
    places, metric, evaluation = standing.places, standing.metric, standing.evaluation
    results = [place.result for place in places]
    texts = [difference_texts(place.difference, metric) for place in places]
    columns = {
        "method": [name_cell(result) for result in results],
        metric_title(metric): score_column(results, metric),
        DIFFERENCE: [Cell(difference) for difference, _ in texts],
        INTERVAL: [Cell(interval) for _, interval in texts],
        "p": [Cell("" if math.isnan(place.p_value) else p_text(place.p_value)) for place in places],
        "verdict": [Cell(tag=place.full_verdict, tone=_TONES.get(place.verdict, "")) for place in places],
    }
    # A single split has no intervals and no p-values.
    filled = {title: cells for title, cells in columns.items() if any(c.text or c.tag for c in cells)}
    title = f"Against the best: {evaluation.dataset}, {protocol_text(evaluation)}"
    return Table(title, list(filled), list(zip(*filled.values(), strict=True)))


def methods_by_data_sets(standings: Sequence[Standing]) -> Table:
    """The mean of each set's headline metric, with the best methods first."""
    mean_ranks = overall_ranks(standings).mean(axis=1)
    every_label = (result.label for standing in standings for result in standing.results)
    labels = list(dict.fromkeys([*mean_ranks.index, *every_label]))
    metrics = list(dict.fromkeys(metric_name(standing.metric) for standing in standings))
    titles, columns = ["method"], [[Cell(label) for label in labels]]
    for standing in standings:
        cells = _means_by_method(standing)
        titles.append(standing.evaluation.dataset + f" ({metric_name(standing.metric)})" * (len(metrics) > 1))
        columns.append([cells.get(label, Cell()) for label in labels])
    if len(mean_ranks):
        titles.append(MEAN_RANK)
        columns.append([Cell(f"{mean_ranks[label]:.2f}" if label in mean_ranks else "") for label in labels])
    note = f"Mean {' or '.join(metrics)} over the folds. A column's best is bold."
    return Table("Methods by data sets", titles, list(zip(*columns, strict=True)), [note])


def _means_by_method(standing: Standing) -> dict[str, Cell]:
    results, metric = standing.results, standing.metric
    unconverged = [is_unconverged(result) for result in results]
    means = with_best_marked([(spread(r, metric)[0], math.nan) for r in results], metric, unconverged)
    cells = {}
    for result, mean, is_out in zip(results, means, unconverged, strict=True):
        figure = mean._replace(tag=UNCONVERGED, tone="alert") if is_out else mean
        cells[result.label] = figure if result.status == FINISHED else status_cell(result)
    return cells
