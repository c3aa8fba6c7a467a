"""What ``evaluate`` writes: the metrics, each bag's answer, and a page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from superbag.assessment.assessment import Assessment
from superbag.assessment.regression import RegressionAssessment
from superbag.assessment.regression_sections import regression_sections
from superbag.core import outputs
from superbag.core.files import FilePath
from superbag.core.writing import atomic_paths, write_csv
from superbag.estimators.model import BagModel
from superbag.experiment.evaluation import figure_text, metric_name
from superbag.experiment.provenance import shown_path
from superbag.report.class_figures import Judged, confusion_block, curve_figures
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.formats import to_html
from superbag.report.predictions import spelled

FORMAT_VERSION = 1  # metrics.csv holds the four columns alone; any later version will say so in a fifth
METRICS, PREDICTIONS, PAGE = "metrics.csv", "predictions.csv", "report.html"
_KINDS = {
    METRICS: outputs.EVALUATION_METRICS,
    PREDICTIONS: outputs.EVALUATION_PREDICTIONS,
    PAGE: outputs.EVALUATION_PAGE,
}
_MOST_MISTAKES, _MOST_LEFT_OUT = 20, 1000
_FOOTER = f"The figures are in {METRICS}, and each bag's answer in {PREDICTIONS}."


def check_folder(folder: Path, inputs: Sequence[Path | None], *, force: bool) -> None:
    for name, kind in _KINDS.items():
        outputs.check_output(folder / name, kind, inputs, force=force)


def write_files(
    assessment: Assessment | RegressionAssessment, folder: Path, files: Mapping[str, FilePath | None]
) -> None:
    """All three or none. ``files`` are what the page names, such as the model's and the labels'."""
    data = assessment.data
    page = to_html(
        f"Evaluation on {Path(data.source).name or 'test bags'}", _sections(assessment, files), _FOOTER
    )
    known = {"bag_id": data.bag_ids} | ({} if data.groups is None else {"group": data.groups})
    known |= assessment.truth_columns
    version = pd.Series(FORMAT_VERSION, assessment.predictions.index, name="format_version")
    with atomic_paths([folder / name for name in _KINDS]) as (metrics_file, predictions_file, page_file):
        write_csv(assessment.metrics, metrics_file)
        write_csv(pd.concat([pd.DataFrame(known), assessment.predictions, version], axis=1), predictions_file)
        page_file.write_text(page, encoding="utf-8", errors="replace")


def _sections(
    assessment: Assessment | RegressionAssessment, files: Mapping[str, FilePath | None]
) -> list[Section]:
    rows = [
        [Cell(metric_name(name)), *(Cell(figure_text(value, name)) for value in values)]
        for name, *values in assessment.metrics.to_numpy().tolist()
    ]
    figures = Table("Metrics", ["metric", "value", "low", "high"], rows, [assessment.summary])
    facts = [(role, shown_path(file)) for role, file in files.items() if file]
    facts.append(("method", type(assessment.model[-1]).__name__))
    if isinstance(assessment, RegressionAssessment):
        further = regression_sections(assessment)
    else:
        facts.append(("threshold", _threshold(assessment.model)))
        how_to_read = "Dotted lines show chance, or perfect calibration."
        further = [Section("Curves", [how_to_read], _curves(assessment)), _mistakes(assessment)]
    facts.append(("date", datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")))
    first = Section("Figures", [], [figures], facts=facts, cautions=assessment.cautions)
    return [first, *further, *_left_out(assessment.data.left_out)]


def _threshold(model: BagModel) -> str:
    has_probabilities, chosen = hasattr(model, "predict_proba"), model.cut_ and model.cut_.threshold
    kind = "probability" if has_probabilities else "score"
    of_class = "each label" if model._positive is None else model.class_names_[model._positive]
    if chosen is not None:
        return f"{of_class} from a {kind} of {chosen:g}"
    if model._is_multilabel:
        return "the method's own, for each label"
    if len(model.classes_) > 2:
        return f"none: the class with the highest {kind}"
    return f"{of_class} above a {kind} of {0.5 if has_probabilities else 0}"


def _left_out(reasons: Mapping[str, str]) -> list[Section]:
    if not reasons:
        return []
    rows = [
        [Cell(item), Cell(reason, is_prose=True)] for item, reason in islice(reasons.items(), _MOST_LEFT_OUT)
    ]
    notes = [f"These are the first {len(rows):,}."] if len(rows) < len(reasons) else []
    table = Table("Not in the figures", ["item", "reason"], rows, notes)
    return [Section("Left out", [f"{len(reasons):,} item(s) were left out."], [table])]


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
    names, data = assessment.names, assessment.data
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
