"""Reading format version 4, in which a model kept no record of its training bags."""

from __future__ import annotations

from typing import Any

from superbag.persistence.version_2 import with_added_state


def upgrade(value: Any) -> Any:
    """The JSON values of a version-4 model, as version 5 would hold them."""
    return with_added_state(value, "model", {"training_record": None})
