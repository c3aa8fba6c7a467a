"""What each stored output was made from, so that none of other data or parameters is reused unnoticed."""

from __future__ import annotations

import hashlib
import json
import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from superbag.core.files import sibling
from superbag.core.writing import atomic_path
from superbag.datasets import DATASETS
from superbag.datasets.sources import unchecked_paths
from superbag.experiment import code_record
from superbag.experiment.archives import as_json
from superbag.experiment.protocol import Protocol
from superbag.experiment.provenance import shown_path
from superbag.features.cache import file_digest
from superbag.pipelines.configuration import Configuration
from superbag.readers.folders.cohorts import surroundings

FORMAT_VERSION = 1
# Settings that are digests, which would tell a reader nothing.
CODE, CONTENTS = "code", "contents"
_LONGEST_VALUE = 200
_CHANGES = {CODE: "was made by other code", CONTENTS: "was made from files that have changed since"}
_COMPANIONS = (".data", ".names", ".xml")  # read along with a C4.5 or ARFF file


class Provenance(NamedTuple):
    """The settings that matter to an output, and the catalog entries that it is made from."""

    settings: dict[str, Any]
    inputs: list[str]


@dataclass(eq=False)
class Stamp:
    """What this run would make an output from, to compare with the record of the output that is stored.

    Parameters
    ----------
    name : str
        The output's name in the catalog.
    path : Path
        Its record, a JSON file.
    settings : dict
        The parameters that matter to it. ``CONTENTS``, a digest of raw files, is None if they are not at
        hand, and then matches any.
    inputs : list of Stamp
        The stored outputs that it is made from.
    folder : Path
        Where its files are.
    """

    name: str
    path: Path
    settings: dict[str, Any]
    inputs: Sequence[Stamp] = ()
    folder: Path = Path()
    _held: dict[str, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.settings = json.loads(json.dumps(self.settings, default=as_json))  # as a record would give them

    @property
    def record(self) -> dict[str, Any] | None:
        """That of the output which this process holds, if any: another run may replace the files."""
        if self._held is not None:
            return self._held
        try:
            record = json.loads(self.path.read_bytes())
        except (OSError, ValueError):
            return None
        is_whole = isinstance(record, dict) and record.get("checksum") == _checksum(record)
        return record if is_whole and record["format_version"] == FORMAT_VERSION else None

    def write(self, files: dict[str, str], *, is_final: bool, notes: Any = None) -> None:
        """Record the files' digests by name. An output is not final if another try might better it."""
        record = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "inputs": self._input_checksums(),
            "files": files,
            "is_final": is_final,
            "notes": notes,
        }
        self._held = record | {"checksum": _checksum(record)}
        with atomic_path(self.path) as temporary:
            temporary.write_text(json.dumps(self._held, indent=1), encoding="utf-8")

    def hold(self, record: dict[str, Any] | None) -> None:
        """Go by this record from now on."""
        self._held = record

    def problem(self) -> str | None:
        """Why this run cannot use the stored output, as a sentence without its full stop."""
        return next(self._mismatches(), None) or self._damage()

    def is_done(self) -> bool:
        """Whether neither this output nor any that it is made from needs making again."""
        record = self.record
        if record is None or not record["is_final"] or self.problem():
            return False
        return all(stamp.is_done() for stamp in self.inputs)

    def _mismatches(self) -> Iterator[str]:
        if (record := self.record) is None:
            yield f"{self.name} has not been made yet"
            return
        for name, wanted in self.settings.items():
            stored = record["settings"].get(name)
            if stored != wanted and not (name == CONTENTS and wanted is None):
                change = f"was made with {name}={_shown(stored)}, but this run has {_shown(wanted)}"
                yield f"{self.name} {_CHANGES.get(name, change)}"
        for stamp in self.inputs:
            yield from stamp._mismatches()
        for name, checksum in self._input_checksums().items():
            if record["inputs"].get(name) != checksum:
                yield f"{self.name} was made from an earlier {name}"

    def _damage(self) -> str | None:
        for name, digest in (self.record or {})["files"].items():
            if not (path := self.folder / name).is_file():
                return f"{self.name} lacks its file {path}"
            if _digest(path) != digest:
                return f"{self.name} has a file that is damaged or was replaced, {path}"
        return None

    def _input_checksums(self) -> dict[str, str | None]:
        return {stamp.name: (stamp.record or {}).get("checksum") for stamp in self.inputs}


def _shown(value: Any) -> str:
    return textwrap.shorten(json.dumps(value, ensure_ascii=False), _LONGEST_VALUE, placeholder=" ...")


def _checksum(record: Mapping[str, Any]) -> str:
    content = {name: value for name, value in record.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _digest(path: Path) -> str:
    status = path.stat()
    return _digest_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _digest_of_version(path: Path, *_version: int) -> str:
    """Every method's output leads back to the same bags, which may be large."""
    return file_digest(path)


def named_set_settings(dataset: str, protocol: Protocol) -> dict[str, Any]:
    """Most public files have a checksum, and so cannot be others."""
    contents = _contents_digest(unchecked_paths(DATASETS[dataset].sources))
    return {"options": protocol.options, CONTENTS: contents, CODE: code_record.OUR_CODE}


def own_set_settings(source: Path | None, options: Mapping[str, Any]) -> dict[str, Any]:
    if source is None:
        return {"file": None}
    named = {
        name: Path(str(options[name])).expanduser()
        for name in ("label_file", "split_file")
        if options.get(name)
    }
    companions = (
        [sibling(source, suffix) for suffix in _COMPANIONS] if source.is_file() else surroundings(source)
    )
    files = [source, *filter(Path.exists, companions), *named.values()]
    return {
        "file": shown_path(source),
        "options": {**options, "label_file": None} | {name: shown_path(file) for name, file in named.items()},
        CONTENTS: _contents_digest(files),
        CODE: code_record.OUR_CODE,
    }


def fold_settings(configuration: Configuration, protocol: Protocol) -> dict[str, Any]:
    if (path := configuration.folds_from) is not None:
        return {"folds_from": shown_path(path), CONTENTS: _contents_digest([Path(path).expanduser()])}
    return {
        "folds_from": None,
        "seed": configuration.seed,
        "folds": protocol.folds,
        "repeats": protocol.repeats,
    }


def training_settings(
    configuration: Configuration, protocol: Protocol, methods: Iterable[str]
) -> dict[str, Any]:
    return {
        "seed": configuration.seed,
        "scale": protocol.scale,
        "class_weight": protocol.class_weight,
        "time_budget": configuration.time_budget,
        "estimators": {method: protocol.estimators.get(method, {}) for method in methods},
        CODE: code_record.our_environment(),
    }


def _contents_digest(paths: list[Path]) -> str | None:
    """A digest of files' bytes, and of the names, sizes and times in folders. None if any is not at hand."""
    try:
        parts = [_listing(path) if path.is_dir() else file_digest(path) for path in paths]
    except OSError:
        return None
    return hashlib.sha256(repr(parts).encode()).hexdigest() if parts else None


def _listing(folder: Path) -> list[tuple[str, int, int]]:
    """Reading a folder of slides only to compare it would take minutes."""
    files = sorted(Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    statuses = {path.relative_to(folder).as_posix(): path.stat() for path in files if path.exists()}
    return [(name, status.st_size, status.st_mtime_ns) for name, status in statuses.items()]
