"""Scores of one fold's outcome. Methods never score themselves."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, matthews_corrcoef

from superbag import metrics
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import ClassTargets, default_positive, find_class, per_class
from superbag.core.weights import check_weights
from superbag.experiment.fitting import FoldResult
from superbag.experiment.folds import Split
from superbag.metrics.regression import errors_by_target, means_over_targets

MULTI_LABEL_METRICS = ("hamming_loss", "one_error", "coverage", "ranking_loss", "average_precision")
CLASS_METRICS = ("auc", "balanced_accuracy", "mcc", "pr_auc", "accuracy")
REGRESSION_METRICS = ("r2", "rmse", "mae", "spearman")
MAIN_METRICS = ("accuracy", *MULTI_LABEL_METRICS, *REGRESSION_METRICS)


def main_metrics(data: BagData) -> tuple[str, ...]:
    if data.is_regression:
        return REGRESSION_METRICS
    return MULTI_LABEL_METRICS if np.asarray(data.y).ndim == 2 else ("accuracy",)


def shown_metrics(data: BagData) -> tuple[str, ...]:
    """The metrics of a table of results."""
    if data.is_regression:
        return REGRESSION_METRICS
    return (*MULTI_LABEL_METRICS, "auc") if np.asarray(data.y).ndim == 2 else CLASS_METRICS


def score_fold(
    data: BagData, split: Split, classes: Array, fold_result: FoldResult, positive: Any = None
) -> dict[str, float]:
    """The metrics, instance measures and times: those this fold defines."""
    assert data.y is not None
    y, arrays = data.y[split.test], fold_result.arrays
    truth = y.astype(bool) if y.ndim == 2 else y[:, None] == classes
    scores = per_class(arrays["decision"])
    measures: dict[str, Callable[[], float]] = {
        "accuracy": lambda: metrics.accuracy(truth, arrays["predicted"]),
        "hamming_loss": lambda: metrics.hamming_loss(truth, arrays["predicted"]),
        "one_error": lambda: metrics.one_error(truth, scores),
        "coverage": lambda: metrics.coverage(truth, scores),
        "ranking_loss": lambda: metrics.ranking_loss(truth, scores),
        "average_precision": lambda: metrics.average_precision(truth, scores),
    }
    measures = {name: measures[name] for name in main_metrics(data)} | {
        "auc": lambda: metrics.auc(truth, scores)
    }
    if y.ndim == 1:
        predicted = classes[arrays["predicted"].argmax(axis=1)]
        sought = np.isin(classes, sought_classes(data, positive))
        measures["balanced_accuracy"] = lambda: balanced_accuracy(y, predicted)
        measures["mcc"] = lambda: mcc(y, predicted)
        measures["pr_auc"] = lambda: pr_auc(truth[:, sought], scores[:, sought])
    if (labels := data.instance_labels) is not None and labels.shape[1] == len(classes):
        if "instance_scores" in arrays:
            measures["instance_auc"] = lambda: metrics.auc(
                labels[data.bags.rows(split.test)], per_class(arrays["instance_scores"])
            )
        if "significance" in arrays:
            # A class weighs the instances of its own bags only, so it is not judged on the others.
            is_own = data.y[split.train] > 0 if y.ndim == 2 else data.y[split.train, None] == classes
            measures["top_instance_precision"] = lambda: top_instance_precision(
                data.bags[split.train], labels[data.bags.rows(split.train)], arrays["significance"], is_own
            )
    values = {"optimality_gap": float(arrays["gap"])} if "gap" in arrays else {}
    for name, measure in measures.items():
        with suppress(InputError):
            values[name] = measure()
    return values | _times(fold_result)


def score_measured_fold(data: BagData, split: Split, fold_result: FoldResult) -> dict[str, float]:
    """The same for a regression. Of several targets it gives the means, and each one's by its number."""
    truth, arrays = data.measurements.values[split.test], fold_result.arrays
    by_target = errors_by_target(truth, arrays["values"], arrays.get("intervals"), np.ones((1, len(truth))))
    figures = {name: values[0] for name, values in means_over_targets(by_target).items()}
    for number, own in enumerate(by_target if len(by_target) > 1 else [], 1):
        figures |= {of_target(number, name): values[0] for name, values in own.items()}
    return {name: float(value) for name, value in figures.items() if not np.isnan(value)} | _times(
        fold_result
    )


def of_target(number: int, metric: str) -> str:
    """By number, from 1, since MLflow allows few characters in a metric's name."""
    return f"target_{number}/{metric}"


def _times(fold_result: FoldResult) -> dict[str, float]:
    return {"fit_seconds": fold_result.fit_seconds, "predict_seconds": fold_result.predict_seconds}


def balanced_accuracy(y: Array, predicted: Array) -> float:
    """The mean over the classes of the share of their bags that were predicted rightly."""
    classes = np.unique(y)
    if len(classes) < 2:
        raise InputError("Balanced accuracy needs bags of two classes.")
    return float(np.mean([np.mean(predicted[y == label] == label) for label in classes]))


def mcc(y: Array, predicted: Array) -> float:
    """Matthews' correlation, in Gorodkin's form for many classes. A constant prediction gets 0."""
    if len(np.unique(y)) < 2:
        raise InputError("MCC needs bags of two classes.")
    codes = np.unique(np.concatenate([y, predicted]), return_inverse=True)[1]
    return float(matthews_corrcoef(codes[: len(y)], codes[len(y) :]))


def pr_auc(truth: Array, scores: Array) -> float:
    """The step-wise area under the precision-recall curve, averaged over the columns with both outcomes."""
    areas = [average_precision_score(*column) for column in ranked_columns(truth, scores)]
    if not areas:
        raise InputError("PR-AUC needs a class that has both a positive and a negative bag.")
    return float(np.mean(areas))


def ranked_columns(truth: Array, scores: Array) -> list[tuple[Array, Array]]:
    """Each class that some but not all bags have, with ranks in place of scores, which may be infinite."""
    mixed = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    return [(truth[:, k], rankdata(scores[:, k])) for k in mixed]


def sought_classes(data: BagData, positive: Any = None) -> Array:
    """The classes whose precision and recall count: the positive one, as a model would decide it; or all."""
    targets = ClassTargets(np.asarray(data.y))
    if positive is not None:
        if (position := find_class(positive, targets.classes, targets.class_names)) is None:
            raise InputError(
                f"positive= names {positive!r}, but the classes are {listed(targets.class_names)}."
            )
        return targets.classes[[position]]
    if len(targets.classes) != 2:
        return targets.classes
    is_trained_on = check_weights(data.sample_weight, len(data.bags)) > 0
    is_trained_on &= True if data.is_test is None else ~data.is_test
    return targets.classes[[default_positive(targets.class_names, targets.values[is_trained_on].sum(axis=0))]]


def top_instance_precision(
    bags: Bags, labels: Array, significance: Array, is_own: Array | bool = True
) -> float:
    """Among bags that mix classes, how often a class's top-weighted instance is of that class.

    Instances that tie for the top share the credit, so equal weights score what chance does.
    ``is_own`` masks the (bag, class) pairs that count.
    """
    present = bags.sum(labels.astype(float)) > 0
    counted = is_own & present & (present.sum(axis=1) > 1)[:, None]
    if not counted.any():
        raise InputError("No bag mixes classes.")
    highest = np.maximum.reduceat(significance, bags.offsets[:-1])[bags.owners]
    is_top = (significance >= highest * (1 - 1e-6)).astype(float)
    return float((bags.sum(is_top * labels) / bags.sum(is_top))[counted].mean())
