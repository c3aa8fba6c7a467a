"""Bags that were padded to one length, to fit into one array."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.core.files import listed

_LENGTHS = ("lengths", "sizes", "bag_sizes", "bag_lengths", "n_instances")
_PADDING_MASK = re.compile(r"((attention|attn|bag|valid|\w*pad(ding)?)_)?masks?", re.IGNORECASE)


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
