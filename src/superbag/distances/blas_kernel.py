"""The instance-to-bag table by BLAS: one tile of the product at a time, then a compiled minimum."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array
from superbag.core.compiling import compiled

_TILE = 1024  # large enough to repay BLAS's packing


@compiled()
def fill(
    block: Array,
    norms: Array,
    offsets: Array,
    doubled: Array,
    probe_norms: Array,
    table: Array,
    rows: Array,
) -> None:
    """Fill the table's rows for a run of bags, one BLAS tile at a time. A bag may straddle tiles."""
    height = width = _TILE
    buffer = np.empty(min(height, len(block)) * min(width, len(doubled)), block.dtype)
    running = np.empty(width, block.dtype)
    for left in range(0, len(doubled), width):
        right = min(left + width, len(doubled))
        best = running[: right - left]
        best[:] = np.inf
        bag = 0
        for top in range(0, len(block), height):
            bottom = min(top + height, len(block))
            product = buffer[: (bottom - top) * (right - left)].reshape((bottom - top, right - left))
            np.dot(block[top:bottom], doubled[left:right].T, product)
            for row in range(top, bottom):
                if rows.size:
                    _lower_and_record(
                        best, product[row - top], norms[row], rows[bag, left:right], offsets[0] + row
                    )
                else:
                    _lower(best, product[row - top], norms[row])
                if offsets[0] + row + 1 == offsets[bag + 1]:
                    _flush(best, probe_norms[left:right], table[bag, left:right])
                    bag += 1


@compiled(inline="always")
def _lower(best: Array, products: Array, norm: float) -> None:
    for j in range(len(best)):
        value = products[j] + norm
        best[j] = value if value < best[j] else best[j]


@compiled()
def _lower_and_record(best: Array, products: Array, norm: float, where: Array, row: int) -> None:
    for j in range(len(best)):
        value = products[j] + norm
        is_nearer = value < best[j] or best[j] == np.inf  # so that overflow still records a valid row
        where[j] = row if is_nearer else where[j]
        best[j] = value if is_nearer else best[j]


@compiled(inline="always")
def _flush(best: Array, probe_norms: Array, out: Array) -> None:
    zero = best.dtype.type(0)
    for j in range(len(best)):
        value = best[j] + probe_norms[j]
        out[j] = value if value > zero else zero
        best[j] = np.inf
