"""Runs of one pipeline at the same time in one folder. Each keeps its own stages, and a whole report."""

from __future__ import annotations

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from superbag.core.errors import InputError
from superbag.core.writing import atomic_paths, check_can_write
from superbag.pipelines.catalog_datasets import REPORT_PAGE, ReportOutput

_SECONDS_TO_WAIT_FOR_A_REPORT = 120


@contextmanager
def locking_stages(folder: Path, pipeline: str, *, is_whole: bool) -> Iterator[Path | None]:
    """Have the pipeline's stage files and stamps to oneself.

    If another run has them, a part of a run waits. A whole run gets a scratch folder for its own.
    """
    check_can_write(folder)
    folder.mkdir(exist_ok=True)
    lock = FileLock(folder / f".{pipeline}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not is_whole:
            print(f"Waiting for another run of {pipeline} in this folder to end.", file=sys.stderr)
            lock.acquire()
    if lock.is_locked:
        try:
            yield None
        finally:
            lock.release()
        return
    print(f"Another run of {pipeline} is under way here, so this one keeps no stage files.", file=sys.stderr)
    # Not in the system's temporary folder, which may be too small for a copy of the bags.
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder) as scratch:
        yield Path(scratch)


def publish(outputs: Sequence[ReportOutput]) -> None:
    """Put the drafts in their folders, while no other run does."""
    drafted = [output for output in outputs if output.drafted_names()]
    for folder in dict.fromkeys(output.folder for output in drafted):
        with _alone_in(folder):
            _publish_whole([output for output in drafted if output.folder == folder], folder)


def _publish_whole(outputs: Sequence[ReportOutput], folder: Path) -> None:
    """On a full disk the folder keeps the earlier report, with no part of the new one."""
    drafts = {name: Path(str(output.drafts), name) for output in outputs for name in output.drafted_names()}
    with atomic_paths([folder / name for name in drafts]) as temporaries:
        for draft, temporary in zip(drafts.values(), temporaries, strict=True):
            shutil.copyfile(draft, temporary)
        earlier = _folder_for_earlier(folder)
        outdated = [output.set_aside(earlier) for output in outputs]
    for output, names in zip(outputs, outdated, strict=True):
        output.remove(names)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """This kind of lock leaves no file behind in the user's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with SoftFileLock(folder / ".publishing", timeout=_SECONDS_TO_WAIT_FOR_A_REPORT):
            yield
    except Timeout as error:
        raise InputError(
            f"Another run seems to be writing to {folder}. If none is, delete {error.lock_file}."
        ) from error


def _folder_for_earlier(folder: Path) -> Path:
    """Named after the time of the report that is there now."""
    page = folder / REPORT_PAGE
    made = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(page.stat().st_mtime if page.exists() else None))
    candidates = (folder / "earlier" / (f"{made}_{number}" if number else made) for number in count())
    return next(candidate for candidate in candidates if not candidate.exists())
