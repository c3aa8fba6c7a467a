"""Bags from MATLAB files in the Andrews, LAMDA and PRTools layouts."""

from __future__ import annotations

import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatlabOpaque, matfile_version

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import decoding
from superbag.readers.feature_roles import with_settled_features
from superbag.readers.formats.arrays import as_texts, bags_from_arrays, dense
from superbag.readers.label_files import with_label_file
from superbag.readers.labels import NUMBERING, renumbered
from superbag.readers.options import ReadOptions

_HEADER_BYTES = 128
_COMPRESSED = 15
_BLOCK_BYTES = 2**14


def read_mat(path: Path, options: ReadOptions) -> BagData:
    """Two numeric classes, and PRTools' negative and positive, come back as 0 and 1.

    The recipe notes which two, so that another file's classes get the same numbers.
    """
    with decoding("a MAT file of bags"):
        arrays = _load(path)
        is_test = None
        if datasets := [name for name, value in arrays.items() if "nlab" in (value.dtype.names or ())]:
            if len(datasets) > 1:
                raise InputError(f"It holds several PRTools data sets, {datasets}. Save one to a file.")
            arrays = _from_prtools(arrays[datasets[0]].flat[0])
        elif "train_bags" in arrays and "test_bags" in arrays:
            arrays, is_test = _from_split(arrays)
        data = bags_from_arrays(arrays, options)
        if is_test is not None and options.left_out:  # the bags are numbered from 1
            is_test = is_test[data.bag_ids.astype(int) - 1]
        truth = None if options.left_out else _truth(arrays, data)
        data = _as_zero_and_one(replace(data, is_test=is_test, instance_labels=truth), options)
        return with_settled_features(with_label_file(data, options), options)


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        version, _ = matfile_version(file)
        if version == 2:
            from superbag.readers.formats.hdf5 import matlab_arrays  # slow to import

            return matlab_arrays(path)
        if version == 1:
            _check_unpacked_size(path)
        arrays = {name: value for name, value in loadmat(file).items() if not name.startswith("__")}
    if arrays and all(isinstance(value, MatlabOpaque) for value in arrays.values()):
        raise InputError(
            "It holds a MATLAB class object, which only MATLAB can decode. "
            "There, save plain arrays called features, bag_ids and labels."
        )
    return arrays


def _check_unpacked_size(path: Path) -> None:
    """Count what the compressed variables hold; a MAT file has no directory that would say."""
    unpacked = 0
    with path.open("rb") as file:
        order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
        while len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(f"{order}II", tag)
            end = file.tell() + size
            stream = zlib.decompressobj()
            while kind == _COMPRESSED and (block := file.read(min(_BLOCK_BYTES, end - file.tell()))):
                unpacked += len(stream.decompress(block))
                limits.check_unpacked_size(path, unpacked)
            file.seek(end)


def _from_prtools(dataset: Any) -> dict[str, Any]:
    identifiers = dataset["ident"]
    if "milbag" not in (identifiers.dtype.names or ()):
        raise InputError("Its PRTools data set has no 'milbag' identifiers to say which bag a row is in.")
    lists, numbers = dataset["lablist"], dense(dataset["nlab"]).astype(np.int64)
    current = 0
    if lists.dtype == object and lists.ndim == 2 and lists.shape[1] == 4:
        current = int(lists[-1, 1].item()) - 1  # the last row says which of several labellings is in use
        lists = lists[current, 0]
    classes = np.array(["", *as_texts(lists, "lablist")] if lists.size else [""])  # 0 means unlabelled
    if set(classes[1:]) <= {"negative", "positive"}:
        classes = np.array([{"negative": "0", "positive": "1"}.get(name, "") for name in classes])
    return {
        "features": dataset["data"],
        "bag_ids": identifiers["milbag"].flat[0],
        "labels": classes[numbers[:, current]],
    }


def _from_split(arrays: dict[str, Any]) -> tuple[dict[str, Any], Array]:
    """Join LAMDA's training and test variables."""
    train, test = arrays["train_bags"].ravel(), arrays["test_bags"].ravel()
    joined = {**arrays, "bags": np.concatenate([train, test])}
    for name in ("target", "targets"):
        if f"train_{name}" in arrays and f"test_{name}" in arrays:
            parts = [(dense(arrays[f"train_{name}"]), len(train)), (dense(arrays[f"test_{name}"]), len(test))]
            joined[name] = np.hstack([part if part.shape[1] == count else part.T for part, count in parts])
    return joined, np.arange(len(train) + len(test)) >= len(train)


def _as_zero_and_one(data: BagData, options: ReadOptions) -> BagData:
    if data.y is None or data.y.ndim != 1 or data.y.dtype.kind != "i":
        return data
    classes = np.unique(data.y).tolist()
    pair = [-1, 1] if set(classes) <= {-1, 1} else classes if len(classes) == 2 else None
    pair = options.remembered(NUMBERING).get("zero_and_one", pair)
    data = replace(data, recipe={**data.recipe, NUMBERING: {"zero_and_one": pair}})
    try:
        return replace(data, y=renumbered(data.y, pair))
    except InputError:
        if options.labelled:
            raise
        return replace(data, y=None)  # bags to predict often carry placeholders


def _truth(arrays: dict[str, Any], data: BagData) -> Array | None:
    """Instance labels, where ``y`` has a cell per bag beside the bags' own label matrix."""
    cells = arrays.get("y")
    if cells is None or cells.dtype != object or data.y is None or data.y.ndim != 2:
        return None
    if [cell.shape for cell in cells.flat] != [(size, data.y.shape[1]) for size in data.bags.sizes]:
        raise InputError("The instance labels in 'y' need a row per instance and a column per label.")
    return np.concatenate(list(cells.flat)) > 0
