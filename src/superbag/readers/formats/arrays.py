"""Bags from the named arrays of a MAT or NPZ file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import warn_of_labels_per_instance
from superbag.readers.bag_labels import labelled_rows
from superbag.readers.formats.ignoring import without_ignored_features
from superbag.readers.formats.padding import real_rows, rows_before_padding
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions

_BAGS = ("bags", "Bags", "D")
_ROWS = ("features", "instances", "X", "x", "data")
_IDS = ("bag_ids", "bag_id", "bag")
_LABELS = ("labels", "label", "targets", "target", "Y", "L", "y")
_LABEL_NAMES = ("label_names", "class_names", "class_name")
_LABELS_BY_BAGS = ("targets", "target")  # LAMDA's matrices have a column per bag
COORDINATE_NAMES = ("coords", "coordinates")


def bags_from_arrays(arrays: Mapping[str, Any], options: ReadOptions) -> BagData:
    """Either one array or cell per bag, or a matrix of instances with ``bag_ids`` or ``offsets``."""
    arrays = _with_label_cells_apart(arrays)
    name = _first(arrays, (*_BAGS, *_ROWS))
    if name is None:
        raise InputError(
            f"Expected 'bags', or 'features' with 'bag_ids', but it holds {listed(arrays) or 'nothing'}."
        )
    values = dense(arrays[name])
    ids_name = _first(arrays, _IDS)
    ids = None if ids_name is None else as_texts(arrays[ids_name], ids_name)
    rows = None
    if values.dtype == object or values.ndim == 3:
        bags = _stacked(values, name)
    elif "offsets" in arrays:
        bags = _cut(real_matrix(values, repr(name)), dense(arrays["offsets"]).ravel())
    elif ids is None or len(ids) != len(values):
        raise InputError(
            f"{name!r} has shape {values.shape}, and needs 'bag_ids' with an id for each row. "
            "If it is one bag of many, give their folder."
        )
    else:
        rows = Grouping.of(ids)
        bags, ids = rows.bags(real_matrix(values, repr(name))), rows.bag_ids
    each = Grouping.of(np.arange(1, len(bags) + 1) if ids is None else ids)
    if len(each.owners) != len(bags) or len(each.bag_ids) != len(bags):
        raise InputError(f"{ids_name!r} must hold a different id for each of the {len(bags)} bags.")
    if (feature_names := _names(arrays, ["feature_names"], bags.n_features)) is not None:
        bags = replace(bags, feature_names=feature_names)
    order = slice(None) if rows is None else rows.order
    data = BagData(bags, None, each.bag_ids, coordinates=_coordinates(arrays, bags, order))
    is_labelled = np.ones(len(bags), bool)
    if options.label_file is None and options.labelled:
        data, is_labelled = _with_labels(data, arrays, rows, each, options)
    elif options.label_file is None:
        with suppress(InputError):  # bags to predict often carry placeholders
            data, _ = _with_labels(data, arrays, rows, each, replace(options, skip_bad=False))
    if values.dtype != object:
        data = _without_padding(data, arrays, values, order)
    if (is_empty := data.bags.sizes == 0).any():
        empty = data.bag_ids[is_empty]
        options.leave_out(empty, "It has no instances.", f"Bag {listed(empty, 3)} of {name!r} is empty.")
    options.check_some_are_left((is_labelled & ~is_empty).sum())
    return without_ignored_features(data.subset(is_labelled & ~is_empty), options)


def _with_label_cells_apart(arrays: Mapping[str, Any]) -> Mapping[str, Any]:
    """An (N, 2) cell array has a bag and its label in each row."""
    name = _first(arrays, (*_BAGS, *_ROWS)) or (next(iter(arrays)) if len(arrays) == 1 else None)
    cells = None if name is None else arrays[name]
    if (
        not isinstance(cells, np.ndarray)
        or cells.dtype != object
        or cells.shape[1:] != (2,)
        or len(cells) < 2
    ):
        return arrays
    return {**arrays, "bags": cells[:, 0], "labels": cells[:, 1]}


def _coordinates(arrays: Mapping[str, Any], bags: Bags, order: Array | slice) -> Array | None:
    places = dense(arrays.get(_first(arrays, COORDINATE_NAMES) or "", ()))
    fits = places.dtype.kind in "fiu" and places.shape[-1:] == (2,) and places.size == 2 * len(bags.instances)
    return places.reshape(-1, 2)[order] if fits else None


def _without_padding(
    data: BagData, arrays: Mapping[str, Any], values: Array, order: Array | slice
) -> BagData:
    is_real = real_rows(arrays, values)
    if is_real is None and values.ndim == 3:
        is_real = rows_before_padding(values)
    if is_real is None:
        return data
    kept = np.flatnonzero(is_real.ravel()[order])
    coordinates = None if data.coordinates is None else data.coordinates[kept]
    return replace(data, bags=data.bags.keeping(kept), coordinates=coordinates)


def dense(array: Any) -> Array:
    if sparse.issparse(array):
        limits.check_values(array.shape[0] * array.shape[1])
        array.check_format(full_check=True)
        return array.toarray()
    return np.asarray(array)


def real_matrix(array: Any, called: str) -> Array:
    """A float32 or float64 matrix in row order."""
    array = dense(array)
    if array.dtype.kind not in "fiub" or array.ndim != 2 or array.size == 0:
        raise InputError(
            f"{called} has shape {array.shape} and type {array.dtype}; "
            "expected real numbers, a row per instance and at least one of them."
        )
    limits.check_values(array.size, 4)
    return np.ascontiguousarray(array, float_type(array.dtype))


def float_type(dtype: Any) -> Any:
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def as_texts(array: Any, name: str) -> Array:
    """A vector of numbers, strings or cells as text, with whole numbers spelled as integers."""
    array = dense(array)
    if array.size != max(array.shape, default=1):
        raise InputError(f"{name!r} has shape {array.shape}; expected a vector.")
    return np.array([_text(item, name) for item in array.ravel().tolist()], dtype=object)


def _text(item: Any, name: str) -> str:
    if isinstance(item, np.ndarray):
        if item.size > 1:
            raise InputError(f"A cell of {name!r} holds {item.size} values; expected one.")
        item = item.item() if item.size else ""
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace").strip()
    return repr(item).removesuffix(".0") if isinstance(item, float) else str(item).strip()


def _first(arrays: Mapping[str, Any], names: Sequence[str]) -> str | None:
    return next((name for name in names if name in arrays), None)


def _names(arrays: Mapping[str, Any], choices: Sequence[str], count: int) -> tuple[str, ...] | None:
    if (name := _first(arrays, choices)) is None:
        return None
    names = tuple(as_texts(arrays[name], name))
    if len(names) != count or len(set(names)) != count:
        raise InputError(f"{name!r} must hold {count} different names; it holds {listed(names)}.")
    return names


def _stacked(values: Array, name: str) -> Bags:
    if values.dtype != object:
        rows = real_matrix(values.reshape(len(values) * values.shape[1], values.shape[2]), repr(name))
        return Bags.from_sizes(rows, np.full(len(values), values.shape[1]))
    if values.size == 0 or values.size != max(values.shape):
        raise InputError(f"{name!r} has shape {values.shape}; expected a vector of cells, one per bag.")
    limits.check_values(sum(int(np.prod(np.shape(cell))) for cell in values.flat))
    is_filled = np.array([0 not in np.shape(cell) for cell in values.flat])
    filled = np.flatnonzero(is_filled) if is_filled.any() else [0]
    cells = [real_matrix(values.flat[bag], f"Bag {bag + 1} of {name!r}") for bag in filled]
    heights, widths = (set(sizes) for sizes in zip(*(cell.shape for cell in cells), strict=True))
    if len(widths) > 1:
        if len(heights) > 1:
            raise InputError(
                f"The bags in {name!r} differ in their numbers of features: {sorted(widths)[:8]}."
            )
        cells = [cell.T for cell in cells]
    sizes = np.zeros(values.size, int)
    sizes[filled] = [len(cell) for cell in cells]
    return Bags.from_sizes(np.ascontiguousarray(np.concatenate(cells)), sizes)


def _cut(rows: Array, offsets: Array) -> Bags:
    if offsets.dtype.kind not in "iu" or len(offsets) < 2:
        raise InputError("'offsets' must hold integers that rise from 0 to the number of instances.")
    return Bags(rows, offsets.astype(np.int64))


def _with_labels(
    data: BagData, arrays: Mapping[str, Any], rows: Grouping | None, each: Grouping, options: ReadOptions
) -> tuple[BagData, Array]:
    """And a mask of the bags that have a label. The others get a stand-in, until they are left out."""
    name = _first(arrays, _LABELS)
    if name is None:
        raise InputError(f"It holds {listed(arrays)}, but no 'labels'. Add them, or give a label_file=.")
    labels = np.atleast_1d(dense(arrays[name]))
    labels = labels[:, None] if labels.ndim == 1 else labels
    choices = [labels.T, labels] if name in _LABELS_BY_BAGS else [labels, labels.T]
    groupings = [each] if rows is None else [rows, each]
    fits = [(matrix, by) for matrix in choices for by in groupings if len(matrix) == len(by.owners)]
    if not fits or labels.ndim != 2 or labels.size == 0:
        raise InputError(f"{name!r} has shape {labels.shape}, but there are {len(data.bags)} bags.")
    matrix, grouping = fits[0]
    if grouping is each and rows is not None and not _is_sorted(each.bag_ids):
        raise InputError(
            f"{name!r} has a label per bag, but the bag ids are not sorted, so its order is unclear. "
            "Give a label for each instance."
        )
    names = None if matrix.shape[1] == 1 else _names(arrays, _LABEL_NAMES, matrix.shape[1])
    if names is None and grouping is each:
        warn_of_labels_per_instance(matrix.shape, data.bags.sizes)
    keys = names or [name if matrix.shape[1] == 1 else f"{name}[{k}]" for k in range(matrix.shape[1])]
    cells = {key: as_texts(column, name) for key, column in zip(keys, matrix.T, strict=True)}
    kept_rows, (y, list_names) = labelled_rows(cells, grouping, options)
    is_labelled = np.bincount(grouping.owners, kept_rows) > 0
    label_names = list_names if len(cells) == 1 else names
    y, are_listed = y[is_labelled.cumsum() - 1], list_names is not None and len(cells) == 1
    return replace(data, y=y, label_names=label_names, labels_are_listed=are_listed), is_labelled


def _is_sorted(ids: Array) -> bool:
    keys = [int(text) for text in ids] if all(text.isdecimal() for text in ids) else ids.tolist()
    return keys == sorted(keys)
