"""The memory that Linux's control groups leave to this process: a container's limit, or a cluster job's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Version(NamedTuple):
    mount: str
    limit_file: str
    held_key: str  # the line of memory.stat that counts what cannot be reclaimed, as cached files can


_V1 = _Version("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss")
_V2 = _Version("sys/fs/cgroup", "memory.max", "anon")


def memory_left(own_bytes: int, root: Path = Path("/")) -> float:
    """The least room under the limit of this process's group or of any group above it; else infinity."""
    room = float("inf")
    for version, folder in _groups(root):
        with suppress(OSError, ValueError):  # no such level here, or the limit "max"
            limit = int((folder / version.limit_file).read_text())
            room = min(room, max(limit - max(_held(version, folder), own_bytes), 0))
    return room


def _groups(root: Path) -> Iterator[tuple[_Version, Path]]:
    # The top of each mount comes anyway: a container sees its own group there, under the host's name for it.
    paths = {_V1: "/", _V2: "/"}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                paths[_V1 if controllers else _V2] = path
    for version, path in paths.items():
        group = PurePosixPath(path.lstrip("/"))
        yield from ((version, root / version.mount / level) for level in (group, *group.parents))


def _held(version: _Version, folder: Path) -> int:
    try:
        lines = (folder / "memory.stat").read_text().splitlines()
    except OSError:
        return 0
    return int(dict(line.split() for line in lines).get(version.held_key, 0))
