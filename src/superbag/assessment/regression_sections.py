"""The page of a regressor's evaluation, below its figures."""

from __future__ import annotations

import numpy as np

from superbag.assessment.regression import RegressionAssessment
from superbag.report.document import Cell, Section, Table
from superbag.report.regression_figures import HOW_TO_READ, scatter_figures

_MOST_MISTAKES = 20


def regression_sections(assessment: RegressionAssessment) -> list[Section]:
    title = type(assessment.model[-1]).__name__
    plots = scatter_figures(assessment.truth, assessment.values, assessment.intervals, "test", title)
    return [
        Section(
            "Predicted against measured", [HOW_TO_READ], [plot._replace(starts_row=False) for plot in plots]
        ),
        Section("Worst mistakes", [], [_largest_errors(assessment)]),
    ]


def _largest_errors(assessment: RegressionAssessment) -> Table:
    """Several targets are compared in units of their intervals."""
    truth, values, intervals = assessment.truth.values, assessment.values, assessment.intervals
    widths = np.maximum(np.diff(intervals)[..., 0], np.finfo(float).tiny)
    cells = np.argwhere(~np.isnan(truth))
    with np.errstate(over="ignore"):
        badness = (abs(values - truth) / widths)[tuple(cells.T)]
    rows = []
    for bag, column in cells[np.argsort(-badness, kind="stable")[:_MOST_MISTAKES]]:
        figures = truth[bag, column], values[bag, column], *intervals[bag, column]
        target = [assessment.truth.target_names[column]] * (truth.shape[1] > 1)
        texts = [str(assessment.data.bag_ids[bag]), *target, *(f"{figure:.4g}" for figure in figures)]
        rows.append(list(map(Cell, texts)))
    labels = ["bag", *["target"] * (truth.shape[1] > 1)]
    columns = [*labels, "measured", "predicted", "low", "high"]
    return Table("The largest errors first", columns, rows, n_labels=len(labels))
