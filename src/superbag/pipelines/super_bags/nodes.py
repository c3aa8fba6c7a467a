"""From bags to folds, and each fold's training set."""

from __future__ import annotations

from superbag.core.bag_data import BagData
from superbag.datasets.catalogue import DATASETS, Dataset
from superbag.experiment.cross_validation import fold_scale
from superbag.experiment.folds import Split, Study, split_bags
from superbag.pipelines.run import Absent, Run


def make_folds(dataset: str, run: Run, data: BagData | Absent) -> list[Split]:
    if isinstance(data, Absent):
        return []
    protocol = run.protocols[dataset]
    is_public = isinstance(DATASETS.get(dataset), Dataset)
    return split_bags(
        data,
        folds=protocol.folds,
        repeats=protocol.repeats,
        seed=run.configuration.seed,
        join_copies=not is_public,
    )


def build_super_bags(dataset: str, run: Run, data: BagData | Absent, splits: list[Split]) -> Study | Absent:
    if isinstance(data, Absent):
        return data
    protocol = run.protocols[dataset]
    return Study.build(
        data, splits, {fold_scale(method, protocol) for method, _ in protocol.selection(dataset)}
    )
