"""Bags from the named arrays of a MAT or NPZ file, without their padding. Nothing is unpickled."""

from __future__ import annotations

import math
import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from scipy import sparse

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding, listed
from superbag.core.spelling import name_key
from superbag.core.targets import warn_of_labels_per_instance
from superbag.readers import known_names
from superbag.readers.columns import Columns, note_patients
from superbag.readers.feature_roles import with_settled_features
from superbag.readers.grouping import Grouping
from superbag.readers.label_files import with_label_file
from superbag.readers.labels import labelled_rows
from superbag.readers.options import ReadOptions
from superbag.readers.plan import ARRAYS, USUAL_NAME, Role
from superbag.readers.splits import NO_SPLIT, column_sides, side_of, with_split
from superbag.readers.tables.sources import frame_table

_BAGS = ("bags", "Bags", "D")
_ROWS = ("features", "instances", "X", "x", "data")
_IDS = ("bag_ids", "bag_id", "bag")
_LABELS = ("labels", "label", "targets", "target", "Y", "L", "y")
_LABEL_NAMES = ("label_names", "class_names", "class_name")
_LABELS_BY_BAGS = ("targets", "target")  # LAMDA's matrices have a column per bag
COORDINATE_NAMES = ("coords", "coordinates")
_LENGTHS = ("lengths", "sizes", "bag_sizes", "bag_lengths", "n_instances")
_PADDING_MASK = re.compile(r"((attention|attn|bag|valid|\w*pad(ding)?)_)?masks?", re.IGNORECASE)


def read_npz(path: Path, options: ReadOptions) -> BagData:
    return with_settled_features(
        with_label_file(bags_from_arrays(npz_arrays(path), options), options), options
    )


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
    for found, role in (
        (name, Role.FEATURE),
        (ids_name or _first(arrays, ["offsets"]), Role.BAG),
        (_first(arrays, COORDINATE_NAMES), Role.COORDINATE),
    ):
        options.plan.give(ARRAYS, filter(None, [found]), role, USUAL_NAME)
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
    for name_of_labels in ("instance_labels", "instance_label"):
        if np.size(cells := arrays.get(name_of_labels, ())) == len(bags.instances) and cells.dtype != object:
            data = replace(data, instance_classes=as_texts(cells.ravel(), name_of_labels)[order])
    groupings = [each] if rows is None else [rows, each]
    _note_patients(arrays, groupings, options)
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
    data = data.subset(is_labelled & ~is_empty)
    sides = _sides(arrays, groupings, options)
    return data if sides is None else with_split(data, sides[is_labelled & ~is_empty], options)


def _sides(arrays: Mapping[str, Any], groupings: list[Grouping], options: ReadOptions) -> Array | None:
    """Each bag's side of a fixed split, from an array of flags or words for each row or for each bag."""
    if options.split_column is not None or options.split_file is not None:
        return None
    for name in (
        name for name in arrays if re.fullmatch(f"istest|istrain|{known_names.SPLITS}", name_key(name))
    ):
        if grouping := next((each for each in groupings if np.size(arrays[name]) == len(each.owners)), None):
            words = as_texts(arrays[name], name)
            if side_of(name) or any(map(side_of, set(words))):
                options.plan.give(ARRAYS, [name], Role.SPLIT, USUAL_NAME)
                if options.is_training_data:
                    options.plan.notes.append(f"{name!r} fixes the split. {NO_SPLIT}")
                return column_sides(frame_table(pd.DataFrame({name: words})), 0, grouping)
    return None


