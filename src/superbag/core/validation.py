"""Validation of a user's bags: the one check that all input passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from superbag.core.bags import Array, Bags, BagsLike, spans_of
from superbag.core.errors import InputError

BagIds: TypeAlias = Sequence[str] | range | None

_ROWS_PER_CHECK = 65_536
_BAGS_PER_BATCH, _INSTANCES_PER_BATCH, _VALUES_PER_LONG_BATCH = 512, 4096, 2**24


def check_bags(
    bags: BagsLike,
    *,
    n_features: int | None = None,
    feature_names: Sequence[str] | None = None,
    bag_ids: BagIds = None,
) -> Bags:
    """Turn a user's bags into finite float32 or float64 :class:`Bags`, or name the bag that is wrong.

    Parameters
    ----------
    bags : sequence of (n_i, d) arrays, nested lists, DataFrames or sparse matrices; a 3-D array; or BagData
    n_features : int, optional
        The width that a fitted model expects.
    feature_names : sequence of str, optional
        The columns that a fitted model expects. Bags with named columns are matched to them by name.
    bag_ids : sequence of str, optional
        What messages call the bags; their positions by default.
    """
    if not isinstance(bags := _bags_of(bags), Bags):
        bags = _stack(bags, bag_ids)
    _check_offsets(bags, bag_ids)
    if bags.instances.dtype not in (np.float32, np.float64):
        bags = replace(bags, instances=bags.instances.astype(np.float64))
    if feature_names is not None and bags.feature_names is not None:
        bags = _select_columns(bags, tuple(feature_names))
    if n_features is not None and bags.n_features != n_features:
        raise InputError(f"{_called(0, bag_ids)} has {bags.n_features} features; expected {n_features}.")
    _check_finite(bags, bag_ids)
    return bags


def reiterable(bags: BagsLike) -> BagsLike:
    """Bags that can be gone through twice, and taken by position, as a generator's cannot."""
    bags = _bags_of(bags)
    is_array = isinstance(bags, Bags | list | tuple | np.ndarray) or getattr(bags, "ndim", 1) > 1
    return list(bags) if _is_collection(bags) and not is_array else bags


def _bags_of(given: BagsLike) -> BagsLike:
    """A data set stands for its bags."""
    return given.bags if isinstance(getattr(given, "bags", None), Bags) else given


def _is_collection(bags: BagsLike) -> bool:
    is_indexed = hasattr(bags, "__getitem__") and hasattr(bags, "__len__")  # as torch's data sets are
    return (isinstance(bags, Iterable) or is_indexed) and not isinstance(bags, str | bytes | Mapping)


