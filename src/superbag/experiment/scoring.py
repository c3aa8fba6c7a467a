"""The metrics of each fold's predictions. Methods never score themselves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.experiment.cross_validation import FINISHED, Result
from superbag.experiment.fitting import FoldResult
from superbag.experiment.folds import Split
from superbag.metrics.base import Predictions
from superbag.metrics.classes import AUC
from superbag.tasks import targets_of, task_of
from superbag.tasks.base import Scored, Task

_ROUNDING = 1e-6  # relative: coefficients this close tie


def out_of_fold(task: Task, truth: Array, splits: list[Split], result: Result) -> Iterator[Scored]:
    """Each fold's test bags, with a column for every class, also for one that its training bags lacked."""
    for split, fold in zip(splits, result.fold_results, strict=True):
        yield Scored(task, truth[split.test], fold.predictions.widened(task.learned(truth[split.train])))


def scored(result: Result, data: BagData, splits: list[Split], positive: Any = None) -> Result:
    """With the metrics that each fold defines, those of its instances, and its times."""
    if result.status != FINISHED:
        return result
    task, truth, scores = task_of(data, positive), targets_of(data).truth, []
    tests = out_of_fold(task, truth, splits, result)
    for split, fold, test in zip(splits, result.fold_results, tests, strict=True):
        values = {"optimality_gap": float(fold.arrays.get("gap", np.nan))}
        for name, value in test.values((*task.compared, *task.further)).items():
            metric, colon, target = name.partition(":")
            values[of_target(task.names.index(target) + 1, metric) if colon else metric] = value
        values |= _instance_metrics(data, split, fold, task, truth[split.train])
        values |= {"fit_seconds": fold.fit_seconds, "predict_seconds": fold.predict_seconds}
        scores.append({name: value for name, value in values.items() if not np.isnan(value)})
    return replace(result, scores=scores)


def of_target(number: int, metric: str) -> str:
    """By number, from 1, since MLflow allows few characters in a metric's name."""
    return f"target_{number}/{metric}"


def _instance_metrics(
    data: BagData, split: Split, fold: FoldResult, task: Task, training_truth: Array
) -> dict[str, float]:
    labels, values = data.instance_labels, {}
    if labels is None or labels.shape[1] != len(task.names) or not task.learned(training_truth).all():
        return {}
    if "instance_scores" in fold.arrays:
        scores = task.per_column(fold.arrays["instance_scores"])
        of_test_bags = labels[data.bags.rows(split.test)].astype(bool)
        values["instance_auc"] = AUC.value(of_test_bags, Predictions(scores > 0, scores))
    if "significance" in fold.arrays:
        # A class weighs the instances of its own bags only, so it is not judged on the others.
        values["top_instance_precision"] = top_instance_precision(
            data.bags[split.train],
            labels[data.bags.rows(split.train)],
            fold.arrays["significance"],
            training_truth,
        )
    return values


def top_instance_precision(
    bags: Bags, labels: Array, significance: Array, is_own: Array | bool = True
) -> float:
    """Among bags that mix classes, how often a class's top-weighted instance is of that class.

    Instances that tie for the top share the credit, so equal weights score what chance does.
    ``is_own`` masks the (bag, class) pairs that count. NaN if there are none.
    """
    present = bags.sum(labels.astype(float)) > 0
    counted = is_own & present & (present.sum(axis=1) > 1)[:, None]
    if not counted.any():
        return np.nan
    highest = np.maximum.reduceat(significance, bags.offsets[:-1])[bags.owners]
    is_top = (significance >= highest * (1 - _ROUNDING)).astype(float)
    return float((bags.sum(is_top * labels) / bags.sum(is_top))[counted].mean())
