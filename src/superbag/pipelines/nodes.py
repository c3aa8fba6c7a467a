"""The stages as plain functions of one ``Run``, for programs that call them without Kedro's catalog."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.experiment.cross_validation import Result, fold_scale, scored
from superbag.experiment.evaluation import Evaluation, long_table, split_table
from superbag.experiment.folds import Split, Study, TrainingFolds
from superbag.experiment.leaderboard import Leaderboard
from superbag.experiment.protocol import Protocol
from superbag.experiment.stage_files import Absent
from superbag.experiment.workers import Workers
from superbag.pipelines.configuration import PROTOCOL_LAYERS, Configuration
from superbag.pipelines.contents import OWN_DATA, PIPELINES
from superbag.pipelines.ingestion import nodes as ingestion
from superbag.pipelines.preparing import checked_protocols
from superbag.pipelines.scope import Scope
from superbag.pipelines.super_bags import nodes as super_bags
from superbag.pipelines.training import nodes as training
from superbag.report.summary import summary_text
from superbag.tracking.tracker import Tracker


@dataclass(frozen=True)
class Run:
    """What the steps of one run share."""

    pipeline: str
    configuration: Configuration
    protocols: dict[str, Protocol]  # of the data sets that take part
    folder: Path
    tracking_uri: str
    experiment: str
    group: str

    @property
    def workers(self) -> Workers:
        return Workers(self.configuration.n_jobs, self.configuration.cluster)

    @property
    def tracker(self) -> Tracker:
        return Tracker(self.tracking_uri, self.experiment, self.group)

    def scope(self, dataset: str) -> Scope:
        return Scope(self.pipeline, dataset, len(PIPELINES[self.pipeline]) > 1)

    def parameters(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self.configuration, name) for name in (*names, *PROTOCOL_LAYERS)}


def start(pipeline: str, parameters: dict[str, Any]) -> Run:
    configuration = Configuration.parse(parameters, list(PIPELINES))
    protocols = checked_protocols(pipeline, configuration)
    tracker = Tracker.open(pipeline)
    return Run(pipeline, configuration, protocols, Path.cwd(), tracker.uri, tracker.experiment, tracker.group)


def ingest(dataset: str, run: Run) -> BagData | Absent:
    if dataset == OWN_DATA:
        return ingestion.read_source(run.configuration.source, run.workers.n_jobs, run.workers.cluster)
    parameters = run.parameters("only", "download", "n_jobs", "cluster")
    return ingestion.load_named_set(run.scope(dataset), **parameters)


def make_folds(dataset: str, run: Run, data: BagData | Absent) -> list[Split]:
    return super_bags.make_folds(run.scope(dataset), data=data, **run.parameters("seed", "folds_from"))


def build_super_bags(dataset: str, run: Run, data: BagData | Absent, splits: list[Split]) -> Study | Absent:
    if isinstance(data, Absent):
        return data
    protocol = run.protocols[dataset]
    scales = {fold_scale(method, protocol) for method, _ in protocol.selection(dataset)}
    return Study.build(data, splits, scales)


def train(dataset: str, method: str, variant: str, run: Run, study: Study | Absent) -> list[Result]:
    parameters = run.parameters("seed", "n_jobs", "cluster", "time_budget", "resume")
    data = study if isinstance(study, Absent) else study.data
    folds = TrainingFolds([]) if isinstance(study, Absent) else TrainingFolds(study.splits, study.folds)
    results = training.train(
        run.scope(dataset), method, variant, data=data, super_bags=folds, tracker=run.tracker, **parameters
    )
    return results if isinstance(data, Absent) else [scored(each, data, folds.splits) for each in results]


def evaluate(dataset: str, run: Run, study: Study | Absent, *trained: list[Result]) -> Evaluation:
    results, protocol = training.gather_predictions(*trained), run.protocols.get(dataset, Protocol())
    if isinstance(study, Absent):
        return Evaluation(dataset, protocol, None, [], results)
    evaluation = Evaluation(dataset, protocol, study.data, study.splits, results)
    run.tracker.log_leaderboard(
        Leaderboard.of(evaluation), one_of_several_sets=run.scope(dataset).is_one_of_several
    )
    return evaluation


def tabulate(run: Run, *evaluations: Evaluation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Print the summary, and return the rows of ``results.csv`` and ``details.csv``."""
    print(f"\n{summary_text(evaluations)}\n")
    return split_table(long_table(evaluations))
