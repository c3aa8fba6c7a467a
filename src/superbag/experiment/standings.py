"""Which method wins, on one data set and over several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from superbag.experiment import conclusions
from superbag.experiment.convergence import UNCONVERGED
from superbag.experiment.cross_validation import FINISHED, SKIPPED, Result
from superbag.experiment.evaluation import Evaluation, mean_and_std
from superbag.experiment.measures import finished, fold_values, metric_name, metrics_in_order, spread
from superbag.experiment.places import BEST, Place, places_of
from superbag.experiment.rank_tests import RankTest
from superbag.experiment.suite_scores import ranks_with_gaps_last
from superbag.metrics import LOWER_IS_BETTER

_DECIMALS_OF_A_TIE = 12
_ALL_UNCONVERGED = "No method is named the best: every one that finished is unconverged."


@dataclass(frozen=True)
class Standing:
    """The methods that finished on one data set: best first, and the unconverged ones last."""

    evaluation: Evaluation
    metric: str
    places: list[Place]

    @classmethod
    def of(cls, evaluation: Evaluation) -> Standing:
        metrics = metrics_in_order(evaluation)
        # The later metrics break ties.
        ranked = sorted(finished(evaluation), key=lambda result: [-_merit(result, m) for m in metrics])
        return cls(evaluation, metrics[0], places_of(evaluation, metrics[0], ranked))

    @property
    def results(self) -> list[Result]:
        """All of them: in the order of their places, and then those that did not finish."""
        unfinished = [result for result in self.evaluation.results if result.status != FINISHED]
        return [*(place.result for place in self.places), *unfinished]

    @property
    def best(self) -> Result | None:
        """None if no method finished and converged."""
        return next((place.result for place in self.places if place.verdict == BEST), None)

    @property
    def has_comparison(self) -> bool:
        """Whether there is a best method, and another to set beside it."""
        return self.best is not None and len(self.places) > 1

    def labels(self, verdict: str) -> list[str]:
        return [place.result.label for place in self.places if place.verdict == verdict]

    @property
    def best_score(self) -> str:
        return f"{metric_name(self.metric)} {mean_and_std(*spread(self.best, self.metric), self.metric)}"

    def sentences(self) -> list[str]:
        if not self.places:
            return ["No method finished."]
        if self.best is None:
            return [_ALL_UNCONVERGED]
        lines = [
            f"Best: {self.best.label}, with {self.best_score}.",
            *conclusions.on_rivals(self.evaluation, self.metric, self.places),
            *conclusions.on_chance(self.metric, self.places),
        ]
        folds = fold_values(self.best, self.metric)
        if (defined := np.count_nonzero(~np.isnan(folds))) < len(folds):
            lines.append(f"Only {defined} of the {len(folds)} test sets have the bags to define that metric.")
        if missing := [result.label for result in self.results[len(self.places) :]]:
            lines.append(f"Did not finish, and so took no part: {', '.join(missing)}.")
        return lines


def standings_of(evaluations: Sequence[Evaluation]) -> list[Standing]:
    return [Standing.of(each) for each in evaluations if each.data is not None and each.results]


def overall_ranks(standings: Sequence[Standing]) -> pd.DataFrame:
    """Ranks by method (rows, best first) and data set. Empty unless there are several sets."""
    return shared_ranks(merits_of(standings), unconverged_of(standings))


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


def unconverged_of(standings: Sequence[Standing]) -> list[tuple[str, str]]:
    """The method and data set of each unconverged figure."""
    return [(label, each.evaluation.dataset) for each in standings for label in each.labels(UNCONVERGED)]


def shared_ranks(scores: pd.DataFrame, unconverged: Sequence[tuple[str, str]] = ()) -> pd.DataFrame:
    """Ranks by method (rows, best first) and data set, in the largest block of scores without a gap.

    Ranks among different opponents cannot be averaged. The candidates are each method's data sets.
    A method that is unconverged within a block leaves it: even the last rank would be a claim about it.
    """
    blocks = []
    for _, has in scores.notna().drop_duplicates().iterrows():
        block = scores.loc[:, has].dropna()
        left_out = {label for label, dataset in unconverged if dataset in block.columns}
        block = block.drop(index=list(left_out), errors="ignore")
        blocks.append(block.replace(-math.inf, math.nan).dropna(how="all"))
    largest = max((b for b in blocks if min(b.shape) > 1), key=lambda b: b.size, default=scores[:0])
    # Ranking again lets several failures on a set share the last ranks, as Friedman's test needs.
    ranks = ranks_with_gaps_last(largest).rank()
    return ranks.loc[ranks.mean(axis=1).sort_values(kind="stable").index]


def answer(standings: Sequence[Standing]) -> list[str]:
    """Which method wins, in a few sentences."""
    if not standings:
        return ["No data set was at hand, so no method ran."]
    findings = standings[0].sentences() if len(standings) == 1 else _overall_sentences(standings)
    advice = (line for each in standings for line in conclusions.on_repeats(each.evaluation, each.places))
    return [*findings, *dict.fromkeys(advice)]


def _overall_sentences(standings: Sequence[Standing]) -> list[str]:
    if unconverged_of(standings) and all(standing.best is None for standing in standings):
        return [_ALL_UNCONVERGED]
    ranks, lines = overall_ranks(standings), []
    if not ranks.empty:
        lines += [_leader_sentence(ranks, len(standings)), *conclusions.on_ranks(RankTest.of(ranks))]
    unranked = [f"{label} on {name}" for label, name in unconverged_of(standings) if label not in ranks.index]
    if unranked:
        lines.append(f"Unconverged, and so left out of the ranks: {conclusions.first_few(unranked)}.")
    return lines


def _leader_sentence(ranks: pd.DataFrame, n_sets: int) -> str:
    means = ranks.mean(axis=1).round(_DECIMALS_OF_A_TIE)
    leaders = " and ".join(means.index[means == means.min()])
    which = "the" if ranks.shape[1] == n_sets else f"{ranks.shape[1]} of the"
    return (
        f"Best over {which} {n_sets} data sets: {leaders}, with a mean rank of {means.min():.2f} "
        f"among {len(ranks)} methods."
    )


def _merit(result: Result, metric: str) -> float:
    """The mean, signed so that higher is better."""
    mean = round(spread(result, metric)[0], _DECIMALS_OF_A_TIE)
    if math.isnan(mean):
        return -math.inf
    return -mean if metric in LOWER_IS_BETTER else mean
