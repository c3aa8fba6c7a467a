"""Which method wins, on one data set and over several: the ranks, the verdicts, and the same in words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from superbag.experiment.cross_validation import FINISHED, SKIPPED, UNCONVERGED, Result, is_unconverged
from superbag.experiment.evaluation import (
    Evaluation,
    finished,
    fold_values,
    p_equation,
    protocol_text,
    spread,
)
from superbag.experiment.folds import repeat_numbers
from superbag.experiment.significance import (
    LEVEL,
    Difference,
    RankTest,
    corrected_against_best,
    fewest_sets,
    one_bag_of,
    size_ratio,
)
from superbag.tasks.metrics import (
    find_metric,
    lower_is_better,
    mean_and_std,
    metric_name,
    signed_text,
    value_text,
)

SHARE_OF_SCALE = 0.02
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
_DECIMALS_OF_A_TIE = 12  # equal means may differ by the order of their sums
_ALL_UNCONVERGED = "No method is named the best: every one that finished is unconverged."
DIFFERENCE, INTERVAL = "difference from the best", f"{1 - LEVEL:.0%} interval"
_MOST_NAMED = 4
_ENOUGH_REPEATS = 5  # further ones narrow an interval by less than a fifth
_HOW_TO_REPEAT = (
    f"--repeats {_ENOUGH_REPEATS} with superbag compare, "
    f"or --params protocol.repeats={_ENOUGH_REPEATS} with kedro run or superbag run"
)


def tie_margin(evaluation: Evaluation, metric: str) -> float:
    """A fixed share of the metric's scale. No score enters it."""
    return SHARE_OF_SCALE * find_metric(metric).scale(evaluation.truth)


class Entry(NamedTuple):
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


def entries_of(evaluation: Evaluation, metric: str, ranked: Sequence[Result]) -> list[Entry]:
    """``ranked`` are best first. Unconverged methods go last, and enter no test."""
    unconverged = [Entry(result, UNCONVERGED) for result in ranked if is_unconverged(result)]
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
    margin = tie_margin(evaluation, metric)
    entries = [Entry(best, BEST)]
    for other, difference, p_value in zip(others, differences, _corrected(others, differences), strict=True):
        against_chance = "" if chance is None else _against_chance(minus(other, chance), metric)
        verdict = _verdict(difference, p_value, margin)
        entries.append(Entry(other, verdict, p_value, difference, against_chance))
    return [*entries, *unconverged]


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
    is_behind = from_chance.mean > 0 if lower_is_better(metric) else from_chance.mean < 0
    if not is_behind:
        return ""
    return BELOW_CHANCE if from_chance.p_value < LEVEL else AT_OR_BELOW_CHANCE


@dataclass(frozen=True)
class Leaderboard:
    """The methods that finished on one data set: best first, and the unconverged ones last."""

    evaluation: Evaluation
    metric: str
    entries: list[Entry]

    @classmethod
    def of(cls, evaluation: Evaluation) -> Leaderboard:
        metrics = evaluation.shown_metrics
        # The later metrics break ties.
        ranked = sorted(finished(evaluation), key=lambda result: [-_signed_score(result, m) for m in metrics])
        return cls(evaluation, metrics[0], entries_of(evaluation, metrics[0], ranked))

    @property
    def results(self) -> list[Result]:
        """All of them: in the order of their places, and then those that did not finish."""
        unfinished = [result for result in self.evaluation.results if result.status != FINISHED]
        return [*(entry.result for entry in self.entries), *unfinished]

    @property
    def best(self) -> Result | None:
        """None if no method finished and converged."""
        return next((entry.result for entry in self.entries if entry.verdict == BEST), None)

    @property
    def has_comparison(self) -> bool:
        """Whether there is a best method, and another to set beside it."""
        return self.best is not None and len(self.entries) > 1

    def labels(self, verdict: str) -> list[str]:
        return [entry.result.label for entry in self.entries if entry.verdict == verdict]

    @property
    def best_score(self) -> str:
        return f"{metric_name(self.metric)} {mean_and_std(*spread(self.best, self.metric), self.metric)}"

    def sentences(self) -> list[str]:
        if not self.entries:
            return ["No method finished."]
        if self.best is None:
            return [_ALL_UNCONVERGED]
        lines = [
            f"Best: {self.best.label}, with {self.best_score}.",
            *on_rivals(self.evaluation, self.metric, self.entries),
            *on_chance(self.metric, self.entries),
        ]
        folds = fold_values(self.best, self.metric)
        if (defined := np.count_nonzero(~np.isnan(folds))) < len(folds):
            lines.append(f"Only {defined} of the {len(folds)} test sets have the bags to define that metric.")
        if missing := [result.label for result in self.results[len(self.entries) :]]:
            lines.append(f"Did not finish, and so took no part: {', '.join(missing)}.")
        return lines


