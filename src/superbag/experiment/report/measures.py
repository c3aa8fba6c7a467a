"""Reading figures out of an evaluation, and naming them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from superbag.core.bags import Array
from superbag.estimators.registry import NO_VARIANT, find_method
from superbag.experiment.cross_validation import FINISHED, Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.scoring import main_metrics
from superbag.metrics import LOWER_IS_BETTER

PAPERS = {"isd": "ISD", "m3i": "M3I"}
VOC_CAVEAT = (
    "The papers' VOC subset and feature code were never published. This is another sample, drawn from the "
    "copy of PASCAL VOC at hand, with our own features."
)
_TITLES = {
    "hamming_loss": "Hamming loss",
    "one_error": "one-error",
    "auc": "AUC",
    "instance_auc": "instance AUC",
}


def metric_title(metric: str) -> str:
    return f"{_TITLES.get(metric, metric.replace('_', ' '))} {'↓' if metric in LOWER_IS_BETTER else '↑'}"


def headline_metric(evaluation: Evaluation) -> str:
    assert evaluation.data is not None
    return "accuracy" if "accuracy" in main_metrics(evaluation.data) else "average_precision"


def find_result(evaluation: Evaluation, method: str, variant: str) -> Result | None:
    """A method that has one form answers for any variant."""
    wanted = NO_VARIANT if NO_VARIANT in find_method(method).variants else variant
    return next((r for r in evaluation.results if (r.method, r.variant) == (method, wanted)), None)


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
    if evaluation.data is not None and evaluation.data.is_test is not None:
        return "the official split"
    folds, repeats = evaluation.protocol.folds, evaluation.protocol.repeats
    return f"{f'{repeats} repeats of ' if repeats > 1 else ''}{folds}-fold cross-validation"


def caveats(datasets: Sequence[str]) -> list[str]:
    return [VOC_CAVEAT] if {"voc", "voc_deep"} & set(datasets) else []
