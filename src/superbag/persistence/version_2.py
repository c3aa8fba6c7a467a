"""Reading format version 2, in which ``auto`` had no witness models and kept every bag whole."""

from __future__ import annotations

from typing import Any

_LACKING = {"witness_models": None, "instances_per_bag": None}


def upgrade(value: Any) -> Any:
    """The JSON values of a version-2 model, as version 3 would hold them."""
    return with_added_state(value, "auto", _LACKING)


def with_added_state(value: Any, tag: str, state: dict[str, Any]) -> Any:
    """The JSON values, in which each object of the class ``tag`` also has ``state``."""
    if isinstance(value, list):
        return [with_added_state(item, tag, state) for item in value]
    if not isinstance(value, dict):
        return value
    upgraded = {key: with_added_state(item, tag, state) for key, item in value.items()}
    if value.get("type") == tag:
        upgraded["state"] |= state
    return upgraded
