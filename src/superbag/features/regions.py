"""Cutting a picture into the regions that become its instances."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from PIL import Image
from scipy import ndimage

from superbag.core.bags import Array

Box: TypeAlias = tuple[int, int, int, int]  # left, top, right, bottom; the last two exclusive

_TILES_PER_SIDE = 3
_SEGMENTS = 12
_LONGEST_CROP = 512  # texture and correlogram look at a few pixels, which in a large photo are only noise
_LONGEST_SEGMENTED = 256


@dataclass(frozen=True)
class Region:
    box: Box  # in the full-size picture
    share: float  # of the picture's area
    picture: Image.Image  # the box's pixels, perhaps reduced
    mask: Array | None = None  # which of them belong to the region; all by default


def crop(picture: Image.Image, box: Box) -> Region:
    left, top, right, bottom = box
    share = (right - left) * (bottom - top) / (picture.width * picture.height)
    return Region(box, share, _reduced(picture.crop(box), _LONGEST_CROP))


def tiles(picture: Image.Image) -> Iterator[Region]:
    """A 3 x 3 grid, row by row."""
    across, down = (
        sorted({side * step // _TILES_PER_SIDE for step in range(_TILES_PER_SIDE + 1)})
        for side in picture.size
    )
    for (top, bottom), (left, right) in itertools.product(
        itertools.pairwise(down), itertools.pairwise(across)
    ):
        yield crop(picture, (left, top, right, bottom))


def segment_numbers(picture: Image.Image) -> tuple[Image.Image, Array]:
    """The picture reduced, and the segment of each of its pixels, from 1."""
    from skimage.segmentation import slic  # slow to import

    small = _reduced(picture, _LONGEST_SEGMENTED)
    return small, slic(np.asarray(small), n_segments=_SEGMENTS, sigma=1, min_size_factor=0.25, start_label=1)


def segments(picture: Image.Image) -> Iterator[Region]:
    """About a dozen connected areas of similar colour, by SLIC."""
    small, numbers = segment_numbers(picture)
    scale = np.tile(np.divide(picture.size, small.size), 2)
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), start=1):
        box = (columns.start, rows.start, columns.stop, rows.stop)
        mask = numbers[rows, columns] == number
        full_size_box = tuple(np.rint(scale * box).astype(int).tolist())
        yield Region(full_size_box, mask.sum() / numbers.size, small.crop(box), mask)


def _reduced(picture: Image.Image, longest: int) -> Image.Image:
    factor = longest / max(picture.size)
    if factor >= 1:
        return picture
    size = max(1, round(picture.width * factor)), max(1, round(picture.height * factor))
    return picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
