"""The commands that put a model to work on new bags."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from superbag.cli import options
from superbag.cli.options import input_files, read_source
from superbag.cli.terminal import say, working
from superbag.core import outputs
from superbag.core.errors import InputError
from superbag.tasks import ORDINAL

if TYPE_CHECKING:
    from superbag.core.bag_data import BagData
    from superbag.core.bags import Bags
    from superbag.core.lazy_bags import AnyBags
    from superbag.estimators.model import BagModel

_DEFAULT_PAGE, _DEFAULT_CONFORMERS = Path("explanation.html"), Path("conformers.sdf")
_CSV_ENDINGS = (".csv", ".txt", ".csv.gz", ".csv.bz2", ".csv.xz")
model_argument = click.argument(
    "model_file", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)


def open_model(model_file: Path) -> BagModel:
    from superbag.estimators.registry import as_model
    from superbag.persistence.model_file import load_model

    return as_model(load_model(model_file))


def change_cut(model: BagModel, positive: str | None, threshold: float | None) -> None:
    """A stored threshold belongs to the stored positive class, and is dropped with it."""
    if positive is None and threshold is None:
        return
    stored, stored_threshold = model.cut_ or (None, None)
    stored_name = None if stored is None else model.class_names_[stored]
    if threshold is None and positive == stored_name:
        threshold = stored_threshold
    model.set_cut(positive=stored_name if positive is None else positive, threshold=threshold)


def change_times(model: BagModel, times: list[float] | None) -> None:
    if times and not hasattr(model, "set_times"):
        raise InputError(f"times= is for survival, but the model was trained for {model.task_name}.")
    if times:
        model.set_times(times)


def read_for(model: BagModel, file: Path, reading: dict[str, Any], *, labelled: bool = False) -> BagData:
    """New bags, with the model's features in the model's order."""
    from dataclasses import replace

    from superbag.core.files import blaming
    from superbag.core.validation import check_lazily

    if reading["task"] not in (None, model.task_name):
        raise InputError(f"The model was trained for {model.task_name}. Leave out task=.")
    recipe = model.recipe_ or {}  # even an empty one says that the features are settled
    if model.covariate_names_:  # one that was fitted on arrays has no recipe to say these
        recipe = recipe | {"covariates": list(model.covariate_names_)}
    if model.task_name == ORDINAL:
        recipe = recipe | {"classes": model.classes_.tolist()}
    if reading["impute"] in ("mean", "median") and "imputation" not in recipe:
        recipe = recipe | _training_means(model)
    data = read_source(file, labelled=labelled, recipe=recipe, **reading | {"task": model.task_name})
    with blaming(file):
        bags = check_lazily(
            data.bags,
            n_features=model.n_features_in_,
            feature_names=model.feature_names_,
            bag_ids=data.bag_ids.tolist(),
        )
    return replace(data, bags=bags)


def _read_again(other: BagModel, file: Path, reading: dict[str, Any], first: BagData) -> BagData:
    """By another model's recipe, with the groups of the ``first`` reading. The labels are that one's too."""
    from dataclasses import replace

    import pandas as pd

    with warnings.catch_warnings(action="ignore"):  # the first reading gave them
        data = read_for(other, file, reading, labelled=True)
    places = pd.Index(first.bag_ids).get_indexer(pd.Index(data.bag_ids))
    return data if first.groups is None else replace(data, groups=first.groups[places])


def _training_means(model: BagModel) -> dict[str, Any]:
    """As a recipe's fill values. With a file's own, a bag's result would depend on the other bags."""
    if not (novelty := model.training_record_ and model.training_record_.novelty):
        return {}
    say("The model was trained without --impute, so gaps are filled with the training means.", err=True)
    values, names = novelty.reference.scaler.offset_.tolist(), model.feature_names_
    return {"imputation": {"strategy": "mean", "values": values, "features": names and list(names)}}


def _with_progress(bags: AnyBags, task: str) -> Iterator[Bags]:
    from superbag.core.lazy_bags import LazyBags, progress
    from superbag.core.validation import long_batch

    if isinstance(bags, LazyBags):
        yield from bags.batches(task)
        return
    with progress(len(bags), task) as bar:
        for span in bags.spans(long_batch(bags.n_features)):
            yield bags[span]
            bar.update(span.stop - span.start)


