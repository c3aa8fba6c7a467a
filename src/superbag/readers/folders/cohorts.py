"""The plan of a folder: which files are bags, also where a tool such as CLAM or TRIDENT wrote them."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.folders.bag_files import holds_only_coordinates
from superbag.readers.folders.contents import (
    COORDINATES,
    Contents,
    beside,
    companion_kind,
    companions,
    kind_named,
    refuse_parts_of_one_set,
    slide_of,
    warn_left_out,
    with_text_tables,
)
from superbag.readers.formats.fcs import FCS_SUFFIX
from superbag.readers.options import ReadOptions
from superbag.readers.plan import FOLDER, Role
from superbag.readers.splits import side_of

# The same bags twice; the first has their coordinates.
_H5_FILES, _PT_FILES = CLAM_FOLDERS = ("h5_files", "pt_files")
_FEATURES = re.compile(r"h5_files|pt_files|(features|feats|embeddings)(_.+)?")
_TILING = re.compile(r"(?P<magnification>[\d.]+)x_\d+px.*|patches_\d+|(2\.5|5|10|20|40)[xX]")
_ENCODERS = re.compile(
    r"(?i)(uni|conch|virchow|resnet|ctranspath|(prov.?)?gigapath|phikon|h.?optimus|dino|retccl|hibou|plip|vit)"
    r"(v?\d.*|[-_].+)?"
)
_OTHER_OUTPUTS = re.compile(r"adj|slide_features.*")
_OUTPUTS, _PLACES = "other outputs for the same slides", ("coords", "coordinates", "patches")
_OF_ANOTHER_KIND = "they are of another kind than the bags"
LABEL_FILES, SPLITS_FILE = ("labels.csv", "labels.tsv", "labels.xlsx", "labels.parquet"), "splits.csv"
_NO_BAG = re.compile(r"labels|splits?(_\d+(_bool|_descriptor)?)?|process_list.*", re.IGNORECASE)
_FEWEST_SHARED = 0.1  # of the pictures' names, that feature files must have for those to be thumbnails
_TABLES_OF_A_STUDY = 3  # such as its labels, its panel and its split


@dataclass(frozen=True)
class Cohort:
    """The bags' files, and for some of them a file of coordinates. A ``lone_table`` may hold their labels."""

    folder: Path
    files: list[Path]
    coordinates: dict[Path, Path] = field(default_factory=dict)
    surroundings: list[Path] = field(default_factory=list)
    lone_table: Path | None = None


def plan_folder(folder: Path, options: ReadOptions) -> Cohort | Contents:
    """A cohort with a file of features for each bag; or else its pictures or documents."""
    found = Contents.of(folder, without=(options.label_file, options.split_file))
    refuse_parts_of_one_set(found)
    wants_media = bool(options.regions or options.embedding or options.remembered("kind"))
    found = found if wants_media else with_text_tables(found)
    tables = [file for file in found.tables if not _NO_BAG.fullmatch(file.stem)]
    samples = [file for file in found.unknown if file.suffix.lower() == FCS_SUFFIX]
    if samples and not wants_media and _are_the_bags(samples, found.arrays, tables):
        return _plan_fcs_files(found, samples, options)
    kinds = _companions_of_features(found, tables)
    arrays, tables = ([file for file in files if file not in kinds] for files in (found.arrays, tables))
    candidates = arrays or tables
    in_feature_folders = [
        file for file in candidates if any(map(_FEATURES.fullmatch, _folders(folder, file)))
    ]
    pictured = set(map(slide_of, found.pictures))
    has_thumbnails = len(pictured & set(map(slide_of, candidates))) > _FEWEST_SHARED * len(pictured)
    if not (arrays or in_feature_folders or has_thumbnails or wants_media):
        _refuse_without_features(found, has_coordinates=COORDINATES in kinds.values())
    if (
        _is_mostly_media(found, arrays)
        and not (arrays and in_feature_folders)
        and (wants_media or not has_thumbnails)
    ):
        _record(options, folder, kinds)
        return plan_media(replace(found, arrays=arrays), options)
    if not candidates:
        others = listed(file.name for file in (*found.tables, *found.unknown, *found.json))
        advice = f" It has {others}: give one file, or convert them." if others else ""
        raise InputError(
            f"It holds no .npy, .npz, .h5, .pt, .fcs or .csv bags, no pictures and no documents.{advice}"
        )
    if has_thumbnails and not arrays:
        warnings.warn(
            "The tables are the bags, and the pictures their thumbnails. For the pictures, give regions=.",
            stacklevel=2,
        )
    files = _of_one_kind(in_feature_folders or candidates, folder)
    kinds |= {file: companion_kind(file, folder) or "thumbnails" for file in found.pictures}
    spare = sorted(set(candidates) - set(files))
    kinds |= {file: _OUTPUTS for file in spare if any(map(_is_output, _folders(folder, file)))}
    warn_left_out([file for file in spare if file not in kinds], "outside the folders of features")
    strays = [*found.unknown, *(tables if arrays else [])]
    warn_left_out(beside(files, strays), f"of another kind than {files[0].name}")
    unread = {*spare, *strays, *found.documents, *found.xml, *found.json, *found.unread} - set(kinds)
    options.plan.give(FOLDER, _patterns(unread, folder), Role.UNUSED, _OF_ANOTHER_KIND)
    options.plan.give(FOLDER, _patterns(files, folder), Role.BAG, "each holds the features of one bag")
    _record(options, folder, kinds)
    places = [file for file in found.arrays if kinds.get(file) == COORDINATES]
    return _with_coordinates(folder, files, places, options)


