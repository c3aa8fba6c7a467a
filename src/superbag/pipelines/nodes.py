"""The nodes: raw files, bags, folds, super-bags, a training node per method, evaluation, tables."""

from __future__ import annotations

import time
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.datasets import MissingDataError, load_dataset
from superbag.experiment.configuration import Configuration, Protocol
from superbag.experiment.cross_validation import SKIPPED, CrossValidation, Result, build_estimator, fold_scale
from superbag.experiment.evaluation import Evaluation, long_table, split_table
from superbag.experiment.folds import Split, Study, split_bags
from superbag.experiment.store import OutcomeStore
from superbag.experiment.summary import summary_text
from superbag.experiment.workers import Workers
from superbag.pipelines.contents import OWN_DATA, PIPELINES
from superbag.readers.reading import read_bags
from superbag.tracking import runs


@dataclass(frozen=True)
class Run:
    """What every node of one ``kedro run`` shares."""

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

    def __deepcopy__(self, memo: dict[int, Any]) -> Run:
        return self


class Absent(NamedTuple):
    """Flows on in place of a data set that does not take part."""

    reason: str


def start(pipeline: str, parameters: dict[str, Any]) -> Run:
    """Check the parameters and open the experiment, before any long work."""
    configuration = Configuration.parse(parameters, list(PIPELINES))
    datasets = configuration.only or PIPELINES[pipeline]
    if foreign := [name for name in datasets if name not in PIPELINES[pipeline]]:
        raise InputError(f"only: {pipeline} has no {foreign[0]!r}. It has: {', '.join(PIPELINES[pipeline])}.")
    protocols = {name: configuration.protocol_for(pipeline, name) for name in datasets}
    if not any(protocol.selection(name) for name, protocol in protocols.items()):
        raise InputError("These methods and variants select nothing to run.")
    client = runs.connect()
    experiment = runs.experiment_id(client, pipeline)
    runs.close_abandoned_runs(client, experiment)
    group = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {uuid.uuid4().hex[:4]}"
    return Run(pipeline, configuration, protocols, Path.cwd(), runs.tracking_uri(), experiment, group)


def ingest(dataset: str, run: Run) -> BagData | Absent:
    if (protocol := run.protocols.get(dataset)) is None:
        return Absent("")
    with run.workers.active():
        if dataset == OWN_DATA:
            return _read_source(**run.configuration.source)
        try:
            return load_dataset(
                dataset, download=run.configuration.download and not protocol.optional, **protocol.options
            )
        except MissingDataError as error:
            if protocol.optional:
                return Absent(str(error))
            raise


def _read_source(path: str | None = None, **options: Any) -> BagData:
    if path is None:
        raise InputError(
            "The compare pipeline needs a file: --params source.path=FILE, or superbag compare FILE."
        )
    if unknown := [name for name in options if name not in (read_bags.__kwdefaults__ or {})]:
        raise InputError(f"Wrong parameters. source.{unknown[0]}: read_bags has no such option.")
    return read_bags(path, **options)


def make_folds(dataset: str, run: Run, data: BagData | Absent) -> list[Split]:
    if isinstance(data, Absent):
        return []
    protocol = run.protocols[dataset]
    return split_bags(data, folds=protocol.folds, repeats=protocol.repeats, seed=run.configuration.seed)


def build_super_bags(dataset: str, run: Run, data: BagData | Absent, splits: list[Split]) -> Study | Absent:
    if isinstance(data, Absent):
        return data
    protocol = run.protocols[dataset]
    return Study.build(
        data, splits, {fold_scale(method, protocol) for method, _ in protocol.selection(dataset)}
    )


def train(dataset: str, method: str, variant: str, run: Run, study: Study | Absent) -> list[Result]:
    """Cross-validate one method in its own MLflow run; nothing, if it is not selected."""
    protocol, result = run.protocols.get(dataset), Result(dataset, method, variant)
    if protocol is None or (method, variant) not in protocol.selection(dataset):
        return []
    if isinstance(study, Absent):
        return [replace(result, status=SKIPPED, reason=study.reason)]
    configuration = run.configuration
    estimator = build_estimator(result, protocol, study, configuration.seed)
    store = OutcomeStore(run.folder / "data" / "07_model_output")
    cross_validate = CrossValidation(run.workers, configuration.time_budget, store, configuration.resume)
    identity = {"dataset": dataset, "method": method, "variant": variant}
    settings = {"scale": protocol.scale, "folds": len(study.splits), "seed": configuration.seed}
    options = {f"data.{name}": value for name, value in protocol.options.items()}
    name = result.label if len(PIPELINES[run.pipeline]) == 1 else f"{result.label} on {dataset}"
    with runs.tracked_run(
        run.tracking_uri, run.experiment, name, {**identity, "group": run.group}
    ) as tracked:
        tracked.describe(settings | options | estimator.get_params() | identity, dataset, study.data)
        result = cross_validate(result, estimator, study, fold_scale(method, protocol))
        tracked.record(result)
    return [result]


def evaluate(dataset: str, run: Run, study: Study | Absent, *trained: list[Result]) -> Evaluation:
    results = [result for selected in trained for result in selected]
    protocol = run.protocols.get(dataset, Protocol())
    if isinstance(study, Absent):
        return Evaluation(dataset, protocol, None, [], results)
    return Evaluation(dataset, protocol, study.data, study.splits, results)


def tabulate(run: Run, *evaluations: Evaluation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Print the summary, and return the rows of ``results.csv`` and ``details.csv``."""
    print(f"\n{summary_text(evaluations)}\n")
    print(f"Results and report: data/08_reporting/{run.pipeline}/. Charts: superbag ui")
    return split_table(long_table(evaluations))
