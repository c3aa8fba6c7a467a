"""The figures that others have published: to compare with, never to tune toward."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import pandas as pd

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


def methods_published_on(dataset: str) -> set[str]:
    return set(published_on(dataset)["method"])
