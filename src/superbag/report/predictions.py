"""Each bag's out-of-fold answers: the rows of ``predictions.csv``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.targets import ClassTargets, per_class
from superbag.experiment.evaluation import Evaluation, finished
from superbag.experiment.fitting import FoldResult
from superbag.experiment.folds import repeat_numbers

FORMAT_VERSION = 1
COLUMNS = ["dataset", "method", "variant", "repeat", "fold", "bag_id", "truth", "predicted"]
_BETWEEN_LABELS = ";"


def prediction_table(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """A row per method, variant, repeat and test bag. Folds are numbered as in ``results.csv``."""
    parts: list[pd.DataFrame] = []
    for evaluation in evaluations:
        if evaluation.data is not None:
            parts += _measured_folds(evaluation) if evaluation.data.is_regression else _folds(evaluation)
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)
    # Not assign, which warns of a table with hundreds of classes.
    return pd.concat([table, pd.Series(FORMAT_VERSION, table.index, name="format_version")], axis=1)


def _folds(evaluation: Evaluation) -> Iterator[pd.DataFrame]:
    data = evaluation.data
    assert data is not None
    assert data.y is not None
    targets = ClassTargets(data.y, data.label_names)
    names, repeats = np.array(targets.class_names), repeat_numbers(evaluation.splits)
    truth = spelled(targets.values, names)
    is_second_positive = targets.positive is not None and evaluation.sought[0] == targets.classes[1]
    for result in finished(evaluation):
        for fold, (split, outcome) in enumerate(zip(evaluation.splits, result.fold_results, strict=True)):
            known = names if targets.is_matrix else names[targets.values[split.train].any(axis=0)]
            key = result.dataset, result.method, result.variant, repeats[fold], fold
            bags = data.bag_ids[split.test], truth[split.test], spelled(outcome.arrays["predicted"], known)
            columns: dict[str, Any] = dict(zip(COLUMNS, (*key, *bags), strict=True))
            yield pd.DataFrame(columns | _figures(outcome, known, second_first=is_second_positive))


def _measured_folds(evaluation: Evaluation) -> Iterator[pd.DataFrame]:
    """With several targets, ``truth``, ``predicted``, ``low`` and ``high`` each end in a target's name."""
    data, repeats = evaluation.data, repeat_numbers(evaluation.splits)
    assert data is not None
    targets = data.measurements
    endings = [f"_{name}" for name in targets.target_names] if targets.values.shape[1] > 1 else [""]
    for result in finished(evaluation):
        for fold, (split, outcome) in enumerate(zip(evaluation.splits, result.fold_results, strict=True)):
            key = result.dataset, result.method, result.variant, repeats[fold], fold, data.bag_ids[split.test]
            columns: dict[str, Any] = dict(zip(COLUMNS, key, strict=False))
            figures = {"truth": targets.values[split.test], "predicted": outcome.arrays["values"]}
            if (intervals := outcome.arrays.get("intervals")) is not None:
                figures |= {"low": intervals[..., 0], "high": intervals[..., 1]}
            for target, ending in enumerate(endings):
                columns |= {word + ending: values[:, target] for word, values in figures.items()}
            yield pd.DataFrame(columns)


def _figures(outcome: FoldResult, names: Array, *, second_first: bool) -> dict[str, Array]:
    """As in `superbag predict`, the positive one of two classes has the first score."""
    scores = per_class(outcome.arrays["decision"])
    columns = {f"score_{names[k]}": scores[:, k] for k in ([1, 0] if second_first else range(len(names)))}
    if (probabilities := outcome.arrays.get("probabilities")) is not None:
        columns |= {f"probability_{name}": probabilities[:, k] for k, name in enumerate(names)}
    return columns


def spelled(flags: Array, names: Array) -> Array:
    return np.array([_BETWEEN_LABELS.join(names[row]) for row in flags], dtype=object)
