"""Colours that a reader can tell apart, for any number of runs."""

from __future__ import annotations

from functools import cache
from itertools import product

import numpy as np
from skimage.color import rgb2lab

_FIRST = (0x1F, 0x66, 0xAD)
_CHANNEL_LEVELS = range(0x10, 0xF1, 0x1C)
_DARKEST, _LIGHTEST = 25, 80  # in CIELAB; any other would fade into a dark or a light page
_MOST = 100  # they repeat after that


def colour(number: int) -> str:
    return _palette()[number % _MOST]


@cache
def _palette() -> list[str]:
    """Each is as far as can be from all before it, in CIELAB, where distance follows the eye."""
    candidates = np.array([_FIRST, *product(_CHANNEL_LEVELS, repeat=3)], np.uint8)
    seen_as = rgb2lab(candidates)
    is_visible = (seen_as[:, 0] > _DARKEST) & (seen_as[:, 0] < _LIGHTEST)
    room, palette = np.where(is_visible, np.inf, 0), []
    for _ in range(_MOST):
        farthest = room.argmax()
        palette.append(f"#{candidates[farthest].tobytes().hex()}")
        room = np.minimum(room, np.linalg.norm(seen_as - seen_as[farthest], axis=1))
    return palette
