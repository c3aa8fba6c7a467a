"""What ``evaluate`` writes: the metrics, each bag's answer, and a page."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from superbag.assessment.assessment import Assessment
from superbag.assessment.regression import RegressionAssessment
from superbag.assessment.regression_sections import regression_sections
from superbag.core.errors import InputError
from superbag.core.writing import atomic_path, check_can_write, write_csv
from superbag.experiment.curves import Judged
from superbag.experiment.measures import figure_text, metric_name
from superbag.experiment.predictions import spelled
from superbag.experiment.report.curve_plots import confusion_block, curve_figures
from superbag.experiment.report.document import Cell, Figure, Section, Table
from superbag.experiment.report.formats import to_html

FORMAT_VERSION = 1  # metrics.csv holds the four columns alone; any later version will say so in a fifth
FILES = METRICS, PREDICTIONS, PAGE = "metrics.csv", "predictions.csv", "report.html"
_MOST_MISTAKES = 20
_FOOTER = f"The figures are in {METRICS}, and each bag's answer in {PREDICTIONS}."


def check_folder(folder: Path) -> None:
    """An earlier evaluation may be replaced, but no other file."""
    check_can_write(folder)
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not (
        METRICS in taken and (folder / METRICS).read_bytes().startswith(b"metric,value,low,high")
    ):
        raise InputError(
            f"{folder / taken[0]} is not from an evaluation, and would be lost. Name another folder."
        )


def write_files(assessment: Assessment | RegressionAssessment, folder: Path) -> None:
    page = to_html(
        f"Evaluation on {Path(assessment.data.source).name or 'test bags'}", _sections(assessment), _FOOTER
    )
    data = assessment.data
    known = {"bag_id": data.bag_ids} | ({} if data.groups is None else {"group": data.groups})
    known |= assessment.truth_columns
    version = pd.Series(FORMAT_VERSION, assessment.predictions.index, name="format_version")
    write_csv(assessment.metrics, folder / METRICS)
    write_csv(pd.concat([pd.DataFrame(known), assessment.predictions, version], axis=1), folder / PREDICTIONS)
    with atomic_path(folder / PAGE) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _sections(assessment: Assessment | RegressionAssessment) -> list[Section]:
    rows = [
        [Cell(metric_name(name)), *(Cell(figure_text(value, name)) for value in values)]
        for name, *values in assessment.metrics.to_numpy().tolist()
    ]
    figures = Table("Metrics", ["metric", "value", "low", "high"], rows, [assessment.summary])
    facts = [("method", type(assessment.model[-1]).__name__)]
    first = Section("Figures", [], [figures], facts=facts, cautions=assessment.cautions)
    if isinstance(assessment, RegressionAssessment):
        return [first, *regression_sections(assessment)]
    return [
        first,
        Section("Curves", ["Dotted lines show chance, or perfect calibration."], _curves(assessment)),
        _mistakes(assessment),
    ]


def _curves(assessment: Assessment) -> list[Table | Figure]:
    model, truth = assessment.model, assessment.answers.truth
    judged = Judged([assessment.answers], assessment.is_sought)
    chance = (
        float(truth[:, assessment.is_sought & truth.any(axis=0)].mean())
        if truth[:, assessment.is_sought].any()
        else 0
    )
    plots = curve_figures({type(model[-1]).__name__: lambda: judged}, assessment.positive, chance, "test")
    if model._is_multilabel:
        return [*plots]
    return [*plots, confusion_block(judged, model.class_names_, "Confusion matrix", "test")]


def _mistakes(assessment: Assessment) -> Section:
    """The worst is the bag whose wrongly predicted class most outscores a class that was missed."""
    truth, predicted, scores, probabilities, _ = assessment.answers
    names, data = np.array(assessment.model.class_names_), assessment.data
    sureness = scores if probabilities is None else probabilities
    # A bag may lack either kind of mistake; a score of 0, which decides, then stands in.
    added = np.where(predicted & ~truth, scores, -np.inf).max(axis=1)
    missed = np.where(truth & ~predicted, scores, np.inf).min(axis=1)
    badness = np.nan_to_num(added, neginf=0) - np.nan_to_num(missed, posinf=0)
    wrong = np.flatnonzero((truth != predicted).any(axis=1))
    worst = wrong[np.argsort(-badness[wrong], kind="stable")][:_MOST_MISTAKES]
    word = "score" if probabilities is None else "probability"
    columns = {
        "bag": data.bag_ids[worst],
        "truth": spelled(truth[worst], names),
        "predicted": spelled(predicted[worst], names),
        f"{word} of the truth": [
            figure_text(min(sureness[bag, truth[bag]], default=np.nan)) for bag in worst
        ],
    }
    if "novelty_percentile" in assessment.predictions:
        columns["novelty percentile"] = [
            f"{value:.0f}" for value in assessment.predictions["novelty_percentile"][worst]
        ]
    rows = [[Cell(str(text)) for text in row] for row in zip(*columns.values(), strict=True)]
    count = f"{len(wrong):,} of {len(truth):,} bags were predicted wrongly."
    advice = "To see what a prediction rests on, run superbag explain with --bag and --html."
    tables = [Table("The surest mistakes first", list(columns), rows, [advice], n_labels=3)] if rows else []
    return Section("Worst mistakes", [count], tables)
