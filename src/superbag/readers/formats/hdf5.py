"""Arrays in HDF5 files: as pathology tools write them, and as MATLAB 7.3 does."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from superbag.core import limits
from superbag.core.errors import InputError


def own_items(group: Any) -> dict[str, Any]:
    """Without links, and virtual or external storage, which would read other files of this computer."""
    linked = (name for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink))
    return {name: group[name] for name in linked if not _lies_elsewhere(group[name])}


def own_datasets(item: Any) -> dict[str, Any]:
    """All at or below an item, by their full names, for a library that would follow links."""
    if isinstance(item, h5py.Dataset):
        # anndata 0.7 refers to the categories of a column in an attribute.
        targets = [item.file[value] for value in item.attrs.values() if isinstance(value, h5py.Reference)]
        outside = [target.name for target in targets if _lies_elsewhere(target)]
        datasets = {dataset.name: dataset for dataset in (item, *targets)}
    else:
        children = own_items(item)
        outside = [f"{item.name}/{name}" for name in item if name not in children]
        datasets = {name: each for child in children.values() for name, each in own_datasets(child).items()}
    if outside:
        raise InputError(f"{outside[0][1:]!r} is a link, or is stored in another file, and is not followed.")
    return datasets


def _lies_elsewhere(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and bool(item.is_virtual or item.external)


def matlab_arrays(path: Path) -> dict[str, Any]:
    """The variables of a MATLAB 7.3 file, as ``scipy.io.loadmat`` gives those of earlier versions."""
    unpacked = 0

    def read(dataset: Any) -> Any:
        nonlocal unpacked
        unpacked += dataset.nbytes
        limits.check_unpacked_size(path, unpacked)
        limits.check_values(dataset.size, dataset.dtype.itemsize)
        return dataset[()].T  # MATLAB stores columns first

    def value(item: Any) -> Any:
        if "MATLAB_sparse" in item.attrs:
            parts = {name: read(part) for name, part in own_items(item).items()}
            shape = int(item.attrs["MATLAB_sparse"]), len(parts["jc"]) - 1
            return sparse.csc_array((parts.get("data", []), parts.get("ir", []), parts["jc"]), shape)
        if not isinstance(item, h5py.Dataset) or _lies_elsewhere(item) or _is_object(item):
            raise InputError(
                f"{item.name[1:]!r} is a struct, a string or an object, which is not read from a MATLAB 7.3 "
                "file. Save plain arrays and cells, or save it with '-v7'."
            )
        if item.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        array = read(item)
        if item.attrs.get("MATLAB_class") == b"char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in array])
        if array.dtype == object:  # a cell array holds references
            return np.fromiter((value(item.file[cell]) for cell in array.flat), object).reshape(array.shape)
        return array

    with h5py.File(path, "r") as file:
        items = {name: item for name, item in own_items(file).items() if not name.startswith("#")}
        plain = {name: item for name, item in items.items() if not _is_object(item)}  # notes do no harm
        return {name: value(item) for name, item in (plain or items).items()}


def _is_object(item: Any) -> bool:
    return item.attrs.get("MATLAB_class") == b"struct" or "MATLAB_object_decode" in item.attrs
