"""A data set's results: their metrics over the folds, and the long tables that hold them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.estimators.registry import NO_VARIANT, find_method
from superbag.experiment.convergence import convergence_mark
from superbag.experiment.cross_validation import FINISHED, Result, is_reading
from superbag.experiment.folds import Split, repeat_numbers
from superbag.experiment.protocol import Protocol
from superbag.experiment.scoring import MAIN_METRICS, main_metrics, shown_metrics, sought_classes
from superbag.metrics.regression import IN_TARGET_UNITS
from superbag.reproduction.published import published_on

_SMALLEST_PLAIN, _LARGEST_PLAIN = 0.01, 1e5
FORMAT_VERSION = 1
COLUMNS = ["dataset", "method", "variant", "fold", "metric", "value", "status", "reason"]
_SMALLEST_SHOWN = 0.001  # with three decimals
_NAMES = {
    "hamming_loss": "Hamming loss",
    "one_error": "one-error",
    "auc": "AUC",
    "mcc": "MCC",
    "pr_auc": "PR-AUC",
    "brier": "Brier score",
    "instance_auc": "instance AUC",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "spearman": "Spearman",
}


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
            result, scores=[scores[result.method, result.variant, n] for n in range(len(result.fold_results))]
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


def find_result(evaluation: Evaluation, method: str, variant: str) -> Result | None:
    """A method that has one form answers for any variant."""
    wanted = NO_VARIANT if NO_VARIANT in find_method(method).variants else variant
    return next((r for r in evaluation.results if (r.method, r.variant) == (method, wanted)), None)


def metric_name(metric: str) -> str:
    """A metric of one of several targets has that target's name after a colon."""
    metric, colon, target = metric.partition(":")
    return _NAMES.get(metric, metric.replace("_", " ")) + (f" of {target}" if colon else "")


def figure_text(value: float, metric: str = "") -> str:
    return "-" if np.isnan(value) else mean_and_std(value, np.nan, metric.partition(":")[0])


def signed_text(difference: float, metric: str) -> str:
    """Empty for NaN. A tiny difference keeps a digit, so that an interval shows on which side of 0 it ends.

    >>> [signed_text(difference, "auc") for difference in (0.25, 0.0, -0.00042)]
    ['+0.250', '0.000', '-0.0004']
    """
    if np.isnan(difference):
        return ""
    if difference == 0:
        return "0.000"
    size = abs(difference)
    is_tiny = size < _SMALLEST_SHOWN and metric not in IN_TARGET_UNITS
    digits = np.format_float_positional(size, 1, fractional=False) if is_tiny else figure_text(size, metric)
    return ("+" if difference > 0 else "-") + digits


def p_text(p_value: float) -> str:
    return "<.001" if p_value < _SMALLEST_SHOWN else f"{p_value:.3f}".removeprefix("0")


def p_equation(p_value: float) -> str:
    return f"p = {p_text(p_value)}".replace("= <", "< ")


def papers_metric(evaluation: Evaluation) -> str:
    assert evaluation.data is not None
    return "accuracy" if "accuracy" in main_metrics(evaluation.data) else "average_precision"


def headline_metric(evaluation: Evaluation) -> str:
    """The metric that ranks the methods. No score enters the choice, but whether the folds define it."""
    assert evaluation.data is not None
    usual = "r2" if evaluation.data.is_regression else papers_metric(evaluation)
    if usual == "accuracy" and published_on(evaluation.dataset).empty:
        usual = "auc"  # accuracy would reward always naming the commonest class
    results = finished(evaluation)
    candidates = [evaluation.protocol.headline or usual, usual, *main_metrics(evaluation.data)]
    defined = (name for name in candidates if any(name in fold for r in results for fold in r.scores))
    return next(defined, candidates[0])


def check_headline(metric: str | None, data: BagData) -> None:
    if metric not in (None, *shown_metrics(data)):
        raise InputError(
            f"headline= must be one of {', '.join(shown_metrics(data))} for labels of this kind."
        )


def check_positive(positive: object, data: BagData) -> None:
    if positive is None:
        return
    if data.is_regression or np.asarray(data.y).ndim == 2:
        raise InputError("positive= is for a comparison of classes, not of label sets or measurements.")
    sought_classes(data, positive)


def metrics_in_order(evaluation: Evaluation) -> list[str]:
    """The metrics of a table, with the headline first."""
    assert evaluation.data is not None
    return list(dict.fromkeys([headline_metric(evaluation), *shown_metrics(evaluation.data)]))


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
