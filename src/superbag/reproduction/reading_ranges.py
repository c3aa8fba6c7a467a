"""For each published figure: what the readings of its method give, and whether any reaches it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superbag.experiment.cross_validation import (
    FINISHED,
    UNCONVERGED,
    Result,
    is_unconverged,
    unconverged_gap,
)
from superbag.experiment.evaluation import Evaluation, find_result, spread
from superbag.reproduction.readings import reading_of
from superbag.reproduction.verdicts import IMPOSSIBLE, NOT_COMPARABLE, NOT_RUN
from superbag.tasks.metrics import lower_is_better

REPRODUCES, IN_HINDSIGHT, WITH_THE_MEAN, DOES_NOT_REPRODUCE = (
    "reproduces",
    "only in hindsight",
    "only with the mean",
    "does not reproduce",
)
OUTCOMES = (REPRODUCES, IN_HINDSIGHT, WITH_THE_MEAN, DOES_NOT_REPRODUCE, IMPOSSIBLE, NOT_COMPARABLE, NOT_RUN)
_PUBLISHED = ["paper", "table", "dataset", "method", "metric", "published_mean", "tolerance"]
COLUMNS = [
    *_PUBLISHED,
    *("readings", "low", "high", "chosen", "chosen_readings", "hindsight", "hindsight_reading"),
    *("departure", "departure_reading", "gap", "outcome", UNCONVERGED, "chosen_unconverged"),
]


def judge_readings(evaluations: Sequence[Evaluation], verdicts: pd.DataFrame) -> pd.DataFrame:
    """A row per published figure whose method was read. ``verdicts`` are of the inner folds' choices."""
    rows = []
    for evaluation in evaluations:
        cells = verdicts[(verdicts["measured_on"] == evaluation.dataset) & (verdicts["variant"] == "paper")]
        for cell in cells.to_dict("records"):
            if readings := [each for each in evaluation.readings if each.method == cell["method"]]:
                chosen = find_result(evaluation, cell["method"], "paper")
                assert chosen is not None
                rows.append({name: cell[name] for name in _PUBLISHED} | _range(cell, chosen, readings))
    return pd.DataFrame(rows, columns=COLUMNS)


def _range(cell: Mapping[str, Any], chosen: Result, readings: list[Result]) -> dict[str, Any]:
    metric = cell["metric"]
    sign = -1 if lower_is_better(metric) else 1
    finished = [each for each in readings if each.status == FINISHED]
    printed = {
        each.variant: spread(each, metric)[0] for each in finished if not reading_of(each).is_departure
    }
    departures = {each.variant: spread(each, metric)[0] for each in finished if reading_of(each).is_departure}
    times_chosen = Counter(outcome.chosen["reading"] for outcome in chosen.fold_results)
    row = {
        "readings": len(printed),
        "low": min(printed.values()),
        "high": max(printed.values()),
        "chosen": cell["mean"],
        "chosen_readings": "; ".join(f"{label} ({count})" for label, count in times_chosen.most_common()),
        "gap": np.fmax.reduce([unconverged_gap(each) for each in finished]),
    }
    unconverged = {each.variant for each in finished if is_unconverged(each)}
    row |= {UNCONVERGED: bool(unconverged), "chosen_unconverged": is_unconverged(chosen)}
    for name, means in {"hindsight": printed, "departure": departures}.items():
        best = max(
            (label for label in means if label not in unconverged),
            key=lambda label: sign * means[label],
            default="",
        )
        row |= {name: means.get(best, math.nan), f"{name}_reading": best}
    if cell["verdict"] in (IMPOSSIBLE, NOT_COMPARABLE):
        return row | {"outcome": cell["verdict"]}
    for name, outcome in {
        "chosen": REPRODUCES,
        "hindsight": IN_HINDSIGHT,
        "departure": WITH_THE_MEAN,
    }.items():
        if name == "chosen" and is_unconverged(chosen):
            continue
        if sign * (row[name] - cell["published_mean"]) >= -cell["tolerance"]:
            return row | {"outcome": outcome}
    # A reading that failed, or whose solver stopped short, might have reached it.
    is_complete = len(finished) == len(readings) and not unconverged
    return row | {"outcome": DOES_NOT_REPRODUCE if is_complete else NOT_RUN}
