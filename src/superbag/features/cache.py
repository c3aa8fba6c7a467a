"""Extracted features on disk, one entry per picture or document, so that a stopped run resumes."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar
from zipfile import BadZipFile

import numpy as np
import pooch
from tqdm.auto import tqdm

from superbag.core.bags import Array
from superbag.core.writing import atomic_path

Item = TypeVar("Item")
Entry: TypeAlias = dict[str, Array]


def cache_folder() -> Path:
    """Where downloads and extracted features are kept."""
    return Path(os.environ.get("SUPERBAG_CACHE") or pooch.os_cache("superbag")).expanduser()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def folder_digest(folder: Path) -> str:
    """Of the names and contents of all its files, but for hidden ones and Python's and Numba's caches."""
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    kept = [name for name in names if not any(part.startswith((".", "__pycache__")) for part in name.parts)]
    contents = [(name.as_posix(), file_digest(folder / name)) for name in kept]
    return hashlib.sha256(repr(contents).encode()).hexdigest()


# Not the whole package: features can take hours, and an edit to a solver or a report cannot change them.
EXTRACTING_CODE = folder_digest(Path(__file__).parent)[:16]


def cached_map(
    compute: Callable[[list[Item]], Sequence[Entry]],
    items: Sequence[Item],
    keys: Sequence[object],
    *,
    batch_size: int,
    unit: str,
) -> list[Entry]:
    """An entry per item; ``compute`` gets the items that the cache lacks, a batch at a time.

    The ``repr`` of an item's key must cover all that its entry depends on, but for the code in this folder.
    """
    folder = cache_folder() / "features" / EXTRACTING_CODE
    digests = [hashlib.sha256(repr(key).encode()).hexdigest() for key in keys]
    paths = [folder / digest[:2] / f"{digest[2:]}.npz" for digest in digests]
    entries = [_load(path) for path in paths]
    missing = [index for index, entry in enumerate(entries) if not entry]
    if not missing:
        return entries
    done = len(items) - len(missing)
    with tqdm(total=len(items), initial=done, desc="Extracting features", unit=unit, delay=1) as bar:
        for start in range(0, len(missing), batch_size):
            batch = missing[start : start + batch_size]
            for index, entry in zip(batch, compute([items[index] for index in batch]), strict=True):
                entries[index] = entry
                try:
                    _store(paths[index], entry)
                except OSError as error:
                    warnings.warn(f"Features are not cached in {folder}: {error.strerror}.", stacklevel=2)
            bar.update(len(batch))
    return entries


def _load(path: Path) -> Entry:
    """The stored arrays; none if the entry is absent or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, BadZipFile):
        return {}


def _store(path: Path, entry: Entry) -> None:
    # Its folders are large, and looking through one for each entry would take long.
    with atomic_path(path, tidies=False) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **entry)
