"""The tested claims as tables: a row per claim, a column per data set."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from superbag.experiment.convergence import UNCONVERGED, gap_mark
from superbag.experiment.measures import p_text
from superbag.experiment.published import STANDS_FOR
from superbag.experiment.report.claims import CONTRADICTED, LEVEL, OUTCOMES, SUPPORTED
from superbag.experiment.report.document import Cell, Section, Table
from superbag.experiment.report.titles import PAPERS, caveats

_TONES = {SUPPORTED: "good", CONTRADICTED: "bad"}
_METHOD = [
    "Each cell is the mean difference in accuracy, or in average precision for multi-label data, between two "
    "methods on the same folds, with its p-value in brackets. The test is Nadeau and Bengio's corrected "
    "resampled t-test: over n folds, t = mean / √((1/n + test bags / training bags) x variance), with "
    "n - 1 degrees of freedom. The standard deviation counts as at least what one test bag changes.",
    f"A claim is supported or contradicted if the two-sided p is below {LEVEL}, and untestable on a single "
    "split. The p-values are not corrected for multiplicity, so some of many tests pass by chance. Few folds "
    "give little power: not significant does not mean equal.",
]


def claim_counts(claims: pd.DataFrame) -> list[Table]:
    in_paper = claims[claims["in_paper"]]
    outcomes = [*OUTCOMES, UNCONVERGED] if (in_paper["outcome"] == UNCONVERGED).any() else OUTCOMES
    rows = [
        [Cell(f"{PAPERS[paper]}, {variant} variant")]
        + [Cell(str((own["outcome"] == outcome).sum())) for outcome in outcomes]
        + [Cell(str(len(own)))]
        for paper, of_paper in in_paper.groupby("paper")
        for variant, own in of_paper.groupby("variant", sort=False)
    ]
    title = "The papers' claims, on their own data sets"
    return [Table(title, ["claims of", *outcomes, "tests"], rows)] if rows else []


def claims_section(claims: pd.DataFrame) -> Section:
    tables = [
        _table(f"{PAPERS[paper]}'s claims, on {whose}", own)
        for in_paper, whose in [(True, "its own data sets"), (False, "the other paper's data sets")]
        for paper, own in claims[claims["in_paper"] == in_paper].groupby("paper")
    ]
    return Section("Claims", _METHOD, tables)


def _table(title: str, claims: pd.DataFrame) -> Table:
    datasets = list(claims["dataset"].unique())
    rows = []
    for (better, worse), pair in claims.groupby(["better", "worse"], sort=False):
        for position, (variant, own) in enumerate(pair.groupby("variant", sort=False)):
            cells = {row.dataset: _cell(row) for row in own.itertuples()}
            name = Cell("" if position else f"{better} > {worse}")
            rows.append([name, Cell(str(variant)), *(cells.get(dataset, Cell()) for dataset in datasets)])
    notes = [f"{name} stands in for {STANDS_FOR[name]}." for name in datasets if name in STANDS_FOR]
    if (claims["outcome"] == UNCONVERGED).any():
        notes.append("Where either method is unconverged, the claim is not tested.")
    return Table(title, ["claim", "variant", *datasets], rows, [*notes, *caveats(datasets)], n_labels=2)


def _cell(row: Any) -> Cell:
    text = "" if math.isnan(row.difference) else f"{row.difference:+.3f}"
    if not math.isnan(row.p_value):
        text += f" ({p_text(row.p_value)})"
    if row.outcome == UNCONVERGED:
        return Cell(text, tag=UNCONVERGED, tone="alert", hint=gap_mark(row.gap))
    return Cell(text, tag=row.outcome, tone=_TONES.get(row.outcome, ""))
