"""A verdict on each published figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.estimators.registry import BOTH, METHODS, NO_VARIANT
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.measures import spread
from superbag.experiment.published import STANDS_FOR, published_cells
from superbag.experiment.report.titles import VOC_CAVEAT, find_result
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
]
_ROUNDING = 0.0005  # the papers print three decimals
_PUBLISHED_FOLDS = 5
# Whether a set that is not the published one still has its bags and labels, and how it differs.
_DIFFERENCES = {
    "voc": (False, VOC_CAVEAT),
    "reuters_raw": (False, "reuters_raw is rebuilt from the news wires, with other documents and words."),
    "corel5k_tokens": (
        True,
        "corel5k_tokens has Corel5K's images and labels, but region tokens in place of its features.",
    ),
}


def judge_cells(evaluations: Sequence[Evaluation], *, every_table: bool) -> pd.DataFrame:
    """A row per published cell and variant of ours: of these evaluations' data sets, or of all."""
    rows = []
    for (dataset, method, _), cells in published_cells().groupby(["dataset", "method", "paper"], sort=False):
        evaluation = _measured_on(dataset, evaluations)
        if evaluation is None and not every_table:
            continue
        faults = _faults(dict(zip(cells["metric"], cells["mean"], strict=True)), evaluation)
        published = cells.rename(columns={"mean": "published_mean", "std": "published_std"})
        for cell in published.to_dict("records"):
            for variant in (NO_VARIANT,) if NO_VARIANT in METHODS[method].variants else BOTH:
                row = cell | {"variant": variant, "measured_on": "", "ours_is": "", "reason": ""}
                row |= _judge(cell, variant, evaluation)
                if cell["metric"] in faults:
                    row |= {"verdict": IMPOSSIBLE, "ours_is": "", "reason": faults[cell["metric"]]}
                rows.append(row)
    return pd.DataFrame(rows, columns=COLUMNS)


def contradictions(figures: Mapping[str, float], n_labels: int, single_share: float | None) -> dict[str, str]:
    """Why figures of one method cannot hold together, by metric. Rounding counts in the paper's favour.

    >>> sorted(contradictions({"coverage": 1.0, "ranking_loss": 0.2}, n_labels=11, single_share=None))
    ['coverage', 'ranking_loss']
    """
    found: dict[str, str] = {}
    if set(pair := ("coverage", "ranking_loss")) <= set(figures):
        coverage, loss = (figures[metric] for metric in pair)
        if coverage + _ROUNDING < (n_labels - 1) * (loss - _ROUNDING):
            most = int((coverage + _ROUNDING) / (loss - _ROUNDING)) + 1
            found |= dict.fromkeys(
                pair,
                f"Ranking loss {loss:.3f} on {n_labels} labels needs a coverage of at least "
                f"{(n_labels - 1) * loss:.3f}, not {coverage:.3f}; the pair allows at most {most} labels.",
            )
    if set(pair := ("average_precision", "one_error")) <= set(figures):
        precision, error = (figures[metric] for metric in pair)
        if single_share is not None and precision + _ROUNDING < single_share - (error + _ROUNDING):
            found |= dict.fromkeys(
                pair,
                f"One-error {error:.3f}, where {single_share:.1%} of the bags have one label, needs an "
                f"average precision of at least {single_share - error:.3f}, not {precision:.3f}.",
            )
    return found


def tolerance(mean: float, std: float, n_bags: int, ceiling: float) -> float:
    """Two standard errors of a published mean. No result of ours enters it.

    Without a printed ``std``, it takes the largest variance of values between 0 and ``ceiling``, which for
    accuracy is the binomial one.

    >>> round(tolerance(0.8, math.nan, n_bags=100, ceiling=1), 6)
    0.08
    """
    variance = mean * (ceiling - mean) / n_bags if math.isnan(std) else std**2 / _PUBLISHED_FOLDS
    return 2 * math.sqrt(variance)


def _measured_on(dataset: str, evaluations: Sequence[Evaluation]) -> Evaluation | None:
    """The set itself if it was loaded, else its stand-in."""
    candidates = [e for e in evaluations if dataset in (e.dataset, STANDS_FOR.get(e.dataset))]
    return min(candidates, key=lambda e: (e.data is None, e.dataset != dataset), default=None)


def _difference(evaluation: Evaluation) -> tuple[bool, str]:
    if top := evaluation.protocol.options.get("top_labels"):
        return False, f"Only the {top} commonest labels were kept."
    return _DIFFERENCES.get(evaluation.dataset, (True, ""))


def _tested_labels(evaluation: Evaluation) -> Array:
    data = evaluation.data
    assert data is not None
    assert data.y is not None
    return data.y if data.is_test is None else data.y[data.is_test]


def _faults(figures: Mapping[str, float], evaluation: Evaluation | None) -> dict[str, str]:
    if evaluation is None or evaluation.data is None or (y := _tested_labels(evaluation)).ndim == 1:
        return {}
    # Our single-label share says nothing about a paper that scored other bags.
    has_same_labels, _ = _difference(evaluation)
    return contradictions(figures, y.shape[1], np.mean(y.sum(axis=1) == 1) if has_same_labels else None)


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
    if difference := _difference(evaluation)[1]:
        return ours | {"verdict": NOT_COMPARABLE, "reason": difference}
    y = _tested_labels(evaluation)
    ceiling = y.shape[1] - 1 if metric == "coverage" else 1
    ours["tolerance"] = allowed = tolerance(cell["published_mean"], cell["published_std"], len(y), ceiling)
    if abs(gap := mean - cell["published_mean"]) <= allowed:
        return ours | {"verdict": MATCHES}
    is_better = (gap < 0) == (metric in LOWER_IS_BETTER)
    return ours | {"verdict": HIGHER if gap > 0 else LOWER, "ours_is": "better" if is_better else "worse"}
