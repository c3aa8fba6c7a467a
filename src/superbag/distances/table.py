"""The instance-to-bag table, and the bag distances that derive from it."""

from __future__ import annotations

import logging
from functools import cache
from importlib import import_module
from math import ceil
from types import ModuleType
from typing import Any

import numpy as np

from superbag.core.bags import Array, Bags, BagsLike, content_keys, sample
from superbag.core.compiling import compiled
from superbag.core.errors import InputError
from superbag.core.resources import require_memory, thread_count, thread_map
from superbag.core.validation import check_bags
from superbag.distances import blas_kernel

__all__ = ["instance_to_bag"]
_INSTANCES_PER_TASK = 1024
_WORTH_THREADS = 20_000_000


def instance_to_bag(instances: Array, bags: BagsLike) -> Array:
    """Squared Euclidean distance from each instance to its nearest neighbour in each bag (Eq. 2).

    Parameters
    ----------
    instances : array of shape (n_instances, d)
    bags : sequence of (n_i, d) arrays

    Returns
    -------
    array of shape (n_bags, n_instances)
        float32 if both arguments are float32, otherwise float64.

    Examples
    --------
    >>> instance_to_bag([[0, 0], [4, 0]], [[[1, 0], [4, 2]], [[0, 3]]]).tolist()
    [[1.0, 4.0], [9.0, 25.0]]
    """
    try:
        probes = check_bags([instances])
    except InputError as error:
        raise InputError(str(error).replace("bag 0", "`instances`")) from error
    return nearest_table(probes.instances, check_bags(bags, n_features=probes.n_features))


def nearest_table(probes: Array, bags: Bags, *, probes_are_new: bool = False) -> Array:
    """:func:`instance_to_bag` for input that has been validated.

    Both sides are first centred on the model's side, or |s|^2 - 2 s.x + |x|^2 would cancel. That is the
    probes, unless ``probes_are_new``. Centred on new instances, one huge value would spoil every distance.
    """
    return _search(probes, bags, with_rows=False, probes_are_new=probes_are_new)[0]


def nearest_rows(probes: Array, bags: Bags, *, probes_are_new: bool = False) -> tuple[Array, Array]:
    """The table, and for each entry the row of ``bags.instances`` that attains it (the first of equals)."""
    return _search(probes, bags, with_rows=True, probes_are_new=probes_are_new)


def _search(probes: Array, bags: Bags, *, with_rows: bool, probes_are_new: bool) -> tuple[Array, Array]:
    if probes.shape[1:] != (bags.n_features,):  # the compiled kernels check no bounds
        raise InputError(f"Instances of shape {probes.shape} cannot meet bags of {bags.n_features} features.")
    dtype = np.result_type(probes, bags.instances)
    cells = len(bags) * len(probes)
    require_memory(
        cells * (dtype.itemsize + 4 * with_rows), f"A table of {len(bags)} x {len(probes)} distances"
    )
    if len(bags.instances) > 256 and (repeats := repeated_rows(probes)) is not None:
        distinct, copies = repeats
        table, rows = _search(probes[distinct], bags, with_rows=with_rows, probes_are_new=probes_are_new)
        return table.take(copies, axis=1), rows.take(copies, axis=1) if with_rows else rows

    table = np.empty((len(bags), len(probes)), dtype)
    rows = np.empty(table.shape if with_rows else (0, 0), np.int32)
    if cells == 0:
        return table, rows
    centre = (bags.instances if probes_are_new else probes).mean(axis=0, dtype=float).astype(dtype)
    doubled, probe_norms = _centre(probes, centre, -2.0)
    fused = _fused_kernel(dtype, with_rows)
    if fused and (bags.n_features > fused.MAX_FEATURES or len(probes) < fused.panel_width(dtype)):
        fused = None
    panels = fused.pack(doubled, probe_norms) if fused else None

    def fill(span: slice) -> None:
        offsets = bags.offsets[span.start : span.stop + 1]
        block, norms = _centre(bags.instances[offsets[0] : offsets[-1]], centre, 1.0)
        if fused is None:
            blas_kernel.fill(block, norms, offsets, doubled, probe_norms, table[span], rows[span])
        else:
            fused.fill(block, norms, offsets, panels, table[span], rows[span])

    spans = list(bags.spans(_share(len(bags.instances), _INSTANCES_PER_TASK)))
    if len(bags.instances) * probes.size < _WORTH_THREADS:
        for span in spans:
            fill(span)
    else:
        thread_map(fill, spans)
    return table, rows


class Quantiser:
    """A few centres near the origin, made ready to meet many runs of bags of their own type."""

    def __init__(self, centres: Array) -> None:
        self._centres, self._fused = centres, _fused_kernel(centres.dtype, False, True)
        if self._fused and len(centres) > self._fused.MAX_NUMBERED:
            self._fused = None
        if self._fused:
            # Repeats fill a panel. Of equal centres the first is taken.
            self._width = max(len(centres), self._fused.panel_width(centres.dtype))
            padded = centres[np.arange(self._width) % len(centres)]
            self._panels = self._fused.pack(-2 * padded, np.vecdot(padded, padded))

    def __call__(self, bags: Bags) -> tuple[Array, Array]:
        """The distance from each centre to each bag (Eq. 2), and each instance's nearest centre."""
        points, count = np.ascontiguousarray(bags.instances), len(self._centres)
        if self._fused is None:
            nearest = nearest_rows(points, Bags.from_sizes(self._centres, [count]), probes_are_new=True)[1]
            return nearest_table(self._centres, bags), nearest[0]
        table = np.empty((len(bags), self._width), points.dtype)
        lengths = np.einsum("ij,ij->i", points, points)
        nearest = self._fused.fill_both_ways(points, lengths, bags.offsets, self._panels, table)
        return table[:, :count], nearest % count if count < self._width else nearest


