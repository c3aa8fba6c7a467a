"""The parameters, files and code that matter to each stage's output."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from superbag.core.files import FilePath, sibling
from superbag.datasets import DATASETS
from superbag.datasets.sources import unchecked_paths
from superbag.experiment import code_record
from superbag.experiment.protocol import Protocol
from superbag.experiment.provenance import shown_path
from superbag.features.cache import file_digest
from superbag.pipelines.configuration import Configuration
from superbag.pipelines.stamps import CODE, CONTENTS

_COMPANIONS = (".data", ".names", ".xml")  # read along with a C4.5 or ARFF file


def named_set(dataset: str, protocol: Protocol) -> dict[str, Any]:
    """Most public files have a checksum, and so cannot be others."""
    contents = contents_of(unchecked_paths(DATASETS[dataset].sources))
    return {"options": protocol.options, CONTENTS: contents, CODE: code_record.OUR_CODE}


def own_set(path: FilePath | None, options: Mapping[str, Any]) -> dict[str, Any]:
    if path is None:
        return {"file": None}
    source = Path(str(path)).expanduser()
    named = {
        name: Path(str(options[name])).expanduser()
        for name in ("label_file", "split_file")
        if options.get(name)
    }
    companions = [sibling(source, suffix) for suffix in _COMPANIONS] if source.is_file() else []
    files = [source, *filter(Path.is_file, companions), *named.values()]
    return {
        "file": shown_path(source),
        "options": {**options, "label_file": None} | {name: shown_path(file) for name, file in named.items()},
        CONTENTS: contents_of(files),
        CODE: code_record.OUR_CODE,
    }


def folds(configuration: Configuration, protocol: Protocol) -> dict[str, Any]:
    if (path := configuration.folds_from) is not None:
        return {"folds_from": shown_path(path), CONTENTS: contents_of([Path(path).expanduser()])}
    return {
        "folds_from": None,
        "seed": configuration.seed,
        "folds": protocol.folds,
        "repeats": protocol.repeats,
    }


def predictions(configuration: Configuration, protocol: Protocol, methods: Iterable[str]) -> dict[str, Any]:
    return {
        "seed": configuration.seed,
        "scale": protocol.scale,
        "class_weight": protocol.class_weight,
        "time_budget": configuration.time_budget,
        "estimators": {method: protocol.estimators.get(method, {}) for method in methods},
        CODE: code_record.our_environment(),
    }


def contents_of(paths: list[Path]) -> str | None:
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
