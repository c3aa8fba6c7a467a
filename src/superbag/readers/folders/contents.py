"""What a folder holds: its files by kind, and which of them only accompany others."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from superbag.core import limits
from superbag.core.bags import sample
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, listed, unpacked_name
from superbag.core.spelling import name_key
from superbag.features.pictures import PICTURE_SUFFIXES
from superbag.readers.tables.delimited import content_lines, find_delimiter
from superbag.readers.tables.headers import is_number

_KINDS = {
    **dict.fromkeys(PICTURE_SUFFIXES, "pictures"),
    ".xml": "xml",
    **dict.fromkeys((".txt", ".md"), "documents"),
    ".json": "json",
    **dict.fromkeys((".npy", ".npz", ".h5", ".hdf5", ".pt", ".pth"), "arrays"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".parquet"), "tables"),
    # Notes, settings and what file managers leave behind.
    **dict.fromkeys((".xlsx", ".yaml", ".yml", ".toml", ".log", ".py", ".ipynb", ".sh", ".db", ".ini"), ""),
    **dict.fromkeys((".heic", ".avif", ".dcm", ".svs", ".pdf", ".doc", ".docx", ".rtf", ".html"), "unread"),
}
# Left by archivers and file servers, or the parts of a VOC folder that are neither pictures nor boxes.
_PASSED_OVER = {"__MACOSX", "@eaDir", "lost+found", "ImageSets", "SegmentationClass", "SegmentationObject"}
_NOTICES = ("readme", "license", "licence")
_PARTS_OF_ONE_SET = (
    {"data", "features", "instances", "x"},
    {"bag", "bags", "bagid", "bagids", "ids", "bagindex", "offsets"},
)
_EXAMINED_TEXTS, _EXAMINED_LINES, _WORDS_OF_A_SENTENCE = 9, 30, 5

# What accompanies a slide or a picture, by the name of its folder or by the end of its own.
COORDINATES = "coordinates"
_COMPANIONS = {
    COORDINATES: r"coords?|coordinates|patches|index|locations|positions|xy",
    "labels": r"(\w+_)?labels",
    "masks": r"((tissue|seg)_?)?masks?|contours|segmentations?",
    "thumbnails": r"thumb(nail)?s?|stitch(es)?|visuali[sz]ations?|previews?|overviews?|heat_?maps?",
}
_SLIDE_SUFFIX = re.compile(r"(?i)\.(svs|ndpi|mrxs|tiff?|czi|scn)$")
_ENDING = re.compile(
    rf"(?i)(^|[._-])({'|'.join(_COMPANIONS.values())}|features|feats|embeddings)$".replace(r"(\w+_)?", "")
)


@dataclass(frozen=True)
class Contents:
    """The files at any depth of a folder, by kind and in name order, without hidden ones."""

    folder: Path
    pictures: list[Path] = field(default_factory=list)
    xml: list[Path] = field(default_factory=list)
    documents: list[Path] = field(default_factory=list)
    arrays: list[Path] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    json: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    unknown: list[Path] = field(default_factory=list)
    is_one_file: bool = False

    @classmethod
    def of(cls, folder: Path, without: Iterable[FilePath | None] = ()) -> Contents:
        contents = cls(folder)
        excluded = {os.path.abspath(path) for path in without if path is not None}
        with blaming(folder):
            for count, file in enumerate(_walk(folder), start=1):
                limits.check_count(count, limits.MAX_BAG_FILES, "or more files")
                kind = _KINDS.get(file.suffix.lower(), "tables" if _is_packed_table(file) else "unknown")
                is_notice = file.parent == folder and file.name.lower().partition(".")[0] in _NOTICES
                if kind and not is_notice and os.path.abspath(file) not in excluded:
                    getattr(contents, kind).append(file)
        return contents

    @classmethod
    def of_one(cls, file: Path) -> Contents:
        """A document, or a picture with the annotations that may be its own."""
        if file.suffix.lower() not in PICTURE_SUFFIXES:
            return cls(file.parent, documents=[file], is_one_file=True)
        parent = file.absolute().parent
        places = [parent, parent.parent / "Annotations", parent.parent / "annotations"]
        xml = [path for place in places if (path := place / f"{file.stem}.xml").is_file()]
        coco = [path for place in places for path in sorted(place.glob("[!.]*.json"))]
        return cls(file.parent, [file], xml[:1], json=list(dict.fromkeys(coco)), is_one_file=True)

    @property
    def is_mostly_documents(self) -> bool:
        """A text file that shares a picture's stem is its caption or its labels, and does not count."""
        stems = {picture.stem for picture in self.pictures}
        own = sum(document.stem not in stems for document in self.documents)
        return own > max(len(self.pictures), len(self.xml))

    def ids(self, files: Sequence[Path]) -> list[str]:
        return [file.relative_to(self.folder).as_posix() for file in files]


