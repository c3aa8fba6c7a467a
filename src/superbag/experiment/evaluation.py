"""A data set's results, and the long tables that hold them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.experiment.configuration import Protocol
from superbag.experiment.convergence import convergence_mark
from superbag.experiment.cross_validation import FINISHED, Result
from superbag.experiment.folds import Split
from superbag.experiment.readings import is_reading
from superbag.experiment.scoring import MAIN_METRICS, main_metrics, sought_classes
from superbag.metrics.regression import IN_TARGET_UNITS

_SMALLEST_PLAIN, _LARGEST_PLAIN = 0.01, 1e5
FORMAT_VERSION = 1
COLUMNS = ["dataset", "method", "variant", "fold", "metric", "value", "status", "reason"]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Every selected method's result on one data set. ``data`` is None if an optional set was absent."""

    dataset: str
    protocol: Protocol
    data: BagData | None
    splits: list[Split]
    results: list[Result]
    folds_from: str = ""  # the file that gave the folds
    readings: Sequence[Result] = ()  # from which inner folds chose the results of the methods as printed

    @classmethod
    def of(
        cls, dataset: str, protocol: Protocol, data: BagData, splits: list[Split], results: list[Result]
    ) -> Self:
        """With the readings among ``results`` set apart."""
        methods = [result for result in results if not is_reading(result)]
        return cls(dataset, protocol, data, splits, methods, readings=list(filter(is_reading, results)))

    @property
    def sought(self) -> Array:
        """For data with one class a bag: the positive class, or all."""
        assert self.data is not None
        return sought_classes(self.data, self.protocol.positive)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        for result in (*self.results, *self.readings):
            key = result.dataset, result.method, result.variant
            mark = convergence_mark(result)
            for fold, scores in enumerate(result.scores):
                yield from ((*key, fold, metric, value, FINISHED, mark) for metric, value in scores.items())
            if result.status != FINISHED:
                metrics = ("average_precision",) if self.data is None else main_metrics(self.data)
                yield from ((*key, None, metric, np.nan, result.status, result.reason) for metric in metrics)

    def __deepcopy__(self, memo: dict[int, Any]) -> Evaluation:
        return self


def long_table(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """A row per data set, method, variant, fold and measure; one without a fold for a method that failed."""
    table = pd.DataFrame([row for evaluation in evaluations for row in evaluation.rows()], columns=COLUMNS)
    return table.astype({"fold": "Int64", "value": float}).assign(format_version=FORMAT_VERSION)


def with_scores(results: Sequence[Result], table: pd.DataFrame) -> list[Result]:
    """One data set's results, with the scores that its long table holds."""
    scores: dict[tuple[str, str, int], dict[str, float]] = defaultdict(dict)
    for row in table.dropna(subset="fold").itertuples():
        scores[row.method, row.variant, int(row.fold)][row.metric] = row.value
    return [
        replace(
            result, scores=[scores[result.method, result.variant, n] for n in range(len(result.outcomes))]
        )
        for result in results
    ]


def split_table(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of the papers' metrics, and the rows of all other measures."""
    is_main = table["metric"].isin(MAIN_METRICS)
    return table[is_main], table[~is_main]


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """``mean`` and sample ``std`` over the folds, indexed by data set, method, variant and metric."""
    grouped = table.groupby(["dataset", "method", "variant", "metric"], sort=False)
    return grouped.agg(
        mean=("value", "mean"), std=("value", "std"), status=("status", "first"), reason=("reason", "first")
    )


def mean_and_std(mean: float, std: float, metric: str = "") -> str:
    """Three decimals; or three digits, for a figure in units that make it tiny or huge."""
    is_extreme = metric in IN_TARGET_UNITS and not _SMALLEST_PLAIN <= mean < _LARGEST_PLAIN
    return " ± ".join(
        format(value, ".3g" if is_extreme else ".3f") for value in ([mean] if np.isnan(std) else [mean, std])
    )
