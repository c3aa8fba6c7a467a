"""The kinds of target that a model can learn. Listing them loads no numerical code."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from superbag.core.errors import InputError

if TYPE_CHECKING:
    from superbag.core.bag_data import BagData
    from superbag.core.targets import Targets
    from superbag.tasks.base import Task

CLASSIFICATION, REGRESSION, ORDINAL, SURVIVAL = "classification", "regression", "ordinal", "survival"
READ_AS_CLASSES = (CLASSIFICATION, ORDINAL)
# From each value of task= to its module and its classes there. Targets get the first class that fits them.
TASKS = {
    CLASSIFICATION: ("superbag.tasks.classification", ("PartlyTested", "Multilabel", "Binary", "Multiclass")),
    REGRESSION: ("superbag.tasks.regression", ("Regression",)),
    ORDINAL: ("superbag.tasks.ordinal", ("Ordinal",)),
    SURVIVAL: ("superbag.tasks.survival", ("Survival",)),
}


def check_task(name: object) -> None:
    if name not in tuple(TASKS):
        raise InputError(f"task= must be {' or '.join(map(repr, TASKS))}; got {name!r}.")


def task_classes(name: str) -> list[type[Task]]:
    check_task(name)
    module, class_names = TASKS[name]
    return [getattr(import_module(module), class_name) for class_name in class_names]


def parse_targets(task: str, y: Any, n_bags: int, names: tuple[str, ...] | None = None) -> Targets:
    return task_classes(task)[0].parse(y, n_bags, names)


def targets_of(data: BagData) -> Targets:
    y = data.y if data.classes is None else data.named_y
    return parse_targets(data.task, y, len(data.bags), data.label_names)


def with_checked_targets(data: BagData) -> BagData:
    """A data set that a user has put together, with ``y`` and ``covariates`` as the readers give them."""
    from superbag.core.covariates import check_covariates

    return replace(
        data, y=targets_of(data).labels, covariates=check_covariates(data.covariates, len(data.bags))
    )


def task_of(data: BagData, positive: Any = None) -> Task:
    """As a model that learned from ``data`` would have it, unless ``positive`` names another class."""
    targets = targets_of(data)
    kind = next(kind for kind in task_classes(data.task) if kind.fits(targets))
    task = kind.of(targets, data.is_trained_on)
    return task if positive is None else task.with_positive(positive)
