"""Finding a user's files in a folder."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming
from superbag.features.pictures import PICTURE_SUFFIXES

_KINDS = {
    **dict.fromkeys(PICTURE_SUFFIXES, "pictures"),
    ".xml": "xml",
    **dict.fromkeys((".txt", ".md"), "documents"),
    ".json": "json",
    **dict.fromkeys((".npy", ".npz", ".h5", ".hdf5", ".pt", ".pth"), "arrays"),
    **dict.fromkeys((".csv", ".tsv", ".parquet"), "tables"),
    # Notes, settings and what file managers leave behind.
    **dict.fromkeys((".xlsx", ".yaml", ".yml", ".toml", ".log", ".py", ".ipynb", ".sh", ".db", ".ini"), ""),
    **dict.fromkeys((".heic", ".avif", ".dcm", ".svs", ".pdf", ".doc", ".docx", ".rtf", ".html"), "unread"),
}
# Left by archivers and file servers, or the parts of a VOC folder that are neither pictures nor boxes.
_PASSED_OVER = {"__MACOSX", "@eaDir", "lost+found", "ImageSets", "SegmentationClass", "SegmentationObject"}
_NOTICES = ("readme", "license", "licence")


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
    def of(cls, folder: Path, without: FilePath | None = None) -> Contents:
        contents = cls(folder)
        excluded = None if without is None else os.path.abspath(without)
        with blaming(folder):
            for count, file in enumerate(_walk(folder), start=1):
                limits.check_count(count, limits.MAX_BAG_FILES, "or more files")
                kind = _KINDS.get(file.suffix.lower(), "unknown")
                is_notice = file.parent == folder and file.name.lower().partition(".")[0] in _NOTICES
                if kind and not is_notice and os.path.abspath(file) != excluded:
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
