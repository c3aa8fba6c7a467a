"""The colour autocorrelogram of Huang et al. (1997)."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array
from superbag.core.compiling import compiled

N_COLOURS = 64
DISTANCES = (1, 3, 5, 7)
_MARGIN = max(DISTANCES)
_OUTSIDE = N_COLOURS


def correlogram(pixels: Array, mask: Array) -> Array:
    """For each distance and colour, the chance that a pixel so far from one of that colour has it too.

    Distance is the chessboard's, and only pairs inside the mask count. Absent colours give 0.
    """
    same, pairs = _count_pairs(_quantise(pixels, mask))
    return (same / np.maximum(pairs, 1))[:, :N_COLOURS].ravel()


@compiled()
def _quantise(pixels: Array, mask: Array) -> Array:
    """Four levels a channel, inside a margin that spares the ring its bounds checks."""
    height, width = mask.shape
    colours = np.full((height + 2 * _MARGIN, width + 2 * _MARGIN), _OUTSIDE, np.uint8)
    for y in range(height):
        for x in range(width):
            if mask[y, x]:
                red, green, blue = pixels[y, x, 0] >> 6, pixels[y, x, 1] >> 6, pixels[y, x, 2] >> 6
                colours[y + _MARGIN, x + _MARGIN] = 16 * red + 4 * green + blue
    return colours


@compiled()
def _count_pairs(colours: Array) -> tuple[Array, Array]:
    stride = colours.shape[1]
    flat = colours.ravel()
    first = _MARGIN * stride + _MARGIN
    centres = flat[first : len(flat) - first]
    same = np.zeros((len(DISTANCES), N_COLOURS + 1), np.int64)
    pairs = np.zeros_like(same)
    for ring, distance in enumerate(DISTANCES):
        # A ring has at most 56 pixels, so byte counters suffice and the inner loop vectorises.
        equal, inside = np.zeros_like(centres), np.zeros_like(centres)
        for down in range(-distance, distance + 1):
            for right in range(-distance, distance + 1, 1 if abs(down) == distance else 2 * distance):
                neighbours = flat[first + down * stride + right :]
                for index in range(len(centres)):
                    equal[index] += neighbours[index] == centres[index]
                    inside[index] += neighbours[index] != _OUTSIDE
        for index in range(len(centres)):
            same[ring, centres[index]] += equal[index]
            pairs[ring, centres[index]] += inside[index]
    return same, pairs
