"""Importing the large libraries, which takes a short run longer than its fits."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports. They make a million objects that stay, so Python is told never to look for garbage there.

    Else it would search them many times: while they are made, during the fits, and when the process ends.
    """
    was_enabled = gc.isenabled()
    gc.collect()  # the garbage that there is already must not stay
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
