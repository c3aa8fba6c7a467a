"""Threads and memory: how much the numerical code may use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import psutil
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
from threadpoolctl import ThreadpoolController

from superbag.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

GIB = 2**30
_LEANER_METHOD = (
    "Use fewer bags or float32, or a method whose memory is bounded: auto, kernel-c2b, or calibrated "
    "c2b or isd."
)
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_granted = ContextVar("threads", default=0)  # a new thread starts without a grant


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many threads as BLAS may use now, so that limits set by joblib or the user hold for us too."""
    return _granted.get() or min((library.num_threads for library in _blas().lib_controllers), default=1)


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
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, work))


def require_memory(n_bytes: float, purpose: str, advice: str = _LEANER_METHOD) -> None:
    """Refuse work that would not fit, before the system kills the process."""
    if n_bytes < GIB / 4:
        return
    available = psutil.virtual_memory().available
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        available = min(available, int(limit) - psutil.Process().memory_info().rss)
    if n_bytes > available:
        raise InputError(
            f"{purpose} needs about {n_bytes / GIB:.1f} GiB of memory; {available / GIB:.1f} GiB are free. "
            + advice
        )
