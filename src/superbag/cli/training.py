"""The commands that take a user's file to a model."""

from __future__ import annotations

import shlex
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from superbag.cli import options
from superbag.cli.options import input_files, read_source
from superbag.cli.predicting import change_times
from superbag.cli.terminal import ARGUMENTS, in_command_terms, say, working
from superbag.core import outputs
from superbag.core.errors import InputError
from superbag.estimators.registry import WITHOUT_TRAINING_DATA
from superbag.tasks import CLASSIFICATION, SURVIVAL, task_of

if TYPE_CHECKING:
    from superbag.assessment.held_out import HeldOut


@click.command()
@click.option("--unlabelled", is_flag=True, help="The bags need not have labels.")
@options.source
def inspect(file: Path, unlabelled: bool, **reading: Any) -> None:
    """Show a file's bags and labels, the role of each column, and any problems.

    FILE is a table with a row per instance (CSV, TSV, xlsx, Parquet); an ARFF, C4.5, MAT, NPZ or AnnData
    file; molecules as a table, .smi or SDF; or a folder of pictures, of documents, or with a file per bag
    (.npy, .npz, .h5, .pt, .csv, .fcs).
    """
    from superbag.readers.inspection import describe, find_problems
    from superbag.readers.leaks import LeakWarning
    from superbag.readers.plan import plan_lines

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LeakWarning)  # they are in the plan, or among the problems
            data = read_source(file, labelled=not unlabelled, **reading)
    except InputError as error:
        if "label_file=" in str(error):
            raise InputError(f"{error} If there are no labels, give --unlabelled.") from error
        raise
    problems = [f"- {in_command_terms(problem, inspect)}" for problem in find_problems(data)]
    plan = [in_command_terms(line, inspect) for line in plan_lines(data.recipe)]
    say(*describe(data), "", *plan, "", "Problems:" if problems else "No problems found.", *problems)


@click.command(epilog=options.METHOD_LIST)
@click.option(
    "-o", "--output", metavar="MODEL", type=options.OUTPUT, required=True, help="The file to write."
)
@click.option("--method", default="auto", show_default=True, callback=options.known_method, help="See below.")
@click.option("--variant", metavar="NAME", help="calibrated, or paper: as printed.  [default: calibrated]")
@click.option(
    "--scale",
    type=options.SCALE,
    help="[default: auto for auto, codebook, witness and kernel-c2b, else standard]",
)
@click.option(
    "--param",
    metavar="KEY=VALUE",
    multiple=True,
    callback=options.settings,
    help="A parameter of the method, as in gamma=0.1 or width=[0.5,1].",
)
@options.class_weight
@options.positive
@options.threshold
@options.times
@click.option(
    "--folds",
    type=click.IntRange(min=0),
    help="Folds for the held-out figures, each a further fit; 0 for none.  "
    "[default: 5; of a very large set, 3]",
)
@click.option("--log-to-mlflow", is_flag=True, help="Also log the model, for `mlflow models serve`.")
@options.keep_seen
@options.force
@options.source
def train(
    file: Path,
    output: Path,
    method: str,
    variant: str | None,
    scale: str | None,
    param: dict[str, Any],
    class_weight: Any,
    positive: str | None,
    threshold: float | None,
    times: list[float] | None,
    folds: int | None,
    log_to_mlflow: bool,
    keep_seen: bool,
    force: bool,
    **reading: Any,
) -> None:
    """Train a model on the bags of a file, and score it on held-out ones.

    FILE is as for inspect. MODEL remembers how FILE was read, so predict needs no options repeated.
    If FILE has a fixed split, the model learns from the training bags, and is scored on the test bags.
    """
    from superbag.assessment.held_out import on_fixed_split
    from superbag.estimators.bag_estimator import CLINICAL_METHODS, takes_covariates
    from superbag.estimators.model import DecisionThreshold
    from superbag.estimators.registry import make_method
    from superbag.persistence.model_file import save_model
    from superbag.tasks.classification import Classification

    outputs.check_output(output, outputs.MODEL, input_files(file, reading), force=force)
    for name, flag in {
        "name": "--method",
        "scale": "--scale",
        "variant": "--variant",
        "task": "--task",
    }.items():
        if name in param:
            raise InputError(f"Give {name!r} with {flag}, not with --param.")
    blocks = param.get("blocks", [])
    if not isinstance(blocks, list) or not all(isinstance(size, int) for size in blocks):
        raise InputError(f"blocks must be a list of sizes, such as [64,3]; got {blocks!r}.")
    choices = (
        options.given(scale=scale, variant=variant, class_weight=class_weight, task=reading["task"]) | param
    )
    if folds == 1:
        raise InputError("folds= must be at least 2, or 0 for no held-out figures.")
    unfitted = make_method(method, **choices)
    unfitted[-1].check_parameters()  # a mistyped setting fails before a long read
    if unfitted.task_name != CLASSIFICATION:
        unfitted.set_cut(positive=positive, threshold=threshold)
    if times and unfitted.task_name != SURVIVAL:
        raise InputError("times= applies only with task='survival'.")
    if reading["covariate_columns"] and not takes_covariates(unfitted[-1]):
        raise InputError(f"{method} takes no covariates. Only {CLINICAL_METHODS} do.")
    data = whole = read_source(file, **reading)
    if whole.is_test is not None:
        data = whole.subset(~whole.is_test)
        say(f"It has a fixed split: its {whole.is_test.sum():,} test bags are not trained on.", err=True)
    model = make_method(method, **{"blocks": data.blocks, **choices})
    if isinstance(task := task_of(data), Classification):  # before the fit
        DecisionThreshold.checked(positive, threshold, task, on_probability=hasattr(model, "predict_proba"))
    if (
        times
        and data.y is not None
        and not 0 <= min(times) <= max(times) <= (end := data.y[data.is_trained_on, 0].max())
    ):
        raise InputError(f"times= must lie within the follow-up, from 0 to {end:g}.")
    with working(f"Training {method} on {len(data.bags):,} bags of {data.bags.n_features:,} features"):
        model.fit(data).set_cut(positive=positive, threshold=threshold)
    change_times(model, times)
    save_model(model, output, force=force)
    say(f"Saved the model to {output}", *_remarks(model, method, is_positive_given=positive is not None))
    if folds or (folds is None and whole.is_test is None):
        _show(model, lambda: _on_folds(model, data, folds), "held-out")
    if folds != 0 and whole.is_test is not None:
        _show(model, lambda: on_fixed_split(model, whole, keep_seen=keep_seen), "test")
    if log_to_mlflow:
        with working("Logging to MLflow"):
            uri = _log_to_mlflow(model, method, file, reading)
        say(f"Logged it to MLflow as {uri}")


