"""From bags to folds, and to the bags from which each fold's super-bags are made."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from superbag.core.bag_data import BagData
from superbag.datasets.catalogue import DATASETS, Dataset
from superbag.experiment.folds import Split, TrainingFolds, read_folds, split_bags, trainable
from superbag.experiment.stage_files import Absent
from superbag.pipelines.catalog_datasets import NOTHING, Nothing
from superbag.pipelines.configuration import Configuration
from superbag.pipelines.namespace import Namespace


def make_folds(
    namespace: Namespace,
    *,
    data: BagData | Absent | Nothing,
    seed: int,
    folds_from: str | None,
    **layers: Any,
) -> list[Split] | Nothing:
    """Deal the folds that all methods share, or read them from a file."""
    if data is NOTHING:
        return NOTHING
    if isinstance(data, Absent):
        return []
    protocol = namespace.protocol(layers)
    protocol.check_fits(data)
    Configuration.model_validate(layers).check_task(
        namespace.pipeline, namespace.dataset, data.task, has_covariates=data.covariates is not None
    )
    if folds_from is not None:
        return read_folds(Path(folds_from).expanduser(), data, namespace.dataset)
    is_public = isinstance(DATASETS.get(namespace.dataset), Dataset)
    return split_bags(
        data, folds=protocol.folds, repeats=protocol.repeats, seed=seed, join_copies=not is_public
    )


def build_super_bags(data: BagData | Absent | Nothing, splits: list[Split]) -> TrainingFolds | Nothing:
    """Choose each fold's bags for its classes' super-bags: the training bags that have any weight."""
    if data is NOTHING:
        return NOTHING
    return TrainingFolds([] if isinstance(data, Absent) else trainable(data, splits))
