"""Arguments and options that several commands share, and reading FILE by them."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from superbag.cli.terminal import say
from superbag.core.errors import InputError
from superbag.estimators.registry import BY_TASK, METHODS, PLUG_INS, find_method
from superbag.tasks import TASKS

if TYPE_CHECKING:
    from superbag.core.bag_data import BagData

OUTPUT = click.Path(dir_okay=False, path_type=Path)
SCALE = click.Choice(["auto", "standard", "minmax", "l2", "none"])
METHOD_LIST = f"Methods: {', '.join(METHODS)}. " + " ".join(
    f"For the task {task}: {', '.join(methods.estimators)}."
    for task, methods in BY_TASK.items()
    if methods.estimators
)
_WORDS = {"True": True, "False": False, "None": None, "inf": float("inf")}
_BEFORE_NEXT_KEY = re.compile(r",(?=\s*[\w.+:-]+\s*=)")
_NUMBER = r"\d*\.?\d+(?:[eE][-+]?\d+)?"
_AFTER_WEIGHT = re.compile(rf"(=\s*{_NUMBER}\s*),")
positive = click.option(
    "--positive",
    metavar="CLASS",
    help="The class that is looked for.  "
    "[default: 1, true or yes; else the one that is no control; else the rarer]",
)
threshold = click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Predict the positive class from this probability up; a score, if the method has no probabilities.",
)
force = click.option("--force", is_flag=True, help="Replace a file that is no earlier output of this kind.")
keep_seen = click.option(
    "--keep-seen",
    is_flag=True,
    help="Also score test bags whose instances, group or id were in training. The figures then flatter.",
)


def _column_names(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return [name for row in csv.reader(values, skipinitialspace=True) for name in row if name] or None


def _numbers(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[float] | None:
    return [
        click.FLOAT(text, option, context) for text in _column_names(context, option, values) or ()
    ] or None


times = click.option(
    "--times",
    metavar="T,T",
    multiple=True,
    callback=_numbers,
    help="For survival, give the probability of lasting past these times.  "
    "[default: the model's, or the quartiles of the training events]",
)


def selection(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """The names, parted by commas or spaces; None if the option was not given."""
    return " ".join(values).replace(",", " ").split() if values else None


def method_names(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    return " ".join(selection(context, option, values) or []) or None


def known_method(_: click.Context, __: click.Parameter, name: str) -> str:
    if find_method(name).group == PLUG_INS:
        raise InputError(
            f"A model file cannot hold the plug-in {name}. `superbag compare` and `run` take it."
        )
    return name


def _class_weight(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Any:
    if not values or values == ("balanced",):
        return values[0] if values else None
    weights: dict[str, float] = {}
    for value in values:
        # A class's name may hold commas or "=", so a comma parts two weights only after a number.
        for setting in _AFTER_WEIGHT.sub("\\1\n", value).split("\n"):
            name, _equals, number = (part.strip() for part in setting.rpartition("="))
            if not name or not re.fullmatch(_NUMBER, number) or not 0 < float(number) < float("inf"):
                raise click.BadParameter(
                    f"{setting!r} is neither balanced nor CLASS=WEIGHT, with a positive weight."
                )
            if name in weights:
                raise click.BadParameter(f"{name!r} is given twice.")
            weights[name] = float(number)
    return weights


class_weight = click.option(
    "--class-weight",
    metavar="WEIGHTS",
    multiple=True,
    callback=_class_weight,
    help="Favour rare classes: balanced, or weights as in active=5,toxic=2.",
)


def settings(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    """``a=1,b.c=[2,3]`` as ``{"a": 1, "b": {"c": [2, 3]}}``. A value that is not JSON is text."""
    nested: dict[str, Any] = {}
    for setting in (part for value in values for part in _BEFORE_NEXT_KEY.split(value)):
        key, equals, text = (part.strip() for part in setting.partition("="))
        *parents, name = key.split(".")
        if not equals or not all([*parents, name]):
            raise click.BadParameter(f"{setting!r} is not KEY=VALUE.")
        level = nested
        for parent in parents:
            if not isinstance(level := level.setdefault(parent, {}), dict):
                raise click.BadParameter(f"{parent!r} is given both a value and keys of its own.")
        if name in level:
            raise click.BadParameter(f"{key!r} is given twice.")
        try:
            level[name] = json.loads(text)
        except ValueError:
            level[name] = _WORDS.get(text, text)
    return nested


def given(**values: Any) -> dict[str, Any]:
    """Only the options that the user gave, so that defaults have one home."""
    return {name: value for name, value in values.items() if value is not None}


_SOURCE = [
    click.argument("file", type=click.Path(exists=True, path_type=Path)),
    click.option(
        "--task",
        type=click.Choice(list(TASKS)),
        help="What the labels are: classes, numbers, ordered grades, or a time and an event.  "
        "[default: the model's, or classification]",
    ),
    click.option("--bag-column", metavar="COLUMN", help="The bag ids.  [default: bag or bag_id]"),
    click.option(
        "--label-columns",
        "--label-column",
        metavar="A,B",
        multiple=True,
        callback=_column_names,
        help="One column of classes or lists, or several of 0 and 1; the numbers to predict; or a time and "
        "an event.  [default: label or class]",
    ),
    click.option(
        "--covariates",
        "covariate_columns",
        metavar="A,B",
        multiple=True,
        callback=_column_names,
        help="Columns of the table or label file that describe whole bags, such as age,sex,stage.  "
        "[default: the model's]",
    ),
    click.option(
        "--event-values",
        metavar="A,B",
        multiple=True,
        callback=_column_names,
        help="For survival, the values that mean the event happened, where the column leaves that open.",
    ),
    click.option(
        "--classes",
        metavar="A,B",
        multiple=True,
        callback=_column_names,
        help="For ordinal, the grades from the lowest to the highest. Numbers need none.",
    ),
    click.option(
        "--ignore-columns",
        "--ignore-column",
        metavar="A,B",
        multiple=True,
        callback=_column_names,
        help="Columns that are not features.",
    ),
    click.option(
        "--keep-columns",
        metavar="A,B",
        multiple=True,
        callback=_column_names,
        help="Columns that are features, though they look like counters, ids or copies of the label.",
    ),
    click.option(
        "--keep-labels",
        metavar="A,B",
        multiple=True,
        callback=_column_names,
        help="Labels that are classes as written, though they look missing or like another.",
    ),
    click.option("--no-groups", is_flag=True, help="Do not take a column of patients as the groups."),
    click.option("--no-split", is_flag=True, help="Do not use a fixed split that the files have."),
    click.option(
        "--group-column",
        "--groups",
        metavar="COLUMN",
        help="A patient or site: not a feature, and its bags are always held out together. "
        "For molecules, scaffold computes their Murcko scaffolds.  [default: a column of patients]",
    ),
    click.option("--weight-column", metavar="COLUMN", help="How much each bag counts in training."),
    click.option(
        "--label-file",
        type=click.Path(exists=True, path_type=Path),
        help="A table of labels by bag or by patient, a folder of them, COCO JSON or Mulan XML.",
    ),
    click.option("--split-column", metavar="COLUMN", help="Train, val or test.  [default: split]"),
    click.option(
        "--split-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A fixed split in a file of its own, such as CLAM's.",
    ),
    click.option("--merge-groups", is_flag=True, default=None, help="Make one bag of each patient's slides."),
    click.option(
        "--skip-bad",
        is_flag=True,
        default=None,
        help="Leave out and list empty, unlabelled or damaged items.",
    ),
    click.option(
        "--coordinate-columns",
        metavar="X,Y",
        multiple=True,
        callback=_column_names,
        help="Where each instance lies, for heat maps: not features.",
    ),
    click.option("--label-separator", metavar="TEXT", help="What parts a list of labels, as in cat;dog."),
    click.option(
        "--on-label-conflict",
        type=click.Choice(["error", "max", "majority", "first", "union", "mean", "median"]),
        metavar="RULE",
        help="For rows of a bag that disagree: max, majority, first or union; of numbers, also mean or "
        "median.  [default: error]",
    ),
    click.option("--impute", type=click.Choice(["mean", "median", "zero"]), help="Fill in missing features."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if the numbers leave it open."
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or by number from 1."),
    click.option(
        "--text-column", metavar="COLUMN", help="Documents, each of which becomes a bag of passages."
    ),
    click.option(
        "--smiles-column", metavar="COLUMN", help="Molecules, each of which becomes a bag of conformers."
    ),
    click.option(
        "--cofactor",
        type=float,
        metavar="C",
        help="The values of FCS files become asinh(x / C); 0 leaves them as they are.  "
        "[default: the model's, or 5 for mass and 150 for flow cytometry]",
    ),
    click.option(
        "--compensated", is_flag=True, default=None, help="Do not apply the spillover matrices of FCS files."
    ),
    click.option(
        "--matrix",
        metavar="NAME",
        help="AnnData's features: X, a layer, or an obsm entry such as X_pca.  [default: the model's, or X]",
    ),
    click.option(
        "--regions",
        type=click.Choice(["boxes", "segments", "tiles", "patches"]),
        help="How to cut a picture into instances. With patches, a folder of pictures is one bag.",
    ),
    click.option(
        "--embedding", metavar="NAME", help="A pretrained encoder for pictures or text, or its folder."
    ),
]


def source(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the argument FILE and the options of ``read_bags``."""

    @wraps(command)
    def with_switches(no_groups: bool, no_split: bool, **values: Any) -> Any:
        for name, is_off in {"group_column": no_groups, "split_column": no_split}.items():
            if is_off and values[name] is not None:
                raise InputError(f"Give {name}= or {name}=False, not both.")
            values[name] = False if is_off else values[name]
        return command(**values)

    decorated: Any = with_switches
    for decorator in reversed(_SOURCE):
        decorated = decorator(decorated)
    return decorated


def read_source(file: Path, **reading: Any) -> BagData:
    say(f"Reading {file} ...", err=True)
    from superbag.readers.reading import read_and_tell

    return read_and_tell(file, **given(**reading))


def input_files(file: Path, reading: dict[str, Any]) -> list[Path | None]:
    encoder = reading["embedding"] and Path(reading["embedding"]).expanduser()
    return [file, reading["label_file"], reading["split_file"], encoder]
