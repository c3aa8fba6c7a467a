"""Each method's difference from the best on one data set, and the verdict that its interval allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from superbag.experiment.convergence import UNCONVERGED, is_unconverged
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.measures import fold_values
from superbag.experiment.significance import LEVEL, Difference, corrected_against_best, one_bag_of, size_ratio
from superbag.experiment.tie_margins import tie_margin
from superbag.metrics import LOWER_IS_BETTER

BEST, TIED, UNRESOLVED, SEEMS_WORSE, WORSE, UNTESTED = (
    "best",
    "tied",
    "cannot tell",
    "seems worse",
    "worse",
    "untested",
)
BELOW_CHANCE, AT_OR_BELOW_CHANCE = "below chance", "at or below chance"
CHANCE = "prior"


class Place(NamedTuple):
    """``difference`` is its score minus the best one's, and ``p_value`` is corrected for the rivals.

    ``against_chance`` is empty unless the method scores below ``prior``.
    """

    result: Result
    verdict: str
    p_value: float = math.nan
    difference: Difference = Difference()
    against_chance: str = ""

    @property
    def full_verdict(self) -> str:
        return ", ".join(filter(None, [self.verdict, self.against_chance]))


def places_of(evaluation: Evaluation, metric: str, ranked: Sequence[Result]) -> list[Place]:
    """``ranked`` are best first. Unconverged methods go last, and enter no test."""
    assert evaluation.data is not None
    unconverged = [Place(result, UNCONVERGED) for result in ranked if is_unconverged(result)]
    converged = [result for result in ranked if not is_unconverged(result)]
    if not converged:
        return unconverged
    test_to_train, one_bag = size_ratio(evaluation), one_bag_of(evaluation, metric)

    def minus(result: Result, reference: Result) -> Difference:
        by_fold = fold_values(result, metric) - fold_values(reference, metric)
        return Difference.of(by_fold, test_to_train, one_bag)

    best, *others = converged
    differences = [minus(other, best) for other in others]
    chance = next((result for result in converged if result.method == CHANCE), None)
    margin = tie_margin(evaluation.data, metric)
    places = [Place(best, BEST)]
    for other, difference, p_value in zip(others, differences, _corrected(others, differences), strict=True):
        against_chance = "" if chance is None else _against_chance(minus(other, chance), metric)
        verdict = _verdict(difference, p_value, margin)
        places.append(Place(other, verdict, p_value, difference, against_chance))
    return [*places, *unconverged]


def _corrected(others: Sequence[Result], differences: Sequence[Difference]) -> list[float]:
    """Whether the best beats chance is a question of its own, so ``prior`` stands outside Holm's family."""
    p_values = np.array([difference.p_value for difference in differences])
    family = [n for n, other in enumerate(others) if other.method != CHANCE and not np.isnan(p_values[n])]
    p_values[family] = corrected_against_best([differences[n] for n in family])
    return p_values.tolist()


def _verdict(difference: Difference, corrected_p_value: float, margin: float) -> str:
    if math.isnan(corrected_p_value):
        return UNTESTED
    if corrected_p_value < LEVEL:
        return WORSE
    if difference.p_value < LEVEL:  # its interval leaves out 0, but among many comparisons some do by luck
        return SEEMS_WORSE
    return TIED if -margin <= difference.low and difference.high <= margin else UNRESOLVED


def _against_chance(from_chance: Difference, metric: str) -> str:
    is_behind = from_chance.mean > 0 if metric in LOWER_IS_BETTER else from_chance.mean < 0
    if not is_behind:
        return ""
    return BELOW_CHANCE if from_chance.p_value < LEVEL else AT_OR_BELOW_CHANCE
