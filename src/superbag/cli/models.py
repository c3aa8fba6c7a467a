"""The commands that take a user's file to a model, and a model to predictions."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from superbag.cli import options
from superbag.cli.terminal import say, working
from superbag.core.errors import InputError

if TYPE_CHECKING:
    from superbag.core.bag_data import BagData
    from superbag.core.bags import Bags
    from superbag.estimators.model import BagModel

_model_file = click.argument(
    "model_file", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)


def _read(file: Path, **reading: Any) -> BagData:
    say(f"Reading {file} ...", err=True)
    from superbag.readers.reading import read_bags

    return read_bags(file, **options.given(**reading))


def _open(model_file: Path) -> BagModel:
    from superbag.estimators.model import BagModel
    from superbag.persistence.model_file import load_model

    return BagModel.of(load_model(model_file))


def _change_cut(model: BagModel, positive: str | None, threshold: float | None) -> None:
    """A stored threshold belongs to the stored positive class, and is dropped with it."""
    if positive is None and threshold is None:
        return
    stored, stored_threshold = model.cut_ or (None, None)
    stored_name = None if stored is None else model.class_names_[stored]
    if threshold is None and positive == stored_name:
        threshold = stored_threshold
    model.set_cut(positive=stored_name if positive is None else positive, threshold=threshold)


def _read_for(model: BagModel, file: Path, reading: dict[str, Any]) -> BagData:
    """Bags to predict, with the model's features in the model's order."""
    from dataclasses import replace

    from superbag.core.files import blaming
    from superbag.core.gate import check_bags

    if reading["impute"] in ("mean", "median") and "imputation" not in (model.recipe_ or {}):
        warnings.warn(
            "The model holds no fill values, so they come from this file. "
            "Train with impute= to use the training data's.",
            stacklevel=1,
        )
    data = _read(file, labelled=False, recipe=model.recipe_, **reading)
    with blaming(file):
        bags = check_bags(
            data.bags,
            n_features=model.n_features_in_,
            feature_names=model.feature_names_,
            bag_ids=data.bag_ids.tolist(),
        )
    return replace(data, bags=bags)


def _with_progress(bags: Bags, task: str) -> Iterator[Bags]:
    from tqdm import tqdm

    from superbag.core.gate import long_batch

    with tqdm(total=len(bags), desc=task, unit="bag", disable=None, leave=False, delay=1) as bar:
        for span in bags.spans(long_batch(bags.n_features)):
            yield bags[span]
            bar.update(span.stop - span.start)


@click.command()
@click.option("--unlabelled", is_flag=True, help="The bags need not have labels.")
@options.source
def inspect(file: Path, unlabelled: bool, **reading: Any) -> None:
    """Show a file's bags, labels and problems.

    FILE is a table with a row per instance (CSV, TSV, xlsx, Parquet); an ARFF, C4.5, MAT or NPZ file; or
    a folder of .npy or .h5 files, pictures or documents.
    """
    from superbag.readers.inspection import describe, find_problems

    try:
        data = _read(file, labelled=not unlabelled, **reading)
    except InputError as error:
        if "label_file=" in str(error):
            raise InputError(f"{error} If there are no labels, give --unlabelled.") from error
        raise
    problems = [f"- {problem}" for problem in find_problems(data)]
    say(*describe(data), "", "Problems:" if problems else "No problems found.", *problems)


@click.command(epilog=options.METHOD_LIST)
@click.option(
    "-o", "--output", metavar="MODEL", type=options.OUTPUT, required=True, help="The file to write."
)
@click.option("--method", default="auto", show_default=True, callback=options.known_method, help="See below.")
@click.option("--variant", metavar="NAME", help="calibrated, or paper: as printed.  [default: calibrated]")
@click.option(
    "--scale", type=options.SCALE, help="[default: auto for auto, witness and kernel-c2b, else standard]"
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
@click.option(
    "--folds",
    type=click.IntRange(min=0),
    help="Folds for the held-out figures, each a further fit; 0 for none.  "
    "[default: 5; on very large bags, the fit's own held-out scores]",
)
@click.option("--log-to-mlflow", is_flag=True, help="Also log the model, for `mlflow models serve`.")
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
    folds: int | None,
    log_to_mlflow: bool,
    **reading: Any,
) -> None:
    """Train a model on all the bags of a file, and score it on held-out ones.

    FILE is as for inspect. MODEL remembers how FILE was read, so predict needs no options repeated.
    """
    from superbag.cli.figures import show_held_out
    from superbag.core.labels import check_labels
    from superbag.core.targets import ClassTargets
    from superbag.estimators.cut import Cut
    from superbag.estimators.registry import make_method
    from superbag.persistence.model_file import save_model

    options.check_output(output, [file, reading["label_file"]])
    for name, flag in {"name": "--method", "scale": "--scale", "variant": "--variant"}.items():
        if name in param:
            raise InputError(f"Give {name!r} with {flag}, not with --param.")
    blocks = param.get("blocks", [])
    if not isinstance(blocks, list) or not all(isinstance(size, int) for size in blocks):
        raise InputError(f"blocks must be a list of sizes, such as [64,3]; got {blocks!r}.")
    choices = options.given(scale=scale, variant=variant, class_weight=class_weight) | param
    if folds == 1:
        raise InputError("folds= must be at least 2, or 0 for no held-out figures.")
    make_method(method, **choices)[-1].check_parameters()  # a mistyped setting fails before a long read
    data = _read(file, **reading)
    model = make_method(method, **{"blocks": data.blocks, **choices})
    targets = ClassTargets(check_labels(data.y, len(data.bags)), data.label_names)
    Cut.checked(
        positive, threshold, targets, on_probability=hasattr(model, "predict_proba")
    )  # before the fit
    with working(f"Training {method} on {len(data.bags):,} bags of {data.bags.n_features:,} features"):
        model.fit(data).set_cut(positive=positive, threshold=threshold)
    save_model(model, output)
    say(f"Saved the model to {output}")
    if folds != 0:
        show_held_out(model, data, folds)
    if log_to_mlflow:
        with working("Logging to MLflow"):
            from superbag.tracking.serving import log_model

            uri = log_model(model, run_name=method)
        say(f"Logged it to MLflow as {uri}")


@click.command()
@_model_file
@click.option(
    "-o", "--output", metavar="OUT.csv", type=options.OUTPUT, required=True, help="The file to write."
)
@options.positive
@options.threshold
@options.source
def predict(
    model_file: Path, file: Path, output: Path, positive: str | None, threshold: float | None, **reading: Any
) -> None:
    """Write each bag's id, predicted label and scores.

    FILE needs no labels. Its columns are matched to the model's by name, and others are left out.
    --positive and --threshold replace those that the model was trained with.
    """
    import pandas as pd

    from superbag.core.writing import write_csv

    options.check_output(output, [model_file, file, reading["label_file"]])
    model = _open(model_file)
    _change_cut(model, positive, threshold)
    data = _read_for(model, file, reading)
    table = pd.concat(map(model.prediction_table, _with_progress(data.bags, "Predicting")), ignore_index=True)
    table.insert(0, "bag_id", data.bag_ids)
    write_csv(table, output)
    say(f"Wrote predictions for {len(table):,} bags to {output}")


@click.command()
@_model_file
@click.option("--bag", "chosen", metavar="ID", multiple=True, help="Only this bag. May be repeated.")
@click.option("--top", type=click.IntRange(min=1), default=3, show_default=True, help="Instances to list.")
@click.option(
    "-o", "--output", metavar="OUT.csv", type=options.OUTPUT, help="Also write every instance's scores."
)
@options.source
def explain(
    model_file: Path, file: Path, chosen: tuple[str, ...], top: int, output: Path | None, **reading: Any
) -> None:
    """Show why each bag got its labels.

    For each predicted label, it lists the bag's own instances that score highest, and the training
    instances that raised the bag's score most. Instances are counted from 1 within their bag.
    """
    from superbag.cli.explanations import Explanation, only
    from superbag.core.writing import write_csv

    if output:
        options.check_output(output, [model_file, file, reading["label_file"]])
    model = _open(model_file)
    if not hasattr(model, "instance_scores"):
        raise InputError(
            f"{model_file}: {type(model[-1]).__name__} gives no explanations. "
            "Train auto, witness, kernel-c2b, a class-to-bag method such as c2b or m3i, or a rival that "
            "scores instances, such as miles or attention."
        )
    data = _read_for(model, file, reading)
    data = only(chosen, data) if chosen else data
    with working(f"Explaining {len(data.bags):,} bags"):
        explanation = Explanation(model, data, top)
    if output:
        write_csv(explanation.instance_table(), output)
        say(f"Wrote the scores of {len(data.bags.instances):,} instances to {output}", err=True)
    say(*explanation.lines())
