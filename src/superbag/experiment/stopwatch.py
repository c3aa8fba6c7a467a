"""A clock for fits and predictions. It stands still while Numba compiles, which a process does only once."""

from __future__ import annotations

import threading
import time

from numba.core import event


class _CompilingTime(event.Listener):
    """The seconds in which any thread held or awaited Numba's lock: to compile, or to load its cache.

    Numba's own ``TimingListener`` keeps no running total, and is not safe among threads.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._holders = 0
        self._since = 0.0
        self._lock = threading.Lock()

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if self._holders == 0:
                self._since = time.perf_counter()
            self._holders += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self.seconds += time.perf_counter() - self._since


_compiling = _CompilingTime()
event.register("numba:compiler_lock", _compiling)


def working_seconds() -> float:
    """As ``time.perf_counter``, less the time that this process has spent on compiling."""
    return time.perf_counter() - _compiling.seconds
