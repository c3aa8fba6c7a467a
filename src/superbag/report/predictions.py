"""Each bag's out-of-fold predictions: the rows of ``predictions.csv``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from superbag.experiment.evaluation import Evaluation, finished
from superbag.experiment.folds import repeat_numbers

FORMAT_VERSION = 1
_KEY = ["dataset", "method", "variant", "repeat", "fold", "bag_id"]
COLUMNS = [*_KEY, "truth", "predicted"]


def prediction_table(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """A row per method, variant, repeat and test bag. Folds are numbered as in ``results.csv``."""
    parts = [part for evaluation in evaluations for part in _folds(evaluation)]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)
    # Not assign, which warns of a table with hundreds of classes.
    return pd.concat([table, pd.Series(FORMAT_VERSION, table.index, name="format_version")], axis=1)


def _folds(evaluation: Evaluation) -> Iterator[pd.DataFrame]:
    if evaluation.data is None:
        return
    repeats = repeat_numbers(evaluation.splits)
    for result in finished(evaluation):
        for fold, test in enumerate(evaluation.out_of_fold(result)):
            bag_ids = evaluation.data.bag_ids[evaluation.splits[fold].test]
            key = result.dataset, result.method, result.variant, repeats[fold], fold, bag_ids
            columns = dict(zip(_KEY, key, strict=True))
            yield pd.DataFrame(columns | test.task.beside_truth(test.truth, test.predictions))
