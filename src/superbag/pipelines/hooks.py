"""Kedro hooks. All act in the main process: the workers of a parallel runner may not load them."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from kedro.framework.hooks import hook_impl
from kedro.io import DatasetError
from kedro.pipeline import Pipeline

from superbag.core.errors import InputError
from superbag.core.writing import escape_what_cannot_be_printed
from superbag.experiment import cross_validation
from superbag.experiment.cross_validation import FINISHED, SKIPPED
from superbag.experiment.progress import Job, showing_progress
from superbag.experiment.workers import Workers
from superbag.pipelines.catalog_datasets import MlflowExperiment, Output, ReportOutput, refusing
from superbag.pipelines.command import repeating_command
from superbag.pipelines.configuration import Configuration
from superbag.pipelines.locking import drafting, own_stages, publish
from superbag.pipelines.namespace import tracking_entry
from superbag.pipelines.plan import Preparation
from superbag.pipelines.registry import (
    COMPARE,
    DEFAULT,
    PIPELINES,
    compared_sets,
    declared_sets,
    is_usable_name,
)
from superbag.pipelines.stage_datasets import StageOutput, StoredPredictions


class RunRefused(click.ClickException, InputError):
    """A user's mistake, which ``kedro run`` shows as one message."""


@contextmanager
def _as_one_message() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise RunRefused(str(error)) from error


class PlainErrors:
    @hook_impl
    def on_pipeline_error(self, error: Exception) -> None:
        if isinstance(error, InputError | DatasetError):  # the catalog wraps a dataset's own error
            raise RunRefused(str(error)) from error


class RunHooks:
    def __init__(self) -> None:
        self._own_sets: list[str] = []
        self._held = ExitStack()  # the current run's locks, scratch folders and progress bar
        self._report: list[ReportOutput] = []

    @hook_impl
    def after_context_created(self, context: Any) -> None:
        """Kedro asks for the pipelines after this, so ``compare`` can have nodes for the catalog's sets."""
        escape_what_cannot_be_printed()
        catalog, parameters = context.config_loader["catalog"], context.config_loader["parameters"]
        self._own_sets = declared_sets(catalog)
        PIPELINES[COMPARE] = compared_sets(catalog, parameters)

    @hook_impl
    def before_pipeline_run(self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any) -> None:
        """Whatever can be refused is refused here, before any long work."""
        # Kedro calls no hook after Ctrl-C. Then the next run lets go, or else the end of the catalog.
        self._held.close()
        with _as_one_message(), refusing(), ExitStack() as held:
            preparations = self._prepare(run_params, catalog)
            only_missing = run_params["only_missing_outputs"]
            jobs = _jobs_of(preparations, pipeline)
            workers = _workers_for(preparations[0].configuration, run_params) if jobs else Workers(1)
            with workers.starting(cross_validation.__name__):
                experiments = _open_experiments(preparations, pipeline, run_params["runtime_params"])

            held.enter_context(_own_stages(preparations, pipeline, only_missing))
            outputs = [output for each in preparations for output in each.outputs]
            self._report = [output for output in outputs if isinstance(output, ReportOutput)]
            held.enter_context(drafting(self._report))

            if only_missing:
                jobs = {entry: folds for entry, folds in jobs.items() if not catalog.exists(entry)}
            planned_folds = {job: count for folds in jobs.values() for job, count in folds.items()}
            journal = held.enter_context(showing_progress(planned_folds, workers.cores))
            for experiment in experiments:
                experiment.tracker = replace(experiment.load(), journal=journal)
            self._held = held.pop_all()
        weakref.finalize(catalog, self._held.close)
        if only_missing:
            _say_what_is_outdated(pipeline, catalog)

    @hook_impl
    def after_pipeline_run(self, pipeline: Pipeline, catalog: Any) -> None:
        """A run in which every method failed is itself a failure, though its report is published."""
        with _as_one_message(), refusing(), self._held:
            publish(self._report)
            self._report = []
            _check_any_method_finished(pipeline, catalog)

    @hook_impl(tryfirst=True)
    def on_pipeline_error(self) -> None:
        self._report = []
        self._held.close()

    def _prepare(self, run_params: dict[str, Any], catalog: Any) -> list[Preparation]:
        names = [DEFAULT.get(name, name) for name in run_params["pipeline_names"] or DEFAULT]
        configuration = Configuration.parse(catalog.load("parameters"), list(PIPELINES), self._own_sets)
        if COMPARE in names and not configuration.source:
            self._check_own_names()
        if len(set(names)) > 1 and configuration.output is not None:
            raise InputError("output= takes the report of one pipeline. Run them one by one.")
        project = Path(run_params["project_path"])
        preparations = [Preparation(name, configuration, catalog, project) for name in dict.fromkeys(names)]
        for preparation in preparations:
            preparation.apply()
        return preparations

    def _check_own_names(self) -> None:
        if unusable := [name for name in self._own_sets if not is_usable_name(name)]:
            raise InputError(
                f"The catalog's BagsDataset {unusable[0]!r} needs another name: letters, digits, _ and -, "
                "and not that of a public data set."
            )


