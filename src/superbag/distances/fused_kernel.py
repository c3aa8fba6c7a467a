"""The instance-to-bag table without a product matrix: products stay in vector registers until their minimum.

Numba's loops do not keep a tile of sums in registers, so the innermost tile is written in LLVM's vector
types. It is portable: LLVM picks the instructions, and only the tile's size depends on the processor.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from superbag.core.bags import Array
from superbag.core.compiling import compiled

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]  # of the processor that Numba compiles for
_VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
_ROWS, _VECTORS = (6, 4) if _VECTOR_BYTES == 64 else (6, 2)  # a tile fills the registers
# Past this many features, BLAS's tuning gains more than writing the product to memory costs.
MAX_FEATURES = {64: 1024, 32: 512, 16: 64}[_VECTOR_BYTES]
_CHUNK_BYTES = 2**18  # probes that stay in the cache while every instance passes
MAX_NUMBERED = 256  # probes, whose numbers fit in the last bits of a distance


def panel_width(dtype: Any) -> int:
    """Probes per tile: the fewest that the kernel takes."""
    return _VECTORS * _VECTOR_BYTES // np.dtype(dtype).itemsize


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array that starts on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def pack(doubled: Array, norms: Array) -> Array:
    """(panels, d + 1, width): probes transposed, then their norms. The last panel overlaps the one before."""
    width, d = panel_width(doubled.dtype), doubled.shape[1]
    whole = len(doubled) // width
    panels = _aligned((-(-len(doubled) // width), d + 1, width), doubled.dtype)
    panels[:whole, :d] = doubled[: whole * width].reshape(whole, width, d).transpose(0, 2, 1)
    panels[:whole, d] = norms[: whole * width].reshape(whole, width)
    panels[-1, :d], panels[-1, d] = doubled[-width:].T, norms[-width:]
    return panels


def fill(
    block: Array,
    norms: Array,
    offsets: Array,
    panels: Array,
    table: Array,
    rows: Array,
    keys: Array | None = None,
) -> None:
    """Fill the table's rows for a run of bags; and ``rows``, unless it is empty. Lower the ``keys``."""
    # Rows past the end of the last tile repeat the last instance, and close no bag.
    sources = np.minimum(np.arange(-(-len(block) // _ROWS) * _ROWS), len(block) - 1)
    closes = np.full(len(sources), -1)
    closes[offsets[1:] - offsets[0] - 1] = np.arange(len(offsets) - 1)
    best = _aligned((max(1, _CHUNK_BYTES // panels.strides[0]), panels.shape[2]), block.dtype)
    where, found = (_aligned(best.shape, np.int32), rows) if rows.size else (None, None)
    for first in range(0, len(panels), len(best)):
        best.fill(np.inf)
        if where is not None:
            where.fill(offsets[0])
        _sweep((block, norms, sources, closes, panels, best, where, table, found, keys), first, offsets[0])


def fill_both_ways(block: Array, norms: Array, offsets: Array, panels: Array, table: Array) -> Array:
    """Fill the table, and return each instance's nearest probe, from the same products.

    A key is a distance whose last bits give way to its probe's number. Distances sort as their bits do, so
    one minimum of whole numbers finds both.
    """
    integers = np.dtype(f"i{block.itemsize}")
    keys = np.full(len(block), np.iinfo(integers).max, integers)
    fill(block, norms, offsets, panels, table, np.empty((0, 0), np.int32), keys)
    return keys & (MAX_NUMBERED - 1)


def try_out(dtype: Any, with_rows: bool, both_ways: bool) -> None:
    """Compile the kernel on a tiny problem, and raise if that fails or if its result is wrong."""
    probes, instance = np.arange(panel_width(dtype), dtype=dtype), np.ones((1, 1), dtype)
    table = np.empty((1, len(probes)), dtype)
    rows = np.empty(table.shape if with_rows else (0, 0), np.int32)
    problem = instance, instance[0], np.array([0, 1]), pack(-2 * probes[:, None], probes**2), table
    if not both_ways:
        fill(*problem, rows)
    elif fill_both_ways(*problem)[0] != 1:
        raise ArithmeticError("the fused kernel's nearest probe is wrong")
    if not np.array_equal(table[0], (probes - 1) ** 2):
        raise ArithmeticError("the fused kernel's distances are wrong")


@compiled()
def _sweep(arrays: Any, first: int, first_row: int) -> None:
    """Pass every instance by one chunk of panels."""
    _, _, sources, _, panels, best, _, table, _, _ = arrays
    chunk, width = best.shape
    for top in range(0, len(sources), _ROWS):
        for panel in range(first, min(first + chunk, len(panels))):
            column = min(panel * width, table.shape[1] - width)
            _tile(arrays, (top, panel, (panel - first) * width, column, first_row))  # type: ignore[call-arg]


@intrinsic
def _tile(typing_context: Any, arrays: Any, place: Any) -> Any:
    """For ``_ROWS`` instances and one panel: lower ``best``, and write it out at the end of each bag."""
    return types.void(arrays, place), _emit_tile


def _emit_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    def as_array(kind: Any, value: Any) -> Any:
        return context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else None

    block, norms, sources, closes, panels, best, where, table, rows, keys = map(
        as_array, signature.args[0], cgutils.unpack_tuple(builder, arguments[0])
    )
    top, panel, slot, column, first_row = cgutils.unpack_tuple(builder, arguments[1])
    bits = signature.args[0][0].dtype.bitwidth
    lanes = 8 * _VECTOR_BYTES // bits
    floats = ir.VectorType(context.get_value_type(signature.args[0][0].dtype), lanes)
    integers = ir.VectorType(ir.IntType(32), lanes)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(floats, [floats] * 3), f"llvm.fmuladd.v{lanes}f{bits}"
    )
    d, n_probes = (cgutils.unpack_tuple(builder, array.shape)[1] for array in (block, table))
    vectors = range(_VECTORS)

    def plus(value: Any, constant: int) -> Any:
        return builder.add(value, value.type(constant))

    def item(array: Any, index: Any) -> Any:
        return builder.load(builder.gep(array.data, [index]))

    def spread(value: Any, kind: Any) -> Any:
        one = builder.insert_element(kind(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(one, one, integers(0))

    def address(array: Any, index: Any, vector: int, kind: Any) -> Any:
        return builder.bitcast(builder.gep(array.data, [plus(index, vector * lanes)]), kind.as_pointer())

    def load(array: Any, index: Any, kind: Any) -> list[Any]:
        return [builder.load(address(array, index, vector, kind), align=4) for vector in vectors]

    def store(values: list[Any], array: Any, index: Any) -> None:
        for vector, value in enumerate(values):
            builder.store(value, address(array, index, vector, value.type), align=4)

    def panel_row(feature: Any) -> list[Any]:
        row = builder.add(builder.mul(panel, plus(d, 1)), feature)
        return load(panels, builder.mul(row, row.type(_VECTORS * lanes)), floats)

    instances = [item(sources, plus(top, row)) for row in range(_ROWS)]
    sums = [
        [cgutils.alloca_once_value(builder, spread(item(norms, i), floats)) for _ in vectors]
        for i in instances
    ]
    with cgutils.for_range(builder, d) as loop:
        probes = panel_row(loop.index)
        for instance, cells in zip(instances, sums, strict=True):
            value = spread(item(block, builder.add(builder.mul(instance, d), loop.index)), floats)
            for probe, cell in zip(probes, cells, strict=True):
                builder.store(builder.call(multiply_add, [probe, value, builder.load(cell)]), cell)

    def lower_key(instance: Any, cells: list[Any]) -> None:
        whole = ir.VectorType(ir.IntType(bits), lanes)
        first_number = spread(builder.trunc(column, whole.element), whole)
        least = None
        for vector, (cell, probe_norms) in enumerate(zip(cells, panel_row(d), strict=True)):
            distances = builder.bitcast(builder.fadd(builder.load(cell), probe_norms), whole)
            numbers = builder.add(first_number, whole(list(range(vector * lanes, (vector + 1) * lanes))))
            found = builder.or_(builder.and_(distances, whole(-MAX_NUMBERED)), numbers)
            least = found if least is None else lesser(found, least)
        least_of_lanes = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(whole.element, [whole]),
            f"llvm.vector.reduce.smin.v{lanes}i{bits}",
        )
        key = lesser(builder.call(least_of_lanes, [least]), item(keys, instance))
        builder.store(key, builder.gep(keys.data, [instance]))

    def lesser(first: Any, second: Any) -> Any:
        return builder.select(builder.icmp_signed("<", first, second), first, second)

    for row, (instance, cells) in enumerate(zip(instances, sums, strict=True)):
        if keys is not None:
            lower_key(instance, cells)
        pairs = list(zip(map(builder.load, cells), load(best, slot, floats), strict=True))
        nearer = [builder.fcmp_ordered("<", new, old) for new, old in pairs]
        lowest = [builder.select(test, *pair) for test, pair in zip(nearer, pairs, strict=True)]
        store(lowest, best, slot)
        if where is not None:
            number = spread(builder.trunc(builder.add(first_row, instance), integers.element), integers)
            earlier = load(where, slot, integers)
            winners = [builder.select(test, number, old) for test, old in zip(nearer, earlier, strict=True)]
            store(winners, where, slot)
        bag = item(closes, plus(top, row))
        with builder.if_then(builder.icmp_signed(">=", bag, bag.type(0))):
            cell = builder.add(builder.mul(bag, n_probes), column)
            totals = [builder.fadd(*pair) for pair in zip(lowest, panel_row(d), strict=True)]
            store(
                [builder.select(builder.fcmp_ordered(">", t, floats(0)), t, floats(0)) for t in totals],
                table,
                cell,
            )
            store([floats(np.inf)] * _VECTORS, best, slot)
            if where is not None:
                store(winners, rows, cell)
                store([builder.add(number, integers(1))] * _VECTORS, where, slot)
