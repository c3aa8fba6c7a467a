"""Costly steps that one fit leaves for the next fit on the same bags."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from superbag.core.bags import Array, Bags


@dataclass(eq=False)
class SharedWork:
    """Both stores are keyed by a digest of what the work was done on, so nothing in them can be stale.

    ``asked_for`` collects the keys that fits looked up, which tells whose time leaves out reused work.
    ``by_family`` sorts the results by the kind of estimator that made them, since no other can use them.
    """

    results: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Array] = field(default_factory=dict)
    asked_for: set[str] = field(default_factory=set)
    by_family: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process computes a table faster than it could receive it, and is sent its results apart.
        return SharedWork, ()


class BagList(list):
    """A plain list of arrays, as any estimator takes it. Ours also find the ``shared`` work on it.

    The arrays are copies, so an estimator that writes to its input harms no other.
    """

    def __init__(self, bags: Bags, shared: SharedWork) -> None:
        super().__init__(bags.split(bags.instances.copy()))
        self.shared = shared


def digest_of(arrays: Iterable[Array]) -> str:
    """SHA-256 of numeric arrays, with their shapes and types."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr((array.shape, array.dtype.str)).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