@click.command()
@model_argument
@click.option(
    "-o", "--output", metavar="OUT.csv", type=options.OUTPUT, required=True, help="The file to write."
)
@options.positive
@options.threshold
@options.times
@options.force
@options.source
def predict(
    model_file: Path,
    file: Path,
    output: Path,
    positive: str | None,
    threshold: float | None,
    times: list[float] | None,
    force: bool,
    **reading: Any,
) -> None:
    """Write each bag's id, predicted label, scores and novelty; of a regression, its value and 90% interval.

    Of survival, it writes the risk, the risk group, and the probability of lasting past each of --times.
    FILE needs no labels, and may be one slide, picture or document.
    Its columns are matched to the model's by name, and others are left out.
    --positive and --threshold replace those that the model was trained with.
    """
    from superbag.core.writing import write_csv
    from superbag.estimators.model import novelty_cautions

    outputs.check_output(output, outputs.PREDICTIONS, [model_file, *input_files(file, reading)], force=force)
    model = open_model(model_file)
    change_cut(model, positive, threshold)
    change_times(model, times)
    data = read_for(model, file, reading)
    predictions = model.predict_batches(_with_progress(data.bags, "Predicting"), data.covariates)
    for caution in novelty_cautions(predictions, data.bag_ids):
        warnings.warn(caution, stacklevel=1)
    table = model.table(predictions)
    if model.training_record_ is None:
        say("This model cannot tell unfamiliar bags. One that is trained anew can.", err=True)
    if data.molecules is not None:
        table.insert(0, "smiles", data.molecules)
    table.insert(0, "bag_id", data.bag_ids)
    write_csv(table, output)
    say(f"Wrote predictions for {len(table):,} bags to {output}")


