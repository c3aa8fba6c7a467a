"""The papers' tables with our figures and verdicts beside theirs."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.evaluation import mean_and_std
from superbag.experiment.report.document import Cell, Section, Table
from superbag.experiment.report.titles import PAPERS, metric_title
from superbag.experiment.report.verdicts import IMPOSSIBLE, MATCHES, NOT_RUN, VERDICTS

_CELL = ["paper", "table", "dataset", "method", "metric"]
_KINDS = {
    "paper": "class-to-bag methods, as printed",
    "calibrated": "class-to-bag methods, calibrated",
    NO_VARIANT: "rivals",
}
_TONES = {MATCHES: "level", "better": "good", "worse": "bad"}
_RULES = [
    "ISD is Wang, Nie and Huang (AAAI 2011); M3I is Wang, Huang, Kamangar, Nie and Ding (NIPS 2011). Both "
    "use 5-fold cross-validation, or Corel5K's official split. A cell gets the first verdict that fits.",
    "Impossible: two figures of a published row break a bound that holds for any scores under the standard "
    "definitions, even after allowing for rounding. With K labels, coverage ≥ (K - 1) x ranking loss. And "
    "average precision ≥ the share of single-label bags - one-error; this is applied only where we have the "
    "paper's own bags and labels. At least one figure of the pair is wrong, so both are marked. K is the "
    "data's; in case a paper kept fewer labels, each reason says how few the pair allows.",
    "Not run: the data set or method was not selected, was skipped, failed or passed its time budget.",
    "Not comparable: our data or features are not the paper's.",
    "Matches: our mean is within two standard errors of the published mean m. The standard error is the "
    "printed standard deviation / √5. Where none is printed it is √(m (1 - m) / N) for N test bags, with "
    "K - 1 in place of 1 for coverage. Small sets thus have wide tolerances; verdicts.csv gives each.",
    "Higher, lower: our mean is above or below that range. Higher is worse for the metrics marked ↓.",
]


def verdict_counts(verdicts: pd.DataFrame) -> list[Table]:
    if verdicts.empty:
        return []
    rows = []
    for variant, kind in _KINDS.items():
        if len(own := verdicts[verdicts["variant"] == variant]):
            counts = [(own["verdict"] == verdict).sum() for verdict in VERDICTS]
            rows.append([Cell(str(text)) for text in (kind, *counts, len(own))])
    better, worse = ((verdicts["ours_is"] == word).sum() for word in ("better", "worse"))
    notes = [
        "A cell of a class-to-bag method is judged twice, once for each variant. "
        f"Of the verdicts higher and lower, ours is the better figure in {better} and the worse in {worse}."
    ]
    title = f"Verdicts on {len(verdicts.drop_duplicates(_CELL))} published figures"
    return [Table(title, ["our version", *VERDICTS, "cells"], rows, notes)]


def verdicts_section(verdicts: pd.DataFrame) -> Section:
    tables = [_table(cells) for _, cells in verdicts.groupby(["paper", "table"])]
    return Section("Published figures", _RULES, tables)


def _table(cells: pd.DataFrame) -> Table:
    first, is_accuracy = cells.iloc[0], (cells["metric"] == "accuracy").all()
    across = "dataset" if is_accuracy else "metric"
    columns = list(cells[across].unique())
    rows = []
    for method, own in cells.groupby("method", sort=False):
        printed = own.drop_duplicates(across).set_index(across).loc[columns]
        rows.append([Cell(str(method)), Cell("published"), *map(_published_cell, printed.itertuples())])
        for variant, ours in own.groupby("variant", sort=False):
            name = "ours" if variant == NO_VARIANT else f"ours, {variant}"
            rows.append(
                [Cell(), Cell(name), *map(_our_cell, ours.set_index(across).loc[columns].itertuples())]
            )
    subject = "accuracy" if is_accuracy else first["dataset"]
    if stand_ins := set(cells["measured_on"]) - {"", *cells["dataset"]}:
        subject += f", ours on {stand_ins.pop()}"
    headings = columns if is_accuracy else map(metric_title, columns)
    title = f"{PAPERS[first['paper']]} Table {first['table']}: {subject}"
    return Table(title, ["method", "source", *headings], rows, _notes(cells), n_labels=2)


def _published_cell(row: Any) -> Cell:
    text = mean_and_std(row.published_mean, row.published_std)
    return (
        Cell(text, tag=IMPOSSIBLE, tone="alert", hint=row.reason) if row.verdict == IMPOSSIBLE else Cell(text)
    )


def _our_cell(row: Any) -> Cell:
    text = "" if math.isnan(row.mean) else mean_and_std(row.mean, row.std)
    if row.verdict == IMPOSSIBLE:  # that is said of the published figure, not of ours
        return Cell(text or "n/a")
    hint = row.reason or f"Tolerance ± {row.tolerance:.3f}" + (row.ours_is and f"; ours is {row.ours_is}")
    return Cell(text, tag=row.verdict, tone=_TONES.get(row.ours_is or row.verdict, ""), hint=hint)


def _notes(cells: pd.DataFrame) -> list[str]:
    """Every difference in the data, and one worked example of each broken bound."""
    is_impossible = cells["verdict"] == IMPOSSIBLE
    differences = cells.loc[~is_impossible & (cells["verdict"] != NOT_RUN), "reason"].unique()
    examples = cells[is_impossible].drop_duplicates("metric").drop_duplicates("reason")
    return [
        *filter(None, differences),
        *(
            f"Why impossible, taking {row.method} as the example. {row.reason}"
            for row in examples.itertuples()
        ),
    ]
