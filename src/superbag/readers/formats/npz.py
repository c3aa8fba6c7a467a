"""Bags from a NumPy archive. Nothing in it is unpickled."""

from __future__ import annotations

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, decoding
from superbag.readers.finishing import finish
from superbag.readers.formats.arrays import bags_from_arrays
from superbag.readers.label_files import with_label_file
from superbag.readers.options import ReadOptions


def read_npz(path: FilePath, **options: Any) -> BagData:
    settings = ReadOptions(**options)
    with blaming(path):
        return finish(with_label_file(bags_from_arrays(npz_arrays(Path(path)), settings), settings), settings)


def holds_one_bag(path: Path) -> bool:
    """Whether it has matrices alone, and nothing that would say which bag a row is in."""
    with blaming(path), decoding("an NPZ archive"), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.startswith(("bag", "offsets")):
                return False
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    shape, _ = npy_layout(file, member.file_size)
                if len(shape) > 2 and shape[0] > 1:
                    return False
    return True


def npz_arrays(path: Path) -> dict[str, Array]:
    arrays = {}
    with decoding("an NPZ archive"), zipfile.ZipFile(path) as archive:
        limits.check_archive(path)
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with blaming(member.filename), archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = _read_array(file, member.file_size)
    return arrays


def npy_layout(file: IO[bytes], n_bytes: int) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type in the header of an ``.npy`` file, checked against the file's size."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            "It holds pickled Python objects, which could run code and are never loaded. Save plain arrays: "
            "numbers, or text by .astype(str); bags of unequal sizes as 'features' with 'bag_ids'."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > n_bytes - file.tell():
        raise InputError(f"It is cut short: its {n_bytes:,} bytes cannot hold an array of shape {shape}.")
    return shape, dtype


def _read_array(file: IO[bytes], n_bytes: int) -> Array:
    shape, dtype = npy_layout(file, n_bytes)
    limits.check_values(math.prod(shape), dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
