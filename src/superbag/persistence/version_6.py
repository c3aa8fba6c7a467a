"""Reading format version 6, which held the training bags' names, labels and places in plain text."""

from __future__ import annotations

from typing import Any

from superbag.persistence.schema import BY_TAG

_ADDED_TO_ESTIMATORS = ("label_names", "positive_class")
_KEPT_OF_RECORD = ("signatures", "weights", "novelty")  # an explanation takes the rest from training files


def upgrade(value: Any) -> Any:
    """The JSON values of a version-6 model, as version 7 would hold them."""
    if isinstance(value, list):
        return [upgrade(item) for item in value]
    if not isinstance(value, dict):
        return value
    upgraded = {key: upgrade(item) for key, item in value.items()}
    if "state" not in value or (stored := BY_TAG.get(value.get("type", ""))) is None:
        return upgraded
    state = upgraded["state"]
    state |= {name: None for name in _ADDED_TO_ESTIMATORS if name in stored.state}
    if "training_names" in stored.state:
        record = state["training_record"] and state["training_record"]["state"]
        names = {"ids": state["training_bag_ids_"], "groups": record and record["groups"]}
        unhashed = {"salt": None, "ids_count_up": None}
        state["training_names"] = {"type": "training-names", "state": names | unhashed}
        if record:
            kept = {name: record[name] for name in _KEPT_OF_RECORD}
            state["training_record"]["state"] = kept | {"score_levels": None}
    return upgraded
