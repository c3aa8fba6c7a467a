"""The tables and the report."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.writing import write_csv
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation, long_table, split_table, with_scores
from superbag.experiment.folds import Split, as_trained
from superbag.experiment.leaderboard import conclusion, leaderboards_of, overall_ranks
from superbag.experiment.provenance import shown_path
from superbag.experiment.stage_files import Absent
from superbag.pipelines.catalog_datasets import NOTHING, FileFolder, Nothing
from superbag.pipelines.namespace import Namespace
from superbag.pipelines.registry import report_folder
from superbag.report.files import render_report
from superbag.report.predictions import prediction_table
from superbag.report.summary import summary_text
from superbag.tracking.tracker import Tracker


def assemble(
    namespace: Namespace,
    *,
    data: BagData | Absent | Nothing,
    folds: list[Split],
    predictions: list[Result],
    metrics: pd.DataFrame,
    folds_from: str | None,
    **layers: Any,
) -> Evaluation:
    """Put together what the report says of one data set."""
    protocol = namespace.protocol(layers)
    if data is NOTHING:
        return Evaluation(namespace.dataset, protocol, None, [], [])
    results = with_scores(predictions, metrics)
    if isinstance(data, Absent):
        return Evaluation(namespace.dataset, protocol, None, [], results)
    folds_file = shown_path(folds_from) if folds_from else ""
    evaluation = Evaluation.of(namespace.dataset, protocol, data, as_trained(data, folds), results)
    return replace(evaluation, folds_from=folds_file)


def tabulate(*evaluations: Evaluation) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The rows of ``results.csv``, ``details.csv`` and ``predictions.csv``."""
    return *split_table(long_table(evaluations)), prediction_table(evaluations)


def write_report(
    pipeline: str,
    tracker: Tracker,
    seed: int,
    name: Any,
    output: Any,
    results: pd.DataFrame,
    details: pd.DataFrame,
    predictions: pd.DataFrame,
    *evaluations: Evaluation,
) -> dict[str, bytes]:
    """Print the summary, and return the report's files by name. They are logged too, with the tables."""
    title = None if name is None else str(name)
    files = render_report(pipeline, evaluations, name=title, seed=seed, command=tracker.command)
    tables = {"results.csv": results, "details.csv": details, "predictions.csv": predictions}
    _log(tracker, files, tables, evaluations)
    print(f"\n{summary_text(evaluations)}\n")
    print(f"Results and report: {shown_path(report_folder(pipeline, name, output))}/. Charts: superbag ui")
    return files


def _log(
    tracker: Tracker,
    files: dict[str, bytes],
    tables: Mapping[str, pd.DataFrame],
    evaluations: Sequence[Evaluation],
) -> None:
    leaderboards = leaderboards_of(evaluations)
    tracker.log_overall(overall_ranks(leaderboards), leaderboards)
    with tempfile.TemporaryDirectory() as folder:
        FileFolder(folder).save(files)
        for name, table in tables.items():
            write_csv(table, Path(folder, name))
        tracker.log_report(Path(folder), conclusion(leaderboards))
