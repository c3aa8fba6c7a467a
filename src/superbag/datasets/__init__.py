"""The named public data sets."""

from superbag.datasets.catalogue import DATASETS, load_dataset
from superbag.datasets.sources import MissingDataError

__all__ = ["DATASETS", "MissingDataError", "load_dataset"]
