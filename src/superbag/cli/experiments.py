"""The commands that run pipelines and show their results."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from superbag.cli import options
from superbag.cli.options import given, input_files
from superbag.cli.terminal import say
from superbag.core.errors import InputError
from superbag.estimators.registry import check_can_do
from superbag.tasks import CLASSIFICATION

_methods = click.option(
    "--methods",
    metavar="A,B",
    multiple=True,
    callback=options.method_names,
    help="The methods to run, parted by commas or spaces. Your own are module:Class.",
)
_params = click.option(
    "--params",
    metavar="KEY=VALUE,...",
    multiple=True,
    callback=options.settings,
    help="Override parameters, as in n_jobs=2,protocol.folds=3.",
)


def _with_options(params: dict[str, Any], from_options: dict[str, Any]) -> dict[str, Any]:
    """An option wins over the same key in ``--params``."""
    merged = dict(params)
    for name, value in from_options.items():
        if not isinstance(value, dict) or name not in params:
            merged[name] = value
        elif isinstance(params[name], dict):  # anything else is refused with the other parameters
            merged[name] = params[name] | value
    return merged


def _launch(name: str, params: dict[str, Any], *, parallel: bool = False) -> None:
    from superbag.pipelines.launch import run_pipeline

    say(f"Results: {run_pipeline(name, params, parallel=parallel)}")


@click.command(epilog=options.METHOD_LIST)
@click.argument("pipeline")
@_methods
@_params
@options.class_weight
@click.option("--parallel", is_flag=True, help="Run the methods in separate processes.")
def run(
    pipeline: str, methods: str | None, params: dict[str, Any], class_weight: Any, parallel: bool
) -> None:
    """Run an experiment on a public data set.

    PIPELINE is a name such as digits or voc. Results go to data/08_reporting/PIPELINE and to MLflow.
    """
    from_options = given(methods=methods, protocol=given(class_weight=class_weight) or None)
    _launch(pipeline, _with_options(params, from_options), parallel=parallel)


@click.command(epilog=options.METHOD_LIST)
@_methods
@click.option("--folds", type=click.IntRange(min=2), help="The number of folds.")
@click.option("--repeats", type=click.IntRange(min=1), help="How many times to deal the folds.")
@click.option("--scale", type=options.SCALE, help="How to scale the features.")
@click.option("--seed", type=click.IntRange(min=0), help="Seeds the folds and the methods.")
@click.option(
    "--folds-from",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Reuse the folds of an earlier predictions.csv, or of any table with bag_id and fold.",
)
@click.option(
    "--headline",
    metavar="METRIC",
    help="What ranks the methods.  [default: auc, average_precision, r2, kappa or harrell_c]",
)
@click.option("--name", help="The report's title, and its folder in data/08_reporting/compare.")
@click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="Another folder for the report."
)
@_params
@options.class_weight
@options.positive
@options.source
def compare(
    file: Path,
    methods: str | None,
    folds: int | None,
    repeats: int | None,
    scale: str | None,
    seed: int | None,
    folds_from: Path | None,
    headline: str | None,
    name: str | None,
    output: Path | None,
    params: dict[str, Any],
    class_weight: Any,
    positive: str | None,
    **reading: Any,
) -> None:
    """Cross-validate methods on your own bags.

    FILE is as for inspect. Results go to
    data/08_reporting/compare and to MLflow, and an earlier report moves to the folder `earlier` there.
    Give --groups if several bags come from one patient or site.
    With --covariates it also fits those alone and with the bags, and says whether the bags add anything.
    """
    from superbag.pipelines.registry import REPORT_TABLES

    for method in (methods or "").split():  # before a long read
        check_can_do(method, reading["task"] or CLASSIFICATION)
    for path in filter(None, input_files(file, reading)):
        if output and path.name in REPORT_TABLES and path.resolve().parent == output.resolve():
            raise InputError(f"{path}: The report would overwrite this input. Give -o another folder.")
    protocol = given(
        folds=folds,
        repeats=repeats,
        scale=scale,
        class_weight=class_weight,
        headline=headline,
        positive=positive,
    )
    chosen = _as_parameters(methods=methods, seed=seed, folds_from=folds_from, name=name, output=output)
    chosen |= given(source=_as_parameters(path=file, **reading), protocol=protocol or None)
    _launch("compare", _with_options(params, chosen))


def _as_parameters(**values: Any) -> dict[str, Any]:
    return {
        name: str(value.absolute()) if isinstance(value, Path) else value
        for name, value in given(**values).items()
    }


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), default=5000, show_default=True, help="Where to listen."
)
@click.option("--host", default="127.0.0.1", show_default=True, help="There is no login: keep it private.")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
def ui(port: int, host: str, no_browser: bool) -> None:
    """Browse the tracked runs in MLflow."""
    from superbag.tracking.ui import serve_ui

    serve_ui(host, port, not no_browser)


@click.command()
@click.option(
    "--only",
    metavar="A,B",
    multiple=True,
    callback=options.selection,
    help="The data sets to check.  [default: all]",
)
@click.option(
    "--methods",
    metavar="A,B",
    multiple=True,
    callback=options.selection,
    help="The methods to check, or groups such as family.  [default: all]",
)
@click.option("--update", is_flag=True, help="Store today's results as the expected ones. Other rows stay.")
def check(only: list[str] | None, methods: list[str] | None, update: bool) -> None:
    """Compare the methods' results with the expected ones.

    Exits with status 1 if they differ.
    """
    from superbag.reproduction.checks import run_checks

    if not run_checks(update, **given(only=only, methods=methods)):
        click.get_current_context().exit(1)
