"""The papers' claims that one method beats another, tested on paired folds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superbag.estimators.registry import BOTH, METHODS
from superbag.experiment.cross_validation import UNCONVERGED, Result, is_unconverged, unconverged_gap
from superbag.experiment.evaluation import Evaluation, find_result, fold_values
from superbag.experiment.significance import LEVEL, corrected_t_test, one_bag_of, size_ratio
from superbag.reproduction.published import papers_metric, published_on

OUTCOMES = SUPPORTED, CONTRADICTED, NOT_SIGNIFICANT, UNTESTABLE, NOT_RUN = (
    "supported",
    "contradicted",
    "not significant",
    "untestable",
    "not run",
)
COLUMNS = [
    *("paper", "dataset", "variant", "better", "worse", "in_paper", "metric"),
    *("folds", "difference", "t", "p_value", "outcome", "gap"),
]
# By paper, which is named after the method that it proposes.
_ORDERINGS = {
    "isd": [("isd", "isd-ls"), ("isd-ls", "c2b")],
    "m3i": [("m3i", "c2b-m"), ("m3i", "c2b-sc"), ("c2b-m", "c2b"), ("c2b-sc", "c2b")],
}


def judge_claims(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """A row per claim, variant and data set of either paper, where both methods were selected."""
    rows = []
    for evaluation in evaluations:
        for paper, better, worse, in_paper in _claims_on(evaluation.dataset):
            for variant in BOTH:
                first, second = (find_result(evaluation, method, variant) for method in (better, worse))
                if first is not None and second is not None:
                    claim = paper, evaluation.dataset, variant, better, worse, in_paper
                    rows.append(dict(zip(COLUMNS, claim, strict=False)) | _test(evaluation, first, second))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"in_paper": bool, "folds": int})


def _claims_on(dataset: str) -> Iterator[tuple[str, str, str, bool]]:
    cells = published_on(dataset)
    for paper, ordering in _ORDERINGS.items() if len(cells) else ():
        listed = cells.loc[cells["paper"] == paper, "method"].unique()
        rivals = [(paper, method) for method in listed if METHODS[method].group == "rivals"]
        yield from ((paper, *pair, len(listed) > 0) for pair in [*ordering, *rivals])


def _test(evaluation: Evaluation, better: Result, worse: Result) -> dict[str, Any]:
    metric = papers_metric(evaluation.task)
    differences = np.empty(0)
    if better.scores and worse.scores:
        differences = fold_values(better, metric) - fold_values(worse, metric)
        differences = differences[~np.isnan(differences)]
    row = {"metric": metric, "folds": len(differences)}
    row["gap"] = np.fmax(unconverged_gap(better), unconverged_gap(worse))
    if len(differences) == 0:
        return row | {"outcome": NOT_RUN}
    row["difference"] = differences.mean()
    if is_unconverged(better) or is_unconverged(worse):
        return row | {"outcome": UNCONVERGED}
    if len(differences) == 1:
        return row | {"outcome": UNTESTABLE}
    t, p_value = corrected_t_test(differences, size_ratio(evaluation), one_bag_of(evaluation, metric))
    outcome = NOT_SIGNIFICANT if p_value >= LEVEL else SUPPORTED if t > 0 else CONTRADICTED
    return row | {"t": t, "p_value": p_value, "outcome": outcome}
