"""Reading format version 5, which had no regressors, and whose record of training bags held no molecules."""

from __future__ import annotations

from typing import Any

from superbag.persistence.version_2 import with_added_state


def upgrade(value: Any) -> Any:
    """The JSON values of a version-5 model, as version 6 would hold them."""
    return with_added_state(value, "training-record", {"molecules": None})
