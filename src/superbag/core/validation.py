"""Validation of a user's bags: the one check that all input passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from superbag.core import lazy_bags
from superbag.core.bags import Array, BagIds, Bags, BagSequence, BagsLike, called, check_finite, spans_of
from superbag.core.errors import InputError
from superbag.core.lazy_bags import AnyBags, LazyBags, SomeBags, progress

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
    if isinstance(bags := _bags_of(bags), LazyBags):
        bags = bags.loaded()
    elif not isinstance(bags, Bags):
        bags = _stack(bags, bag_ids)
    _check_offsets(bags, bag_ids)
    if bags.instances.dtype not in (np.float32, np.float64):
        bags = replace(bags, instances=bags.instances.astype(np.float64))
    bags = _with_features(bags, n_features, feature_names, bag_ids)
    check_finite(bags, bag_ids)
    return bags


def check_lazily(
    bags: BagsLike,
    *,
    n_features: int | None = None,
    feature_names: Sequence[str] | None = None,
    bag_ids: BagIds = None,
) -> AnyBags:
    """:func:`check_bags`, but lazy bags stay lazy, and are checked as they are read."""
    bags = _bags_of(bags)
    if _is_lazy_sequence(bags):
        bags = _measured(bags)
    if isinstance(bags, LazyBags):
        return _with_features(bags, n_features, feature_names, bag_ids)
    return check_bags(bags, n_features=n_features, feature_names=feature_names, bag_ids=bag_ids)


def reiterable(bags: BagsLike) -> BagsLike:
    """Bags that can be gone through twice, and taken by position, as a generator's cannot."""
    bags = _bags_of(bags)
    if _is_lazy_sequence(bags):
        return _measured(bags)
    is_array = isinstance(bags, BagSequence | list | tuple | np.ndarray) or getattr(bags, "ndim", 1) > 1
    return list(bags) if _is_collection(bags) and not is_array else bags


def _bags_of(given: BagsLike) -> BagsLike:
    """A data set stands for its bags."""
    bags = given.bags if isinstance(getattr(given, "bags", None), BagSequence) else given
    return bags.loaded() if isinstance(bags, LazyBags) and bags.is_loaded else bags


def _is_lazy_sequence(bags: BagsLike) -> bool:
    """Whether it is a user's own sequence, such as a torch data set, which may read each bag on demand."""
    is_in_memory = isinstance(bags, BagSequence | list | tuple | str | bytes | Mapping) or hasattr(
        bags, "ndim"
    )
    return hasattr(bags, "__getitem__") and hasattr(bags, "__len__") and not is_in_memory


def _measured(sequence: BagsLike) -> AnyBags:
    """One pass over a lazy sequence, for its sizes. If it turns out to be small, that pass has kept it."""
    held, sizes, dtypes, n_values = [], [], set(), 0
    with progress(len(sequence), "Measuring") as bar:
        for array, names in _matrices(sequence, None):  # noqa: B007  (the last names are those of all)
            sizes.append(len(array))
            dtypes.add(array.dtype)
            n_values += array.size
            if n_values <= lazy_bags.MOST_HELD_VALUES:
                held.append(array)
            else:
                held.clear()
            bar.update()
    if len(held) == len(sizes):
        return replace(_stack(held, None), feature_names=names)
    read = partial(_read_item, sequence, names)
    return LazyBags.reading(
        read, sizes, n_features=array.shape[1], dtype=_common_type(dtypes), feature_names=names
    )


def _read_item(sequence: BagsLike, names: tuple[str, ...] | None, index: int) -> Array:
    bag, name = sequence[index], called(index, None)
    return _in_named_order(bag, _as_matrix(bag, name), names, name)


def _is_collection(bags: BagsLike) -> bool:
    return _is_lazy_sequence(bags) or (
        isinstance(bags, Iterable) and not isinstance(bags, str | bytes | Mapping)
    )


