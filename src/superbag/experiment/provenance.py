"""Which superbag made a result, and how its paths and settings are shown to others."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import superbag
from superbag.core.files import FilePath

UNKNOWN_COMMIT = "unknown: superbag was not run from a git checkout"
_SECRET_NAME = re.compile(
    r"(^|[_-])(password|passwd|secret|token|credentials?|(api|access|secret)_?key)$", re.I
)
_LOGIN_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_IN_ADDRESS = re.compile(r"(?<=[?&])[\w-]*(password|secret|token|key|signature|sig)=[^&\s]*&?", re.I)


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


def without_secrets(value: Any) -> Any:
    """Settings without those that are named like a password, and their addresses without logins.

    >>> without_secrets({"api_key": "k", "server": ["https://me:word@host/?token=t&page=2"]})
    {'server': ['https://host/?page=2']}
    """
    if isinstance(value, Mapping):
        return {key: without_secrets(item) for key, item in value.items() if not _is_secret(key, item)}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return _SECRET_IN_ADDRESS.sub("", _LOGIN_IN_ADDRESS.sub("", value))
    return value


def _is_secret(name: Any, value: Any) -> bool:
    """A number is none: "secret" may well be a class that has a weight."""
    return isinstance(value, str | Mapping) and _SECRET_NAME.search(str(name)) is not None


def shown_path(path: FilePath) -> str:
    """Relative to the working folder if it lies there, so that it survives the folder's renaming."""
    full = Path(path).expanduser().absolute()
    return (full.relative_to(Path.cwd()) if full.is_relative_to(Path.cwd()) else full).as_posix()
