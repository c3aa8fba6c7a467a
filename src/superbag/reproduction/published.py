"""The figures that others have published: to compare with, never to tune toward."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import pandas as pd

from superbag.experiment.protocol import PUBLISHED_GROUP, Protocol
from superbag.metrics.classes import ACCURACY, AVERAGE_PRECISION
from superbag.tasks.base import Task

# Sets that stand in for a published one, in another representation.
STANDS_FOR = {"corel5k_tokens": "corel5k", "corel5k_tokens_20": "corel5k", "reuters_raw": "reuters"}
BENCHMARKS = ("musk1", "musk2", "elephant", "fox", "tiger")
# Accuracy on BENCHMARKS under repeated 10-fold cross-validation.
RECORDS = {
    "MInD (Carbonneau et al. 2018)": (0.901, 0.924, 0.868, 0.631, 0.820),
    "GNN-MIL (Tu et al. 2019)": (0.917, 0.892, 0.903, 0.679, 0.876),
}
VOC_CAVEAT = (
    "The papers' VOC subset and feature code were never published. This is another sample, drawn from the "
    "copy of PASCAL VOC at hand, with our own features."
)


@cache
def published_cells() -> pd.DataFrame:
    """The six tables of the two papers: paper, table, dataset, method, metric, mean, std."""
    with files(__package__).joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file)


@cache
def published_on_suite() -> pd.DataFrame:
    """Figures for the suite's sets: dataset, method, metric, mean, protocol, source.

    It leaves out methods that see the test bags in training, or that report their best test epoch.
    """
    with files(__package__).joinpath("published_suite.csv").open("rb") as file:
        return pd.read_csv(file)


def published_on(dataset: str) -> pd.DataFrame:
    cells = published_cells()
    return cells[cells["dataset"] == STANDS_FOR.get(dataset, dataset)]


def papers_metric(task: Task) -> str:
    """By which the papers judge such targets."""
    return ACCURACY.name if ACCURACY in task.compared else AVERAGE_PRECISION.name


def with_published(protocol: Protocol, dataset: str) -> Protocol:
    """The word ``published`` among its methods becomes those that a paper ran on the set.

    Where the papers give a set's accuracy, that ranks the methods, unless the protocol says otherwise.
    """
    cells, methods = published_on(dataset), [word for word in protocol.methods if word != PUBLISHED_GROUP]
    if PUBLISHED_GROUP in protocol.methods:
        methods += cells["method"].unique().tolist()
    usual = ACCURACY.name if ACCURACY.name in set(cells["metric"]) else None
    return protocol.model_copy(update={"methods": methods, "headline": protocol.headline or usual})
