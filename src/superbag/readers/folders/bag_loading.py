"""From a file per bag to one array of instances, which is held only once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import blaming
from superbag.readers.folders.bag_files import (
    BAG_SUFFIXES,
    TORCH_SUFFIXES,
    coordinates_in,
    open_arrays,
    open_bag,
    require_torch,
)
from superbag.readers.folders.bag_tables import BagTable, read_bag_table
from superbag.readers.formats.arrays import COORDINATE_NAMES, float_type
from superbag.readers.options import ReadOptions


def load_bags(
    files: Mapping[str, Path], coordinate_files: Mapping[Path, Path], options: ReadOptions
) -> BagData:
    """Unlabelled bags from their ids and files. The shapes are read first, and then the values."""
    if any(path.suffix.lower() in TORCH_SUFFIXES for path in files.values()):
        require_torch()  # its lack is no reason to skip a file
    names = options.remembered("bag_tables").get("features")
    tables: dict[str, BagTable] = {}
    shapes, types = {}, set()
    for bag_id, path in files.items():
        with options.attempt(path.name if path.stem == bag_id else bag_id):
            if path.suffix.lower() in (*BAG_SUFFIXES, ".npz"):
                with open_bag(path) as (matrix, _):
                    shape, dtype = matrix.shape[-2:], matrix.dtype
            else:
                table = tables[bag_id] = read_bag_table(path, options, names)
                names, shape, dtype = names or table.feature_names, table.matrix.shape, table.matrix.dtype
            shapes[bag_id] = shape
            types.add(float_type(dtype))
    options.check_some_are_left(len(shapes))
    _check_headers_agree({files[bag_id].name: table.has_header for bag_id, table in tables.items()})
    sizes, width = _of_the_usual_width(shapes, files, options)
    limits.check_values(sum(sizes.values()) * width, np.result_type(*types).itemsize)
    bags = Bags.from_sizes(
        np.empty((sum(sizes.values()), width), np.result_type(*types)),
        list(sizes.values()),
        names and tuple(names),
    )
    recipe = {"bag_tables": {"features": names and list(names)}} if tables else {}
    places: dict[str, Array | None] = {}
    for bag_id, bag in zip(sizes, bags, strict=True):
        with options.attempt(files[bag_id].name):
            if bag_id in tables:
                table = tables.pop(bag_id)
                bag[:], places[bag_id] = table.matrix, table.coordinates
            else:
                places[bag_id] = _fill(bag, files[bag_id], coordinate_files.get(files[bag_id]))
    options.check_some_are_left(len(places))
    data = BagData(bags, None, np.array(list(sizes)), recipe=recipe, **_places(places, sizes))
    return data.subset(np.isin(data.bag_ids, list(places)))


def _check_headers_agree(has_header: dict[str, bool]) -> None:
    """A first instance may look like a header, and would be lost."""
    example = {has: name for name, has in has_header.items()}
    if len(example) > 1:
        raise InputError(
            f"{example[True]} seems to start with a header, but {example[False]} with an instance. "
            "Give every file a header, or mend that first row."
        )


def _of_the_usual_width(
    shapes: dict[str, tuple[int, int]], files: Mapping[str, Path], options: ReadOptions
) -> tuple[dict[str, int], int]:
    """The sizes of the bags that have as many features as most, and that number."""
    ((usual, _),) = Counter(width for _, width in shapes.values()).most_common(1)
    example = next(files[bag_id].name for bag_id, (_, width) in shapes.items() if width == usual)
    for bag_id, (_, width) in shapes.items():
        if width != usual:
            reason = f"It has {width} features, but {example} has {usual}."
            options.leave_out([files[bag_id].name], reason, f"{files[bag_id].name}: {reason}")
    return {bag_id: size for bag_id, (size, width) in shapes.items() if width == usual}, usual


def _fill(bag: Array, path: Path, coordinate_file: Path | None) -> Array | None:
    """Read the file into ``bag``, and return its coordinates."""
    with open_bag(path) as (matrix, coordinates):
        bag[:] = matrix[...]
        if coordinates is not None:
            return np.array(coordinates[...]).reshape(-1, 2)
    if coordinate_file is None:
        return None
    with blaming(coordinate_file), open_arrays(coordinate_file) as arrays:
        coordinates = coordinates_in(arrays, len(bag), (*COORDINATE_NAMES, ""))
        return None if coordinates is None else np.array(coordinates[...]).reshape(-1, 2)


def _places(places: dict[str, Array | None], sizes: dict[str, int]) -> dict[str, Any]:
    """The fields of ``BagData`` that say where the instances are."""
    known = [part for part in places.values() if part is not None]
    if not known:
        return {}
    parts = [
        np.full((size, 2), np.nan) if (part := places.get(bag)) is None else part
        for bag, size in sizes.items()
    ]
    fields = {"coordinates": np.concatenate(parts)}
    if len(known) == len(sizes):
        fields["instance_names"] = np.array([f"x={x} y={y}" for part in known for x, y in part.tolist()])
    return fields
