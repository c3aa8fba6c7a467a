"""Opening a user's file, and saying which file a mistake is in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from defusedxml import DefusedXmlException

from superbag.core import limits
from superbag.core.errors import InputError

FilePath: TypeAlias = str | PathLike[str]

_SAVE_AS_UTF8 = "Save it with the UTF-8 encoding (in Excel: CSV UTF-8)."


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Start the message of any mistake with the name of its file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}.") from error


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Report a library's failure on a damaged file, for which each raises errors of many types."""
    try:
        yield
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        if any(isinstance(cause, DefusedXmlException) for cause in (error, error.__cause__)):
            raise InputError("It declares XML entities, which are not allowed.") from error
        raise InputError(f"It is damaged or is not {kind} ({str(error) or type(error).__name__}).") from error


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, with any line ending read as a newline."""
    limits.check_file_size(path, limits.MAX_TEXT_BYTES)
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(limits.MAX_LINE_CHARACTERS + 1):
                if "\0" in line:
                    raise InputError(f"It holds NUL bytes, so it is binary or UTF-16. {_SAVE_AS_UTF8}")
                limits.check_count(len(line), limits.MAX_LINE_CHARACTERS, "or more characters on one line")
                yield line
    except UnicodeDecodeError as error:
        raise InputError(
            f"It is not UTF-8 text (byte 0x{error.object[error.start]:02x}). {_SAVE_AS_UTF8}"
        ) from error


def sibling(path: Path, suffix: str) -> Path:
    """The file of the same name with another extension, in lower or upper case."""
    upper = path.with_suffix(suffix.upper())
    return upper if upper.exists() and not path.with_suffix(suffix).exists() else path.with_suffix(suffix)


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few of some names, for a message."""
    items = [repr(str(name)[:60]) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
