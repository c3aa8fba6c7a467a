"""Threads and memory: how much the numerical code may use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import psutil
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from superbag.core.cgroups import memory_left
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
_granted = ContextVar("threads", default=0)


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
            + advice
        )
