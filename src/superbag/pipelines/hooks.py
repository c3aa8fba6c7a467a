"""Kedro hooks. All act in the main process: the workers of a parallel runner may not load them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from kedro.framework.hooks import hook_impl
from kedro.io import DatasetError
from kedro.pipeline import Pipeline

from superbag.core.errors import InputError
from superbag.experiment.configuration import Configuration
from superbag.experiment.cross_validation import FINISHED, SKIPPED
from superbag.pipelines.catalog_datasets import MlflowExperiment, Output
from superbag.pipelines.contents import COMPARE, DEFAULT, PIPELINES
from superbag.pipelines.own_sets import compared_sets, declared_sets, is_usable_name
from superbag.pipelines.preparing import Preparation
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

    @hook_impl
    def after_context_created(self, context: Any) -> None:
        """Kedro asks for the pipelines after this, so ``compare`` can have nodes for the catalog's sets."""
        catalog, parameters = context.config_loader["catalog"], context.config_loader["parameters"]
        self._own_sets = declared_sets(catalog)
        PIPELINES[COMPARE] = compared_sets(catalog, parameters)

    @hook_impl
    def before_pipeline_run(self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any) -> None:
        """Whatever can be refused is refused here, before any long work."""
        names = [DEFAULT.get(name, name) for name in run_params["pipeline_names"] or DEFAULT]
        with _as_one_message():
            configuration = Configuration.parse(catalog.load("parameters"), list(PIPELINES), self._own_sets)
            if COMPARE in names and not configuration.source:
                self._check_own_names()
            if len(set(names)) > 1 and configuration.output is not None:
                raise InputError("output= takes the report of one pipeline. Run them one by one.")
            for name in dict.fromkeys(names):
                Preparation(name, configuration, catalog, Path(run_params["project_path"])).apply()
            for dataset in map(catalog.get, sorted(pipeline.inputs())):
                if isinstance(dataset, StageOutput):
                    dataset.check()
                elif isinstance(dataset, MlflowExperiment):
                    dataset.load()  # once, so that parallel workers get the same tracker
        if run_params["only_missing_outputs"]:
            _say_what_is_outdated(pipeline, catalog)

    @hook_impl
    def after_pipeline_run(self, pipeline: Pipeline, catalog: Any) -> None:
        """A run in which every method failed is itself a failure, though its report is written."""
        methods = []
        for dataset in map(catalog.get, sorted(pipeline.datasets())):
            if isinstance(dataset, StoredPredictions) and dataset.stamp and dataset.stamp.record:
                methods += dataset.stamp.record["notes"]
        tried = [(label, status, reason) for label, status, reason in methods if status != SKIPPED]
        if tried and not any(status == FINISHED for _, status, _ in tried):
            label, _, reason = tried[0]
            raise RunRefused(f"Every method failed. {label}: {reason}")

    def _check_own_names(self) -> None:
        if unusable := [name for name in self._own_sets if not is_usable_name(name)]:
            raise InputError(
                f"The catalog's BagsDataset {unusable[0]!r} needs another name: letters, digits, _ and -, "
                "and not that of a public data set."
            )


def _say_what_is_outdated(pipeline: Pipeline, catalog: Any) -> None:
    outputs = [catalog.get(name) for node in pipeline.nodes for name in node.outputs]
    stamps = [output.stamp for output in outputs if isinstance(output, Output) and output.stamp]
    problems = (stamp.problem() for stamp in stamps if stamp.record is not None)
    if first := next(filter(None, problems), None):
        print(f"{first}. It is made again, as is all that follows from it.", file=sys.stderr)
    elif all(stamp.is_done() for stamp in stamps):
        print("Every output is up to date.", file=sys.stderr)