@contextmanager
def _own_stages(preparations: list[Preparation], pipeline: Pipeline, only_missing: bool) -> Iterator[None]:
    """Keep other runs away from this one's stage files, and check those that it takes from an earlier run."""
    inputs = map(preparations[0].catalog.get, sorted(pipeline.inputs()))
    stored_inputs = [dataset for dataset in inputs if isinstance(dataset, StageOutput)]
    with ExitStack() as held:
        # In one order, so that two runs never wait for each other.
        for each in sorted(preparations, key=lambda each: each.pipeline):
            is_whole = not (only_missing or stored_inputs) and f"{each.pipeline}.report" in pipeline.outputs()
            held.enter_context(
                own_stages(each.project / "data", each.pipeline, each.outputs, is_whole=is_whole)
            )
        for dataset in stored_inputs:
            dataset.check()
        yield


def _jobs_of(preparations: list[Preparation], pipeline: Pipeline) -> dict[str, dict[Job, int]]:
    """The folds of the training nodes that are in this run, by the nodes' outputs."""
    made = pipeline.all_outputs()
    return {entry: folds for each in preparations for entry, folds in each.jobs.items() if entry in made}


def _workers_for(configuration: Configuration, run_params: dict[str, Any]) -> Workers:
    """Those that will fit the folds. A parallel runner has processes of its own."""
    if "ParallelRunner" in run_params["runner"]:
        return Workers(1)
    return Workers(configuration.n_jobs, configuration.cluster)


def _open_experiments(
    preparations: list[Preparation], pipeline: Pipeline, given: dict[str, Any]
) -> list[MlflowExperiment]:
    """Once, so that parallel workers get the same tracker."""
    experiments = []
    for each in preparations:
        entry = tracking_entry(each.pipeline)
        if entry in pipeline.inputs() and isinstance(experiment := each.catalog.get(entry), MlflowExperiment):
            command = repeating_command(each.pipeline, each.catalog.load("parameters"), given)
            experiment.tracker = replace(experiment.load(), command=command, read_options=each.read_options)
            experiments.append(experiment)
    return experiments


def _check_any_method_finished(pipeline: Pipeline, catalog: Any) -> None:
    methods = []
    for dataset in map(catalog.get, sorted(pipeline.datasets())):
        if isinstance(dataset, StoredPredictions) and dataset.stamp and dataset.stamp.record:
            methods += dataset.stamp.record["notes"]
    tried = [(label, status, reason) for label, status, reason in methods if status != SKIPPED]
    if tried and not any(status == FINISHED for _, status, _ in tried):
        label, _, reason = tried[0]
        raise InputError(f"Every method failed. {label}: {reason}")


def _say_what_is_outdated(pipeline: Pipeline, catalog: Any) -> None:
    outputs = [catalog.get(name) for node in pipeline.nodes for name in node.outputs]
    stamps = [output.stamp for output in outputs if isinstance(output, Output) and output.stamp]
    problems = (stamp.problem() for stamp in stamps if stamp.record is not None)
    if first := next(filter(None, problems), None):
        print(f"{first}. It is made again, as is all that follows from it.", file=sys.stderr)
    elif all(stamp.is_done() for stamp in stamps):
        print("Every output is up to date.", file=sys.stderr)
