"""What an output may replace: an earlier output of its kind, and never an input."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from superbag.core.errors import InputError
from superbag.core.writing import check_can_write

MODEL_DOCUMENT = "superbag-model.json"
_EXAMINED_BYTES = 2**21  # the header of a table with the most labels fits in
_COMPANION_SUFFIXES = (".data", ".names", ".xml")  # read along with a C4.5 or ARFF file
_ZIP_NAME_OFFSET = 30
_PREDICTED = (
    r"label|(probability|predicted)_.*|(score|prediction|low|high)(_.*)?|novelty_percentile"
    r"|risk|risk_group|survival_[\d.e+-]+"
)


class Kind(NamedTuple):
    """``is_start`` tells by its first bytes whether superbag wrote a file as this kind of output."""

    name: str
    is_start: Callable[[bytes], bool]


def _table(first: str, columns: str, telling: str, *, row_per_bag: bool = True) -> Callable[[bytes], bool]:
    """The header starts with ``first``, has only ``columns`` after that, and one of them is ``telling``.

    A table to which a user has added a column is hers. So is one that repeats a bag, as features do.
    """

    def is_start(start: bytes) -> bool:
        try:
            header, *rows = csv.reader(io.StringIO(start.decode("utf-8-sig", "replace"), newline=""))
        except (csv.Error, ValueError):
            return False
        keys = [row[0] for row in rows[:-1] if row]  # the last may be cut short
        return (
            header[:1] == [first]
            and all(re.fullmatch(columns, name, re.DOTALL) for name in header[1:])
            and any(re.fullmatch(telling, name, re.DOTALL) for name in header)
            and (not row_per_bag or len(set(keys)) == len(keys))
        )

    return is_start


def _page(title: str) -> Callable[[bytes], bool]:
    return lambda start: (
        start.startswith(b"<!DOCTYPE html>") and f"<title>superbag: {title}".encode() in start
    )


MODEL = Kind("model", lambda start: start[_ZIP_NAME_OFFSET:].startswith(MODEL_DOCUMENT.encode()))
PREDICTIONS = Kind(
    "table of predictions",
    _table("bag_id", f"smiles|{_PREDICTED}", "score_.*|low(_.*)?|risk_group|probability_.*"),
)
INSTANCE_SCORES = Kind(
    "table of instance scores",
    _table("bag_id", "instance|instance_name|slide|x|y|score(_.*)?", "score(_.*)?", row_per_bag=False),
)
TILES_START = '{"type": "FeatureCollection", "generator": "superbag"'
TILES = Kind("file of scored tiles", lambda start: start.startswith(TILES_START.encode()))
EXPLANATION_PAGE = Kind("explanation page", _page("explanations of"))
CONFORMERS = Kind("file of conformers", lambda start: b"<rank>" in start and b"<instance_score" in start)
EVALUATION_METRICS = Kind("evaluation", _table("metric", "value|low|high", "high"))
EVALUATION_PREDICTIONS = Kind(
    "evaluation",
    _table(
        "bag_id",
        f"group|truth(_.*)?|untested|format_version|{_PREDICTED}",
        "format_version",
        row_per_bag=False,
    ),
)
EVALUATION_SUBGROUPS = Kind(
    "evaluation",
    _table("subgroup", "bags|metric|value|low|high|format_version", "format_version", row_per_bag=False),
)
EVALUATION_DIFFERENCES = Kind(
    "evaluation", _table("metric", "value|other|difference|low|high|p_value|format_version", "format_version")
)
EVALUATION_PAGE = Kind("evaluation", _page("Evaluation on"))
_COMPARISON = "target|share|share_in_others|odds_ratio|low|high|p_value"
# Each table's first column, and a pattern for its others.
_POPULATION_COLUMNS = {
    "populations.csv": ("population", f"high_in|low_in|consists_of|{_COMPARISON}"),
    "shares.csv": ("bag_id", r"group|truth(_.*)?|untested|size|population_\d+|annotation_.*"),
    "markers.csv": ("population", "feature|mean|mean_of_others|difference"),
    "annotations.csv": ("annotation", rf"instances|{_COMPARISON}|verdict|mean_score|part_of_population_\d+"),
}
POPULATIONS_PAGE, POPULATIONS_TITLE = "populations.html", "Populations in"
POPULATIONS = {
    name: Kind(
        "table of populations", _table(first, f"{others}|format_version", "format_version", row_per_bag=False)
    )
    for name, (first, others) in _POPULATION_COLUMNS.items()
} | {POPULATIONS_PAGE: Kind("page of populations", _page(POPULATIONS_TITLE))}


def check_folder(
    folder: Path, kinds: Mapping[str, Kind], inputs: Sequence[Path | None], *, force: bool = False
) -> None:
    """:func:`check_output` for each file of a folder, by its name."""
    for name, kind in kinds.items():
        check_output(folder / name, kind, inputs, force=force)


def check_output(output: Path, kind: Kind, inputs: Iterable[Path | None], *, force: bool = False) -> None:
    """Refuse, before any work, an output that would replace what it must not, or that cannot be written."""
    target = output.resolve()  # as writing it will, also through a folder that does not exist
    if target.exists() and any(_is_part_of(output, source) for source in filter(None, inputs)):
        raise InputError(f"{output}: Writing it would overwrite an input. Give the output another name.")
    if not force:
        check_replaceable(output, kind)
    try:
        check_can_write(target.parent)
    except InputError as error:
        raise InputError(f"{output}: {error}") from error


def check_replaceable(output: Path, kind: Kind) -> None:
    if not (target := output.resolve()).is_file():
        return
    with target.open("rb") as file:
        start = file.read(_EXAMINED_BYTES)
    if start and not kind.is_start(start):
        raise InputError(
            f"{output} is no earlier {kind.name}, and would be lost. "
            "Give another name, or replace it with force=."
        )


def _is_part_of(output: Path, source: Path) -> bool:
    target = output.resolve()
    if source.is_dir():
        folders = (*Path(os.path.abspath(output)).parents, *target.parents)
        return any(folder.exists() and source.samefile(folder) for folder in folders) or _links_to(
            source, target
        )
    companions = [source.with_suffix(case(s)) for s in _COMPANION_SUFFIXES for case in (str.lower, str.upper)]
    return any(path.exists() and path.samefile(target) for path in (source, *companions))


def _links_to(folder: Path, target: Path) -> bool:
    """Whether a link in the folder leads to the file, or to a folder above it."""
    visited: set[Path] = set()
    for place, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(place).resolve()) in visited:  # links may run in a circle
            folders.clear()
            continue
        visited.add(real)
        links = (link for name in files if (link := Path(place, name)).is_symlink())
        if real == target.parent or any(os.path.realpath(link) == str(target) for link in links):
            return True
    return False
