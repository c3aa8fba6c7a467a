"""The name table of data sets."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.parameters import Rule, at_least, optional
from superbag.core.plug_ins import DATASET_ENTRY_POINTS, advertised, load_object
from superbag.core.validation import check_bags
from superbag.datasets.corel5k import read_corel5k, read_corel5k_tokens
from superbag.datasets.digits import make_digits
from superbag.datasets.regression_sets import REGRESSION_SETS
from superbag.datasets.reuters import rebuild_reuters
from superbag.datasets.sources import Source, fetch, source_at, sources_in
from superbag.datasets.suite import SUITE, read_file
from superbag.datasets.voc import read_voc
from superbag.features.embeddings import PICTURE_MODEL, TEXT_MODEL
from superbag.tasks import targets_of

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


@dataclass(frozen=True)
class PlugInDataset:
    """A function of another package, imported when it is needed. Its parameters are the set's options."""

    target: str
    sources: tuple[Source, ...] = ()

    @property
    def options(self) -> dict[str, Any]:
        parameters = inspect.signature(load_object(self.target)).parameters.values()
        return {option.name: option.default for option in parameters}

    def read(self, **options: Any) -> BagData:
        found = load_object(self.target)(**options)
        if isinstance(found, tuple) and len(found) in (2, 3):
            bags = check_bags(found[0])
            groups = np.asarray(found[2]) if len(found) == 3 else None
            found = BagData(bags, found[1], np.arange(len(bags)).astype(str), groups=groups)
        if not isinstance(found, BagData):
            raise InputError(
                f"{self.target} must return what read_bags does, (bags, y) or (bags, y, groups); "
                f"got {type(found).__name__}."
            )
        found = replace(found, bags=check_bags(found.bags))
        return replace(found, y=targets_of(found).labels)


DATASETS: dict[str, Dataset | PlugInDataset] = {
    "digits": Dataset(make_digits),
    "musk1": Dataset(read_file, sources_in("musk1")),
    "musk2": Dataset(read_file, sources_in("musk2")),
    "elephant": Dataset(read_file, sources_in("elephant")),
    "fox": Dataset(read_file, sources_in("fox")),
    "tiger": Dataset(read_file, sources_in("tiger")),
    "reuters": Dataset(read_file, sources_in("reuters")),
    "scene": Dataset(read_file, sources_in("scene")),
    "corel20": Dataset(read_file, sources_in("corel20")),
    "birds": Dataset(lambda arff, _labels_beside_it: read_file(arff), sources_in("birds")),
    "msrcv2": Dataset(read_file, sources_in("msrcv2")),
    "corel5k": Dataset(read_corel5k, sources_in("corel5k")),
    "corel5k_tokens": Dataset(read_corel5k_tokens, sources_in("corel5k_tokens")),
    "corel5k_tokens_20": Dataset(partial(read_corel5k_tokens, top_labels=20), sources_in("corel5k_tokens")),
    "voc": Dataset(read_voc, sources_in("VOCdevkit")),
    "voc_deep": Dataset(partial(read_voc, embedding=PICTURE_MODEL), sources_in("VOCdevkit")),
    "reuters_raw": Dataset(rebuild_reuters, sources_in("reuters21578")),
    "reuters_deep": Dataset(partial(rebuild_reuters, embedding=TEXT_MODEL), sources_in("reuters21578")),
    **{
        name: Dataset(problem.read, (source_at(f"suite/{problem.family}/{problem.file}"),))
        for name, problem in SUITE.items()
    },
    **{
        name: Dataset(read, tuple(source_at(f"suite/{file}") for file in files))
        for name, (read, files) in REGRESSION_SETS.items()
    },
}


def _add_plug_ins() -> None:
    for name, target in advertised(DATASET_ENTRY_POINTS).items():
        # The name becomes a pipeline's and a folder's.
        if name in DATASETS or not re.fullmatch(r"[\w-]+", name):
            warnings.warn(
                f"The data set {target} is left out: its name {name!r} is taken or is no word.", stacklevel=1
            )
        else:
            DATASETS[name] = PlugInDataset(target)


_add_plug_ins()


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
        _check_option(name, option, value, dataset)
    return dataset.read(*fetch(name, dataset.sources, download=download), **options)


def _check_option(name: str, option: str, value: Any, dataset: Dataset | PlugInDataset) -> None:
    if option not in (defaults := dataset.options):
        known = ", ".join(defaults) or "none"
        raise InputError(f"The data set {name!r} has no option {option!r}. Its options: {known}.")
    if isinstance(dataset, Dataset) and (rule := _OPTION_RULES.get(option)) and not rule.holds(value):
        raise InputError(f"The data set {name!r}: {option} must be {rule.expected}; got {value!r}.")