def leaderboards_of(evaluations: Sequence[Evaluation]) -> list[Leaderboard]:
    return [Leaderboard.of(each) for each in evaluations if each.data is not None and each.results]


def overall_ranks(leaderboards: Sequence[Leaderboard]) -> pd.DataFrame:
    """Ranks by method (rows, best first) and data set. Empty unless there are several sets."""
    return shared_ranks(signed_scores(leaderboards), unconverged_of(leaderboards))


def signed_scores(leaderboards: Sequence[Leaderboard]) -> pd.DataFrame:
    """Headline scores by method and data set: -inf where a method failed, NaN where it was not tried."""
    scores = {
        leaderboard.evaluation.dataset: {
            result.label: _signed_score(result, leaderboard.metric)
            for result in leaderboard.results
            if result.status != SKIPPED
        }
        for leaderboard in leaderboards
        if leaderboard.entries
    }
    return pd.DataFrame(scores)


def unconverged_of(leaderboards: Sequence[Leaderboard]) -> list[tuple[str, str]]:
    """The method and data set of each unconverged figure."""
    return [(label, each.evaluation.dataset) for each in leaderboards for label in each.labels(UNCONVERGED)]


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


def conclusion(leaderboards: Sequence[Leaderboard]) -> list[str]:
    """Which method wins, in a few sentences."""
    if not leaderboards:
        return ["No data set was at hand, so no method ran."]
    findings = leaderboards[0].sentences() if len(leaderboards) == 1 else _overall_sentences(leaderboards)
    advice = (line for each in leaderboards for line in on_repeats(each.evaluation, each.entries))
    return [*findings, *dict.fromkeys(advice)]


def _overall_sentences(leaderboards: Sequence[Leaderboard]) -> list[str]:
    if unconverged_of(leaderboards) and all(leaderboard.best is None for leaderboard in leaderboards):
        return [_ALL_UNCONVERGED]
    ranks, lines = overall_ranks(leaderboards), []
    if not ranks.empty:
        lines += [_leader_sentence(ranks, len(leaderboards)), *on_ranks(RankTest.of(ranks))]
    unranked = [
        f"{label} on {name}" for label, name in unconverged_of(leaderboards) if label not in ranks.index
    ]
    if unranked:
        lines.append(f"Unconverged, and so left out of the ranks: {first_few(unranked)}.")
    return lines


def _leader_sentence(ranks: pd.DataFrame, n_sets: int) -> str:
    means = ranks.mean(axis=1).round(_DECIMALS_OF_A_TIE)
    leaders = " and ".join(means.index[means == means.min()])
    which = "the" if ranks.shape[1] == n_sets else f"{ranks.shape[1]} of the"
    return (
        f"Best over {which} {n_sets} data sets: {leaders}, with a mean rank of {means.min():.2f} "
        f"among {len(ranks)} methods."
    )


def _signed_score(result: Result, metric: str) -> float:
    """The mean, signed so that higher is better."""
    mean = round(spread(result, metric)[0], _DECIMALS_OF_A_TIE)
    if math.isnan(mean):
        return -math.inf
    return -mean if lower_is_better(metric) else mean


def ranks_with_gaps_last(scores: pd.DataFrame) -> pd.DataFrame:
    """Rank the methods (rows) on each data set, from 1 for the highest score. Ties share their ranks.

    A method without a score on a set takes the very last rank there, so failing never pays.
    One that has no score anywhere takes no part.
    """
    competing = scores.dropna(how="all")
    ranks = competing.round(_DECIMALS_OF_A_TIE).rank(ascending=False).fillna(len(competing))
    return ranks.reindex(scores.index)


def first_few(labels: Sequence[str]) -> str:
    """Name some and count the rest, whose verdicts are in a table."""
    named, rest = list(labels[:_MOST_NAMED]), labels[_MOST_NAMED:]
    if rest:
        named.append(f"and {len(rest)} more")
    return ", ".join(named)


def difference_texts(difference: Difference, metric: str) -> tuple[str, str]:
    """The difference and its interval. Each is empty where there is none."""
    mean, low, high = (signed_text(end, metric) for end in (difference.mean, difference.low, difference.high))
    if math.isinf(difference.low):
        return mean, "unbounded"
    return mean, f"{low} to {high}" if low else ""


