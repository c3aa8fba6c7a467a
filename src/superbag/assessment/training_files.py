"""A model's training data, read again so that an explanation can name and show its instances."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import blaming
from superbag.estimators.model import BagModel
from superbag.readers.reading import read_bags


class TrainingFiles(NamedTuple):
    """``bag_of`` leads from a training bag's position in the model to its position in ``data``."""

    data: BagData
    bag_of: dict[int, int]

    @classmethod
    def of(cls, model: BagModel, source: Path, embedding: str | None = None) -> TrainingFiles:
        """Only a bag that is still what the model learned from is shown, whatever its name is now."""
        read = partial(
            read_bags, source, recipe=model.recipe_, embedding=embedding, task=model._task, skip_bad=True
        )
        with warnings.catch_warnings(action="ignore"):  # training has given them
            try:
                data = read()
            except InputError:  # its labels were in a file of their own
                data = read(labelled=False)
        if model._record is None:  # an older model knows its bags by their ids alone
            position = {bag_id: bag for bag, bag_id in enumerate(data.bag_ids)}
            known = enumerate([] if model.training_bag_ids_ is None else model.training_bag_ids_)
            bag_of = {origin: position[bag_id] for origin, bag_id in known if bag_id in position}
        else:
            with blaming(source):
                bag_of = model._record.found_among(model._batches(data.bags))
        if not bag_of:
            raise InputError(f"{source} holds none of the bags that the model was trained on.")
        return cls(data, bag_of)

    def classes_of(self, bag: int) -> list[str] | None:
        """None if the files give no labels."""
        if self.data.y is None:
            return None
        if self.data.y.ndim == 1:
            return [str(self.data.y[bag])]
        names = self.data.label_names or range(self.data.y.shape[1])
        return [str(name) for name, has in zip(names, self.data.y[bag], strict=True) if has]
