"""Which superbag made a result."""

from __future__ import annotations

import subprocess
from functools import cache
from pathlib import Path

import superbag
from superbag.core.files import FilePath

UNKNOWN_COMMIT = "unknown: superbag was not run from a git checkout"


@cache
def commit() -> str | None:
    """The checkout's commit, with "-dirty" after it if tracked files have changed."""
    checkout = Path(superbag.__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:  # git is not installed
        return None


def shown_path(path: FilePath) -> str:
    """Relative to the working folder if it lies there, so that it survives the folder's renaming."""
    full = Path(path).expanduser().absolute()
    return (full.relative_to(Path.cwd()) if full.is_relative_to(Path.cwd()) else full).as_posix()
