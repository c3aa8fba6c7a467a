"""The ways to read a method as printed, where its paper leaves a choice open."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.estimators.class_to_bag.c2b import C2B
from superbag.estimators.class_to_bag.decision import ranking_error
from superbag.estimators.class_to_bag.family import ClassToBag
from superbag.estimators.class_to_bag.isd import ISD
from superbag.estimators.class_to_bag.m3i import M3I
from superbag.estimators.class_to_bag.stages import Stage
from superbag.estimators.registry import METHODS
from superbag.estimators.super_bags import SuperBags
from superbag.experiment.cross_validation import BETWEEN_CHOICES, FINISHED, Result

SUM, MEAN = "sum", "mean"
# The first of each wins a tie on the inner folds.
CHOICES = {
    "scale": ("standard", "none", "minmax", "l2"),
    "regress_on": ("own", "all"),
    "ties": ("spread", "sparse"),
    "distance": (SUM, MEAN),
}
_NOT_OPEN = ""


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
