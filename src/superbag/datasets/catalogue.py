"""The name table of data sets."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.parameters import Rule, at_least, optional
from superbag.datasets.corel5k import read_corel5k, read_corel5k_tokens
from superbag.datasets.digits import make_digits
from superbag.datasets.reuters import rebuild_reuters
from superbag.datasets.sources import Source, fetch, sources_in
from superbag.datasets.voc import read_voc
from superbag.features.embeddings import PICTURE_MODEL, TEXT_MODEL
from superbag.readers.formats.arff import read_arff
from superbag.readers.formats.mat import read_mat
from superbag.readers.tables.reader import read_table

_OPTION_RULES = {
    "seed": at_least(0),
    "n_images": at_least(2),
    "min_per_class": at_least(0),
    "n_documents": at_least(2),
    "n_words": at_least(1),
    "top_labels": optional(at_least(2)),
    "embedding": optional(Rule("a model's name or folder", lambda value: isinstance(value, str | PathLike))),
}


@dataclass(frozen=True)
class Dataset:
    """``read`` gets a path per source, in order. Its keyword-only parameters are the set's options."""

    read: Callable[..., BagData]
    sources: tuple[Source, ...] = ()

    @property
    def options(self) -> dict[str, Any]:
        """The options and their defaults."""
        parameters = inspect.signature(self.read).parameters.values()
        return {option.name: option.default for option in parameters if option.kind is option.KEYWORD_ONLY}


DATASETS: dict[str, Dataset] = {
    "digits": Dataset(make_digits),
    "musk1": Dataset(read_table, sources_in("musk1")),
    "musk2": Dataset(read_table, sources_in("musk2")),
    "elephant": Dataset(read_mat, sources_in("elephant")),
    "fox": Dataset(read_mat, sources_in("fox")),
    "tiger": Dataset(read_mat, sources_in("tiger")),
    "reuters": Dataset(read_mat, sources_in("reuters")),
    "scene": Dataset(read_mat, sources_in("scene")),
    "corel20": Dataset(read_mat, sources_in("corel20")),
    "birds": Dataset(read_arff, sources_in("birds")),
    "msrcv2": Dataset(read_mat, sources_in("msrcv2")),
    "corel5k": Dataset(read_corel5k, sources_in("corel5k")),
    "corel5k_tokens": Dataset(read_corel5k_tokens, sources_in("corel5k_tokens")),
    "voc": Dataset(read_voc, sources_in("VOCdevkit")),
    "voc_deep": Dataset(partial(read_voc, embedding=PICTURE_MODEL), sources_in("VOCdevkit")),
    "reuters_raw": Dataset(rebuild_reuters, sources_in("reuters21578")),
    "reuters_deep": Dataset(partial(rebuild_reuters, embedding=TEXT_MODEL), sources_in("reuters21578")),
}


def load_dataset(name: str, *, download: bool = True, **options: Any) -> BagData:
    """Load a data set of ``DATASETS`` from ``SUPERBAG_DATA``, else from a checksummed, cached download.

    Raises
    ------
    MissingDataError
        If a file is absent and cannot be downloaded. The message says where to put it.

    Examples
    --------
    >>> load_dataset("digits", seed=1).y.shape[1]
    10
    """
    if name not in DATASETS:
        raise InputError(f"There is no data set {name!r}. Choose from: {', '.join(DATASETS)}.")
    dataset = DATASETS[name]
    for option, value in options.items():
        _check_option(name, option, value, dataset.options)
    return dataset.read(*fetch(name, dataset.sources, download=download), **options)


def _check_option(name: str, option: str, value: Any, defaults: dict[str, Any]) -> None:
    if option not in defaults:
        known = ", ".join(defaults) or "none"
        raise InputError(f"The data set {name!r} has no option {option!r}. Its options: {known}.")
    if (rule := _OPTION_RULES.get(option)) and not rule.holds(value):
        raise InputError(f"The data set {name!r}: {option} must be {rule.expected}; got {value!r}.")
