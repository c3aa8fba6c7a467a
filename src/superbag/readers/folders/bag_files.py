"""One bag in a file of its own: ``.npy``, or HDF5 as pathology tools write it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding, listed
from superbag.readers.formats.npz import npy_layout

BAG_SUFFIXES = (".npy", ".h5", ".hdf5")
_FEATURE_NAMES = ("features", "feats", "embeddings")


@contextmanager
def open_bag(path: Path) -> Iterator[tuple[Any, Any]]:
    """The bag's matrix and its tile coordinates, if any. Neither is read until it is sliced."""
    with blaming(path.name):
        if path.suffix.lower() == ".npy":
            with decoding("an .npy file"), path.open("rb") as file:
                _check_matrix(*npy_layout(file, path.stat().st_size))
                yield np.load(path, mmap_mode="r", allow_pickle=False), None
        else:
            import h5py  # slow to import

            with decoding("an HDF5 file"), h5py.File(path, "r") as file:
                yield _hdf5_bag(path, file)


def _check_matrix(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) != 2 or 0 in shape or dtype.kind not in "fiub":
        raise InputError(
            f"It has shape {shape} and type {dtype}; a bag is a matrix of real numbers, "
            "with a row per instance and at least one of them."
        )


def _hdf5_bag(path: Path, file: Any) -> tuple[Any, Any]:
    import h5py

    # Links, and virtual or external storage, would read other files of this computer.
    own = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
    datasets = {
        name: item
        for name in own
        if isinstance(item := file[name], h5py.Dataset) and not item.is_virtual and not item.external
    }
    coordinates = datasets.pop("coords", None)
    matrices = [name for name, item in datasets.items() if item.ndim == 2]
    names = [name for name in _FEATURE_NAMES if name in datasets][:1] or matrices
    if len(names) != 1:
        raise InputError(
            f"Expected a dataset called 'features', stored in the file; it holds {listed(file) or 'nothing'}."
        )
    matrix = datasets[names[0]]
    _check_matrix(matrix.shape, matrix.dtype)
    limits.check_unpacked_size(path, math.prod(matrix.shape) * matrix.dtype.itemsize)
    if coordinates is not None and (
        coordinates.shape != (len(matrix), 2) or coordinates.dtype.kind not in "fiu"
    ):
        coordinates = None
    return matrix, coordinates
