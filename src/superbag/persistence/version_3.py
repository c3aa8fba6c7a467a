"""Reading format version 3, in which M3I proved no gap."""

from __future__ import annotations

from typing import Any

from superbag.persistence.version_2 import with_added_state


def upgrade(value: Any) -> Any:
    """The JSON values of a version-3 model, as version 4 would hold them."""
    return with_added_state(value, "m3i", {"gap_": {"type": "float", "text": "nan"}})
