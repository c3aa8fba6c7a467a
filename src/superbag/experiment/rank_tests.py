"""Whether methods differ over several data sets: Friedman's test, and then Nemenyi's (Demsar 2006)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
from scipy.stats import studentized_range

from superbag.core.bags import Array
from superbag.experiment.significance import LEVEL

_SHUFFLES = 19_999


@dataclass(frozen=True, eq=False)
class RankTest:
    """``mean_ranks`` are by method, best first. ``statistic`` and ``p_value`` are Friedman's."""

    mean_ranks: pd.Series
    n_sets: int
    statistic: float
    p_value: float
    critical_difference: float

    @classmethod
    def of(cls, ranks: pd.DataFrame) -> RankTest:
        """``ranks`` are by method (rows) and data set. Ties share their ranks."""
        n_methods, n_sets = ranks.shape
        statistic, p_value = friedman_test(ranks.to_numpy(dtype=float))
        mean_ranks = ranks.mean(axis=1).sort_values(kind="stable")
        return cls(mean_ranks, n_sets, statistic, p_value, critical_difference(n_methods, n_sets))

    @property
    def is_significant(self) -> bool:
        return self.p_value < LEVEL

    def differ(self, first: str, second: str) -> bool:
        """Pairs are compared only once Friedman's test has found a difference."""
        distance = abs(self.mean_ranks[first] - self.mean_ranks[second])
        return self.is_significant and bool(distance > self.critical_difference)

    def worse_than_leader(self) -> list[str]:
        leader, *others = self.mean_ranks.index
        return [other for other in others if self.differ(leader, other)]

    def p_value_against_leader(self, method: str) -> float:
        """Nemenyi's, which allows for all pairs."""
        n_methods, distance = len(self.mean_ranks), self.mean_ranks[method] - self.mean_ranks.iloc[0]
        return float(studentized_range.sf(distance / _rank_error(n_methods, self.n_sets), n_methods, np.inf))

    def groups(self) -> list[list[str]]:
        """The longest runs of two or more methods in which no pair differs: the bars of the diagram."""
        methods = list(self.mean_ranks.index)
        runs: list[list[str]] = []
        for start, first in enumerate(methods):
            run = [other for other in methods[start:] if not self.differ(first, other)]
            is_within_previous = bool(runs) and run[-1] == runs[-1][-1]
            if len(run) > 1 and not is_within_previous:
                runs.append(run)
        return runs


def friedman_test(ranks: Array) -> tuple[float, float]:
    """Friedman's chi-square with the correction for ties, and its p-value. Rows are methods.

    The p-value comes from shuffling each set's ranks. The usual approximations, the chi-square and Iman and
    Davenport's F, need many sets: F gives p = 0 wherever two sets agree on the order.
    """
    n_methods = len(ranks)
    centred = ranks - (n_methods + 1) / 2  # multiples of a half, so that the sums below are exact
    if not centred.any():
        return 0.0, 1.0
    observed = np.square(centred.sum(axis=1)).sum()
    rng = np.random.default_rng(0)
    shuffled_sums = np.zeros((_SHUFFLES, n_methods))
    for of_one_set in centred.T:
        shuffled_sums += rng.permuted(np.tile(of_one_set, (_SHUFFLES, 1)), axis=1)
    as_extreme = np.count_nonzero(np.square(shuffled_sums).sum(axis=1) >= observed)
    statistic = (n_methods - 1) * observed / np.square(centred).sum()
    return float(statistic), float((as_extreme + 1) / (_SHUFFLES + 1))


def critical_difference(n_methods: int, n_sets: int) -> float:
    """How far apart two mean ranks must be for Nemenyi's test.

    >>> round(critical_difference(n_methods=4, n_sets=14), 2)
    1.25
    """
    return float(studentized_range.ppf(1 - LEVEL, n_methods, np.inf)) * _rank_error(n_methods, n_sets)


def fewest_sets(n_methods: int) -> int:
    """With fewer, the tests tell no two methods apart, even if every set gives the same order."""
    on_one_set = critical_difference(n_methods, 1)

    def are_enough(n_sets: int) -> bool:
        log_chance_of_same_order = -(n_sets - 1) * math.lgamma(n_methods + 1)
        first_and_last_differ = n_methods - 1 > on_one_set / math.sqrt(n_sets)
        return first_and_last_differ and log_chance_of_same_order < math.log(LEVEL)

    return next(filter(are_enough, count(2)))


def _rank_error(n_methods: int, n_sets: int) -> float:
    """The standard error of a mean rank in Nemenyi's test."""
    return math.sqrt(n_methods * (n_methods + 1) / (12 * n_sets))
