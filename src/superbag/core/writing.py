"""Writing files whole or not at all, and CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import hashlib
import io
import os
import platform
import re
import signal
import stat
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superbag.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# A temporary file names its machine and process, so that a later run can tell whether it is still in use.
_PARTIAL = f".partial-{hashlib.sha256(platform.node().encode()).hexdigest()[:8]}-"
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_READ_AND_WRITE = 0o666


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, tidies: bool = True) -> Iterator[Path]:
    """A temporary sibling of ``path``, with the same suffix, that replaces it if the block succeeds."""
    with atomic_paths([path], tidies=tidies) as (temporary,):
        yield temporary


@contextmanager
def atomic_paths(paths: Sequence[str | os.PathLike[str]], *, tidies: bool = True) -> Iterator[list[Path]]:
    """The same for files that belong together: none is replaced until all are written.

    A replaced file keeps its permissions. With ``tidies``, what a killed run left beside them is removed.
    """
    targets = [Path(path).resolve() for path in paths]  # a link stays a link
    for path, target in zip(paths, targets, strict=True):
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: It is a folder or a device. Name a file to write.")
    # Not tempfile, whose files only their owner can read.
    temporaries = [
        each.with_name(f"{_PARTIAL}{os.getpid()}-{uuid.uuid4().hex}{each.suffix}") for each in targets
    ]
    with _ending_cleanly() as finish_first:
        try:
            for folder in {target.parent for target in targets}:
                folder.mkdir(parents=True, exist_ok=True)
                if tidies:
                    _remove_abandoned(folder)
            for temporary, target in zip(temporaries, targets, strict=True):
                temporary.touch(stat.S_IRUSR | stat.S_IWUSR if target.exists() else _READ_AND_WRITE)
            yield temporaries
            finish_first()
            for temporary, target in zip(temporaries, targets, strict=True):
                _copy_permissions(target, temporary)
                temporary.replace(target)
        except OSError as error:  # it names a temporary file, or on a full disk none
            place = paths[0] if len(paths) == 1 else Path(paths[0]).parent
            raise OSError(error.errno, error.strerror or str(error), os.fspath(place)) from error
        finally:
            for temporary in temporaries:
                with suppress(OSError):
                    temporary.unlink()


def _copy_permissions(source: Path, copy: Path) -> None:
    with suppress(OSError):  # there may be no earlier file, or a disk without permissions
        earlier = source.stat()
        copy.chmod(stat.S_IMODE(earlier.st_mode))
        if earlier.st_gid != copy.stat().st_gid:
            os.chown(copy, -1, earlier.st_gid)


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob(f"{_PARTIAL}*"):
        import psutil  # seldom needed, and the commands' help must be instant

        process = path.name.removeprefix(_PARTIAL).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):
                path.unlink()


@contextmanager
def _ending_cleanly() -> Iterator[Callable[[], None]]:
    """SIGTERM ends Python without its ``finally`` blocks. Within this it unwinds the block, and then ends.

    After a call of what this yields, the block is left to finish.
    """
    is_main = threading.current_thread() is threading.main_thread()
    unhandled = [
        number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL
    ]
    received: list[int] = []
    is_finishing = threading.Event()

    def note(number: int, _: Any) -> None:
        received.append(number)
        if not is_finishing.is_set():
            raise SystemExit(128 + number)

    for number in unhandled:
        signal.signal(number, note)
    try:
        yield is_finishing.set
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def check_can_write(folder: Path) -> None:
    """Refuse, before any work, a folder in which no file could be made."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that you can write to.")


def escape_what_cannot_be_printed() -> None:
    """Redirected output may be in an encoding, such as cp1252, that lacks the letters of a user's names."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write ``frame`` without its index. Text that a spreadsheet would run gets a leading apostrophe."""
    write_csv_parts([frame], path)


def write_csv_parts(frames: Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """``write_csv`` of a table that comes in runs of rows, and is never held whole."""
    with atomic_path(path) as temporary:
        for number, frame in enumerate(frames):
            safe = frame.rename(columns=inert)
            for position, dtype in enumerate(frame.dtypes):
                if dtype.kind == "O":
                    safe.isetitem(position, frame.iloc[:, position].astype(object).map(inert))
            # With this line ending, a cell that holds either of its characters is quoted.
            safe.to_csv(
                temporary, mode="a" if number else "w", header=not number, index=False, lineterminator="\r\n"
            )


def inert(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
