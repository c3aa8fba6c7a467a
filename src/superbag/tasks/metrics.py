"""The metrics of all tasks by their names, as files and options have them, and how a value is written."""

from __future__ import annotations

from functools import cache

import numpy as np

from superbag.metrics.base import Metric
from superbag.tasks import TASKS, task_classes
from superbag.tasks.base import Task

SMALLEST_SHOWN = 0.001  # with three decimals
_SMALLEST_PLAIN, _LARGEST_PLAIN = 0.01, 1e5
_OTHER_TITLES = {"instance_auc": "instance AUC"}


def _every_task() -> list[type[Task]]:
    return [kind for name in TASKS for kind in task_classes(name)]


@cache
def _by_name() -> dict[str, Metric]:
    return {
        metric.name: metric
        for kind in _every_task()
        for metric in (*kind.metrics, *kind.further, *kind.compared)
    }


def compared_metrics() -> list[str]:
    """Those that can rank methods, in any task."""
    return list(dict.fromkeys(metric.name for kind in _every_task() for metric in kind.compared))


def main_metrics() -> list[str]:
    return [name for name, metric in _by_name().items() if metric.is_main]


def find_metric(name: str) -> Metric:
    return _by_name()[name]


def lower_is_better(name: str) -> bool:
    return name in _by_name() and find_metric(name).lower_is_better


def _has_units(name: str) -> bool:
    name = name.partition(":")[0]
    return name in _by_name() and find_metric(name).has_units


def metric_name(name: str) -> str:
    """For a reader. A metric of one of several targets has that target's name after a colon."""
    name, colon, target = name.partition(":")
    title = find_metric(name).title if name in _by_name() else _OTHER_TITLES.get(name, name.replace("_", " "))
    return f"{title} of {target}" if colon else title


def mean_and_std(mean: float, std: float, metric: str = "") -> str:
    """Three decimals; or three digits, for a value in units that make it tiny or huge."""
    is_extreme = _has_units(metric) and not _SMALLEST_PLAIN <= mean < _LARGEST_PLAIN
    shown = [mean] if np.isnan(std) else [mean, std]
    return " ± ".join(format(value, ".3g" if is_extreme else "z.3f") for value in shown)


def value_text(value: float, metric: str = "") -> str:
    return "-" if np.isnan(value) else mean_and_std(value, np.nan, metric)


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
    is_tiny = size < SMALLEST_SHOWN and not _has_units(metric)
    digits = np.format_float_positional(size, 1, fractional=False) if is_tiny else value_text(size, metric)
    return ("+" if difference > 0 else "-") + digits