def _note_patients(arrays: Mapping[str, Any], groupings: list[Grouping], options: ReadOptions) -> None:
    """From an array with an id for each row, or for each bag."""
    for name in (name for name in arrays if re.fullmatch(f"({known_names.PATIENTS})s?", name_key(name))):
        if grouping := next((each for each in groupings if np.size(arrays[name]) == len(each.owners)), None):
            table = frame_table(pd.DataFrame({name.removesuffix("s"): as_texts(arrays[name], name)}))
            note_patients(Columns(table, options.plan, ARRAYS), grouping, options)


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
    places, classes = (
        None if rows is None else rows[kept] for rows in (data.coordinates, data.instance_classes)
    )
    return replace(data, bags=data.bags.keeping(kept), coordinates=places, instance_classes=classes)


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
    are_whole = (
        offsets.dtype.kind in "fiu" and len(offsets) > 1 and (offsets % 1 == 0).all()
    )  # MATLAB's are doubles
    if not are_whole or offsets[0] != 0 or offsets[-1] != len(rows) or (offsets[1:] < offsets[:-1]).any():
        raise InputError(
            f"Offsets must rise in whole numbers from 0 to the number of instances, {len(rows)}."
        )
    return Bags(rows, offsets.astype(np.int64))


def _with_labels(
    data: BagData, arrays: Mapping[str, Any], rows: Grouping | None, each: Grouping, options: ReadOptions
) -> tuple[BagData, Array]:
    """And a mask of the bags that have a label. The others get a stand-in, until they are left out."""
    name = _first(arrays, _LABELS)
    if name is None:
        raise InputError(f"It holds {listed(arrays)}, but no 'labels'. Add them, or give a label_file=.")
    options.plan.give(ARRAYS, [name], Role.LABEL, USUAL_NAME)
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


def real_rows(arrays: Mapping[str, Any], instances: Any) -> Array | None:
    """Which rows of a bag or of a stack of bags are no padding; None unless a mask or lengths tell."""
    shape = instances.shape[:-1]
    masks = [name for name in arrays if "mask" in name.lower()]
    for name in masks:
        fits = np.squeeze(mask := arrays[name][...]).shape == tuple(side for side in shape if side != 1)
        if fits and (kept := _kept_by(name, mask.reshape(shape), np.asarray(instances))) is not None:
            return kept
    for name in _LENGTHS:
        if name in arrays and len(shape) == 2 and np.size(lengths := arrays[name][...]) == shape[0]:
            return np.arange(shape[1]) < np.reshape(lengths, (-1, 1))
    if masks:
        warnings.warn(
            f"{listed(masks)} is ignored. A mask of padding has a 0 or 1 for each instance, and the padding "
            "is blank or comes last.",
            stacklevel=2,
        )
    return None


def _kept_by(name: str, mask: Array, instances: Array) -> Array | None:
    """A mask may mark the instances or the padding. None for one of something else, such as a tumour."""
    if not np.isin(mask, (0, 1)).all():
        return None
    marked, marks_padding = mask.astype(bool), "pad" in name.lower()  # as torch's key_padding_mask
    if marked.all() or not marked.any():
        is_all_padding = not marked.any() and not marks_padding and _are_blank(instances)
        return np.full_like(marked, not is_all_padding)
    for kept in (marked, ~marked):
        if _are_blank(instances[~kept]) and not _are_blank(instances[kept]):
            return kept
    kept = ~marked if marks_padding else marked
    padding_comes_last = (kept[..., :-1] >= kept[..., 1:]).all()
    return kept if padding_comes_last and _PADDING_MASK.fullmatch(name) else None


def _are_blank(rows: Array) -> bool:
    return np.array_equal(rows, np.broadcast_to(rows.flat[0], rows.shape), equal_nan=True)


def rows_before_padding(stack: Array) -> Array | None:
    """For an (N, n, d) array without a mask. Blank rows are padding if they only ever end a bag."""
    for blank in (0, -1) if stack.shape[2] > 1 else ():
        if not (stack[:, -1] == blank).all(axis=1).any():  # spares most files a pass over every value
            continue
        is_real = ~(stack == blank).all(axis=2)
        if is_real[:, 0].all() and (is_real[:, :-1] >= is_real[:, 1:]).all():
            warnings.warn(
                f"{(~is_real[:, -1]).sum():,} of {len(stack):,} bags end in blank rows, which are left out "
                "as padding. To keep them, add an array 'mask' or 'lengths'.",
                stacklevel=2,
            )
            return is_real
    return None
