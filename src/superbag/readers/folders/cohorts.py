"""Which files of a folder are bags: in a plain folder, or in one that CLAM, TRIDENT or torchmil wrote."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import name_key
from superbag.readers.folders.contents import Contents, beside, warn_left_out

_CLAM_FOLDERS = ("h5_files", "pt_files")  # the same bags twice; the first has their coordinates
_FEATURES = re.compile(r"h5_files|pt_files|(features|feats|embeddings)(_.+)?")
_COORDINATES = ("coords", "coordinates", "patches")
_OTHER_OUTPUTS = re.compile(r"coords|coordinates|patches|adj|slide_features.*|(\w+_)?labels")
_TRIDENT_SETTINGS = re.compile(r"[\d.]+x_\d+px.*")
_NO_BAG = re.compile(r"labels|splits?(_\d+(_bool|_descriptor)?)?|process_list.*", re.IGNORECASE)
_PARTS_OF_ONE_SET = (
    {"data", "features", "instances", "x"},
    {"bag", "bags", "bagid", "bagids", "ids", "bagindex", "offsets"},
)


@dataclass(frozen=True)
class Cohort:
    """The bags' files, and for some of them a file that holds their coordinates."""

    files: list[Path]
    coordinates: dict[Path, Path] = field(default_factory=dict)

    @classmethod
    def of(cls, found: Contents, without: Path | None) -> Cohort:
        refuse_parts_of_one_set(found)
        tables = [
            file
            for file in found.tables
            if not _NO_BAG.fullmatch(file.stem)
            and not (without and without.exists() and file.samefile(without))
        ]
        candidates = found.arrays or tables
        if not (files := _one_of_each(in_feature_folders(found.folder, candidates), found.folder)):
            files = candidates
            _refuse_unnamed_features(found.folder, files)
        if not files:
            others = [*found.tables, *found.unknown, *found.json]
            raise InputError(
                "It holds no .npy, .npz, .h5, .pt or .csv bags, no pictures and no documents."
                + f" It has {listed(file.name for file in others)}: give one file, or convert them."
                * bool(others)
            )
        outputs = [file for file in candidates if any(map(_is_output, _folders(found.folder, file)))]
        warn_left_out(sorted(set(candidates) - {*files, *outputs}), "outside the folders of features")
        strays = [*found.unknown, *(tables if found.arrays else [])]
        warn_left_out(beside(files, strays), f"of another kind than {files[0].name}")
        places = {
            _slide(found.folder, file): file
            for file in set(found.arrays) - set(files)
            if file.parent.name in _COORDINATES
        }
        slides = {file: _slide(found.folder, file) for file in files}
        return cls(sorted(files), {file: places[slide] for file, slide in slides.items() if slide in places})


def in_feature_folders(folder: Path, files: list[Path]) -> list[Path]:
    return [file for file in files if any(map(_FEATURES.fullmatch, _folders(folder, file)))]


def without_clam_folders(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part for part in parts if part not in _CLAM_FOLDERS)


def _folders(folder: Path, file: Path) -> tuple[str, ...]:
    return file.relative_to(folder).parts[:-1]


def _is_output(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_FEATURES, _OTHER_OUTPUTS, _TRIDENT_SETTINGS))


def _slide(folder: Path, file: Path) -> tuple[str, ...]:
    """What all files of one slide have in common, whichever output they are."""
    return *(part for part in _folders(folder, file) if not _is_output(part)), file.stem.removesuffix(
        "_patches"
    )


def _one_of_each(files: list[Path], folder: Path) -> list[Path]:
    by_slide = defaultdict(list)
    for file in sorted(files):
        by_slide[_slide(folder, file)].append(file)
    for same in by_slide.values():
        if len({without_clam_folders(_folders(folder, file)) for file in same}) > 1:
            choices = listed(sorted({file.parent.relative_to(folder).as_posix() for file in same}))
            raise InputError(
                f"It has several sets of features for each slide. Give one of the folders {choices}."
            )
    return [file for same in by_slide.values() for file in same if file.parent == same[0].parent]


def _refuse_unnamed_features(folder: Path, files: list[Path]) -> None:
    """Coordinates and labels must not pass for bags of two more classes."""
    names = {name for file in files for name in _folders(folder, file)}
    if "coords" in names and names - (known := names & {"coords", "labels"}):
        raise InputError(
            f"Beside {listed(sorted(known))} it has the folders {listed(sorted(names - known))}. Call the "
            "one with the features 'features', or give that one, with label_file=."
        )


def refuse_parts_of_one_set(found: Contents) -> None:
    files = [file for file in (*found.arrays, *found.tables, *found.documents) if file.parent == found.folder]
    if all(not names.isdisjoint(name_key(file.stem) for file in files) for names in _PARTS_OF_ONE_SET):
        raise InputError(
            f"{listed(file.name for file in files)} look like parts of one data set, which is not read from "
            "several files. Join them into one table, with a row per instance and the columns bag and label, "
            "or into one .npz file with the arrays features, bag_ids and labels."
        )
