"""A clock for fits and predictions. It stands still while Numba compiles, which a process does only once."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from numba.core import event


class _Stopwatch(event.Listener):
    """A clock, less the seconds in which any thread held or awaited Numba's lock: to compile, or to load.

    Numba's own ``TimingListener`` keeps no running total, and is not safe among threads.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._compiling = 0.0
        self._holders = 0
        self._since = 0.0
        self._lock = threading.Lock()
        event.register("numba:compiler_lock", self)

    def __call__(self) -> float:
        return self._clock() - self._compiling

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if self._holders == 0:
                self._since = self._clock()
            self._holders += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._compiling += self._clock() - self._since


_WALL, _PROCESSOR = _Stopwatch(time.perf_counter), _Stopwatch(time.process_time)
_in_use = ContextVar("stopwatch", default=_WALL)


def working_seconds() -> float:
    """As ``time.perf_counter``, less the time that this process has spent on compiling."""
    return _in_use.get()()


@contextmanager
def without_waiting() -> Iterator[None]:
    """Count processor time, for work on one thread that takes turns on the cores with other processes."""
    token = _in_use.set(_PROCESSOR)
    try:
        yield
    finally:
        _in_use.reset(token)
