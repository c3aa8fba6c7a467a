"""Reading model files of earlier format versions. Each step gives the JSON values of the next version."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from superbag.persistence.schema import BY_TAG

# From an attribute's name in version 1 to its name in version 2. Public attributes kept their names.
_RENAMED = {
    "_always_labelled": "always_labelled",
    "_concepts": "concepts",
    "_deciders": "inner_distances",
    "_distance": "class_distance",
    "_forest": "forest",
    "_forest_weight": "forest_weight",
    "_frame": "frame",
    "_frequencies": "frequencies",
    "_intercepts": "intercepts",
    "_label_dtype": "label_matrix_dtype",
    "_lengths": "kernel_lengths",
    "_machines": "machines",
    "_models": "similarity_models",
    "_origins": "instance_origins",
    "_pools": "class_pools",
    "_prototypes": "prototypes",
    "_rounds": "rounds",
    "_rule": "decision_rule",
    "_seen": "trained_classes",
    "_spread": "prototype_spread",
    "_train": "training_bags",
    "_vectors": "training_vectors",
    "_vote": "citation_vote",
    "_width": "kernel_width",
}
_RENAMED_IN = {"mimlsvm": {"_distance": "hausdorff_kind"}}
# State that a version-1 file may lack. None gives the behaviour that it had.
_OPTIONAL = {
    "model": ("recipe_", "label_names_", "training_bag_ids_", "cut_"),
    "citation-vote": ("weights",),
}
_ADDED_IN_7 = ("label_names", "positive_class")
_KEPT_OF_RECORD = ("signatures", "weights", "novelty")  # an explanation takes the rest from training files


def upgrade(model: Any, version: int) -> Any:
    """The JSON values of a model in an earlier format version, as the current one would hold them."""
    for known, step in _STEPS.items():
        if version <= known:
            model = step(model)
    return model


def _from_version_1(value: Any) -> Any:
    """It stored each estimator's attributes under their Python names."""
    if isinstance(value, list):
        return [_from_version_1(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "fields" not in value:
        return {key: _from_version_1(item) for key, item in value.items()}
    tag = value["type"]
    if tag not in BY_TAG:
        return {"type": tag}  # decoding names it
    fields, fitted = (
        {name: _from_version_1(item) for name, item in value[part].items()} for part in ("fields", "fitted")
    )
    attributes = dict.fromkeys(_OPTIONAL.get(tag, ()))
    if not BY_TAG[tag].is_estimator:
        return {"type": tag, "state": attributes | fields | fitted}
    if "score_shifts" in BY_TAG[tag].state:
        attributes["score_shifts"] = None
    renamed = _RENAMED | _RENAMED_IN.get(tag, {})
    attributes |= {renamed.get(name, name): item for name, item in fitted.items()}
    state = {name: attributes.pop(name) for name in BY_TAG[tag].state if name in attributes}
    return {"type": tag, "parameters": fields, "state": state, "extras": attributes}


def _from_version_2(model: Any) -> Any:
    """``auto`` had no witness models, and kept every bag whole."""
    return _with_state(model, "auto", {"witness_models": None, "instances_per_bag": None})


def _from_version_3(model: Any) -> Any:
    """M3I proved no gap."""
    return _with_state(model, "m3i", {"gap_": {"type": "float", "text": "nan"}})


def _from_version_4(model: Any) -> Any:
    """A model kept no record of its training bags."""
    return _with_state(model, "model", {"training_record": None})


def _from_version_5(model: Any) -> Any:
    """The record of training bags held no molecules."""
    return _with_state(model, "training-record", {"molecules": None})


def _from_version_6(model: Any) -> Any:
    """It held the training bags' names, labels and places in plain text."""

    def change(tag: str, state: dict[str, Any]) -> None:
        known = BY_TAG[tag].state
        state |= {name: None for name in _ADDED_IN_7 if name in known}
        if "training_names" in known:
            record = state["training_record"] and state["training_record"]["state"]
            names = {"ids": state["training_bag_ids_"], "groups": record and record["groups"]}
            unhashed = {"salt": None, "ids_count_up": None}
            state["training_names"] = {"type": "training-names", "state": names | unhashed}
            if record:
                kept = {name: record[name] for name in _KEPT_OF_RECORD}
                state["training_record"]["state"] = kept | {"score_levels": None}

    return _changed(model, change)


def _from_version_7(model: Any) -> Any:
    """A one-sided method always looked for the second of two classes."""

    def change(tag: str, state: dict[str, Any]) -> None:
        if "is_reversed" in BY_TAG[tag].state:
            state["is_reversed"] = False

    return _changed(model, change)


def _from_version_8(model: Any) -> Any:
    """``auto`` had no codebook. If it thinned bags, its witness models alone scored their instances."""

    def change(tag: str, state: dict[str, Any]) -> None:
        if tag != "auto":
            return
        ensemble = state["witness_models"]
        state |= {"codebook": None, "instance_sum": None, "keeps_salient": True}
        if ensemble is None or state["instances_per_bag"] is None:
            return
        if any(term["state"]["weight"] for term in ensemble["state"]["seats"]["items"]):
            alone = {"parts": [ensemble], "factors": [1.0], "intercepts": 0.0}
            state["instance_sum"] = {"type": "instance-sum", "state": alone}

    return _changed(model, change)


def _from_version_9(model: Any) -> Any:
    """No estimator took covariates."""

    def change(tag: str, state: dict[str, Any]) -> None:
        if "adjustments" in BY_TAG[tag].state:
            state["adjustments"] = []

    return _changed(model, change)


def _with_state(model: Any, tag: str, added: dict[str, Any]) -> Any:
    return _changed(model, lambda found, state: state.update(added if found == tag else {}))


def _changed(value: Any, change: Callable[[str, dict[str, Any]], None]) -> Any:
    """A copy, in which ``change`` has edited the state of each object of a known class, innermost first."""
    if isinstance(value, list):
        return [_changed(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    copied = {key: _changed(item, change) for key, item in value.items()}
    if "state" in copied and copied.get("type") in BY_TAG:
        change(copied["type"], copied["state"])
    return copied


_STEPS = {
    1: _from_version_1,
    2: _from_version_2,
    3: _from_version_3,
    4: _from_version_4,
    5: _from_version_5,
    6: _from_version_6,
    7: _from_version_7,
    8: _from_version_8,
    9: _from_version_9,
}
