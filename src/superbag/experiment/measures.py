"""Reading figures out of an evaluation, and naming them."""

from __future__ import annotations

from collections import Counter

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.experiment.cross_validation import FINISHED, Result
from superbag.experiment.evaluation import Evaluation, mean_and_std
from superbag.experiment.folds import repeat_numbers
from superbag.experiment.published import published_on
from superbag.experiment.scoring import main_metrics, shown_metrics, sought_classes
from superbag.metrics.regression import IN_TARGET_UNITS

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
    usual = "r2" if evaluation.data.is_measured else papers_metric(evaluation)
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
    if data.is_measured or np.asarray(data.y).ndim == 2:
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
