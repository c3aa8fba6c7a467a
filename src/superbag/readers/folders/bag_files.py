"""One bag in a file of its own: ``.npy``, ``.npz``, HDF5, torch's ``.pt``, FCS, or a table."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import numpy as np

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding, listed
from superbag.readers import known_names
from superbag.readers.annotations import read_annotations, set_annotation_aside
from superbag.readers.columns import Columns, note_patients
from superbag.readers.formats.arrays import COORDINATE_NAMES, npy_layout, npz_arrays, real_rows
from superbag.readers.formats.fcs import FCS_SUFFIX, read_sample
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions
from superbag.readers.plan import USUAL_NAME, Plan, Role
from superbag.readers.tables.headers import are_in_order, is_number
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table, feature_matrix

TORCH_SUFFIXES = (".pt", ".pth")
_HDF5_SUFFIXES = (".h5", ".hdf5")
BAG_SUFFIXES = (".npy", *_HDF5_SUFFIXES, *TORCH_SUFFIXES)
_SETTINGS = {
    "encoder": "encoder",
    "extractor": "encoder",
    "target_magnification": "magnification",
    "tile_size_um": "tile size",
    "tile_size": "tile size",
}
_FEATURE_NAMES = ("features", "feats", "embeddings")
# What rebuilds a NumPy array of numbers, as TRIDENT saves, under the names of NumPy 1 and 2.
_REBUILD = np.empty(0).__reduce__()[0]
_NUMPY_ARRAYS: list[Any] = [
    *((_REBUILD, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    *(np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}),
]
_SAFE_TORCH = "2.6"  # earlier versions can be made to run code in spite of weights_only (CVE-2025-32434)
_COORDINATE_PREFIXES = ("", "coord_", "coords_", "tile_", "patch_")
_FEWEST_WAVELENGTHS = 12  # so many measurements are not in order by chance


@contextmanager
def open_bag(path: Path) -> Iterator[tuple[Any, Any, dict[str, str]]]:
    """The bag's matrix, its tile coordinates if any, and what the file says of its encoder.

    Either array may have a leading axis of length 1. Where the format allows, neither is read until it
    is sliced.
    """
    with blaming(path.name), open_arrays(path) as arrays:
        matrix = _matrix(path, arrays)
        coordinates = coordinates_in(arrays, matrix.shape[-2])
        if (is_real := real_rows(arrays, matrix)) is not None:
            matrix = matrix[...][is_real]
            coordinates = None if coordinates is None else coordinates[...].reshape(-1, 2)[is_real.ravel()]
            _check_matrix(matrix.shape, matrix.dtype)
        yield matrix, coordinates, _encoder_of(arrays) if path.suffix.lower() in _HDF5_SUFFIXES else {}


def holds_only_coordinates(path: Path) -> bool:
    with open_arrays(path) as arrays:
        return all(array.shape[-1] == 2 for array in arrays.values() if array.ndim > 1)


def _encoder_of(datasets: Mapping[str, Any]) -> dict[str, str]:
    """From the attributes of an HDF5 file and of its datasets, as TRIDENT and STAMP write them."""
    found = {}
    for holder in (holder for dataset in datasets.values() for holder in (dataset.file, dataset)):
        for name in (name for name in _SETTINGS if name in holder.attrs):
            value = holder.attrs[name]
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            found[_SETTINGS[name]] = text.removesuffix(".0")
    return found


def coordinates_in(arrays: Mapping[str, Any], n_instances: int, names: Any = COORDINATE_NAMES) -> Any:
    """The array that has an x and a y for each instance, if there is one."""
    for array in (arrays[name] for name in names if name in arrays):
        if array.shape in ((n_instances, 2), (1, n_instances, 2)) and array.dtype.kind in "fiu":
            return array
    return None


@contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, Any]]:
    """A file's arrays by name. A lone array is called ""."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        with decoding("an .npy file"), path.open("rb") as file:
            _check_matrix(*npy_layout(file, path.stat().st_size))
            yield {"": np.load(path, mmap_mode="r", allow_pickle=False)}
    elif suffix == ".npz":
        yield npz_arrays(path)
    elif suffix in TORCH_SUFFIXES:
        yield _tensors(path)
    else:
        import h5py  # slow to import

        from superbag.readers.formats.hdf5 import own_items

        with decoding("an HDF5 file"), h5py.File(path, "r") as file:
            yield {name: item for name, item in own_items(file).items() if isinstance(item, h5py.Dataset)}


def require_torch() -> Any:
    try:
        import torch
    except ImportError:
        torch = None  # type: ignore[assignment,unused-ignore]
    if torch is None or torch.__version__ < _SAFE_TORCH:  # torch compares its version as a version
        raise InputError(
            f"Reading .pt files needs torch {_SAFE_TORCH} or later: install superbag with its extra, "
            "'superbag[deep]'."
        )
    return torch


