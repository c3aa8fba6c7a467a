"""A verdict on each published figure: whether it agrees with its neighbours, and with our own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from superbag.core.bags import Array
from superbag.estimators.registry import BOTH, METHODS, NO_VARIANT
from superbag.experiment.cross_validation import UNCONVERGED, is_unconverged, unconverged_gap
from superbag.experiment.evaluation import Evaluation, find_result, spread
from superbag.experiment.significance import critical_value, standard_error
from superbag.reproduction.published import STANDS_FOR, VOC_CAVEAT, published_cells
from superbag.tasks.metrics import lower_is_better

ROUNDING = 0.0005  # the papers print three decimals
# The ISD paper gives both counts. M3I's row of MIMLSVM on VOC is ISD's, so it has the same labels.
# Neither says how many of Corel5K's labels were kept.
STATED_LABELS = {"voc": 20, "reuters": 7}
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


class Conflict(NamedTuple):
    """The first of ``metrics`` is ``margin`` below the least that the second allows."""

    metrics: tuple[str, str]
    margin: float
    reason: str


def conflicts(
    figures: Mapping[str, float], n_labels: int, single_share: float | None = None
) -> list[Conflict]:
    """The bounds that one method's figures break. Rounding counts in the paper's favour.

    ``single_share``, the share of the bags that have one label, can tighten the second bound.

    >>> [round(each.margin, 3) for each in conflicts({"coverage": 1.0, "ranking_loss": 0.2}, n_labels=11)]
    [1.0]
    """
    found = []
    if set(pair := ("coverage", "ranking_loss")) <= set(figures):
        coverage, loss = (figures[metric] for metric in pair)
        if coverage + ROUNDING < (n_labels - 1) * (loss - ROUNDING):
            least = (n_labels - 1) * loss
            reason = (
                f"Ranking loss {loss:.3f} on {n_labels} labels needs a coverage of at least {least:.3f}, not "
                f"{coverage:.3f}; the pair allows at most {most_labels(coverage, loss)} labels."
            )
            found.append(Conflict(pair, least - coverage, reason))
    if set(pair := ("average_precision", "one_error")) <= set(figures):
        precision, error = (figures[metric] for metric in pair)
        if precision + ROUNDING < least_precision(error + ROUNDING, n_labels, single_share):
            least = least_precision(error, n_labels, single_share)
            reason = (
                f"One-error {error:.3f} on {n_labels} labels needs an average precision of at least "
                f"{least:.3f}, not {precision:.3f}."
            )
            found.append(Conflict(pair, least - precision, reason))
    return found


def most_labels(coverage: float, ranking_loss: float) -> int:
    """The largest K for which coverage >= (K - 1) x ranking loss can hold."""
    return int((coverage + ROUNDING) / (ranking_loss - ROUNDING)) + 1


def least_precision(one_error: float, n_labels: int, single_share: float | None = None) -> float:
    """The lowest average precision that goes with a one-error.

    A bag whose top label is true does worst if its other true labels come last. Any other has at least 1 / K.

    >>> round(least_precision(0.0, 7), 3)
    0.587
    """
    with_true_top = min(_top_and_last(n_true, n_labels) for n_true in range(1, n_labels))
    least = (1 - one_error) * with_true_top + one_error / n_labels
    return least if single_share is None else max(least, single_share - one_error)


def _top_and_last(n_true: int, n_labels: int) -> float:
    n_false = n_labels - n_true
    return (1 + sum(place / (n_false + place) for place in range(2, n_true + 1))) / n_true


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
    is_better = (lead < 0) == (lower_is_better(metric))
    return ours | {"verdict": HIGHER if lead > 0 else LOWER, "ours_is": "better" if is_better else "worse"}