def long_batch(n_features: int) -> int:
    """How many instances to take at once for work whose memory is little more than a copy of them."""
    return max(_VALUES_PER_LONG_BATCH // n_features, _INSTANCES_PER_BATCH)


def check_in_batches(
    bags: BagsLike, *, n_features: int, feature_names: Sequence[str] | None, long: bool = False
) -> Iterator[Bags]:
    """:func:`check_bags`, a few bags at a time, so that memory-mapped bags are never read whole."""
    most_instances = long_batch(n_features) if long else _INSTANCES_PER_BATCH
    if isinstance(bags := _bags_of(bags), Bags):
        _check_offsets(bags, None)
    elif not isinstance(bags, list | tuple) and getattr(bags, "ndim", None) != 3:
        bags = _stack(bags, None)
    for start in range(0, max(len(bags), 1), _BAGS_PER_BATCH):
        part = bags[start : start + _BAGS_PER_BATCH]
        sizes = (
            part.sizes
            if isinstance(part, Bags)
            else [(getattr(bag, "shape", None) or [1])[0] for bag in part]
        )
        for span in list(spans_of(np.cumsum([0, *sizes]), most_instances)) or [slice(0, 0)]:
            numbers = range(start + span.start, start + span.stop)
            yield check_bags(part[span], n_features=n_features, feature_names=feature_names, bag_ids=numbers)


def _called(index: int, bag_ids: BagIds) -> str:
    name = index if bag_ids is None else bag_ids[index]
    return f"bag {name}" if isinstance(name, int) else f"bag {str(name)!r}"


def _stack(bags: BagsLike, bag_ids: BagIds) -> Bags:
    if isinstance(bags, np.ndarray) and bags.ndim == 3 and bags.size and bags.dtype.kind in "fiub":
        return Bags.from_sizes(bags.reshape(-1, bags.shape[2]), np.full(len(bags), bags.shape[1]))
    is_flat = getattr(bags, "ndim", None) == 2
    if is_flat or not _is_collection(bags):
        advice = " For a table with a row per instance, use read_bags." if is_flat else ""
        raise InputError(
            "Expected a sequence of bags, each an (n_instances, n_features) array; "
            f"got {'one 2-D ' if is_flat else ''}{type(bags).__name__}.{advice}"
        )
    arrays: list[Array] = []
    names = None
    for index, bag in enumerate(bags):
        called = _called(index, bag_ids)
        array = _as_matrix(bag, called)
        if arrays and array.shape[1] != arrays[0].shape[1]:
            raise InputError(
                f"{called} has {array.shape[1]} features, but {_called(0, bag_ids)} has {arrays[0].shape[1]}."
            )
        if hasattr(bag, "columns") and all(isinstance(column, str) for column in bag.columns):
            names = names or tuple(bag.columns)
            array = array[:, _positions(tuple(bag.columns), names, called)]
        arrays.append(array)
    if not arrays:
        raise InputError("There are no bags.")
    dtype = np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64
    return Bags.from_sizes(np.concatenate(arrays, dtype=dtype), [len(array) for array in arrays], names)


def _as_matrix(bag: Any, called: str) -> Array:
    try:
        array = bag.toarray() if sparse.issparse(bag) else np.asarray(bag)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its values are of type {array.dtype}")
        if array.dtype.kind not in "fiub":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{called} is not a rectangular array of real numbers: {error}") from error
    if array.size == 0:
        raise InputError(f"{called} is empty: a bag needs at least one instance and one feature.")
    if array.ndim != 2:
        raise InputError(f"{called} has shape {array.shape}; expected (n_instances, n_features).")
    return array


def _check_offsets(bags: Bags, bag_ids: BagIds) -> None:
    if len(bags) < 1:
        raise InputError("There are no bags.")
    if bags.instances.ndim != 2 or bags.n_features == 0:
        raise InputError(
            f"The instances have shape {bags.instances.shape}; expected (n_instances, n_features)."
        )
    if bags.offsets[0] != 0 or bags.offsets[-1] != len(bags.instances) or bags.sizes.min() < 0:
        raise InputError(f"Offsets must rise from 0 to the number of instances, {len(bags.instances)}.")
    if bags.sizes.min() == 0:
        raise InputError(f"{_called(int(bags.sizes.argmin()), bag_ids)} is empty: it needs an instance.")


def _positions(present: tuple[str, ...], wanted: tuple[str, ...], called: str) -> Any:
    if present == wanted:
        return slice(None)
    position = {name: index for index, name in enumerate(present)}
    if missing := [name for name in wanted if name not in position]:
        raise InputError(f"{called} lacks {len(missing)} of the expected feature columns: {missing[:10]}.")
    if len(position) < len(present):
        raise InputError(f"{called} repeats a column name, so its columns cannot be matched by name.")
    return [position[name] for name in wanted]


def _select_columns(bags: Bags, wanted: tuple[str, ...]) -> Bags:
    columns = _positions(bags.feature_names or (), wanted, "The data")
    return Bags(bags.instances[:, columns], bags.offsets, wanted)


def _check_finite(bags: Bags, bag_ids: BagIds) -> None:
    for start in range(0, len(bags.instances), _ROWS_PER_CHECK):
        finite = np.isfinite(bags.instances[start : start + _ROWS_PER_CHECK])
        if not finite.all():
            row, column = np.argwhere(~finite)[0] + (start, 0)
            bag = int(bags.owners[row])
            what = "a missing value (NaN)" if np.isnan(bags.instances[row, column]) else "infinity"
            feature = repr(bags.feature_names[column]) if bags.feature_names else column
            raise InputError(
                f"{_called(bag, bag_ids)} holds {what} at instance {row - bags.offsets[bag]}, "
                f"feature {feature}."
            )