def _is_packed_table(file: Path) -> bool:
    return unpacked_name(file).suffix.lower() in (".csv", ".tsv", ".tab", ".txt")


def with_text_tables(found: Contents) -> Contents:
    """Measurements are often exported as .txt. Numbers between spaces beside a picture are its boxes."""
    texts = [file for file in found.documents if file.suffix.lower() == ".txt"]
    examined = [texts[index] for index in sample(len(texts), _EXAMINED_TEXTS)]
    if 2 * sum(_holds_numbers(file, may_use_spaces=not found.pictures) for file in examined) <= len(examined):
        return found
    return replace(
        found, documents=sorted(set(found.documents) - set(texts)), tables=sorted(found.tables + texts)
    )


def _holds_numbers(file: Path, *, may_use_spaces: bool) -> bool:
    """In most of its first lines. Between tabs, numbers may stand among words, but not among sentences."""
    with suppress(InputError, OSError):  # reading it will say why
        delimiter, are_rows = find_delimiter(file), []
        for line in islice(content_lines(file), _EXAMINED_LINES):
            cells = line.replace('"', "").split(None if delimiter == " " else delimiter)
            has_numbers = sum(map(is_number, cells)) > (0 if delimiter == "\t" else len(cells) / 2)
            are_rows.append(has_numbers and all(len(cell.split()) < _WORDS_OF_A_SENTENCE for cell in cells))
        return (may_use_spaces or delimiter != " ") and 0 < len(are_rows) <= 2 * sum(are_rows)
    return False


def slide_of(file: Path) -> str:
    """What the files of one slide share: s1 for s1.h5, s1_patches.h5, s1.index.npz and s1/coords.npy."""
    return _SLIDE_SUFFIX.sub("", _ENDING.sub("", unpacked_name(file).stem)) or file.parent.name


def companion_kind(file: Path, folder: Path) -> str | None:
    """By its name alone."""
    ending = _ENDING.search(unpacked_name(file).stem)
    names = [*([ending[2]] if ending else []), *reversed(file.relative_to(folder).parts[:-1])]
    return next(filter(None, map(kind_named, names)), None)


def kind_named(name: str) -> str | None:
    """The kind of companion that a folder's name, or the ending of a file's, stands for."""
    return next((kind for kind, pattern in _COMPANIONS.items() if re.fullmatch(pattern, name.lower())), None)


def companions(files: Sequence[Path], folder: Path, others: Sequence[Path] = ()) -> dict[Path, str]:
    """Those named as companions, if some of their kind belong to one of the rest or of the ``others``."""
    kinds = {file: companion_kind(file, folder) for file in files}
    rest = [file for file, kind in kinds.items() if kind is None]
    slides = set(map(slide_of, [*rest, *others]))
    found = {kind for file, kind in kinds.items() if kind and slide_of(file) in slides}
    if any("mask" in parent.name.lower() for parent in {file.parent for file in rest} - {folder}):
        found.discard("masks")  # beside no_mask, mask is a class
    return {file: kind for file, kind in kinds.items() if kind is not None and kind in found}


def warn_left_out(files: Sequence[Path], reason: str) -> None:
    if files:
        warnings.warn(f"Left out {len(files):,} file(s) {reason}, such as {files[0]}.", stacklevel=3)


def beside(files: Sequence[Path], others: Sequence[Path]) -> list[Path]:
    """Those of the others that share a folder with the files, and so may have been meant as bags too."""
    folders = {file.parent for file in files}
    return [other for other in others if other.parent in folders]


def _walk(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder, onerror=_raise, followlinks=True):
        above = {os.path.realpath(path) for path in (Path(parent), *Path(parent).parents)}
        children[:] = sorted(  # a link back up would never end
            name
            for name in filter(_is_visible, children)
            if os.path.realpath(Path(parent, name)) not in above
        )
        yield from (Path(parent, name) for name in sorted(filter(_is_visible, names)))


def _raise(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be listed: {error.strerror}.") from error


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name not in _PASSED_OVER


def refuse_parts_of_one_set(found: Contents) -> None:
    files = [file for file in (*found.arrays, *found.tables, *found.documents) if file.parent == found.folder]
    if all(not names.isdisjoint(name_key(file.stem) for file in files) for names in _PARTS_OF_ONE_SET):
        raise InputError(
            f"{listed(file.name for file in files)} look like parts of one data set, which is not read from "
            "several files. Join them into one table, with a row per instance and the columns bag and label, "
            "or into one .npz file with the arrays features, bag_ids and labels."
        )
