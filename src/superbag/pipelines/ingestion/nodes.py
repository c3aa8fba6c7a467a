"""From raw files to bags."""

from __future__ import annotations

from typing import Any

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.datasets import MissingDataError, load_dataset
from superbag.pipelines.contents import OWN_DATA
from superbag.pipelines.run import Absent, Run
from superbag.readers.reading import read_bags


def ingest(dataset: str, run: Run, *_waits_for: object) -> BagData | Absent:
    """Read a data set. Any further inputs only make Kedro finish their nodes first."""
    if (protocol := run.protocols.get(dataset)) is None:
        return Absent("")
    with run.workers.active():
        if dataset == OWN_DATA:
            return _read_source(**run.configuration.source)
        try:
            return load_dataset(
                dataset, download=run.configuration.download and not protocol.optional, **protocol.options
            )
        except MissingDataError as error:
            if protocol.optional:
                return Absent(str(error))
            raise


def _read_source(path: str | None = None, **options: Any) -> BagData:
    if path is None:
        raise InputError(
            "The compare pipeline needs a file: --params source.path=FILE, or superbag compare FILE."
        )
    if unknown := [name for name in options if name not in (read_bags.__kwdefaults__ or {})]:
        raise InputError(f"Wrong parameters. source.{unknown[0]}: read_bags has no such option.")
    return read_bags(path, **options)
