"""From raw files to bags."""

from __future__ import annotations

from typing import Any

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import blaming
from superbag.datasets import MissingDataError, load_dataset
from superbag.experiment.stage_files import Absent
from superbag.experiment.workers import Workers
from superbag.pipelines.catalog_datasets import NOTHING, Nothing, check_read_options, read_own_set
from superbag.pipelines.namespace import Namespace
from superbag.tasks import with_checked_targets


def load_named_set(
    namespace: Namespace, *, only: Any, download: bool, n_jobs: int, cluster: str | None, **layers: Any
) -> BagData | Absent | Nothing:
    """Read a public or installed data set, from SUPERBAG_DATA or from a download."""
    if not namespace.takes_part(only):
        return NOTHING
    protocol = namespace.protocol(layers)
    try:
        with Workers(n_jobs, cluster).active():
            return load_dataset(
                namespace.dataset, download=download and not protocol.optional, **protocol.options
            )
    except MissingDataError as error:
        if protocol.optional:
            return Absent(str(error))
        raise


def read_source(source: dict[str, Any], n_jobs: int, cluster: str | None) -> BagData:
    """Read the file that the parameters name."""
    options = dict(source)
    if (path := options.pop("path", None)) is None:
        raise InputError(
            "The compare pipeline needs a file: --params source.path=FILE, superbag compare FILE, "
            "or a BagsDataset in conf/local/catalog.yml."
        )
    check_read_options(options, "Wrong parameters. source")
    return read_own_set(path, options, Workers(n_jobs, cluster))


def check_own_set(namespace: Namespace, data: BagData | Nothing) -> BagData | Nothing:
    """Make sure that the bags of a catalog entry have labels. One that ``only`` leaves out is not read."""
    if data is NOTHING:
        return NOTHING
    with blaming(namespace.dataset):
        return with_checked_targets(data)