def long_batch(n_features: int) -> int:
    """How many instances to take at once for work whose memory is little more than a copy of them."""
    return max(_VALUES_PER_LONG_BATCH // n_features, _INSTANCES_PER_BATCH)


def check_in_batches(
    bags: BagsLike, *, n_features: int, feature_names: Sequence[str] | None, long: bool = False
) -> Iterator[Bags]:
    """:func:`check_bags`, a few bags at a time, so that lazy or memory-mapped bags are never held whole."""
    most_instances = long_batch(n_features) if long else _INSTANCES_PER_BATCH
    check = partial(check_bags, n_features=n_features, feature_names=feature_names)
    if isinstance(bags := _bags_of(bags), LazyBags):
        for batch in _with_features(bags, n_features, feature_names, None).batches():
            yield from (batch[span] for span in batch.spans(most_instances))
        return
    if _is_lazy_sequence(bags):
        for numbers, part in _runs_of(bags, most_instances):
            yield check(part, bag_ids=numbers)
        return
    if isinstance(bags, Bags):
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
            yield check(part[span], bag_ids=numbers)


def _runs_of(sequence: BagsLike, most_instances: int) -> Iterator[tuple[range, list[Any]]]:
    """A lazy sequence's bags with their positions, in runs of at most so many instances, or of one bag."""
    run: list[Any] = []
    n_instances = 0
    with progress(len(sequence), "Reading") as bar:
        for index in range(len(sequence)):
            bag = sequence[index]
            size = (getattr(bag, "shape", None) or _as_matrix(bag, called(index, None)).shape)[0]
            if run and (n_instances + size > most_instances or len(run) == _BAGS_PER_BATCH):
                yield range(index - len(run), index), run
                run, n_instances = [], 0
            run.append(bag)
            n_instances += size
            bar.update()
    yield range(len(sequence) - len(run), len(sequence)), run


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
    arrays, names = zip(*_matrices(bags, bag_ids), strict=True)
    instances: Array = np.concatenate(arrays, dtype=_common_type({array.dtype for array in arrays}))
    return Bags.from_sizes(instances, [len(array) for array in arrays], names[-1])


def _common_type(dtypes: set[np.dtype]) -> type:
    return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64


def _matrices(bags: BagsLike, bag_ids: BagIds) -> Iterator[tuple[Array, tuple[str, ...] | None]]:
    """Each bag as an array, with the names of the columns: those of the first bag that has any."""
    if _is_lazy_sequence(bags):  # it need not raise IndexError at its end
        bags = map(bags.__getitem__, range(len(bags)))
    names, width = None, None
    for index, bag in enumerate(bags):
        name = called(index, bag_ids)
        array = _as_matrix(bag, name)
        if width not in (None, array.shape[1]):
            raise InputError(f"{name} has {array.shape[1]} features, but {called(0, bag_ids)} has {width}.")
        names, width = names or _column_names(bag), array.shape[1]
        yield _in_named_order(bag, array, names, name), names
    if width is None:
        raise InputError("There are no bags.")


def _in_named_order(bag: Any, array: Array, names: tuple[str, ...] | None, name: str) -> Array:
    """The bag's ``array``, with its columns in the order of ``names`` if it has names of its own."""
    own = _column_names(bag)
    return array if own is None or names is None else array[:, _positions(own, names, name)]


def _column_names(bag: Any) -> tuple[str, ...] | None:
    is_named = hasattr(bag, "columns") and all(isinstance(column, str) for column in bag.columns)
    return tuple(bag.columns) if is_named else None


def _as_matrix(bag: Any, name: str) -> Array:
    try:
        array = bag.toarray() if sparse.issparse(bag) else np.asarray(bag)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its values are of type {array.dtype}")
        if array.dtype.kind not in "fiub":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of real numbers: {error}") from error
    if array.size == 0:
        raise InputError(f"{name} is empty: a bag needs at least one instance and one feature.")
    if array.ndim != 2:
        raise InputError(f"{name} has shape {array.shape}; expected (n_instances, n_features).")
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
        raise InputError(f"{called(int(bags.sizes.argmin()), bag_ids)} is empty: it needs an instance.")


def _positions(present: tuple[str, ...], wanted: tuple[str, ...], name: str) -> Any:
    if present == wanted:
        return slice(None)
    position = {name: index for index, name in enumerate(present)}
    if missing := [name for name in wanted if name not in position]:
        raise InputError(f"{name} lacks {len(missing)} of the expected feature columns: {missing[:10]}.")
    if len(position) < len(present):
        raise InputError(f"{name} repeats a column name, so its columns cannot be matched by name.")
    return [position[name] for name in wanted]


def _with_features(
    bags: SomeBags, n_features: int | None, feature_names: Sequence[str] | None, bag_ids: BagIds
) -> SomeBags:
    """With the columns that a fitted model expects."""
    if feature_names is not None and bags.feature_names not in (None, wanted := tuple(feature_names)):
        bags = bags.with_columns(_positions(bags.feature_names or (), wanted, "The data"), wanted)
    if n_features is not None and bags.n_features != n_features:
        raise InputError(f"{called(0, bag_ids)} has {bags.n_features} features; expected {n_features}.")
    return bags
