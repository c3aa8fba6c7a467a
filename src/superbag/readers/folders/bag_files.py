"""One bag in a file of its own: ``.npy``, ``.npz``, HDF5, or torch's ``.pt``."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding, listed
from superbag.readers.formats.arrays import COORDINATE_NAMES
from superbag.readers.formats.npz import npy_layout, npz_arrays
from superbag.readers.formats.padding import real_rows

TORCH_SUFFIXES = (".pt", ".pth")
BAG_SUFFIXES = (".npy", ".h5", ".hdf5", *TORCH_SUFFIXES)
_FEATURE_NAMES = ("features", "feats", "embeddings")
_SAFE_TORCH = "2.6"  # earlier versions can be made to run code in spite of weights_only (CVE-2025-32434)


@contextmanager
def open_bag(path: Path) -> Iterator[tuple[Any, Any]]:
    """The bag's matrix and its tile coordinates, if any. Either may have a leading axis of length 1.

    Where the format allows, neither is read until it is sliced.
    """
    with blaming(path.name), open_arrays(path) as arrays:
        matrix = _matrix(path, arrays)
        coordinates = coordinates_in(arrays, matrix.shape[-2])
        if (is_real := real_rows(arrays, matrix)) is not None:
            matrix = matrix[...][is_real]
            coordinates = None if coordinates is None else coordinates[...].reshape(-1, 2)[is_real.ravel()]
            _check_matrix(matrix.shape, matrix.dtype)
        yield matrix, coordinates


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
            content = torch.load(str(path), map_location="cpu", weights_only=True, mmap=is_archive)
        except UnpicklingError as error:  # torch's own message advises turning the guard off
            raise InputError(
                "It is damaged, or holds more than tensors. Other objects could run code and are never "
                "loaded: save a tensor, or a dict of tensors."
            ) from error
        items = content if isinstance(content, dict) else {"": content}
        tensors = {str(name): item.detach() for name, item in items.items() if isinstance(item, torch.Tensor)}
        limits.check_values(sum(tensor.numel() for tensor in tensors.values()), 4)
        # NumPy has no bfloat16.
        return {name: (t.float() if t.dtype == torch.bfloat16 else t).numpy() for name, t in tensors.items()}


def _matrix(path: Path, arrays: Mapping[str, Any]) -> Any:
    matrices = [
        name
        for name, array in arrays.items()
        if (array.ndim >= 2 or not name) and not name.startswith("coord") and "mask" not in name
    ]
    names = [name for name in _FEATURE_NAMES if name in arrays][:1] or matrices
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
