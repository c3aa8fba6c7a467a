"""What is known of each instance of lazy bags, such as its coordinates, read a bag at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from superbag.core.bags import Array, offsets_of

_FEW_ROWS = 1000


def _are_few_rows(key: Any) -> bool:
    return (
        isinstance(key, np.ndarray) and key.ndim == 1 and key.dtype.kind in "iu" and 0 < len(key) <= _FEW_ROWS
    )


class LazyRows(NDArrayOperatorsMixin):
    """An array with a row per instance, whose part for bag i is ``read(i)``.

    A row, a slice or a few rows read only their own bags. Any other use loads the whole array, and keeps it.

    >>> rows = LazyRows(lambda bag: np.full(2, bag), [2, 2, 2])
    >>> rows[1:3].tolist(), (rows == 2).sum().item()
    ([0, 1], 2)
    """

    def __init__(self, read: Callable[[int], Array], sizes: Any) -> None:
        self._read, self._offsets = read, offsets_of(sizes)
        self._last: tuple[int, Array] | None = None

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def _part(self, bag: int) -> Array:
        if (last := self._last) is None or last[0] != bag:
            last = self._last = bag, self._read(bag)
        return last[1]

    def _bag_of(self, row: int) -> int:
        return int(np.searchsorted(self._offsets, row, side="right")) - 1

    def _between(self, start: int, stop: int) -> Array:
        first, last = self._bag_of(start), self._bag_of(stop - 1)
        rows = np.concatenate([self._part(bag) for bag in range(first, last + 1)])
        return rows[start - self._offsets[first] : stop - self._offsets[first]]

    def __getitem__(self, key: Any) -> Any:
        if "_whole" not in vars(self) and isinstance(key, int | np.integer | slice):
            rows = range(len(self))[key]
            if isinstance(rows, int):
                bag = self._bag_of(rows)
                return self._part(bag)[rows - self._offsets[bag]]
            if rows and rows.step == 1:
                return self._between(rows.start, rows.stop)
        elif "_whole" not in vars(self) and _are_few_rows(key):
            return np.array([self[row] for row in key])
        return self._whole[key]

    def pieces(self, starts: Array, sizes: Array) -> LazyRows:
        """These runs of rows, one after the other. Nothing is read."""
        return LazyRows(partial(self._piece, starts, sizes), sizes)

    def _piece(self, starts: Array, sizes: Array, number: int) -> Array:
        return self[starts[number] : starts[number] + sizes[number]]

    @cached_property
    def _whole(self) -> Array:
        return self._between(0, len(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._whole, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        def loaded(values: Any) -> tuple[Any, ...]:
            return tuple(each._whole if isinstance(each, LazyRows) else each for each in values)

        if "out" in options:
            options["out"] = loaded(options["out"])
        return getattr(ufunc, method)(*loaded(inputs), **options)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._whole)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._whole, name)
