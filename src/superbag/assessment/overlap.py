"""Test bags that a model has seen, and which would flatter it."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.files import listed
from superbag.estimators.model import BagModel

_NUMBERED = re.compile(r"(.*?)(\d+)(\.\w+)?")
_GAP = 3  # a numbering has gaps where bags were left out, or went to the other side of a split


def overlaps(model: BagModel, data: BagData, *, has_ids: bool) -> Iterator[str]:
    """A sentence for each kind: the same instances, the same group, the same id."""
    record, total = model._record, len(data.bags)
    is_twin = np.zeros(total, bool) if record is None else record.twins(model._batches(data.bags)) >= 0
    if is_twin.any():
        yield (
            f"{is_twin.sum():,} of {total:,} bags were also in training, which flatters the figures: "
            f"{listed(data.bag_ids[is_twin], 5)}."
        )
    if record is not None and record.groups is not None and data.groups is not None:
        groups = np.asarray(data.groups).astype(str)
        if (is_kin := np.isin(groups, record.groups) & ~is_twin).any():
            yield (
                f"{is_kin.sum():,} of {total:,} bags are of groups that were also in training, which "
                f"flatters the figures unless only the names are alike: "
                f"{listed(np.unique(groups[is_kin]), 5)}."
            )
    known = model.training_bag_ids_
    if known is None or not has_ids or (record is not None and _count_up(known) and _count_up(data.bag_ids)):
        return
    if (is_namesake := np.isin(data.bag_ids, known) & ~is_twin).any():
        yield (
            f"{is_namesake.sum():,} of {total:,} bags have ids that were also in training. If they are the "
            f"same slides or molecules, that flatters the figures: {listed(data.bag_ids[is_namesake], 5)}."
        )


def _count_up(bag_ids: Array) -> bool:
    """Two files that both number their bags from 0 or 1 share ids, and nothing else."""
    numbers = [int(match[2]) for bag_id in bag_ids if (match := _NUMBERED.fullmatch(str(bag_id)))]
    return len(numbers) == len(bag_ids) and min(numbers) <= _GAP and max(numbers) <= _GAP * len(numbers)