@click.command()
@model_argument
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for metrics.csv, predictions.csv and report.html.",
)
@options.positive
@options.threshold
@options.times
@click.option("--by", metavar="COLUMN", help="Also score each subgroup, such as a site, and within them.")
@click.option(
    "--against",
    metavar="OTHER",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Another model: gives the paired difference on the same bags.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seeds the bootstrap.")
@options.keep_seen
@options.force
@options.source
def evaluate(
    model_file: Path,
    file: Path,
    output: Path | None,
    positive: str | None,
    threshold: float | None,
    times: list[float] | None,
    by: str | None,
    against: Path | None,
    seed: int,
    keep_seen: bool,
    force: bool,
    **reading: Any,
) -> None:
    """Score a model on labelled bags, with 95% intervals.

    FILE is read as the training file was. If it has a fixed split, its test bags are scored. Give --groups if
    several bags come from one patient: the intervals rest on drawing whole groups. Bags that were in training
    are left out. A column instance_label gives the AUC of the instances too.
    """
    from superbag.assessment.breakdowns import check_alike
    from superbag.assessment.evaluating import PAGE, Rival, assess, check_folder, write_files
    from superbag.report.formats import to_lines

    if output:
        check_folder(
            output, [model_file, against, *input_files(file, reading)], force=force, by=by, against=against
        )
    model = open_model(model_file)
    change_cut(model, positive, threshold)
    change_times(model, times)
    other = open_model(against) if against else None
    if other is not None:
        check_alike(model, other)  # before a long read
    columns = [*(reading["covariate_columns"] or ()), *([by] if by else ())]
    data = read_for(model, file, reading | {"covariate_columns": columns or None}, labelled=True)
    rival = None if other is None else Rival(other, _read_again(other, file, reading, data))
    if data.is_test is not None:
        say(f"It has a fixed split: its {(~data.is_test).sum():,} training bags are not scored.", err=True)
    with working("Scoring"):
        assessment = assess(
            model, data, seed, skip_bad=bool(reading["skip_bad"]), keep_seen=keep_seen, by=by, rival=rival
        )
    say(*to_lines([assessment.brief, *assessment.breakdowns]))
    if output:
        files = {
            "model": model_file,
            "other model": against,
            "data": file,
            "labels": reading["label_file"],
            "split": reading["split_file"],
        }
        write_files(assessment, output, files)
        say(f"Wrote the figures and {output / PAGE}")


@click.command()
@model_argument
@click.option("--bag", "chosen", metavar="ID", multiple=True, help="Only this bag. May be repeated.")
@click.option(
    "--label",
    metavar="CLASS",
    help="The class or target to explain.  [default: the positive class, or else the predicted]",
)
@click.option("--top", type=click.IntRange(min=1), default=3, show_default=True, help="Instances to list.")
@click.option(
    "-o",
    "--output",
    metavar="OUT.csv",
    type=options.OUTPUT,
    help="Also write every instance's scores. OUT.geojson gives tiles for QuPath, in a file for each slide.",
)
@click.option(
    "--pixel-size",
    metavar="MICRONS",
    type=click.FloatRange(min=0, min_open=True),
    help="The slides' micrometres per pixel, for GeoJSON from coordinates in micrometres.",
)
@click.option(
    "--html",
    metavar="[PAGE.html]",
    type=options.OUTPUT,
    is_flag=False,
    flag_value=str(_DEFAULT_PAGE),
    help=f"Write a page of heat maps, shaded pictures, marked passages or drawn molecules.  "
    f"[default: {_DEFAULT_PAGE}]",
)
@click.option(
    "--sdf",
    metavar="[OUT.sdf]",
    type=options.OUTPUT,
    is_flag=False,
    flag_value=str(_DEFAULT_CONFORMERS),
    help=f"Write each molecule's highest-scoring conformers.  [default: {_DEFAULT_CONFORMERS}]",
)
@click.option(
    "--training",
    type=click.Path(exists=True, path_type=Path),
    help="The training data, to also show the training instances that counted most.",
)
@options.positive
@options.threshold
@options.force
@options.source
def explain(
    model_file: Path,
    file: Path,
    chosen: tuple[str, ...],
    label: str | None,
    top: int,
    output: Path | None,
    pixel_size: float | None,
    html: Path | None,
    sdf: Path | None,
    training: Path | None,
    positive: str | None,
    threshold: float | None,
    force: bool,
    **reading: Any,
) -> None:
    """Show why each bag got its labels.

    It lists the bag's instances that score highest, counted from 1 within their bag. With --training it adds
    the training instances that raised the bag's score most, or the nearest training molecules.
    """
    from superbag.assessment.explanation import TrainingFiles, explanation_class, only
    from superbag.assessment.tiles import tile_files, write_tiles
    from superbag.core.writing import atomic_path, write_csv_parts

    if output and output.suffix.lower() in (".html", ".htm") and html in (None, _DEFAULT_PAGE):
        output, html = None, output
    if output and output.suffix.lower() == ".sdf" and sdf in (None, _DEFAULT_CONFORMERS):
        output, sdf = None, output
    if output and html and output.resolve() == html.resolve():
        raise InputError(f"{output} cannot be both the table and the page.")
    if sdf and sdf.resolve() in [path.resolve() for path in (output, html) if path]:
        raise InputError(f"{sdf} cannot hold both the conformers and another output.")
    geojson: Path | None = None
    if output and output.suffix.lower() == ".geojson":
        output, geojson = None, output
    elif pixel_size is not None:
        raise InputError("pixel_size= applies only to an output that ends in .geojson.")
    if output and not output.name.lower().endswith(_CSV_ENDINGS) and output.suffix:
        raise InputError(
            f"{output}: explain writes .csv, .geojson, .html or .sdf. Give one of these endings."
        )
    inputs = [model_file, training, *input_files(file, reading)]
    for path, kind in (
        (output, outputs.INSTANCE_SCORES),
        (html, outputs.EXPLANATION_PAGE),
        (sdf, outputs.CONFORMERS),
    ):
        if path:
            outputs.check_output(path, kind, inputs, force=force)
    model = open_model(model_file)
    change_cut(model, positive, threshold)
    if not hasattr(model, "instance_scores"):
        raise InputError(
            f"{model_file}: {type(model[-1]).__name__} gives no explanations. "
            "Train auto, codebook, witness, kernel-c2b, a class-to-bag method such as c2b or m3i, or a "
            "rival that scores instances, such as miles or attention."
        )
    if sdf and (model.recipe_ or {}).get("kind") != "molecules":
        raise InputError(f"{model_file} was not trained on molecules, so there are no conformers to write.")
    if label is not None:
        model.task_.position_of(label)  # a mistyped class fails before a long read
    data = only(chosen, read_for(model, file, reading))
    tiles = tile_files(data, geojson, pixel_size) if geojson else []
    for each in tiles:
        if each.path.resolve() in [path.resolve() for path in (html, sdf) if path]:
            raise InputError(f"{each.path} cannot hold both the tiles and another output.")
        outputs.check_output(each.path, outputs.TILES, inputs, force=force)
    training_files = None
    if training:
        with working(f"Reading {training}"):
            training_files = TrainingFiles.of(model, training, reading["embedding"])
    with working(f"Explaining {len(data.bags):,} bags"):
        explanation = explanation_class(model)(model, data, top, label, training_files)
    if output:
        write_csv_parts(explanation.instance_tables(), output)
        say(f"Wrote the scores of {data.bags.n_instances:,} instances to {output}", err=True)
    if tiles:
        write_tiles(explanation, tiles)
        where = (
            tiles[0].path
            if len(tiles) == 1
            else f"a file for each of {len(tiles):,} slides, such as {tiles[0].path}"
        )
        say(f"Wrote {data.bags.n_instances:,} tiles to {where}", err=True)
    if sdf:
        from superbag.features.chemistry.records import sdf_text

        with atomic_path(sdf) as temporary:
            temporary.write_text(sdf_text(explanation.deciding_conformers()), encoding="utf-8")
        say(f"Wrote the highest-scoring conformers to {sdf}", err=True)
    if html:
        from superbag.assessment.explanation_page import write_page

        with working("Drawing"):
            write_page(explanation, html)
        say(f"Wrote the page {html}", err=True)
    say(*explanation.lines())