def _tensors(path: Path) -> dict[str, Any]:
    torch = require_torch()
    with decoding("a file that torch.save wrote"):
        if is_archive := zipfile.is_zipfile(path):
            limits.check_archive(path)
        try:
            with torch.serialization.safe_globals(_NUMPY_ARRAYS):
                content = torch.load(str(path), map_location="cpu", weights_only=True, mmap=is_archive)
        except UnpicklingError as error:  # torch's own message advises turning the guard off
            raise InputError(
                "It is damaged, or holds more than tensors and NumPy's arrays of numbers. Other objects "
                "could run code and are never loaded: save a tensor, or a dict of tensors."
            ) from error
        items = content if isinstance(content, dict) else {"": content}
        tensors: dict[str, Any] = {
            str(name): item for name, item in items.items() if isinstance(item, torch.Tensor | np.ndarray)
        }
        limits.check_values(sum(math.prod(tensor.shape) for tensor in tensors.values()), 4)
        # NumPy has no bfloat16.
        tensors = {name: t.float() if t.dtype is torch.bfloat16 else t for name, t in tensors.items()}
        return {name: t if isinstance(t, np.ndarray) else t.detach().numpy() for name, t in tensors.items()}


def _matrix(path: Path, arrays: Mapping[str, Any]) -> Any:
    matrices = [
        name
        for name, array in arrays.items()
        if (array.ndim >= 2 or not name) and not name.startswith("coord") and "mask" not in name
    ]
    names = [name for name in _FEATURE_NAMES if name in arrays][:1] or matrices
    if arrays and set(arrays) <= set(COORDINATE_NAMES):
        raise InputError("It has coordinates but no features yet.")
    if len(names) != 1:
        raise InputError(
            f"Expected an array called 'features', stored in the file; it holds {listed(arrays) or 'none'}."
        )
    matrix = arrays[names[0]]
    _check_matrix(matrix.shape, matrix.dtype)
    limits.check_unpacked_size(path, math.prod(matrix.shape) * matrix.dtype.itemsize)
    return matrix


def _check_matrix(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) < 2 or shape[:-2] not in ((), (1,)) or 0 in shape or dtype.kind not in "fiub":
        raise InputError(
            f"It has shape {shape} and type {dtype}; a bag is a matrix of real numbers, "
            "with a row per instance and at least one of them."
        )


class BagTable(NamedTuple):
    matrix: Array
    coordinates: Array | None
    feature_names: tuple[str, ...] | None
    has_header: bool
    plan: Plan
    annotations: Array | None = None


def read_bag_table(path: Path, bag_id: str, options: ReadOptions, expected: Sequence[str] | None) -> BagTable:
    """``expected`` names the features of the other bags."""
    if path.suffix.lower() == FCS_SUFFIX:
        with blaming(path.name):
            matrix, places, annotations, columns = read_sample(path, options, expected)
        markers = tuple(columns.feature_names)
        return BagTable(matrix, places if places.size else None, markers, True, columns.plan, annotations)
    with blaming(path.name):
        table = load_table(path, [], _starts_with_numbers, ReadOptions(decimal=options.decimal))
        for column in table.matching(known_names.BAGS):
            if len(ids := sorted(set(table.texts(column)))) > 1:
                raise InputError(
                    f"It holds the bags {listed(ids, 3)}, not one. Read it by itself, with bag_column=."
                )
        columns = Columns(table, Plan())
        named = [Role.LEFT_OUT, Role.FEATURE] if table.has_header else []
        columns.follow_options(options, [Role.COORDINATE, *named], may_lack=named)
        if not columns[Role.COORDINATE]:
            columns.give(_usual_places(table), Role.COORDINATE, USUAL_NAME)
        columns.take_features(expected if table.has_header else None)
        columns.leave_out_ids()
        note_patients(columns, Grouping(np.zeros(len(table.lines), int), np.array([bag_id])), options)
        set_annotation_aside(columns, options)
        columns.take_rest_as_features()
        matrix, places = (
            feature_matrix(table, columns[role], options.decimal, lambda _: bag_id)
            for role in (Role.FEATURE, Role.COORDINATE)
        )
    names = tuple(columns.feature_names) if table.has_header else None
    annotations = read_annotations(table, options)
    return BagTable(
        matrix, places if places.size else None, names, table.has_header, columns.plan, annotations
    )


def _starts_with_numbers(rows: list[Sequence[str]]) -> bool:
    """Numbers are names only if they count up, as pandas and R number columns, or are wavelengths.

    So a bad cell does not make a header of the first instance.
    """
    first, last = ([cell.strip() for cell in row if is_number(cell)] for row in (rows[0], rows[-1]))
    count_up = any(first == [str(start + n) for n in range(len(first))] for start in (0, 1))
    are_wavelengths = len(first) >= _FEWEST_WAVELENGTHS and are_in_order(first) and not are_in_order(last)
    return not (count_up or are_wavelengths)


def _usual_places(table: Table) -> list[int]:
    """Beside z, or alone, x and y are the features of a point."""
    for prefix in _COORDINATE_PREFIXES:
        found = table.find_all(f"{prefix}{axis}" for axis in "xy")
        if len(found) == 2 and len(table.names) > 2 and table.find(f"{prefix}z") is None:
            return found
    return []
