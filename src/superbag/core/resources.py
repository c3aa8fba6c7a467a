"""Threads and memory: how much the numerical code may use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from superbag.core.bags import Array
from superbag.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
GIB = 2**30
_LEANER_METHOD = (
    "Use fewer bags or float32, or a method whose memory is bounded: auto, kernel-c2b, or calibrated "
    "c2b or isd."
)
# What a user or joblib sets to limit a BLAS that threadpoolctl cannot see, such as Apple's Accelerate.
_THREAD_LIMITS = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")
_CELLS_PER_PASS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 64, 4096  # of a part that fits in the processor's cache
_granted = ContextVar("threads", default=0)


class _Version(NamedTuple):
    mount: str
    limit_file: str
    held_key: str  # the line of memory.stat that counts what cannot be reclaimed, as cached files can


_V1 = _Version("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss")


_V2 = _Version("sys/fs/cgroup", "memory.max", "anon")


def memory_left(own_bytes: int, root: Path = Path("/")) -> float:
    """The least room under the limit of this process's group or of any group above it; else infinity."""
    room = float("inf")
    for version, folder in _groups(root):
        with suppress(OSError, ValueError):  # no such level here, or the limit "max"
            limit = int((folder / version.limit_file).read_text())
            room = min(room, max(limit - max(_held(version, folder), own_bytes), 0))
    return room


def _groups(root: Path) -> Iterator[tuple[_Version, Path]]:
    # The top of each mount comes anyway: a container sees its own group there, under the host's name for it.
    paths = {_V1: "/", _V2: "/"}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                paths[_V1 if controllers else _V2] = path
    for version, path in paths.items():
        group = PurePosixPath(path.lstrip("/"))
        yield from ((version, root / version.mount / level) for level in (group, *group.parents))


def _held(version: _Version, folder: Path) -> int:
    try:
        lines = (folder / "memory.stat").read_text().splitlines()
    except OSError:
        return 0
    return int(dict(line.split() for line in lines).get(version.held_key, 0))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many threads as BLAS may use now, so that limits set by joblib or the user hold for us too."""
    if granted := _granted.get():
        return granted
    if libraries := _blas().lib_controllers:
        return min(library.num_threads for library in libraries)
    limits = [int(text) for name in _THREAD_LIMITS if (text := os.environ.get(name, "")).isdecimal()]
    return max(1, min([cpu_count(), *limits]))


def single_threaded_blas() -> AbstractContextManager[Any]:
    return _blas().limit(limits=1)


@contextmanager
def own_threads(count: int) -> Iterator[None]:
    """Give ``count`` threads to :func:`thread_map` and one to BLAS, whose rounding depends on its threads."""
    token = _granted.set(count)
    try:
        with single_threaded_blas():
            yield
    finally:
        _granted.reset(token)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over threads that each run a single-threaded BLAS. Nested calls run in their caller's thread."""
    work = list(items)
    threads = min(thread_count(), len(work))
    if threads <= 1:
        return [function(item) for item in work]
    with single_threaded_blas(), ThreadPoolExecutor(threads, initializer=_granted.set, initargs=(1,)) as pool:
        return list(pool.map(function, work))


def in_passes(function: Callable[[Array], Array], instances: Array, width: int = 0) -> Array:
    """``function`` of the instances, in parts that fit in the cache even at ``width`` columns."""
    step = int(np.clip(_CELLS_PER_PASS // max(instances.shape[1], width), _FEWEST_ROWS, _MOST_ROWS))
    starts = range(0, len(instances), step)
    return np.concatenate(thread_map(lambda start: function(instances[start : start + step]), starts))


def free_memory() -> float:
    """In bytes, within the limits of a container or a job."""
    return min(psutil.virtual_memory().available, memory_left(psutil.Process().memory_info().rss))


def require_memory(n_bytes: float, purpose: str, advice: str = _LEANER_METHOD) -> None:
    """Refuse work that would not fit, before the system kills the process."""
    if n_bytes < GIB / 4:
        return
    available = free_memory()
    if n_bytes > available:
        raise InputError(
            f"{purpose} needs about {n_bytes / GIB:.1f} GiB of memory; {available / GIB:.1f} GiB are free. "
            f"{advice}".strip()
        )
