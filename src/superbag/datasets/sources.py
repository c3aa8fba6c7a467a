"""Where a data set's files are: in ``SUPERBAG_DATA``, else in the download cache."""

from __future__ import annotations

import csv
import os
import shutil
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

import pooch

from superbag.core.errors import InputError
from superbag.features.cache import cache_folder, file_digest


class MissingDataError(InputError):
    """A data set's files are neither on this machine nor to be downloaded."""


@dataclass(frozen=True)
class Source:
    path: str  # below SUPERBAG_DATA
    checksum: str  # "algorithm:digest"; a file that has none is never downloaded
    url: str

    @property
    def is_archive(self) -> bool:
        """Whether ``path`` is a folder that the download unpacks to."""
        return self.url.endswith(".tar")


@cache
def _sources_by_path() -> dict[str, Source]:
    lines = resources.files(__package__).joinpath("sources.tsv").read_text("utf-8").splitlines()
    return {row["path"]: Source(**row) for row in csv.DictReader(lines, delimiter="\t")}


def sources_in(folder: str) -> tuple[Source, ...]:
    """The rows of ``sources.tsv`` that belong to one folder."""
    return tuple(source for path, source in _sources_by_path().items() if path.startswith(f"{folder}/"))


def source_at(path: str) -> Source:
    """The row of ``sources.tsv`` for one file."""
    return _sources_by_path()[path]


def fetch(name: str, sources: tuple[Source, ...], *, download: bool) -> list[Path]:
    """A checked local path for each source of the named data set."""
    missing = [source for source in sources if _find(source) is None]
    if missing and not download:
        raise _missing(name, missing, "downloading is turned off")
    if unchecked := [source for source in missing if not source.checksum]:
        raise _missing(name, unchecked, "a file that has no known checksum is not downloaded")
    for done, source in enumerate(missing):
        try:
            _download(source)
        except OSError as error:  # the errors of requests too
            raise _missing(name, missing[done:], f"the download failed ({type(error).__name__})") from error
    return [_verified(source) for source in sources]


def unchecked_paths(sources: tuple[Source, ...]) -> list[Path]:
    """The files and folders at hand whose contents no checksum vouches for."""
    found = (_find(source) for source in sources if source.is_archive or not source.checksum)
    return [path for path in found if path is not None]


def _data_folder() -> Path | None:
    return Path(folder).expanduser() if (folder := os.environ.get("SUPERBAG_DATA")) else None


def _download_folder() -> Path:
    return cache_folder() / "downloads"


def _find(source: Source) -> Path | None:
    candidates = (folder / source.path for folder in (_data_folder(), _download_folder()) if folder)
    return next((path for path in candidates if path.exists()), None)


def _verified(source: Source) -> Path:
    path = _find(source)
    assert path is not None
    if source.checksum and not source.is_archive:
        algorithm, expected = source.checksum.split(":")
        if not path.is_file() or file_digest(path, algorithm) != expected:
            raise InputError(
                f"{path} is damaged or is another file: its {algorithm} checksum should be {expected}. "
                f"Delete it, or replace it with {source.url}"
            )
    return path


def _download(source: Source) -> None:
    target = _download_folder() / source.path
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        try:
            fetched = Path(
                pooch.retrieve(source.url, source.checksum, target.name, scratch, progressbar=True)
            )
        except ValueError as error:
            raise InputError(
                f"The download of {source.path} from {source.url} is corrupt: its checksum is wrong. "
                "Nothing was kept. Try again, or put a good copy in the folder SUPERBAG_DATA."
            ) from error
        if source.is_archive:
            _unpack(fetched, Path(scratch, "unpacked"))
            fetched = Path(scratch, "unpacked", source.path)
        fetched.replace(target)


def _unpack(path: Path, folder: Path) -> None:
    """Plain files only, and only into ``folder``. Python before 3.11.4 lacks the filter that sees to that."""
    with tarfile.open(path) as archive:
        for member in archive:
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder.resolve()) or not (member.isfile() or member.isdir()):
                raise InputError(
                    f"{path.name} holds {member.name!r}, which is no plain file inside the archive."
                )
            if (content := archive.extractfile(member)) is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("wb") as file:
                    shutil.copyfileobj(content, file)


def _missing(name: str, sources: list[Source], reason: str) -> MissingDataError:
    folder = _data_folder()
    root = folder or Path("$SUPERBAG_DATA")
    steps = [
        f"  {'unpack' if file.is_archive else 'save'} {file.url} as {root / file.path}" for file in sources
    ]
    advice = "To supply it" if folder else "To supply it, set SUPERBAG_DATA to a folder of your choice, and"
    return MissingDataError(
        "\n".join([f"The data set {name!r} is not all here, and {reason}. {advice}:", *steps])
    )
