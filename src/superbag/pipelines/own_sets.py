"""The user's own sets: the file in the parameter ``source``, or the catalog's ``BagsDataset`` entries."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath
from superbag.datasets import DATASETS
from superbag.experiment.provenance import shown_path
from superbag.experiment.workers import Workers
from superbag.pipelines.contents import OWN_DATA
from superbag.readers.reading import read_bags


def declared_sets(catalog: Mapping[str, Any]) -> list[str]:
    """The names of the ``BagsDataset`` entries in a catalog's configuration."""
    return [
        str(name)
        for name, entry in catalog.items()
        if isinstance(entry, Mapping) and str(entry.get("type")).endswith(".BagsDataset")
    ]


def is_usable_name(name: str) -> bool:
    """It becomes a folder's and a node's, and a public set's would bring that set's published figures."""
    return re.fullmatch(r"[\w-]+", name) is not None and name not in (*DATASETS, OWN_DATA, "parameters")


def compared_sets(catalog: Mapping[str, Any], parameters: Mapping[str, Any]) -> tuple[str, ...]:
    """What ``compare`` runs on. A file in the parameters comes before the catalog."""
    if parameters.get("source"):
        return (OWN_DATA,)
    return tuple(filter(is_usable_name, declared_sets(catalog))) or (OWN_DATA,)


def check_read_options(options: Mapping[str, Any], place: str) -> None:
    if unknown := [name for name in options if name not in (read_bags.__kwdefaults__ or {})]:
        raise InputError(f"{place}.{unknown[0]}: read_bags has no such option.")


def read_own_set(path: FilePath, options: Mapping[str, Any], workers: Workers) -> BagData:
    with workers.active():
        return replace(read_bags(path, **options), source=shown_path(path))
