"""A model's training pictures or documents, read again so that an explanation can show them."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import NamedTuple

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.estimators.model import BagModel
from superbag.readers.reading import read_bags


class TrainingFiles(NamedTuple):
    """``bag_of`` leads from a training bag's position in the model to its position in ``data``."""

    data: BagData
    bag_of: dict[int, int]

    @classmethod
    def of(cls, model: BagModel, source: Path | None) -> TrainingFiles | None:
        """Only a bag that is still what the model learned from is shown, whatever its name is now."""
        if "kind" not in (model.recipe_ or {}) or not hasattr(model, "influential_instances"):
            return None
        record = model._record
        place = source or (record and record.source)
        try:
            if not place:
                raise InputError("The model does not say where they were.")
            with warnings.catch_warnings(action="ignore"):  # training has given them
                data = read_bags(place, labelled=False, recipe=model.recipe_, skip_bad=True)
        except InputError as error:
            warnings.warn(
                f"The training files are not at hand, so their instances are only named. {error} "
                "Give their place with training=.",
                stacklevel=2,
            )
            return None
        if record is None:  # an older model knows its bags by their ids alone
            position = {bag_id: bag for bag, bag_id in enumerate(data.bag_ids)}
            known = enumerate([] if model.training_bag_ids_ is None else model.training_bag_ids_)
            return cls(data, {origin: position[bag_id] for origin, bag_id in known if bag_id in position})
        return cls(data, record.found_among(model._batches(data.bags)))