def _are_the_bags(samples: list[Path], arrays: list[Path], tables: list[Path]) -> bool:
    """Not if as many tables or arrays lie beside the FCS files: they were made from them."""
    has_few_tables = len(tables) < len(samples) or len(tables) <= _TABLES_OF_A_STUDY
    return has_few_tables and len(arrays) < len(samples)


def _plan_fcs_files(found: Contents, samples: list[Path], options: ReadOptions) -> Cohort:
    """A table beside them is no bag. If it is the only one, and nothing else gives labels, it does."""
    folder = found.folder
    options.plan.give(FOLDER, _patterns(samples, folder), Role.BAG, "each holds the events of one sample")
    strays = sorted({*found.unknown, *found.arrays} - set(samples))
    warn_left_out(beside(samples, strays), f"of another kind than {samples[0].name}")
    unread = [*strays, *found.tables, *found.pictures, *found.documents]
    options.plan.give(FOLDER, _patterns(unread, folder), Role.UNUSED, _OF_ANOTHER_KIND)
    tables = [file for file in found.tables if file.name != SPLITS_FILE]
    has_labels = len({file.parent for file in samples}) > 1 or any(
        (folder / name).is_file() for name in LABEL_FILES
    )
    return Cohort(folder, samples, lone_table=tables[0] if len(tables) == 1 and not has_labels else None)


def _companions_of_features(found: Contents, tables: list[Path]) -> dict[Path, str]:
    """The arrays and tables that are no bags, and what they are instead."""
    kinds = companions([*found.arrays, *tables], found.folder)
    of_pictures = companions(found.arrays, found.folder, found.pictures)
    kinds |= {file: kind for file, kind in of_pictures.items() if kind == "masks"}
    named = [file for file in found.arrays if companion_kind(file, found.folder) == COORDINATES]
    with suppress(InputError):  # features may lie in patches/ too, so the first file must show what they are
        kinds |= dict.fromkeys(named if named and holds_only_coordinates(named[0]) else (), COORDINATES)
    return kinds


def _is_mostly_media(found: Contents, arrays: list[Path]) -> bool:
    n_media = len(found.pictures) + len(found.xml) + len(found.documents) + len(found.unread)
    # A table or two beside a picture are its labels; many are bags.
    return n_media > len(arrays) and 2 * n_media >= len(found.tables)


def surroundings(folder: Path) -> list[Path]:
    """What lies above the folder of one encoder, and belongs to it too: coordinates, labels and a split."""
    found, current = list[Path](), folder.resolve()
    while current.name and (_is_output(current.name) or _FEATURES.fullmatch(current.parent.name)):
        current = current.parent
        found += filter(
            Path.exists, (current / name for name in (*_PLACES, *LABEL_FILES, "labels", SPLITS_FILE))
        )
    return [path for path in found if not folder.resolve().is_relative_to(path)]


def _with_coordinates(folder: Path, files: list[Path], places: list[Path], options: ReadOptions) -> Cohort:
    around = surroundings(folder)
    above = [file for path in around if path.name in _PLACES for file in sorted(path.glob("[!.]*"))]
    above = [file for file in above if file.suffix in (".npy", ".npz", ".h5")]
    patterns = sorted({f"../{file.parent.name}/*{file.suffix}" for file in above})
    options.plan.give(FOLDER, patterns, Role.COMPANION, f"they are {COORDINATES}")
    by_slide, coordinates = defaultdict(list), {}
    for place in (*places, *above):
        by_slide[slide_of(place)].append(place)
    for file in files:
        if own := by_slide[slide_of(file)]:  # of several, the nearest
            coordinates[file] = max(own, key=lambda place: len(set(place.parts) & set(file.absolute().parts)))
    return Cohort(folder, files, coordinates, around)


