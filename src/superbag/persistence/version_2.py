"""Reading format version 2, in which ``auto`` had no witness models and kept every bag whole."""

from __future__ import annotations

from typing import Any

_LACKING = {"witness_models": None, "instances_per_bag": None}


def upgrade(value: Any) -> Any:
    """The JSON values of a version-2 model, as version 3 would hold them."""
    if isinstance(value, list):
        return [upgrade(item) for item in value]
    if not isinstance(value, dict):
        return value
    upgraded = {key: upgrade(item) for key, item in value.items()}
    if value.get("type") == "auto":
        upgraded["state"] |= _LACKING
    return upgraded
