"""How well a model finds the instances that a test set has labels for. No method has seen those labels."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.spelling import flag, is_missing
from superbag.core.targets import ClassTargets, position_among
from superbag.estimators.model import BagModel
from superbag.metrics.base import Predictions, mean_of_defined
from superbag.metrics.bootstrap import metrics_table
from superbag.metrics.classes import AUC
from superbag.tasks import CLASSIFICATION
from superbag.tasks.base import Task
from superbag.tasks.classification import Classification

INSTANCE_AUC = "instance_auc"
_MOST_INSTANCES = 20_000  # with a label, and as many without; a sample of more gives nearly the same AUC


def instance_metrics(
    model: BagModel, data: BagData, groups: Groups, rng: np.random.Generator
) -> pd.DataFrame | None:
    """The AUC of the instances that have labels, over all bags. None if there are none, or no scores."""
    if not hasattr(model, "instance_scores") or (truth := _instance_truth(model.task_, data)) is None:
        return None
    is_drawn = np.zeros(len(truth), bool)
    for has in (*(truth == 1).T, (truth == 0).any(axis=1)):
        is_drawn[rng.permutation(np.flatnonzero(has))[: _MOST_INSTANCES // truth.shape[1]]] = True
    is_drawn |= len(truth) <= 2 * _MOST_INSTANCES
    parts, first = [], 0
    for batch in model.batches(data.bags):
        scores = model.task_.per_column(np.concatenate(model.instance_scores(batch)))
        parts.append(scores[is_drawn[first : first + len(scores)]][:, model.task_.is_positive])
        first += len(scores)
    scores = np.vstack(parts)
    owners = np.repeat(np.arange(len(data.bags)), data.bags.sizes)[is_drawn]

    def scorer(counts: Array) -> dict[str, Array]:
        by_column = AUC.by_column(truth[is_drawn], Predictions(scores > 0, scores), counts)
        assert by_column is not None
        return {INSTANCE_AUC: mean_of_defined(by_column)}

    return metrics_table(scorer, (), groups[owners], rng)


def _instance_truth(task: Task, data: BagData) -> Array | None:
    """(T, P) for the task's positive columns: 1, 0, or NaN for an instance without a label."""
    if data.instance_classes is not None:
        codes, distinct = pd.factorize(np.asarray(data.instance_classes))
        truth = _of_spellings(task, list(map(str, distinct)))
        return None if truth is None else truth[codes]
    if data.instance_labels is None:
        return None
    flags = np.asarray(data.instance_labels, float)
    if len(task.names) == 1:  # they mark the instances that raise the score
        return flags[:, -1:]
    if data.task != CLASSIFICATION or data.y is None:
        return None
    given = ClassTargets(data.y, data.label_names).class_names
    given = given if len(given) == flags.shape[1] else list(task.names)
    positions = [position_among(name, task.names, given) for name in given]
    if len(given) != flags.shape[1] or None in positions:
        return None
    return (flags @ (np.array(positions)[:, None] == np.arange(len(task.names))))[:, task.is_positive]


def _of_spellings(task: Task, spellings: list[str]) -> Array | None:
    """A label is one of the model's classes. Where one column is scored, 1 and 0 will do too."""
    known = [text for text in spellings if not is_missing(text)]
    columns = np.flatnonzero(task.is_positive)
    truth = np.full((len(spellings), len(columns)), np.nan)
    positions = {text: position_among(text, task.names, known) for text in known}
    if isinstance(task, Classification) and None not in positions.values():
        rows: dict[str, Any] = {text: columns == position for text, position in positions.items()}
    elif len(columns) == 1 and all(flag(text) is not None for text in known):
        rows = {text: flag(text) for text in known}
    else:
        warnings.warn(
            f"The instances' labels, {listed(known)}, are neither the model's classes nor 0 and 1, so they "
            "are not scored.",
            stacklevel=1,
        )
        return None
    for text, row in rows.items():
        truth[spellings.index(text)] = row
    return truth if known else None
