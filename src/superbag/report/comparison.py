"""Which method wins: the report's opening, and the tables that set the methods beside the best."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

from superbag.experiment.added_value import AddedValue
from superbag.experiment.cross_validation import (
    FINISHED,
    SKIPPED,
    UNCONVERGED,
    Result,
    convergence_mark,
    is_unconverged,
)
from superbag.experiment.evaluation import Evaluation, p_text, protocol_text, spread
from superbag.experiment.leaderboard import (
    BEST,
    CHANCE,
    DIFFERENCE,
    INTERVAL,
    SEEMS_WORSE,
    SHARE_OF_SCALE,
    TIED,
    UNRESOLVED,
    UNTESTED,
    WORSE,
    Leaderboard,
    conclusion,
    difference_texts,
    overall_ranks,
)
from superbag.experiment.provenance import UNKNOWN_COMMIT, commit
from superbag.experiment.significance import LEVEL, mean_interval
from superbag.report.document import Cell, Section, Table
from superbag.report.suite import MEAN_RANK
from superbag.report.titles import metric_title
from superbag.tasks.metrics import lower_is_better, mean_and_std, metric_name, value_text

_TONES = {BEST: "good", TIED: "level", SEEMS_WORSE: "alert", WORSE: "bad", UNCONVERGED: "alert"}
_TEST = (
    "Nadeau and Bengio's corrected t-test on paired folds. An interval is for one comparison alone. p allows "
    "for the number of rivals, by Holm's steps, and for the best having been picked among them. The test "
    f"against {CHANCE} stands apart, uncorrected."
)
_VERDICTS = (
    f"{WORSE.capitalize()}: p < {LEVEL}. {SEEMS_WORSE.capitalize()}: the interval leaves out 0, but the "
    f"corrected p is not below {LEVEL}. {TIED.capitalize()}: the interval holds 0, and neither end passes "
    f"{SHARE_OF_SCALE:.0%} of the metric's scale. {UNRESOLVED.capitalize()}: it holds 0, and is wider."
)


def name_cell(result: Result) -> Cell:
    label = f"{result.label} (chance)" if result.method == CHANCE else result.label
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
    choose = min if lower_is_better(metric) else max
    means = [math.nan if is_out else mean for (mean, _), is_out in zip(figures, unconverged, strict=True)]
    best = choose((mean for mean in means if not math.isnan(mean)), default=math.nan)
    cells = []
    for (mean, std), is_out in zip(figures, unconverged, strict=True):
        is_best = not is_out and value_text(mean, metric) == value_text(best, metric)
        cells.append(Cell("n/a") if math.isnan(mean) else Cell(mean_and_std(mean, std, metric), is_best))
    return cells


def differences_table(leaderboard: Leaderboard) -> Table:
    entries, metric, evaluation = leaderboard.entries, leaderboard.metric, leaderboard.evaluation
    results = [entry.result for entry in entries]
    texts = [difference_texts(entry.difference, metric) for entry in entries]
    columns = {
        "method": [name_cell(result) for result in results],
        metric_title(metric): score_column(results, metric),
        DIFFERENCE: [Cell(difference) for difference, _ in texts],
        INTERVAL: [Cell(interval) for _, interval in texts],
        "p": [Cell("" if math.isnan(entry.p_value) else p_text(entry.p_value)) for entry in entries],
        "verdict": [Cell(tag=entry.full_verdict, tone=_TONES.get(entry.verdict, "")) for entry in entries],
    }
    # A single split has no intervals and no p-values.
    filled = {title: cells for title, cells in columns.items() if any(c.text or c.tag for c in cells)}
    title = f"Against the best: {evaluation.dataset}, {protocol_text(evaluation)}"
    return Table(title, list(filled), list(zip(*filled.values(), strict=True)))


def intervals_table(leaderboard: Leaderboard) -> Table:
    """Each method's means with their intervals."""
    evaluation, rows = leaderboard.evaluation, []
    for result in (entry.result for entry in leaderboard.entries):
        rows.append([name_cell(result)])
        for metric in evaluation.shown_metrics:
            mean = spread(result, metric)[0]
            low, high = (value_text(end, metric) for end in mean_interval(evaluation, result, metric))
            rows[-1].append(Cell(value_text(mean, metric) + ("" if low == "-" else f" ({low} to {high})")))
    columns = ["method", *map(metric_title, evaluation.shown_metrics)]
    note = (
        "Means over the folds. The intervals allow for the folds' shared training bags (Nadeau and Bengio)."
    )
    return Table(f"With {INTERVAL}s: {evaluation.dataset}", columns, rows, [note])


def added_value_sections(evaluations: Sequence[Evaluation]) -> Iterator[Section]:
    """For each data set that has covariates."""
    for found in filter(None, map(AddedValue.of, evaluations)):
        evaluation, rows = found.evaluation, []
        assert evaluation.data is not None
        assert evaluation.data.covariates is not None
        for metric in evaluation.shown_metrics:
            means = [value_text(spread(result, metric)[0], metric) for result in found[1:]]
            texts = [metric_title(metric), *means, *difference_texts(found.difference(metric), metric)]
            rows.append(list(map(Cell, texts)))
        columns = ["metric", "covariates alone", "bags alone", "both", "both less covariates", INTERVAL]
        notes = [f"The covariates are {', '.join(evaluation.data.covariates)}."]
        table = Table(f"{evaluation.dataset}, {protocol_text(evaluation)}", columns, rows, notes)
        yield Section("Do the bags add anything?", [], [table], found.sentences())


