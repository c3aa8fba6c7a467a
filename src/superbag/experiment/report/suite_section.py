"""The suite's means by family and mean ranks, beside the published figures."""

from __future__ import annotations

import pandas as pd

from superbag.experiment.report.document import Cell, Section, Table
from superbag.experiment.report.titles import metric_title
from superbag.experiment.suite_scores import SUITE_METRICS
from superbag.experiment.suite_tables import HOW_TO_READ, MEAN_RANK, sources_text, suite_table

_PUBLISHED = "Methods in brackets are published figures, from other folds. A column's best figure is bold."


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
