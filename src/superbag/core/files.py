"""Opening a user's file, and saying which file a mistake is in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from io import TextIOWrapper
from os import PathLike
from pathlib import Path
from typing import TypeAlias
from zipfile import ZipFile

from defusedxml import DefusedXmlException

from superbag.core import limits
from superbag.core.errors import InputError

FilePath: TypeAlias = str | PathLike[str]

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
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


def unpacked_name(path: Path) -> Path:
    """The path without a suffix of compression: ``cells.csv`` for ``cells.csv.gz``."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, which may be compressed. Any line ending is read as a newline."""
    from fsspec.compression import compr  # slow to import

    limits.check_file_size(path, limits.MAX_TEXT_BYTES)
    compression, length = _COMPRESSIONS.get(path.suffix.lower()), 0
    with path.open("rb") as packed, decoding(f"a {path.suffix} file") if compression else nullcontext():
        if compression == "zip":
            _check_holds_one_file(path)
        try:
            with TextIOWrapper(compr[compression](packed, mode="r"), encoding="utf-8-sig") as file:
                while line := file.readline(limits.MAX_LINE_CHARACTERS + 1):
                    if "\0" in line:
                        raise InputError(f"It holds NUL bytes, so it is binary or UTF-16. {_SAVE_AS_UTF8}")
                    if len(line) > limits.MAX_LINE_CHARACTERS:
                        limits.check_count(
                            len(line), limits.MAX_LINE_CHARACTERS, "or more characters on one line"
                        )
                    if compression and (length := length + len(line)) > limits.ALWAYS_UNPACKED_BYTES:
                        limits.check_unpacked_size(path, length)
                        limits.check_count(length, limits.MAX_TEXT_BYTES, "or more characters")
                    yield line
        except UnicodeDecodeError as error:
            raise InputError(
                f"It is not UTF-8 text (byte 0x{error.object[error.start]:02x}). {_SAVE_AS_UTF8}"
            ) from error


def _check_holds_one_file(path: Path) -> None:
    """Only the first would be read. macOS adds a folder of its own to every archive."""
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(f"It holds {listed(names) or 'nothing'}, not one file. Unpack it.")


def sibling(path: Path, suffix: str) -> Path:
    """The file of the same name with another extension, in lower or upper case."""
    upper = path.with_suffix(suffix.upper())
    return upper if upper.exists() and not path.with_suffix(suffix).exists() else path.with_suffix(suffix)


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few of some names, for a message."""
    items = [repr(str(name)[:60]) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
