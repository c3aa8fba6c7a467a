"""The comparison in words, which the terminal, the report and MLflow share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from superbag.experiment.convergence import UNCONVERGED
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.folds import repeat_numbers
from superbag.experiment.measures import figure_text, p_equation, protocol_text, signed_text, spread
from superbag.experiment.places import (
    AT_OR_BELOW_CHANCE,
    BELOW_CHANCE,
    BEST,
    CHANCE,
    SEEMS_WORSE,
    TIED,
    UNRESOLVED,
    UNTESTED,
    WORSE,
    Place,
)
from superbag.experiment.rank_tests import RankTest, fewest_sets
from superbag.experiment.significance import LEVEL, Difference
from superbag.experiment.tie_margins import tie_margin

DIFFERENCE, INTERVAL = "difference from the best", f"{1 - LEVEL:.0%} interval"
_MOST_NAMED = 4
_ENOUGH_REPEATS = 5  # further ones narrow an interval by less than a fifth
_HOW_TO_REPEAT = (
    f"--repeats {_ENOUGH_REPEATS} with superbag compare, "
    f"or --params protocol.repeats={_ENOUGH_REPEATS} with kedro run or superbag run"
)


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


def on_rivals(evaluation: Evaluation, metric: str, places: Sequence[Place]) -> Iterator[str]:
    """How the other methods stand to the best."""
    assert evaluation.data is not None

    def having(*verdicts: str) -> list[Place]:
        return [place for place in places if place.verdict in verdicts]

    if tied := [place.result.label for place in having(TIED)]:
        margin = figure_text(tie_margin(evaluation.data, metric), metric)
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
    unconverged = [place.result.label for place in having(UNCONVERGED)]
    if having(WORSE) and len(having(BEST, WORSE, UNCONVERGED)) == len(places):
        yield f"Every other {'converged method' if unconverged else 'method'} is significantly worse."
    if unconverged:
        yield f"Unconverged, and so neither ranked nor tested: {', '.join(unconverged)}."


def _with_differences(places: Sequence[Place], metric: str) -> str:
    return first_few([f"{p.result.label} at {signed_text(p.difference.mean, metric)}" for p in places])


def on_chance(metric: str, places: Sequence[Place]) -> Iterator[str]:
    """Whether the best beats ``prior``, and which methods score below it."""
    compared = [place for place in places if place.verdict != UNCONVERGED]
    chance = next((place for place in compared if place.result.method == CHANCE), None)
    if chance is None or len(compared) == 1:
        return
    level = f"chance, which is {CHANCE}'s {figure_text(spread(chance.result, metric)[0], metric)}"
    if chance.verdict == BEST:
        yield f"No method scores above {level}."
    elif chance.verdict in (TIED, UNRESOLVED):
        yield f"The best score is not significantly above {level}."
    if below := [place.result.label for place in places if place.against_chance == BELOW_CHANCE]:
        yield f"Significantly below {level}: {', '.join(below)}."
    if near := [place.result.label for place in places if place.against_chance == AT_OR_BELOW_CHANCE]:
        yield f"Below {level}, though perhaps by luck: {', '.join(near)}."


def on_repeats(evaluation: Evaluation, places: Sequence[Place]) -> Iterator[str]:
    """What would settle the verdicts that the folds leave open."""
    if not any(place.verdict in (UNRESOLVED, SEEMS_WORSE) for place in places):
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