def _on_folds(model: Any, data: Any, folds: int | None) -> HeldOut:
    from superbag.assessment.held_out import on_folds

    with working("Scoring on held-out bags (--folds 0 skips this)"):
        return on_folds(model, data, folds)


def _show(model: Any, hold_out: Callable[[], HeldOut], kind: str) -> None:
    from superbag.core.files import listed
    from superbag.report.formats import to_lines
    from superbag.report.task_sections import held_out_section

    try:
        held_out = hold_out()
    except InputError as error:
        warnings.warn(f"There are no {kind} figures. {error}", stacklevel=1)
        return
    say(*to_lines([held_out_section(*held_out)]))
    test = held_out.test
    if never := test.task.never_predicted(test.truth, test.predictions):
        option = "--class-weight balanced" if model[-1].class_weight is None else "a higher --class-weight"
        warnings.warn(
            f"The model never predicted {listed(never)} for a held-out bag. To find more of a rare "
            f"class, give {option}, or name it with --positive and lower its --threshold.",
            stacklevel=1,
        )


def _remarks(model: Any, method: str, *, is_positive_given: bool) -> Iterator[str]:
    """What was decided unasked, and what of the training data the file holds."""
    if model.task_.positive is not None and not is_positive_given:
        yield f"The positive class is {str(model.positive_class_)!r}. To choose the other, give --positive."
    held = (
        []
        if method in WITHOUT_TRAINING_DATA
        else [f"training instances or summaries of bags, which {method} needs"]
    )
    if "vocabulary" in (model.recipe_ or {}):
        held.append("words of the training documents")
    if model.task_name == SURVIVAL:
        held.append("the times of the training events")
    if held:
        yield f"The model holds {', and '.join(held)}. Share it only with those who may see the data."


def _log_to_mlflow(model: Any, method: str, file: Path, reading: dict[str, Any]) -> str:
    from superbag.experiment.provenance import shown_path, without_secrets
    from superbag.tracking.runs import command_tags
    from superbag.tracking.serving import log_with_origin

    command = shlex.join(["superbag", *without_secrets(click.get_current_context().meta[ARGUMENTS])])
    read_as = without_secrets(options.given(source=shown_path(file), **reading))
    parameters = {f"data.{name}": value for name, value in read_as.items()}
    return log_with_origin(model, parameters, command_tags(command), run_name=method)
