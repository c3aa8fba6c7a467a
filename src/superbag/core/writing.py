"""Writing files whole or not at all, and CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from superbag.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary sibling of ``path``, with the same suffix, that replaces it if the block succeeds."""
    target = Path(path).resolve()  # a link stays a link
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: It is a folder or a device. Name a file to write.")
    # Not tempfile, whose files only their owner can read.
    temporary = target.with_name(f".partial-{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(target)
    except OSError as error:  # it names the temporary file, or on a full disk none
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def check_can_write(folder: Path) -> None:
    """Refuse, before any work, a folder in which no file could be made."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that you can write to.")


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write ``frame`` without its index. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = frame.rename(columns=inert)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(inert))
    with atomic_path(path) as temporary:
        # With this line ending, a cell that holds either of its characters is quoted.
        safe.to_csv(temporary, index=False, lineterminator="\r\n")


def inert(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
