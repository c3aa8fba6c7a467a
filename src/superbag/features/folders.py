"""Finding a user's files in a folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path


def visible_files(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """Files at any depth, in name order, without what systems and archivers leave behind."""
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link back up
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(filter(_is_visible, children))
        for name in sorted(filter(_is_visible, names)):
            if os.path.splitext(name)[1].lower() in suffixes:
                yield Path(parent, name)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name not in ("__MACOSX", "@eaDir")