def methods_by_data_sets(leaderboards: Sequence[Leaderboard]) -> Table:
    """The mean of each set's headline metric, with the best methods first."""
    mean_ranks = overall_ranks(leaderboards).mean(axis=1)
    every_label = (result.label for leaderboard in leaderboards for result in leaderboard.results)
    labels = list(dict.fromkeys([*mean_ranks.index, *every_label]))
    metrics = list(dict.fromkeys(metric_name(leaderboard.metric) for leaderboard in leaderboards))
    titles, columns = ["method"], [[Cell(label) for label in labels]]
    for leaderboard in leaderboards:
        cells = _means_by_method(leaderboard)
        dataset = leaderboard.evaluation.dataset
        titles.append(f"{dataset} ({metric_name(leaderboard.metric)})" if len(metrics) > 1 else dataset)
        columns.append([cells.get(label, Cell()) for label in labels])
    if len(mean_ranks):
        titles.append(MEAN_RANK)
        columns.append([Cell(f"{mean_ranks[label]:.2f}" if label in mean_ranks else "") for label in labels])
    note = f"Mean {' or '.join(metrics)} over the folds. A column's best is bold."
    return Table("Methods by data sets", titles, list(zip(*columns, strict=True)), [note])


def _means_by_method(leaderboard: Leaderboard) -> dict[str, Cell]:
    results, metric = leaderboard.results, leaderboard.metric
    unconverged = [is_unconverged(result) for result in results]
    means = with_best_marked([(spread(r, metric)[0], math.nan) for r in results], metric, unconverged)
    cells = {}
    for result, mean, is_out in zip(results, means, unconverged, strict=True):
        figure = mean._replace(tag=UNCONVERGED, tone="alert") if is_out else mean
        cells[result.label] = figure if result.status == FINISHED else status_cell(result)
    return cells


def conclusion_section(leaderboards: Sequence[Leaderboard], seed: int | None, command: str) -> Section:
    if len(leaderboards) > 1:
        tables = [_winners(leaderboards)]
    else:
        tables = [differences_table(each) for each in leaderboards if each.has_comparison]
    facts = _facts([leaderboard.evaluation for leaderboard in leaderboards], seed)
    if any(not math.isnan(entry.p_value) for leaderboard in leaderboards for entry in leaderboard.entries):
        facts = [("Test", _TEST), ("Verdicts", _VERDICTS), *facts]
    return Section("Which method wins", [], tables, conclusion(leaderboards), facts, command=command)


def _winners(leaderboards: Sequence[Leaderboard]) -> Table:
    columns = ["data set", "best", "its score", "runner-up", DIFFERENCE, INTERVAL]
    verdicts = [
        verdict
        for verdict in (TIED, UNRESOLVED, SEEMS_WORSE, WORSE, UNTESTED, UNCONVERGED)
        if any(leaderboard.labels(verdict) for leaderboard in leaderboards)
    ]
    rows = []
    for leaderboard in leaderboards:
        cells = [Cell(leaderboard.evaluation.dataset), *_best_and_runner_up(leaderboard)]
        blanks = [Cell()] * (len(columns) - len(cells))
        rows.append([*cells, *blanks, *(Cell(str(len(leaderboard.labels(verdict)))) for verdict in verdicts)])
    note = "The last columns count the other methods by their verdicts. The results give each one's interval."
    return Table("By data set", [*columns, *verdicts], rows, [note] if verdicts else [], n_labels=2)


def _best_and_runner_up(leaderboard: Leaderboard) -> list[Cell]:
    if leaderboard.best is None:
        return [Cell(tag=f"all {UNCONVERGED}" if leaderboard.entries else "none finished", tone="bad")]
    cells = [Cell(leaderboard.best.label), Cell(leaderboard.best_score)]
    if leaderboard.has_comparison and (second := leaderboard.entries[1]).verdict != UNCONVERGED:
        cells += map(Cell, [second.result.label, *difference_texts(second.difference, leaderboard.metric)])
    return cells


def _input(evaluation: Evaluation) -> str:
    assert evaluation.data is not None
    return evaluation.data.source or evaluation.dataset


def _facts(evaluations: Sequence[Evaluation], seed: int | None) -> list[tuple[str, str]]:
    facts = [
        ("Input", ", ".join(map(_input, evaluations))),
        ("Folds from", ", ".join(dict.fromkeys(evaluation.folds_from for evaluation in evaluations))),
        ("Date", datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")),
        ("Seed", "" if seed is None else str(seed)),
        ("Commit", commit() or UNKNOWN_COMMIT),
    ]
    for evaluation in evaluations:
        assert evaluation.data is not None
        which = f", {evaluation.dataset}" if len(evaluations) > 1 else ""
        facts.append((f"Data digest{which}", evaluation.data.digest))
    return [(name, value) for name, value in facts if value]
