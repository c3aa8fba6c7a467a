"""The ISD paper's region features: size, colour correlogram, colour moments, wavelet texture, shape."""

from __future__ import annotations

import numpy as np
import pywt

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.features.regions import Region

# The correlogram.
_N_COLOURS = 64
_DISTANCES = (1, 3, 5, 7)  # pixels
_MARGIN = max(_DISTANCES)
_OUTSIDE = _N_COLOURS  # the colour of the pixels beyond the region

_GROUPS = (
    ["size"],
    [f"correlogram_d{distance}_c{colour}" for distance in _DISTANCES for colour in range(_N_COLOURS)],
    [f"{moment}_{channel}" for moment in ("mean", "std", "skew") for channel in "LUV"],
    [f"texture_{band}" for band in ("horizontal", "vertical", "diagonal")],
    [f"inertia_{order}" for order in (1, 2, 3)],
)
FEATURE_NAMES = tuple(name for group in _GROUPS for name in group)
BLOCKS = tuple(len(group) for group in _GROUPS)

# From sRGB to CIE L*u*v*.
_LEVELS = np.arange(256) / 255
_LINEAR_LIGHT = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)
_WHITE_U, _WHITE_V = np.array([4 * 0.95047, 9]) / (0.95047 + 15 + 3 * 1.08883)  # D65

# The wavelet transform is linear, so one matrix takes a block's 16 pixels to its 3 x 4 details.
_DETAILS = np.hstack(
    [band.reshape(16, 4) for band in pywt.dwt2(np.eye(16).reshape(16, 4, 4), "db2", "periodization")[1]]
)

# Shape: the orders of inertia, and what a disc has of each.
_ORDERS = np.arange(1, 4)
_DISC_INERTIA = 2 / ((_ORDERS + 2) * np.pi ** (_ORDERS / 2))


def describe(region: Region) -> Array:
    """The 272 float32 features of a region, in the order of ``FEATURE_NAMES``."""
    pixels = np.array(region.picture)
    mask = np.ones(pixels.shape[:2], bool) if region.mask is None else np.ascontiguousarray(region.mask)
    luv = to_luv(pixels)
    groups = [correlogram(pixels, mask), colour_moments(luv, mask), texture(luv[0], mask), inertia(mask)]
    return np.concatenate([[region.share], *groups], dtype=np.float32)


def correlogram(pixels: Array, mask: Array) -> Array:
    """For each distance and colour, the chance that a pixel so far from one of that colour has it too.

    Distance is the chessboard's, and only pairs inside the mask count. Absent colours give 0.
    """
    same, pairs = _count_pairs(_quantise(pixels, mask))
    return (same / np.maximum(pairs, 1))[:, :_N_COLOURS].ravel()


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
    same = np.zeros((len(_DISTANCES), _N_COLOURS + 1), np.int64)
    pairs = np.zeros_like(same)
    for ring, distance in enumerate(_DISTANCES):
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


@compiled(fastmath=True)
def to_luv(pixels: Array) -> Array:
    """CIE L*u*v* planes, shape (3, height, width), of 8-bit sRGB pixels."""
    height, width, _ = pixels.shape
    luv = np.zeros((3, height, width))
    for row in range(height):
        for column in range(width):
            red = _LINEAR_LIGHT[pixels[row, column, 0]]
            green = _LINEAR_LIGHT[pixels[row, column, 1]]
            blue = _LINEAR_LIGHT[pixels[row, column, 2]]
            x = 0.412453 * red + 0.357580 * green + 0.180423 * blue
            y = 0.212671 * red + 0.715160 * green + 0.072169 * blue
            z = 0.019334 * red + 0.119193 * green + 0.950227 * blue
            if y > 0:
                lightness = 116 * np.cbrt(y) - 16 if y > 0.008856 else 903.3 * y
                total = x + 15 * y + 3 * z
                luv[0, row, column] = lightness
                luv[1, row, column] = 13 * lightness * (4 * x / total - _WHITE_U)
                luv[2, row, column] = 13 * lightness * (9 * y / total - _WHITE_V)
    return luv


@compiled(fastmath=True)
def colour_moments(luv: Array, mask: Array) -> Array:
    """The channels' means, standard deviations and signed cube roots of the third central moment."""
    inside = mask.ravel()
    area = inside.sum()
    moments = np.empty((3, 3))
    for channel in range(3):
        values = luv[channel].ravel()
        mean = second = third = 0.0
        for index in range(len(values)):
            mean += values[index] * inside[index]
        mean /= area
        for index in range(len(values)):
            deviation = (values[index] - mean) * inside[index]
            second += deviation**2
            third += deviation**3
        moments[:, channel] = mean, np.sqrt(second / area), np.cbrt(third / area)
    return moments.ravel()


def texture(lightness: Array, mask: Array) -> Array:
    """Root mean square of each Daubechies-4 detail band in 4 x 4 blocks, averaged over the region."""
    details = (_blocks(lightness) @ _DETAILS).reshape(-1, 3, 4)
    energies = np.sqrt(np.einsum("ijk,ijk->ij", details, details) / 4)
    coverage = _blocks(mask).sum(axis=1)
    return coverage @ energies / coverage.sum()


def _blocks(plane: Array) -> Array:
    """A row per 4 x 4 block. Repeating the last row and column completes the blocks at the edges."""
    plane = np.pad(plane, [(0, -side % 4) for side in plane.shape], mode="edge")
    return plane.reshape(len(plane) // 4, 4, -1, 4).swapaxes(1, 2).reshape(-1, 16)


def inertia(mask: Array) -> Array:
    """Normalised inertia of orders 1 to 3, relative to a disc's."""
    per_row, per_column = mask.sum(axis=1), mask.sum(axis=0)
    area = per_row.sum()
    centre = per_row @ np.arange(len(per_row)) / area, per_column @ np.arange(len(per_column)) / area
    return _radius_powers(mask, *centre) / area ** (1 + _ORDERS / 2) / _DISC_INERTIA


@compiled(fastmath=True)
def _radius_powers(mask: Array, centre_row: float, centre_column: float) -> Array:
    first = second = third = 0.0
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            radius = np.sqrt((row - centre_row) ** 2 + (column - centre_column) ** 2) * mask[row, column]
            first += radius
            second += radius**2
            third += radius**3
    return np.array([first, second, third])