def on_rivals(evaluation: Evaluation, metric: str, entries: Sequence[Entry]) -> Iterator[str]:
    """How the other methods stand to the best."""

    def having(*verdicts: str) -> list[Entry]:
        return [entry for entry in entries if entry.verdict in verdicts]

    if tied := [entry.result.label for entry in having(TIED)]:
        margin = value_text(tie_margin(evaluation, metric), metric)
        yield f"Tied with it, to within {margin}: {first_few(tied)}."
    if unresolved := having(UNRESOLVED):
        yield (
            f"With {protocol_text(evaluation)}, the comparison cannot tell whether these are as good or "
            f"worse: {_with_differences(unresolved, metric)}."
        )
    if doubtful := having(SEEMS_WORSE):
        yield (
            f"These seem worse, but with {protocol_text(evaluation)} and so many methods the comparison "
            f"cannot tell for sure: {_with_differences(doubtful, metric)}."
        )
    if having(UNTESTED) and len(evaluation.splits) == 1:
        yield "A single, fixed test set allows no interval and no repeats, so the lead may be luck."
    unconverged = [entry.result.label for entry in having(UNCONVERGED)]
    if having(WORSE) and len(having(BEST, WORSE, UNCONVERGED)) == len(entries):
        yield f"Every other {'converged method' if unconverged else 'method'} is significantly worse."
    if unconverged:
        yield f"Unconverged, and so neither ranked nor tested: {', '.join(unconverged)}."


def _with_differences(entries: Sequence[Entry], metric: str) -> str:
    return first_few([f"{p.result.label} at {signed_text(p.difference.mean, metric)}" for p in entries])


def on_chance(metric: str, entries: Sequence[Entry]) -> Iterator[str]:
    """Whether the best beats ``prior``, and which methods score below it."""
    compared = [entry for entry in entries if entry.verdict != UNCONVERGED]
    chance = next((entry for entry in compared if entry.result.method == CHANCE), None)
    if chance is None or len(compared) == 1:
        return
    level = f"chance, which is {CHANCE}'s {value_text(spread(chance.result, metric)[0], metric)}"
    if chance.verdict == BEST:
        yield f"No method scores above {level}."
    elif chance.verdict in (TIED, UNRESOLVED):
        yield f"The best score is not significantly above {level}."
    if below := [entry.result.label for entry in entries if entry.against_chance == BELOW_CHANCE]:
        yield f"Significantly below {level}: {', '.join(below)}."
    if near := [entry.result.label for entry in entries if entry.against_chance == AT_OR_BELOW_CHANCE]:
        yield f"Below {level}, though perhaps by luck: {', '.join(near)}."


def on_repeats(evaluation: Evaluation, entries: Sequence[Entry]) -> Iterator[str]:
    """What would settle the verdicts that the folds leave open."""
    if not any(entry.verdict in (UNRESOLVED, SEEMS_WORSE) for entry in entries):
        return
    if max(repeat_numbers(evaluation.splits)) + 1 >= _ENOUGH_REPEATS:
        yield "More --repeats would narrow the intervals little: it takes more bags."
    elif evaluation.folds_from:
        yield (
            "Repeats narrow a data set's intervals, but these folds come from a file. Add repeats to it, "
            f"or leave it out and use {_HOW_TO_REPEAT}."
        )
    else:
        yield f"Repeats narrow a data set's intervals: use {_HOW_TO_REPEAT}."


def on_ranks(test: RankTest) -> Iterator[str]:
    """What Friedman's and Nemenyi's tests make of the mean ranks."""
    n_methods, leader = len(test.mean_ranks), test.mean_ranks.index[0]
    finding = "finds that the methods differ" if test.is_significant else "finds no difference"
    yield f"Friedman's test {finding}: chi-square = {test.statistic:.2f}, {p_equation(test.p_value)}."
    nemenyi = f"Nemenyi's post-hoc test, whose critical difference is {test.critical_difference:.2f} ranks"
    if test.n_sets < (needed := fewest_sets(n_methods)):
        yield (
            f"{test.n_sets} data sets are too few to tell any two of {n_methods} methods apart: "
            f"with Nemenyi's post-hoc test, that takes at least {needed}."
        )
    elif not test.is_significant:
        yield f"So {test.n_sets} data sets cannot tell which is best, and no post-hoc test follows."
    elif worse := test.worse_than_leader():
        yield f"Worse than {leader} by {nemenyi}: {first_few(worse)}."
        if rest := [method for method in test.mean_ranks.index[1:] if method not in worse]:
            yield f"{test.n_sets} data sets cannot tell {leader} from: {first_few(rest)}."
    else:
        yield f"But {test.n_sets} data sets cannot tell which: no pair differs by {nemenyi}."
