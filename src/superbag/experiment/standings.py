"""Which method wins on a data set, and which others are not significantly worse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from superbag.experiment.convergence import convergence_mark
from superbag.experiment.cross_validation import FINISHED, SKIPPED, Result
from superbag.experiment.evaluation import Evaluation, mean_and_std
from superbag.experiment.measures import finished, fold_values, metric_name, metrics_in_order, spread
from superbag.experiment.significance import LEVEL, corrected_t_test, holm, one_bag_of, size_ratio
from superbag.experiment.suite_scores import ranks_with_gaps_last
from superbag.metrics import LOWER_IS_BETTER

BEST, TIED, WORSE, UNTESTED = "best", "not significantly worse", "worse", "untested"
CHANCE = "prior"
_DECIMALS_OF_A_TIE = 12


class Place(NamedTuple):
    """``p_value`` is against the best method, with Holm's correction; NaN where there was no test."""

    result: Result
    verdict: str
    p_value: float = math.nan


@dataclass(frozen=True)
class Standing:
    """The methods that finished on one data set, best first."""

    evaluation: Evaluation
    metric: str
    places: list[Place]

    @classmethod
    def of(cls, evaluation: Evaluation) -> Standing:
        metrics = metrics_in_order(evaluation)
        # The later metrics break ties.
        ranked = sorted(finished(evaluation), key=lambda result: [-_merit(result, m) for m in metrics])
        if not ranked:
            return cls(evaluation, metrics[0], [])
        best, *others = ranked
        p_values = np.array([_p_value(evaluation, metrics[0], best, other) for other in others])
        tested = ~np.isnan(p_values)
        p_values[tested] = holm(p_values[tested])
        places = [Place(other, _verdict(p), p) for other, p in zip(others, p_values, strict=True)]
        return cls(evaluation, metrics[0], [Place(best, BEST), *places])

    @property
    def results(self) -> list[Result]:
        """All of them: best first, and then those that did not finish."""
        unfinished = [result for result in self.evaluation.results if result.status != FINISHED]
        return [*(place.result for place in self.places), *unfinished]

    def labels(self, verdict: str) -> list[str]:
        return [place.result.label for place in self.places if place.verdict == verdict]

    @property
    def best_score(self) -> str:
        best = self.places[0].result
        score = f"{metric_name(self.metric)} {mean_and_std(*spread(best, self.metric), self.metric)}"
        mark = convergence_mark(best)
        return f"{score} ({mark})" if mark else score

    @property
    def may_be_chance(self) -> bool:
        return any(place.result.method == CHANCE and place.verdict in (BEST, TIED) for place in self.places)

    def sentences(self) -> list[str]:
        if not self.places:
            return ["No method finished."]
        lines = [f"Best: {self.places[0].result.label}, with {self.best_score}."]
        if tied := self.labels(TIED):
            lines.append(f"Not significantly worse: {', '.join(tied)}.")
        elif self.labels(UNTESTED):
            lines.append("A single test set allows no test, so the lead may be luck.")
        elif self.labels(WORSE):
            lines.append("Every other method is significantly worse.")
        folds = fold_values(self.places[0].result, self.metric)
        if (defined := np.count_nonzero(~np.isnan(folds))) < len(folds):
            lines.append(
                f"Only {defined} of the {len(folds)} folds have the test bags to define that metric."
            )
        if self.may_be_chance and len(self.places) > 1:
            lines.append(f"The best score is not significantly above chance, which is {CHANCE}'s.")
        if missing := [result.label for result in self.results[len(self.places) :]]:
            lines.append(f"Did not finish, and so took no part: {', '.join(missing)}.")
        return lines


def standings_of(evaluations: Sequence[Evaluation]) -> list[Standing]:
    return [Standing.of(each) for each in evaluations if each.data is not None and each.results]


def overall_ranks(standings: Sequence[Standing]) -> pd.DataFrame:
    """Ranks by method (rows, best first) and data set. Empty unless there are several sets."""
    return shared_ranks(merits_of(standings))


def merits_of(standings: Sequence[Standing]) -> pd.DataFrame:
    """Headline scores by method and data set: -inf where a method failed, NaN where it was not tried."""
    merits = {
        standing.evaluation.dataset: {
            result.label: _merit(result, standing.metric)
            for result in standing.results
            if result.status != SKIPPED
        }
        for standing in standings
        if standing.places
    }
    return pd.DataFrame(merits)


def shared_ranks(scores: pd.DataFrame) -> pd.DataFrame:
    """Ranks by method (rows, best first) and data set, in the largest block of scores without a gap.

    Ranks among different opponents cannot be averaged. The candidates are each method's data sets.
    """
    blocks = [scores.loc[:, has].dropna() for _, has in scores.notna().drop_duplicates().iterrows()]
    block = max((b for b in blocks if min(b.shape) > 1), key=lambda b: b.size, default=scores[:0])
    ranks = ranks_with_gaps_last(block.replace(-math.inf, math.nan)).dropna()
    return ranks.loc[ranks.mean(axis=1).sort_values(kind="stable").index]


def answer(standings: Sequence[Standing]) -> list[str]:
    """Which method wins, in a few sentences."""
    if not standings:
        return ["No data set was at hand, so no method ran."]
    if len(standings) == 1:
        return standings[0].sentences()
    ranks = overall_ranks(standings)
    return [] if ranks.empty else [_overall_sentence(ranks, len(standings))]


def _overall_sentence(ranks: pd.DataFrame, n_sets: int) -> str:
    means = ranks.mean(axis=1).round(_DECIMALS_OF_A_TIE)
    leaders = " and ".join(means.index[means == means.min()])
    which = "the" if ranks.shape[1] == n_sets else f"{ranks.shape[1]} of the"
    return (
        f"Best over {which} {n_sets} data sets: {leaders}, with a mean rank of {means.min():.2f} "
        f"among {len(ranks)} methods. That lead is not tested; those on single sets are."
    )


def _merit(result: Result, metric: str) -> float:
    """The mean, signed so that higher is better."""
    mean = round(spread(result, metric)[0], _DECIMALS_OF_A_TIE)
    if math.isnan(mean):
        return -math.inf
    return -mean if metric in LOWER_IS_BETTER else mean


def _p_value(evaluation: Evaluation, metric: str, best: Result, other: Result) -> float:
    differences = fold_values(best, metric) - fold_values(other, metric)
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return math.nan
    return corrected_t_test(differences, size_ratio(evaluation), one_bag_of(evaluation, metric))[1]


def _verdict(p_value: float) -> str:
    if math.isnan(p_value):
        return UNTESTED
    return WORSE if p_value < LEVEL else TIED
