"""NPZ files of arrays with notes in JSON. Each names its kind and version, and none holds a pickle."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding
from superbag.core.writing import atomic_path

_HEADER = "header"


def write_archive(
    path: Path, kind: str, version: int, notes: Any, arrays: Mapping[str, Array], *, compress: bool = True
) -> None:
    header = {"kind": kind, "format_version": version, "arrays": list(arrays), "notes": notes}
    encoded = np.frombuffer(json.dumps(header, default=as_json).encode(), np.uint8)
    save = np.savez_compressed if compress else np.savez
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        save(file, allow_pickle=False, **{_HEADER: encoded, **arrays})


def read_archive(path: Path, kind: str, version: int) -> tuple[Any, dict[str, Array]]:
    """The notes and the arrays. Any damage is an ``InputError``."""
    with blaming(path), decoding(kind), path.open("rb") as file, np.load(file) as stored:
        # NumPy stops reading where an array's own header says, and so may never reach the checksum.
        if stored.zip.testzip() is not None:
            raise InputError("It is damaged: a checksum is wrong.")
        header = json.loads(stored[_HEADER].tobytes())
        if header["kind"] != kind:
            raise InputError(f"It holds {header['kind']}, not {kind}.")
        if header["format_version"] > version:
            raise InputError(f"Its format, version {header['format_version']}, needs a later superbag.")
        return header["notes"], {name: stored[name] for name in header["arrays"]}


def as_json(value: Any) -> Any:
    """What ``json`` is to write for a value that it does not know."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
