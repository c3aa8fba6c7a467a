"""A data set's results: their metrics over the folds, and the long tables that hold them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.estimators.registry import NO_VARIANT, find_method
from superbag.experiment.cross_validation import FINISHED, Result, convergence_mark, is_reading
from superbag.experiment.folds import Split, repeat_numbers
from superbag.experiment.protocol import Protocol
from superbag.experiment.scoring import out_of_fold
from superbag.tasks import targets_of, task_of
from superbag.tasks.base import Scored, Task
from superbag.tasks.metrics import SMALLEST_SHOWN, main_metrics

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

    @cached_property
    def task(self) -> Task:
        assert self.data is not None
        return task_of(self.data, self.protocol.positive)

    @cached_property
    def truth(self) -> Array:
        assert self.data is not None
        return targets_of(self.data).truth

    def out_of_fold(self, result: Result) -> list[Scored]:
        return list(out_of_fold(self.task, self.truth, self.splits, result))

    @property
    def main_metrics(self) -> list[str]:
        """Those of ``results.csv``."""
        return [metric.name for metric in self.task.compared if metric.is_main]

    @property
    def headline(self) -> str:
        """The metric that ranks the methods. No score enters the choice, but whether the folds define it."""
        usual = self.task.headline.name
        candidates = [self.protocol.headline or usual, usual, *self.main_metrics]
        folds = [scores for result in finished(self) for scores in result.scores]
        return next((name for name in candidates if any(name in scores for scores in folds)), candidates[0])

    @property
    def shown_metrics(self) -> list[str]:
        """Those of a table of results, with the headline first."""
        return list(dict.fromkeys([self.headline, *(metric.name for metric in self.task.compared)]))

    def rows(self) -> Iterator[tuple[Any, ...]]:
        for result in (*self.results, *self.readings):
            key = result.dataset, result.method, result.variant
            mark = convergence_mark(result)
            for fold, scores in enumerate(result.scores):
                yield from ((*key, fold, metric, value, FINISHED, mark) for metric, value in scores.items())
            if result.status != FINISHED:
                metrics = ("average_precision",) if self.data is None else self.main_metrics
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
            result, scores=[scores[result.method, result.variant, n] for n in range(len(result.fold_results))]
        )
        for result in results
    ]


def split_table(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of the papers' metrics, and the rows of all other measures."""
    is_main = table["metric"].isin(main_metrics())
    return table[is_main], table[~is_main]


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """``mean`` and sample ``std`` over the folds, indexed by data set, method, variant and metric."""
    grouped = table.groupby(["dataset", "method", "variant", "metric"], sort=False)
    return grouped.agg(
        mean=("value", "mean"), std=("value", "std"), status=("status", "first"), reason=("reason", "first")
    )


def find_result(evaluation: Evaluation, method: str, variant: str) -> Result | None:
    """A method that has one form answers for any variant."""
    wanted = NO_VARIANT if NO_VARIANT in find_method(method).variants else variant
    return next((r for r in evaluation.results if (r.method, r.variant) == (method, wanted)), None)


def p_text(p_value: float) -> str:
    return "<.001" if p_value < SMALLEST_SHOWN else f"{p_value:.3f}".removeprefix("0")


def p_equation(p_value: float) -> str:
    return f"p = {p_text(p_value)}".replace("= <", "< ")


def finished(evaluation: Evaluation, *methods: str) -> list[Result]:
    """Of the named methods, or of all."""
    return [r for r in evaluation.results if r.status == FINISHED and (not methods or r.method in methods)]


def fold_values(result: Result, metric: str) -> Array:
    """NaN for a fold that does not define the measure."""
    return np.array([scores.get(metric, np.nan) for scores in result.scores], dtype=float)


def spread(result: Result | None, metric: str) -> tuple[float, float]:
    """The mean and sample standard deviation over the folds; NaN where there are too few."""
    values = np.empty(0) if result is None else fold_values(result, metric)
    values = values[~np.isnan(values)]
    return values.mean() if len(values) else np.nan, values.std(ddof=1) if len(values) > 1 else np.nan


def protocol_text(evaluation: Evaluation) -> str:
    """From the splits themselves, as a file may have given them."""
    if len(evaluation.splits) == 1:
        return "the official split"
    folds_by_repeat = Counter(repeat_numbers(evaluation.splits))
    folds = " or ".join(map(str, sorted(set(folds_by_repeat.values()))))
    return f"{folds} folds" + (f" x {len(folds_by_repeat)} repeats" if len(folds_by_repeat) > 1 else "")