@cache
def _fused_kernel(dtype: Any, with_rows: bool, both_ways: bool = False) -> ModuleType | None:
    """The fused kernel, if it builds and is correct here. It rests on Numba's and LLVM's internals."""
    try:
        kernel = import_module("superbag.distances.fused_kernel")
        kernel.try_out(dtype, with_rows, both_ways)
    except Exception as error:
        logging.getLogger(__name__).info("Distances use BLAS, as the fused kernel failed: %r", error)
        return None
    return kernel


def _share(count: int, largest: int) -> int:
    """Instances per task: at most ``largest``, and such that the threads get equal numbers of tasks."""
    threads = thread_count()
    tasks_per_thread = ceil(count / (threads * largest))
    return ceil(count / (threads * tasks_per_thread))


def repeated_rows(probes: Array) -> tuple[Array, Array] | None:
    """The distinct rows and each row's place among them, if most rows are copies, as tokens are."""
    few = content_keys(probes[sample(len(probes), 64)])
    if len(np.unique(few)) > 0.95 * len(few):  # a glance spares ordinary data the sort
        return None
    _, distinct, copies = np.unique(content_keys(probes), return_index=True, return_inverse=True)
    if 2 * len(distinct) < len(probes) and np.array_equal(probes[distinct][copies], probes):
        return distinct, copies
    return None


@compiled(fastmath=True)
def _centre(points: Array, centre: Array, factor: float) -> tuple[Array, Array]:
    """``factor * (points - centre)``, and the squared lengths of ``points - centre``."""
    moved = np.empty(points.shape, centre.dtype)
    norms = np.empty(len(points), centre.dtype)
    for row in range(len(points)):
        for column in range(len(centre)):
            moved[row, column] = factor * (points[row, column] - centre[column])
        # A loop that stores is vectorised only if its arrays lie apart, so a sum in it would round by luck.
        total = 0.0
        for column in range(len(centre)):
            value = points[row, column] - centre[column]
            total += value * value
        norms[row] = total
    return moved, norms


@compiled()
def least_in_bags(table: Array, rows: Array, offsets: Array) -> Array:
    """The table of bags, from a table of single instances in which their instances have these ``rows``."""
    least = np.full((len(offsets) - 1, table.shape[1]), np.inf, table.dtype)
    for bag in range(len(least)):
        for row in rows[offsets[bag] : offsets[bag + 1]]:
            for column in range(table.shape[1]):
                least[bag, column] = min(least[bag, column], table[row, column])
    return least


@compiled()
def _reduce_columns(table: Array, offsets: Array, largest: bool) -> Array:
    reduced = np.empty((len(table), len(offsets) - 1), table.dtype)
    for row in range(len(table)):
        for bag in range(len(offsets) - 1):
            value = table[row, offsets[bag]]
            for j in range(offsets[bag] + 1, offsets[bag + 1]):
                value = max(value, table[row, j]) if largest else min(value, table[row, j])
            reduced[row, bag] = value
    return reduced


def _directed(first: Bags, second: Bags, *, largest: bool, second_is_new: bool = False) -> Array:
    """Smallest or largest distance from an instance of each second bag to each first bag."""
    columns = []
    for part in (second[span] for span in second.spans(4096)):
        table = nearest_table(part.instances, first, probes_are_new=second_is_new)
        columns.append(_reduce_columns(table, part.offsets, largest))
    return np.hstack(columns)


def minimal_hausdorff(first: Bags, second: Bags) -> Array:
    """Euclidean distance between the closest two instances, for each pair of bags. New bags go first."""
    require_memory(24 * len(first) * len(second), "The matrix of bag distances")
    return np.sqrt(_directed(first, second, largest=False))


def maximal_hausdorff(first: Bags, second: Bags) -> Array:
    """The farthest that an instance of either bag is from the other bag, for each pair. New bags go first."""
    require_memory(32 * len(first) * len(second), "The matrix of bag distances")
    forward = _directed(first, second, largest=True)
    backward = forward if first is second else _directed(second, first, largest=True, second_is_new=True)
    return np.sqrt(np.maximum(forward, backward.T))


def typical_distance(table: Array) -> float:
    """The median positive entry of evenly spaced rows and columns of a table: the unit of widths."""
    entries = table[:: max(1, len(table) // 128), :: max(1, table.shape[1] // 1024)]
    positive = entries[entries > 1e-6 * entries.mean()]  # rounding leaves a copy at not quite 0
    return float(np.median(positive)) if positive.size else 1.0


def in_float64(bags: Bags) -> Bags:
    """Bags whose distances round too little for a tie, or a score, to depend on the other bags."""
    return bags.with_instances(np.asarray(bags.instances, dtype=np.float64))


def squared_distances(first: Array, second: Array) -> Array:
    """(len(first), len(second)). A row does not depend on the other rows of ``first``."""
    return nearest_table(second, Bags(first, np.arange(len(first) + 1)))


def instance_spacing(bags: Bags) -> float:
    """The median squared distance between unequal instances: the unit of widths and scales."""
    points = bags.instances[sample(len(bags.instances), 512)].astype(np.float64)
    return typical_distance(squared_distances(points, points))


def gaussian(distances: Array, width: float) -> Array:
    """``exp(-distances / width)``, kept clear of subnormal numbers, which slow down every later product."""
    exponents = distances * (-1 / width)
    return np.exp(np.maximum(exponents, -30, out=exponents), out=exponents)
