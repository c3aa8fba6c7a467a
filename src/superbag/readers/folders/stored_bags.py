"""A folder's bag files: what a first look at each one tells, and how each is read when it is needed."""

from __future__ import annotations

import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from superbag.core.bag_data import Slide
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming
from superbag.readers.folders.bag_files import (
    BAG_SUFFIXES,
    BagTable,
    coordinates_in,
    open_arrays,
    open_bag,
    read_bag_table,
)
from superbag.readers.formats.arrays import COORDINATE_NAMES, float_type
from superbag.readers.options import ReadOptions
from superbag.readers.plan import Plan


class BagFile(NamedTuple):
    """``version`` tells whether the file, or that of its coordinates, has changed since the first look."""

    path: Path
    coordinate_file: Path | None
    version: tuple[int, ...]
    slide: Slide
    n_features: int
    dtype: Any
    encoder: dict[str, str]

    @classmethod
    def of(
        cls,
        path: Path,
        bag_id: str,
        coordinate_file: Path | None,
        options: ReadOptions,
        feature_names: Sequence[str] | None,
    ) -> tuple[BagFile, BagTable | None]:
        """And the table, if it is one, since only reading it whole tells its shape."""
        path, coordinate_file = path.absolute(), coordinate_file and coordinate_file.absolute()
        with blaming(path.name):
            version = _version(path, coordinate_file)

        def described(matrix: Any, coordinates: Any, encoder: dict[str, str]) -> BagFile:
            (size, n_features), dtype = matrix.shape[-2:], float_type(matrix.dtype)
            slide = Slide(bag_id, size, coordinates is not None, *_tile_size(coordinates))
            return cls(path, coordinate_file, version, slide, n_features, dtype, encoder)

        if _is_table(path):
            table = read_bag_table(path, bag_id, options, feature_names)
            return described(table.matrix, table.coordinates, {}), table
        with _open_with_coordinates(path, coordinate_file) as parts:
            return described(*parts), None

    def check_unchanged(self) -> None:
        try:
            change = None if _version(self.path, self.coordinate_file) == self.version else "changed"
        except OSError:
            change = "gone"
        if change:
            what = "It" if self.coordinate_file is None else f"It or {self.coordinate_file.name}"
            raise InputError(
                f"{self.path}: {what} has {change} since it was first read. The files of a large folder are "
                "read several times, so leave them as they are until the work is done, and start again."
            )


def _is_table(path: Path) -> bool:
    return path.suffix.lower() not in (*BAG_SUFFIXES, ".npz")


def _version(*paths: Path | None) -> tuple[int, ...]:
    statuses = [path.stat() for path in paths if path is not None]
    return tuple(number for status in statuses for number in (status.st_size, status.st_mtime_ns))


@contextmanager
def _open_with_coordinates(
    path: Path, coordinate_file: Path | None
) -> Iterator[tuple[Any, Any, dict[str, str]]]:
    """``open_bag``, with the coordinates of the other file if the bag's own has none."""
    with open_bag(path) as (matrix, coordinates, encoder):
        if coordinates is not None or coordinate_file is None:
            yield matrix, coordinates, encoder
            return
        with ExitStack() as stack:
            with blaming(coordinate_file):
                arrays = stack.enter_context(open_arrays(coordinate_file))
            yield matrix, coordinates_in(arrays, matrix.shape[-2], (*COORDINATE_NAMES, *arrays)), encoder


def _tile_size(coordinates: Any) -> tuple[float | None, bool]:
    """A tile's side in the coordinates' unit, if an HDF5 file gives it; and whether that is micrometres."""
    if not hasattr(coordinates, "attrs"):
        return None, False
    attributes: Mapping[str, Any] = ChainMap(coordinates.attrs, coordinates.file.attrs)
    is_in_microns = "tile_size_um" in attributes or str(attributes.get("unit")) in ("um", "b'um'")
    # TRIDENT's and STAMP's names. CLAM's patch_size counts the pixels of its patch_level.
    names = ["patch_size_level0", "tile_size_um", "tile_size"]
    if np.all(attributes.get("patch_level", 0) == 0):
        names.append("patch_size")
    sizes = (attributes[name] for name in names if name in attributes)
    size = next((float(size) for size in sizes if isinstance(size, Real) and 0 < float(size) < np.inf), None)
    return size, is_in_microns


class StoredBags:
    """Reads the files by their number. A pickle of it holds their paths.

    ``tables`` are those that the first look has kept, by their bags' ids. Each is given out once.
    """

    def __init__(
        self,
        files: Sequence[BagFile],
        options: ReadOptions,
        feature_names: Sequence[str] | None,
        tables: dict[str, BagTable],
    ) -> None:
        self.files, self.feature_names, self.tables = files, feature_names, tables
        # The reading's own plan goes on changing.
        self.options = replace(options, plan=Plan(recipe=dict(options.plan.recipe)), left_out={})
        self._last_table: tuple[int, BagTable] | None = None
        self._last_places: tuple[int, Array] | None = None

    def _table(self, number: int) -> BagTable:
        """The last one is kept, as its coordinates and annotations are asked for next."""
        if (last := self._last_table) is None or last[0] != number:
            file = self.files[number]
            if (table := self.tables.pop(file.slide.name, None)) is None:
                with warnings.catch_warnings(action="ignore"):  # the first look gave them
                    table = read_bag_table(file.path, file.slide.name, self.options, self.feature_names)
            last = self._last_table = number, table
        return last[1]

    @contextmanager
    def _unchanged(self, number: int) -> Iterator[BagFile]:
        """Also afterwards: a change is the likelier cause of any error in the block."""
        file = self.files[number]
        file.check_unchanged()
        try:
            yield file
        finally:
            file.check_unchanged()

    def instances(self, number: int) -> Array:
        with self._unchanged(number) as file:
            if _is_table(file.path):
                return self._table(number).matrix.copy()
            with _open_with_coordinates(file.path, file.coordinate_file) as (matrix, coordinates, _):
                self._keep_places(number, coordinates)  # spares unpacking the file again
                # A copy, so that no memory map stays open.
                return np.array(matrix[...], file.dtype, order="C").reshape(-1, file.n_features)

    def coordinates(self, number: int) -> Array:
        """NaN for a bag that has none."""
        if (last := self._last_places) is not None and last[0] == number:
            return last[1]
        with self._unchanged(number) as file:
            if not file.slide.has_coordinates:
                return self._keep_places(number, None)
            if _is_table(file.path):
                return self._keep_places(number, self._table(number).coordinates)
            with _open_with_coordinates(file.path, file.coordinate_file) as (_, coordinates, _):
                return self._keep_places(number, coordinates)

    def _keep_places(self, number: int, coordinates: Any) -> Array:
        if coordinates is None:
            places = np.full((self.files[number].slide.n_instances, 2), np.nan)
        else:
            places = np.array(coordinates[...]).reshape(-1, 2)
        self._last_places = number, places
        return places

    def instance_names(self, number: int) -> Array:
        return np.array([f"x={x} y={y}" for x, y in self.coordinates(number).tolist()])

    def annotations(self, number: int) -> Array:
        with self._unchanged(number) as file:
            annotations = self._table(number).annotations
        return np.full(file.slide.n_instances, "") if annotations is None else annotations

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_table": None, "_last_places": None}
