"""How large an input may be. Each limit is checked before the memory is taken."""

from __future__ import annotations

import zipfile
from pathlib import Path

from superbag.core.errors import InputError
from superbag.core.resources import GIB, require_memory

MIB = 2**20

MAX_VALUES = 4_000_000_000
MAX_COLUMNS = 200_000
MAX_LABELS = 20_000
MAX_BAG_FILES = 1_000_000
MAX_TEXT_BYTES = 8 * GIB
MAX_LINE_CHARACTERS = 256 * MIB
MAX_ARFF_CELLS = 200_000_000
MAX_XML_BYTES = 16 * MIB
MAX_WORKBOOK_BYTES = 512 * MIB
MAX_WORKBOOK_CELLS = 50_000_000
MAX_COMPRESSION_RATIO = 200
ALWAYS_UNPACKED_BYTES = 128 * MIB  # small files of mostly zeros honestly pass the ratio


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"It holds {count:,} {what}; the limit is {limit:,}.")


def check_file_size(path: Path, limit: int) -> None:
    check_count(path.stat().st_size, limit, "bytes")


def check_values(
    count: int, bytes_each: int = 8, advice: str = "Split the file, or free some memory."
) -> None:
    """Refuse an array that is past the limit or would not fit in the free memory."""
    check_count(count, MAX_VALUES, "values")
    require_memory(count * bytes_each, f"Reading {count:,} values", advice)


def check_unpacked_size(path: Path, unpacked: int) -> None:
    packed = path.stat().st_size
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * packed):
        raise InputError(
            f"Its {packed:,} bytes unpack to {unpacked:,} or more, past the limit of "
            f"{MAX_COMPRESSION_RATIO} times its size. If the file is sound, save it without compression."
        )


def check_archive(path: Path) -> None:
    """Refuse a zip bomb by its directory; ``zipfile`` never unpacks more than that declares."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
