"""Kedro hooks: they check a run, lock its files, show its progress and publish its report.

All act in the main process, since the workers of a parallel runner may not load them.
"""

from __future__ import annotations

import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from kedro.framework.hooks import hook_impl
from kedro.io import DatasetError, MemoryDataset
from kedro.pipeline import Pipeline

from superbag.core.errors import InputError
from superbag.core.writing import check_can_write, escape_what_cannot_be_printed
from superbag.experiment import cross_validation
from superbag.experiment.cross_validation import FINISHED, SKIPPED
from superbag.experiment.progress import Job, showing_progress
from superbag.experiment.workers import Workers
from superbag.pipelines.catalog_datasets import (
    NOTHING,
    MlflowExperiment,
    Output,
    ReportOutput,
    RunDataset,
    refusing,
)
from superbag.pipelines.command import repeating_command
from superbag.pipelines.configuration import Configuration
from superbag.pipelines.locking import locking_stages, publish
from superbag.pipelines.namespace import tracking_entry
from superbag.pipelines.plan import Plan, Run, make_plan
from superbag.pipelines.provenance import Stamp
from superbag.pipelines.registry import (
    COMPARE,
    DEFAULT,
    PIPELINES,
    compared_sets,
    declared_sets,
    is_usable_name,
)
from superbag.pipelines.stage_datasets import StageOutput, StoredPredictions
from superbag.tracking.tracker import Tracker

_DATA = Path("data")
_STAMPS = _DATA / "stamps"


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
        project, only_missing = Path(run_params["project_path"]), run_params["only_missing_outputs"]
        with _as_one_message(), refusing(), ExitStack() as held:
            plans = self._checked_plans(run_params["pipeline_names"], catalog)
            for plan in plans:
                _check_can_store(plan, catalog, project)
            jobs = _jobs_of(plans, pipeline)
            workers = _workers_for(plans[0].configuration, run_params) if jobs else Workers(1)
            with workers.starting(cross_validation.__name__):
                trackers = _open_trackers(plans, pipeline, catalog, run_params["runtime_params"])

            stamps = held.enter_context(_locked_stamps(plans, pipeline, catalog, project, only_missing))
            drafts = Path(held.enter_context(tempfile.TemporaryDirectory()))

            if only_missing:
                jobs = {entry: folds for entry, folds in jobs.items() if not _is_done(entry, stamps, catalog)}
            planned_folds = {job: count for folds in jobs.values() for job, count in folds.items()}
            journal = held.enter_context(showing_progress(planned_folds, workers.cores))
            trackers = {name: replace(tracker, journal=journal) for name, tracker in trackers.items()}

            for plan in plans:
                _hand_to_datasets(Run(plan, stamps, drafts, trackers.get(plan.pipeline)), catalog)
            for dataset in _stored_inputs(pipeline, catalog):
                dataset.check()
            self._report = [output for output in map(catalog.get, stamps) if isinstance(output, ReportOutput)]
            self._held = held.pop_all()
        weakref.finalize(catalog, self._held.close)
        if only_missing:
            _say_what_is_outdated(pipeline, stamps)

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

    def _checked_plans(self, pipeline_names: list[str] | None, catalog: Any) -> list[Plan]:
        names = [DEFAULT.get(name, name) for name in pipeline_names or DEFAULT]
        configuration = Configuration.parse(catalog.load("parameters"), list(PIPELINES), self._own_sets)
        if COMPARE in names and not configuration.source:
            self._check_own_names()
        if len(set(names)) > 1 and configuration.output is not None:
            raise InputError("output= takes the report of one pipeline. Run them one by one.")
        return [make_plan(name, configuration, catalog) for name in dict.fromkeys(names)]

    def _check_own_names(self) -> None:
        if unusable := [name for name in self._own_sets if not is_usable_name(name)]:
            raise InputError(
                f"The catalog's BagsDataset {unusable[0]!r} needs another name: letters, digits, _ and -, "
                "and not that of a public data set."
            )


def _check_can_store(plan: Plan, catalog: Any, project: Path) -> None:
    for output in map(catalog.get, plan.outputs):
        if isinstance(output, Output):
            check_can_write(output.planned_folder(plan))
            check_can_write(project / _STAMPS)


def _jobs_of(plans: list[Plan], pipeline: Pipeline) -> dict[str, dict[Job, int]]:
    """The folds of the training nodes that are in this run, by the nodes' outputs."""
    made = pipeline.all_outputs()
    return {entry: folds for plan in plans for entry, folds in plan.jobs.items() if entry in made}


def _workers_for(configuration: Configuration, run_params: dict[str, Any]) -> Workers:
    """Those that will fit the folds. A parallel runner has processes of its own."""
    if "ParallelRunner" in run_params["runner"]:
        return Workers(1)
    return Workers(configuration.n_jobs, configuration.cluster)


