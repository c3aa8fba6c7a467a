"""The suite's means by family and mean ranks, beside the published figures."""

from __future__ import annotations

from typing import Any

import pandas as pd

from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.cross_validation import UNCONVERGED
from superbag.report.document import Cell, Section, Table
from superbag.report.titles import metric_title
from superbag.reproduction.suite import ALL_SETS, PUBLISHED, SUITE_METRICS

MEAN_RANK = "mean rank"
HOW_TO_READ = (
    "A figure is a mean over the sets that ran, whose number is in the heading. Ranks are over all of them.",
    "A method without a score on a set gets no mean that includes the set, and takes the last rank there.",
)
_PUBLISHED = "Methods in brackets are published figures, from other folds. A column's best figure is bold."


def suite_table(summary: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A column per family. Our methods come first, by mean rank; published ones follow in brackets."""
    figures = summary[summary["metric"] == metric]
    overall = figures[figures["family"] == ALL_SETS].sort_values("mean_rank", kind="stable")
    cells: dict[str, dict[str, str]] = {_label(row): {} for row in overall.itertuples()}
    for row in figures.itertuples():
        cells.setdefault(_label(row), {})[f"{row.family} ({row.sets})"] = _mean_text(row)
    for row in overall.dropna(subset="mean_rank").itertuples():
        cells[_label(row)][MEAN_RANK] = f"{row.mean_rank:.2f}"
    return pd.DataFrame(list(cells.values()), index=list(cells)).fillna("")


def sources_text(summary: pd.DataFrame) -> list[str]:
    """A line for each source and protocol of the published rows."""
    published = summary[summary["variant"] == PUBLISHED]
    return [
        f"[{', '.join(rows['method'])}] on {family}: {source}; {protocol}."
        for (family, source, protocol), rows in published.groupby(
            ["family", "source", "protocol"], sort=False
        )
    ]


def _label(row: Any) -> str:
    if row.variant == PUBLISHED:
        return f"[{row.method}]"
    return row.method if row.variant == NO_VARIANT else f"{row.method} ({row.variant})"


def _mean_text(row: Any) -> str:
    if row.sets_scored < row.sets:
        return f"{row.sets_scored} of {row.sets}"
    return f"{row.mean:.3f}, {UNCONVERGED}" if row.unconverged else f"{row.mean:.3f}"


def suite_section(summary: pd.DataFrame) -> Section:
    tables = [] if summary.empty else [_table(summary, metric) for metric in SUITE_METRICS]
    return Section("The suite by family", [" ".join(HOW_TO_READ), _PUBLISHED], tables)


def _table(summary: pd.DataFrame, metric: str) -> Table:
    texts = suite_table(summary, metric)
    columns = [_column(texts[name], lowest_is_best=name == MEAN_RANK) for name in texts.columns]
    rows = list(zip(map(Cell, texts.index), *columns, strict=True))
    sources = sources_text(summary[summary["metric"] == metric])
    return Table(metric_title(metric), ["method", *texts.columns], rows, sources)


def _column(texts: pd.Series, *, lowest_is_best: bool) -> list[Cell]:
    """Figures that print alike share the mark. An unconverged one is no plain number, and gets none."""
    figures = pd.to_numeric(texts, errors="coerce")
    best = figures.min() if lowest_is_best else figures.max()
    return [Cell(text, best=figure == best) for text, figure in zip(texts, figures, strict=True)]