def plan_media(found: Contents, options: ReadOptions) -> Contents:
    """Without the masks and thumbnails of its pictures."""
    if found.is_mostly_documents:
        options.plan.give(FOLDER, ["text files"], Role.BAG, "they are documents")
        return found
    others = {
        file: kind for file, kind in companions(found.pictures, found.folder).items() if kind != COORDINATES
    }
    _record(options, found.folder, others | dict.fromkeys([*found.xml, *found.json], "annotations"))
    pictures = [file for file in found.pictures if file not in others]
    options.plan.give(FOLDER, _patterns(pictures, found.folder), Role.BAG, "they are pictures")
    return replace(found, pictures=pictures)


def _record(options: ReadOptions, folder: Path, kinds: Mapping[Path, str]) -> None:
    for kind in dict.fromkeys(kinds.values()):
        patterns = _patterns((file for file in kinds if kinds[file] == kind), folder)
        options.plan.give(FOLDER, patterns, Role.COMPANION, f"they are {kind}")
        if options.recipe is None and kind not in ("annotations", _OUTPUTS):
            options.plan.notes.append(f"The files {listed(patterns)} are {kind}, not bags.")


def _patterns(files: Iterable[Path], folder: Path) -> list[str]:
    """Such as h5_files/*.h5. Other names may be those of patients, and are not kept."""
    patterns = set()
    for file in files:
        names = [name if _is_output(name) else "*" for name in _folders(folder, file)]
        ending = (
            file.name.removeprefix(slide_of(file)) if file.name.startswith(slide_of(file)) else file.suffix
        )
        patterns.add("/".join([*names, f"*{ending}"]))
    return sorted(patterns)


def _folders(folder: Path, file: Path) -> tuple[str, ...]:
    return file.parts[len(folder.parts) : -1]


def _is_output(name: str) -> bool:
    is_companion = kind_named(name) is not None
    return is_companion or any(pattern.fullmatch(name) for pattern in (_FEATURES, _TILING, _OTHER_OUTPUTS))


def _refuse_without_features(found: Contents, *, has_coordinates: bool) -> None:
    kinds = {companion_kind(file, found.folder) for file in found.pictures}
    if kinds <= {"masks", "thumbnails"} and (has_coordinates or len(kinds) > 1):
        held = "coordinates" if has_coordinates else "masks and thumbnails"
        raise InputError(
            f"It has {held} but no features yet. Run the feature extraction, and give its output."
        )


def _of_one_kind(files: list[Path], folder: Path) -> list[Path]:
    """The features of two encoders or magnifications mean different things, even at equal widths."""
    by_kind = defaultdict(list)
    for file in files:
        names = [
            _H5_FILES if name == _PT_FILES else name for name in _folders(folder, file) if not side_of(name)
        ]
        kind = tuple(
            name for name in names if any(each.fullmatch(name) for each in (_FEATURES, _TILING, _ENCODERS))
        )
        by_kind[kind].append(file)
    if len(by_kind.keys() - {()}) > 1:
        choices = listed(sorted(same[0].parent.relative_to(folder).as_posix() for same in by_kind.values()))
        raise InputError(
            f"It has several sets of features, which are never pooled. Give one of the folders {choices}."
        )
    twins = {file.parent.with_name(_PT_FILES) / file.stem for file in files if file.parent.name == _H5_FILES}
    return sorted(file for file in files if file.with_suffix("") not in twins)


def is_unfinished(file: Path) -> bool:
    """CLAM fills h5_files batch by batch, and writes to pt_files when a slide is complete."""
    parent = file.absolute().parent
    finished = parent.with_name(_PT_FILES) if parent.name == _H5_FILES else None
    return finished is not None and not (finished / f"{file.stem}.pt").exists() and any(finished.glob("*.pt"))


def encoder_by_path(file: Path) -> dict[str, str]:
    """What a tool's names for the two folders above a file say of its features."""
    above, own = ("", "", *file.absolute().parts[:-1])[-2:]
    tiling, name = _TILING.fullmatch(above), own.removeprefix("features_")
    found = {"magnification": tiling["magnification"]} if tiling and tiling["magnification"] else {}
    is_encoder = name != own and (tiling or above == "features" or _ENCODERS.fullmatch(name))
    return found | ({"encoder": name} if is_encoder else {})