def _open_trackers(
    plans: list[Plan], pipeline: Pipeline, catalog: Any, given: dict[str, Any]
) -> dict[str, Tracker]:
    """By pipeline. Each is opened once, so that parallel workers log to the same group of runs."""
    trackers = {}
    for plan in plans:
        entry = tracking_entry(plan.pipeline)
        if entry in pipeline.inputs() and isinstance(experiment := catalog.get(entry), MlflowExperiment):
            trackers[plan.pipeline] = replace(
                Tracker.open(experiment.name),
                command=repeating_command(plan.pipeline, catalog.load("parameters"), given),
                read_options={name: own_set.options for name, own_set in plan.own_sets.items()},
            )
    return trackers


def _stored_inputs(pipeline: Pipeline, catalog: Any) -> list[StageOutput]:
    """What this run takes from an earlier one."""
    inputs = map(catalog.get, sorted(pipeline.inputs()))
    return [dataset for dataset in inputs if isinstance(dataset, StageOutput)]


@contextmanager
def _locked_stamps(
    plans: list[Plan], pipeline: Pipeline, catalog: Any, project: Path, only_missing: bool
) -> Iterator[dict[str, Stamp]]:
    """The stamps of all outputs, whose files no other run can use meanwhile."""
    builds_on_earlier = only_missing or bool(_stored_inputs(pipeline, catalog))
    stamps: dict[str, Stamp] = {}
    with ExitStack() as held:
        # In one order, so that two runs never wait for each other.
        for plan in sorted(plans, key=lambda plan: plan.pipeline):
            is_whole = not builds_on_earlier and f"{plan.pipeline}.report" in pipeline.outputs()
            scratch = held.enter_context(locking_stages(project / _DATA, plan.pipeline, is_whole=is_whole))
            stamps |= _stamps_of(plan, catalog, project, scratch)
        yield stamps


def _stamps_of(plan: Plan, catalog: Any, project: Path, scratch: Path | None) -> dict[str, Stamp]:
    """By catalog entry. With a scratch folder, only the report is kept in its usual place."""
    stamps: dict[str, Stamp] = {}
    passed_on: dict[str, list[Stamp]] = {}  # what an output that is made from this entry depends on
    for entry, (settings, input_entries) in plan.outputs.items():
        inputs = [stamp for name in input_entries for stamp in passed_on[name]]
        output = catalog.get(entry)
        if not isinstance(output, Output):  # the user's own kind of dataset keeps no record
            passed_on[entry] = inputs
            continue
        if scratch is None or isinstance(output, ReportOutput):
            folder = output.planned_folder(plan)
        else:
            folder = scratch / entry
        stamps[entry] = Stamp(
            entry, (scratch or project / _STAMPS) / f"{entry}.json", settings, inputs, folder
        )
        passed_on[entry] = [stamps[entry]]
    return stamps


def _is_done(entry: str, stamps: dict[str, Stamp], catalog: Any) -> bool:
    return stamps[entry].is_done() if entry in stamps else catalog.exists(entry)


def _hand_to_datasets(run: Run, catalog: Any) -> None:
    """The only place where a hook touches the catalog. The datasets carry what they take to the workers."""
    plan = run.plan
    for entry in (*plan.own_sets, *plan.outputs, *plan.omitted, tracking_entry(plan.pipeline)):
        dataset = catalog.get(entry)
        if isinstance(dataset, RunDataset):
            dataset.join(run, entry)
        elif entry in plan.omitted:
            # The user's own kind of dataset would write NOTHING over her file.
            catalog[entry] = MemoryDataset(NOTHING)


def _check_any_method_finished(pipeline: Pipeline, catalog: Any) -> None:
    methods = []
    for dataset in map(catalog.get, sorted(pipeline.datasets())):
        if isinstance(dataset, StoredPredictions) and dataset.stamp and dataset.stamp.record:
            methods += dataset.stamp.record["notes"]
    tried = [(label, status, reason) for label, status, reason in methods if status != SKIPPED]
    if tried and not any(status == FINISHED for _, status, _ in tried):
        label, _, reason = tried[0]
        raise InputError(f"Every method failed. {label}: {reason}")


def _say_what_is_outdated(pipeline: Pipeline, by_entry: dict[str, Stamp]) -> None:
    stamps = [by_entry[entry] for node in pipeline.nodes for entry in node.outputs if entry in by_entry]
    problems = (stamp.problem() for stamp in stamps if stamp.record is not None)
    if first := next(filter(None, problems), None):
        print(f"{first}. It is made again, as is all that follows from it.", file=sys.stderr)
    elif all(stamp.is_done() for stamp in stamps):
        print("Every output is up to date.", file=sys.stderr)
