"""The ways to read a method as printed, and whether any of them reaches each published value."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.estimators.class_to_bag.c2b import C2B
from superbag.estimators.class_to_bag.decision import ranking_error
from superbag.estimators.class_to_bag.family import ClassToBag
from superbag.estimators.class_to_bag.isd import ISD
from superbag.estimators.class_to_bag.m3i import M3I
from superbag.estimators.class_to_bag.stages import Stage
from superbag.estimators.registry import METHODS
from superbag.estimators.super_bags import SuperBags
from superbag.experiment.cross_validation import (
    BETWEEN_CHOICES,
    FINISHED,
    UNCONVERGED,
    Result,
    is_unconverged,
    unconverged_gap,
)
from superbag.experiment.evaluation import Evaluation, find_result, spread
from superbag.reproduction.verdicts import IMPOSSIBLE, NOT_COMPARABLE, NOT_RUN
from superbag.tasks.metrics import lower_is_better

SUM, MEAN = "sum", "mean"
# The first of each wins a tie on the inner folds.
CHOICES = {
    "scale": ("standard", "none", "minmax", "l2"),
    "regress_on": ("own", "all"),
    "ties": ("spread", "sparse"),
    "distance": (SUM, MEAN),
}
_NOT_OPEN = ""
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


class Reading(NamedTuple):
    """A value of each of ``CHOICES``; empty where the method has no such choice."""

    scale: str
    regress_on: str
    ties: str
    distance: str

    @property
    def label(self) -> str:
        """What stands for it in the column ``variant``."""
        return BETWEEN_CHOICES.join(filter(None, self))

    @property
    def is_departure(self) -> bool:
        """Both papers print a sum."""
        return self.distance == MEAN


def readings_of(method: str) -> list[Reading]:
    """Of one of the seven class-to-bag methods.

    >>> [len(readings_of(method)) for method in ("c2b", "isd", "c2b-sc", "m3i")]
    [8, 32, 8, 4]
    """
    choices = dict(CHOICES)
    if METHODS[method].class_name != "ISD":
        choices |= {"regress_on": (_NOT_OPEN,), "ties": (_NOT_OPEN,)}
    if method in ("c2b-m", "m3i"):  # a class's metric takes up any factor, so the mean gives the same
        choices["distance"] = (SUM,)
    return [Reading(*values) for values in product(*choices.values())]


def reading_of(result: Result) -> Reading:
    return next(reading for reading in readings_of(result.method) if reading.label == result.variant)


class _Judged(ClassToBag):
    """Also tells ``inner_error_``, the criterion of its own tuning, by which readings are compared."""

    def _needs_folds(self, stages: list[Stage]) -> bool:
        return True

    def _note_held_out(self, distances: Array, train: SuperBags) -> None:
        judged = ~np.isnan(distances).all(axis=1)
        self.inner_error_ = ranking_error(-distances[judged], train.Y[judged], train.weights[judged])


class JudgedC2B(_Judged, C2B):
    pass


class JudgedISD(_Judged, ISD):
    pass


class JudgedM3I(_Judged, M3I):
    pass


def read_as(estimator: Any, reading: Reading) -> Any:
    """The estimator as printed, under a reading. Its scale is left to the folds."""
    kind = {C2B: JudgedC2B, ISD: JudgedISD, M3I: JudgedM3I}[type(estimator)]
    parameters = estimator.get_params() | {"variant": "normalised" if reading.is_departure else "paper"}
    if kind is JudgedISD:
        parameters |= {"regress_on": reading.regress_on, "ties": reading.ties}
    return kind(**parameters)


def chosen_by_inner_folds(result: Result, readings: list[Result]) -> Result:
    """``result`` with, on each fold, the result of the reading whose inner error is least.

    Departures take no part, and no test bag does.
    """
    printed = [each for each in readings if not reading_of(each).is_departure]
    candidates = [each for each in printed if each.status == FINISHED]
    if not candidates:
        return replace(result, status=printed[0].status, reason=printed[0].reason)
    fold_results = []
    for of_fold in zip(*(each.fold_results for each in candidates), strict=True):
        best = int(np.argmin([fold_result.arrays["inner_error"] for fold_result in of_fold]))
        chosen = of_fold[best].chosen | {"reading": candidates[best].variant}
        fold_results.append(replace(of_fold[best], chosen=chosen))
    return replace(result, fold_results=fold_results, reused=min(each.reused for each in candidates))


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
