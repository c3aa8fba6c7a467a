"""Numba's compiler, with a cache on disk that may be unwritable or damaged.

Numba's public ``cache=True`` raises on a damaged index, and loads damaged machine code unchecked. It has no
hook for either, so this module subclasses its cache.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _Checksummed(CompileResultCacheImpl):
    """Damaged machine code would crash the process when it runs. zlib's checksum catches it before."""

    def reduce(self, cres: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(cres)))

    def rebuild(self, target_context: Any, payload: bytes) -> Any:
        return super().rebuild(target_context, pickle.loads(zlib.decompress(payload)))


class _ForgivingCache(FunctionCache):
    """The cache only saves time, so whatever is wrong with it, the function is compiled again."""

    _impl_class = _Checksummed

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compiled(**options: Any) -> Callable[[Function], Function]:
    """``numba.njit``, releasing the GIL, and cached on disk if there is a folder to write to."""

    def decorate(function: Function) -> Function:
        dispatcher = njit(nogil=True, **options)(function)
        with suppress(RuntimeError, OSError):  # Numba found no such folder
            dispatcher._cache = _ForgivingCache(function)
        return cast(Function, dispatcher)

    return decorate
