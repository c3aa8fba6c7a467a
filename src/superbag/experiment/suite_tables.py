"""The suite's summary as text, which the terminal and the report share."""

from __future__ import annotations

from typing import Any

import pandas as pd

from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.convergence import UNCONVERGED
from superbag.experiment.suite_scores import ALL_SETS, PUBLISHED

MEAN_RANK = "mean rank"
HOW_TO_READ = (
    "A figure is a mean over the sets that ran, whose number is in the heading. Ranks are over all of them.",
    "A method without a score on a set gets no mean that includes the set, and takes the last rank there.",
)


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
