"""Reading format version 1, which stored each estimator's attributes under their Python names."""

from __future__ import annotations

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


def upgrade(value: Any) -> Any:
    """The JSON values of a version-1 model, as version 2 would hold them."""
    if isinstance(value, list):
        return [upgrade(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "fields" not in value:
        return {key: upgrade(item) for key, item in value.items()}
    tag = value["type"]
    if tag not in BY_TAG:
        return {"type": tag}  # decoding names it
    fields, fitted = (
        {name: upgrade(item) for name, item in value[part].items()} for part in ("fields", "fitted")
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
