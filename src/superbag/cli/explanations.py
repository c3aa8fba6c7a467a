"""What ``superbag explain`` shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.estimators.model import BagModel


def only(bag_ids: Sequence[str], data: BagData) -> BagData:
    position = {bag_id: index for index, bag_id in enumerate(data.bag_ids)}
    if absent := [bag_id for bag_id in bag_ids if bag_id not in position]:
        raise InputError(f"There is no bag {listed(absent)}. The bags are {listed(position)}.")
    kept = np.array([position[bag_id] for bag_id in dict.fromkeys(bag_ids)])
    names = None if data.instance_names is None else data.instance_names[data.bags.rows(kept)]
    return BagData(data.bags[kept], None, data.bag_ids[kept], instance_names=names)


class Explanation:
    def __init__(self, model: BagModel, data: BagData, top: int) -> None:
        self.model, self.data, self.top = model, data, top
        self.scores = model.instance_scores(data.bags)
        predicted = model.predict(data.bags)
        self.chosen = predicted.astype(bool) if predicted.ndim == 2 else predicted[:, None] == model.classes_
        self.names_training_instances = hasattr(model, "influential_instances")
        if self.names_training_instances:
            self.influences = dict(list(model.influential_instances(data.bags, top).groupby("bag")))

    def instance_table(self) -> pd.DataFrame:
        bags = self.data.bags
        table = pd.DataFrame(
            {
                "bag_id": self.data.bag_ids[bags.owners],
                "instance": np.arange(len(bags.instances)) - bags.offsets[bags.owners] + 1,
            }
        )
        if self.data.instance_names is not None:
            table["instance_name"] = self.data.instance_names
        return pd.concat([table, self.model.score_table(np.concatenate(self.scores))], axis=1)

    def lines(self) -> Iterator[str]:
        names = self.model.class_names_
        for bag, bag_id in enumerate(self.data.bag_ids):
            if not self.chosen[bag].any():
                yield f"Bag {bag_id}: no label"
            for k in np.flatnonzero(self.chosen[bag]):
                yield f"Bag {bag_id}: {names[k]}"
                yield "  Its instances, by score"
                yield from self._own_instances(bag, k)
                if self.names_training_instances:
                    yield "  Training instances, by influence"
                    yield from self._training_instances(bag, k)

    def _own_instances(self, bag: int, k: np.integer) -> Iterator[str]:
        scores = self.scores[bag]
        scores = scores[:, k] if scores.ndim == 2 else scores * (2 * k - 1)
        for instance in np.argsort(-scores, kind="stable")[: self.top]:
            line = f"  {scores[instance]:+10.3g}  instance {instance + 1}"
            if self.data.instance_names is not None:
                name = str(self.data.instance_names[self.data.bags.offsets[bag] + instance])
                line += f" ({name if len(name) <= 70 else name[:67] + '...'})"
            yield line

    def _training_instances(self, bag: int, k: np.integer) -> Iterator[str]:
        rows = self.influences[bag].to_dict("records") if bag in self.influences else []
        for row in rows:
            if row["label"] == self.model.classes_[k]:
                origin = row.get("training_bag_id", f"number {row['training_bag'] + 1}")
                yield f"  {row['influence']:+10.3g}  instance {row['training_instance'] + 1} of bag {origin}"
