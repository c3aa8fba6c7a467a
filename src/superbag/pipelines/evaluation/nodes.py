"""From predictions to metrics."""

from __future__ import annotations

from typing import Any

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation, long_table
from superbag.experiment.folds import Split, as_trained
from superbag.experiment.leaderboard import Leaderboard
from superbag.experiment.scoring import scored
from superbag.experiment.stage_files import Absent
from superbag.pipelines.catalog_datasets import NOTHING, Nothing
from superbag.pipelines.namespace import Namespace
from superbag.tracking.tracker import Tracker


def evaluate(
    namespace: Namespace,
    *,
    data: BagData | Absent | Nothing,
    folds: list[Split],
    predictions: list[Result],
    tracker: Tracker,
    **layers: Any,
) -> pd.DataFrame | Nothing:
    """Compute every method's metrics on every fold, and log them with its rank among the others."""
    if data is NOTHING:
        return NOTHING
    protocol = namespace.protocol(layers)
    if isinstance(data, Absent):
        return long_table([Evaluation(namespace.dataset, protocol, None, [], predictions)])
    splits = as_trained(data, folds)
    results = [scored(result, data, splits, protocol.positive) for result in predictions]
    evaluation = Evaluation.of(namespace.dataset, protocol, data, splits, results)
    tracker.log_leaderboard(Leaderboard.of(evaluation), one_of_several_sets=namespace.is_one_of_several)
    return long_table([evaluation])
