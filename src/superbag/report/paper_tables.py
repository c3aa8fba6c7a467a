"""The papers' tables with our figures and verdicts beside theirs, and the tests of their claims."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.cross_validation import UNCONVERGED, gap_mark
from superbag.experiment.evaluation import p_text
from superbag.report.document import Cell, Section, Table
from superbag.report.titles import PAPERS, caveats, metric_title
from superbag.reproduction.claims import CONTRADICTED, LEVEL, OUTCOMES, SUPPORTED
from superbag.reproduction.published import STANDS_FOR
from superbag.reproduction.verdicts import IMPOSSIBLE, MATCHES, NOT_COMPARABLE, NOT_RUN, VERDICTS
from superbag.tasks.metrics import mean_and_std

_CELL = ["paper", "table", "dataset", "method", "metric"]
_KINDS = {
    "paper": "class-to-bag methods, as printed",
    "calibrated": "class-to-bag methods, calibrated",
    NO_VARIANT: "rivals",
}
_TONES = {MATCHES: "level", "better": "good", "worse": "bad", UNCONVERGED: "alert"}
_NOT_JUDGED = [NOT_COMPARABLE, IMPOSSIBLE, NOT_RUN]
_INCONSISTENT = (
    "Inconsistent: two figures of a published row break a bound that holds for any scores under the standard "
    "definitions, even after allowing for rounding. The bounds take only the number of labels K that the "
    "papers state: coverage ≥ (K - 1) x ranking loss, and a one-error sets a least average precision. One of "
    "the pair is off, or the paper defines a metric in another way, so both are marked. Corel5K's K is not "
    "stated, so none of its figures is."
)
_RULES = [
    "ISD is Wang, Nie and Huang (AAAI 2011); M3I is Wang, Huang, Kamangar, Nie and Ding (NIPS 2011). Both "
    "use 5-fold cross-validation, or Corel5K's official split. A cell gets the first verdict that fits.",
    _INCONSISTENT,
    "Not run: the data set or method was not selected, was skipped, failed or passed its time budget.",
    "Not comparable: our data or features are not the paper's.",
    "Matches: the claims' test would not tell our mean from the published mean m. The tolerance is 1.86 "
    "printed standard deviations. Where none is printed, a fold of n test bags has √(m (1 - m) / n), and the "
    "tolerance is 1.31 of those. Small sets thus have wide tolerances; verdicts.csv gives each.",
    "Higher, lower: our mean is above or below that range. Higher is worse for the metrics marked ↓.",
]
_CLAIM_TONES = {SUPPORTED: "good", CONTRADICTED: "bad"}
_METHOD = [
    "Each cell is the mean difference in accuracy, or in average precision for multi-label data, between two "
    "methods on the same folds, with its p-value in brackets. The test is Nadeau and Bengio's corrected "
    "resampled t-test: over n folds, t = mean / √((1/n + test bags / training bags) x variance), with "
    "n - 1 degrees of freedom. The standard deviation counts as at least what one test bag changes.",
    f"A claim is supported or contradicted if the two-sided p is below {LEVEL}, and untestable on a single "
    "split. The p-values are not corrected for multiplicity, so some of many tests pass by chance. Few folds "
    "give little power: not significant does not mean equal.",
]


def shown_verdict(verdict: str) -> str:
    """verdicts.csv says "impossible" of both figures of a pair, though one of them may be right."""
    return "inconsistent" if verdict == IMPOSSIBLE else verdict


def are_incomparable(verdicts: pd.Series) -> bool:
    """Whether all that they say of our own figures is that these are not comparable."""
    return bool(verdicts.isin(_NOT_JUDGED).all() and (verdicts == NOT_COMPARABLE).any())


def verdict_counts(verdicts: pd.DataFrame) -> list[Table]:
    if verdicts.empty or are_incomparable(verdicts["verdict"]):
        return []
    counted = [*VERDICTS, UNCONVERGED] if (verdicts["verdict"] == UNCONVERGED).any() else VERDICTS
    rows = []
    for variant, kind in _KINDS.items():
        if len(own := verdicts[verdicts["variant"] == variant]):
            counts = [(own["verdict"] == verdict).sum() for verdict in counted]
            rows.append([Cell(str(text)) for text in (kind, *counts, len(own))])
    better, worse = ((verdicts["ours_is"] == word).sum() for word in ("better", "worse"))
    notes = [
        "A cell of a class-to-bag method is judged twice, once for each variant. "
        f"Of the verdicts higher and lower, ours is the better figure in {better} and the worse in {worse}."
    ]
    if unconverged := verdicts[UNCONVERGED].sum():
        notes.append(f"Figures of ours that are unconverged, and so are not judged: {unconverged}.")
    title = f"Verdicts on {len(verdicts.drop_duplicates(_CELL))} published figures"
    return [Table(title, ["our version", *map(shown_verdict, counted), "cells"], rows, notes)]


def verdicts_section(
    verdicts: pd.DataFrame, *on_further_sets: pd.DataFrame, every_table: bool = False
) -> Section:
    """``on_further_sets`` are verdicts on the same figures, measured on other stand-ins.

    A table with nothing to compare gives way to a sentence. With ``every_table`` its figures stay.
    """
    shown: list[pd.DataFrame] = []
    replaced: list[pd.DataFrame] = []
    for each in (verdicts, *on_further_sets):
        for _, cells in each.groupby(["paper", "table"]):
            (shown if every_table or not are_incomparable(cells["verdict"]) else replaced).append(cells)
    pairs = _inconsistent_pairs(verdicts)
    rules = _RULES if shown else [_INCONSISTENT] * len(pairs)
    remark = _why_no_verdicts(replaced) if replaced else ""
    return Section("Published figures", rules, [*map(_table, shown), *pairs], remark=remark)


def _inconsistent_pairs(verdicts: pd.DataFrame) -> list[Table]:
    pairs = verdicts[verdicts["verdict"] == IMPOSSIBLE].drop_duplicates(
        ["paper", "dataset", "method", "reason"]
    )
    rows = [
        [
            Cell(f"{PAPERS[row.paper]}, {row.dataset}"),
            Cell(row.method),
            Cell(f"{row.margin:.3f}"),
            Cell(row.reason, is_prose=True),
        ]
        for row in pairs.itertuples()
    ]
    title = f"The {len(rows)} inconsistent pairs"
    return [Table(title, ["table", "method", "margin", "why"], rows, n_labels=2)] if rows else []


def _table(cells: pd.DataFrame) -> Table:
    is_accuracy = (cells["metric"] == "accuracy").all()
    across = "dataset" if is_accuracy else "metric"
    columns = list(cells[across].unique())
    is_incomparable, rows = are_incomparable(cells["verdict"]), []
    for method, own in cells.groupby("method", sort=False):
        printed = own.drop_duplicates(across).set_index(across).loc[columns]
        rows.append([Cell(str(method)), Cell("published"), *map(_published_cell, printed.itertuples())])
        for variant, ours in own.groupby("variant", sort=False):
            name = "ours" if variant == NO_VARIANT else f"ours, {variant}"
            source = Cell(
                name, tag=gap_mark(ours["gap"].max()) if ours[UNCONVERGED].any() else "", tone="alert"
            )
            figures = [_our_cell(row) for row in ours.set_index(across).loc[columns].itertuples()]
            rows.append([Cell(), source, *(Cell(cell.text) if is_incomparable else cell for cell in figures)])
    subject = "accuracy" if is_accuracy else cells["dataset"].iloc[0]
    if stand_ins := set(cells["measured_on"]) - {"", *cells["dataset"]}:
        subject += f", ours on {stand_ins.pop()}"
    headings = columns if is_accuracy else map(metric_title, columns)
    notes = [_why_no_verdicts([cells])] if is_incomparable else _notes(cells)
    return Table(f"{_name(cells)}: {subject}", ["method", "source", *headings], rows, notes, n_labels=2)


def _name(cells: pd.DataFrame) -> str:
    first = cells.iloc[0]
    return f"{PAPERS[first['paper']]} Table {first['table']}"


def _why_no_verdicts(tables: list[pd.DataFrame]) -> str:
    names = " and ".join(dict.fromkeys(map(_name, tables)))
    reasons = dict.fromkeys(reason for cells in tables for reason in _notes(cells))
    return " ".join(
        [f"Our figures are not comparable with those of {names}, so none gets a verdict.", *reasons]
    )


def _published_cell(row: Any) -> Cell:
    text = mean_and_std(row.published_mean, row.published_std)
    if row.verdict == IMPOSSIBLE:
        return Cell(text, tag=shown_verdict(IMPOSSIBLE), tone="alert", hint=row.reason)
    return Cell(text)


def _our_cell(row: Any) -> Cell:
    text = "" if math.isnan(row.mean) else mean_and_std(row.mean, row.std)
    if row.verdict == IMPOSSIBLE:  # that is said of the published figure, not of ours
        return Cell(text or "n/a")
    hint = row.reason or f"Tolerance ± {row.tolerance:.3f}" + (row.ours_is and f"; ours is {row.ours_is}")
    return Cell(text, tag=row.verdict, tone=_TONES.get(row.ours_is or row.verdict, ""), hint=hint)


def _notes(cells: pd.DataFrame) -> list[str]:
    """Every difference in the data."""
    return list(filter(None, cells.loc[~cells["verdict"].isin([IMPOSSIBLE, NOT_RUN]), "reason"].unique()))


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
        _claims_table(f"{PAPERS[paper]}'s claims, on {whose}", own)
        for in_paper, whose in [(True, "its own data sets"), (False, "the other paper's data sets")]
        for paper, own in claims[claims["in_paper"] == in_paper].groupby("paper")
    ]
    return Section("Claims", _METHOD, tables)


def _claims_table(title: str, claims: pd.DataFrame) -> Table:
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
    return Cell(text, tag=row.outcome, tone=_CLAIM_TONES.get(row.outcome, ""))
