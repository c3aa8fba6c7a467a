"""The tables and the report."""

from __future__ import annotations

import tempfile
from pathlib import Path

import pandas as pd

from superbag.experiment.evaluation import Evaluation, long_table, split_table
from superbag.experiment.report import render_report
from superbag.experiment.summary import summary_text
from superbag.pipelines.catalog_datasets import CsvTable, FileFolder
from superbag.pipelines.run import Run
from superbag.tracking import runs


def tabulate(run: Run, *evaluations: Evaluation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Print the summary, and return the rows of ``results.csv`` and ``details.csv``."""
    print(f"\n{summary_text(evaluations)}\n")
    print(f"Results and report: data/08_reporting/{run.pipeline}/. Charts: superbag ui")
    return split_table(long_table(evaluations))


def report(run: Run, results: pd.DataFrame, *evaluations: Evaluation) -> dict[str, bytes]:
    """The report's files by name. They are also logged, with the results, to a run of their own."""
    files = render_report(run.pipeline, evaluations)
    with (
        runs.tracked_run(run.tracking_uri, run.experiment, "report", {"group": run.group}) as tracked,
        tempfile.TemporaryDirectory() as folder,
    ):
        FileFolder(folder).save(files)
        CsvTable(str(Path(folder, "results.csv"))).save(results)
        tracked.client.log_artifacts(tracked.run_id, folder)
        tracked.client.set_terminated(tracked.run_id)
    return files
