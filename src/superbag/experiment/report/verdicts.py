"""A verdict on each published figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from superbag.core.bags import Array
from superbag.estimators.registry import BOTH, METHODS, NO_VARIANT
from superbag.experiment.consistency import STATED_LABELS, conflicts
from superbag.experiment.convergence import UNCONVERGED, is_unconverged, unconverged_gap
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.measures import spread
from superbag.experiment.published import STANDS_FOR, published_cells
from superbag.experiment.report.titles import VOC_CAVEAT, find_result
from superbag.experiment.significance import critical_value, standard_error
from superbag.metrics import LOWER_IS_BETTER

VERDICTS = MATCHES, HIGHER, LOWER, NOT_COMPARABLE, IMPOSSIBLE, NOT_RUN = (
    "matches",
    "higher",
    "lower",
    "not comparable",
    "impossible",
    "not run",
)
COLUMNS = [
    *("paper", "table", "dataset", "method", "metric", "published_mean", "published_std"),
    *("variant", "measured_on", "mean", "std", "tolerance", "verdict", "ours_is", "reason"),
    *("margin", "gap", UNCONVERGED),
]
_PUBLISHED_FOLDS = 5
_TOKENS = "The token release has Corel5K's images and labels, but region tokens in place of its features."
_DIFFERENCES = {
    "voc": VOC_CAVEAT,
    "reuters_raw": "reuters_raw is rebuilt from the news wires, with other documents and words.",
    "corel5k_tokens": _TOKENS,
    "corel5k_tokens_20": _TOKENS,
}


def judge_cells(evaluations: Sequence[Evaluation], *, every_table: bool) -> pd.DataFrame:
    """A row per published cell and variant of ours: of these evaluations' data sets, or of all."""
    rows = []
    for (dataset, method, _), cells in published_cells().groupby(["dataset", "method", "paper"], sort=False):
        evaluation = _measured_on(dataset, evaluations)
        if evaluation is None and not every_table:
            continue
        figures = dict(zip(cells["metric"], cells["mean"], strict=True))
        found = conflicts(figures, STATED_LABELS[dataset]) if dataset in STATED_LABELS else []
        faults = {metric: conflict for conflict in found for metric in conflict.metrics}
        published = cells.rename(columns={"mean": "published_mean", "std": "published_std"})
        for cell in published.to_dict("records"):
            for variant in (NO_VARIANT,) if NO_VARIANT in METHODS[method].variants else BOTH:
                row = cell | {
                    "variant": variant,
                    "measured_on": "",
                    "ours_is": "",
                    "reason": "",
                    UNCONVERGED: False,
                }
                row |= _judge(cell, variant, evaluation)
                if fault := faults.get(cell["metric"]):
                    row |= {
                        "verdict": IMPOSSIBLE,
                        "ours_is": "",
                        "reason": fault.reason,
                        "margin": fault.margin,
                    }
                rows.append(row)
    return pd.DataFrame(rows, columns=COLUMNS).astype({UNCONVERGED: bool})


def tolerance(mean: float, std: float, n_bags: int, ceiling: float, n_folds: int = _PUBLISHED_FOLDS) -> float:
    """How far from a published mean the claims' test would call a figure different. Ours do not enter it.

    Without a printed ``std``, a fold has the largest variance of values between 0 and ``ceiling``, which for
    accuracy is the binomial one. ``n_bags`` are tested in all, and one fold is an official split.

    >>> round(tolerance(0.8, math.nan, n_bags=100, ceiling=1), 3)
    0.118
    """
    test_to_train = 1 / (n_folds - 1) if n_folds > 1 else 0
    if math.isnan(std):
        deviation, degrees = math.sqrt(mean * (ceiling - mean) * n_folds / n_bags), math.inf
    else:
        deviation, degrees = std, n_folds - 1
    return critical_value(degrees) * standard_error(deviation, n_folds, test_to_train)


def _measured_on(dataset: str, evaluations: Sequence[Evaluation]) -> Evaluation | None:
    """The set itself if it was loaded, else its first stand-in."""
    candidates = [e for e in evaluations if dataset in (e.dataset, STANDS_FOR.get(e.dataset))]
    return min(candidates, key=lambda e: (e.data is None, e.dataset != dataset), default=None)


def _difference(evaluation: Evaluation) -> str:
    """How the data differ from the paper's, if they do."""
    top = evaluation.protocol.options.get("top_labels")
    differences = [
        _DIFFERENCES.get(evaluation.dataset),
        top and f"Only the {top} commonest labels were kept.",
    ]
    return " ".join(filter(None, differences))


def _tested_labels(evaluation: Evaluation) -> Array:
    data = evaluation.data
    assert data is not None
    assert data.y is not None
    return data.y if data.is_test is None else data.y[data.is_test]


def _judge(cell: Mapping[str, Any], variant: str, evaluation: Evaluation | None) -> dict[str, Any]:
    if evaluation is None:
        return {"verdict": NOT_RUN, "reason": "The data set was not selected."}
    if (result := find_result(evaluation, cell["method"], variant)) is None:
        return {"verdict": NOT_RUN, "reason": "The method was not selected."}
    mean, std = spread(result, metric := cell["metric"])
    if math.isnan(mean):
        reason = f"{result.status}: {result.reason}" if result.reason else "No fold defines the metric."
        return {"verdict": NOT_RUN, "reason": reason}
    ours = {"measured_on": evaluation.dataset, "mean": mean, "std": std}
    ours |= {"gap": unconverged_gap(result), UNCONVERGED: is_unconverged(result)}
    if difference := _difference(evaluation):
        return ours | {"verdict": NOT_COMPARABLE, "reason": difference}
    y = _tested_labels(evaluation)
    ceiling = y.shape[1] - 1 if metric == "coverage" else 1
    n_folds = 1 if len(evaluation.splits) == 1 else _PUBLISHED_FOLDS
    allowed = tolerance(cell["published_mean"], cell["published_std"], len(y), ceiling, n_folds)
    ours["tolerance"] = allowed
    if is_unconverged(result):
        return ours | {"verdict": UNCONVERGED}
    if abs(lead := mean - cell["published_mean"]) <= allowed:
        return ours | {"verdict": MATCHES}
    is_better = (lead < 0) == (metric in LOWER_IS_BETTER)
    return ours | {"verdict": HIGHER if lead > 0 else LOWER, "ours_is": "better" if is_better else "worse"}
