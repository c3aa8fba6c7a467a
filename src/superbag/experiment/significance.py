"""Whether methods differ: two on the same test bags, and many over several data sets (Demsar 2006)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit
from scipy.stats import studentized_range

from superbag.core.bags import Array
from superbag.core.groups import Groups
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation, fold_values
from superbag.metrics.base import Metric, Predictions
from superbag.metrics.bootstrap import Scorer, difference_table
from superbag.tasks.base import Scored
from superbag.tasks.classification import Multiclass
from superbag.tasks.metrics import find_metric

LEVEL = 0.05
_ROUNDING = 1e-12
_TOO_SMALL_TO_INTEGRATE = 1e-4
_SHUFFLES = 19_999


def standard_error(deviation: float, n_folds: int, test_to_train: float) -> float:
    """Of a mean over folds whose training sets overlap, by Nadeau and Bengio's correction."""
    return math.sqrt(1 / n_folds + test_to_train) * deviation


def critical_value(degrees_of_freedom: float) -> float:
    """How many standard errors are significant. A known deviation has infinite degrees of freedom."""
    share = 1 - LEVEL / 2
    return float(ndtri(share) if math.isinf(degrees_of_freedom) else stdtrit(degrees_of_freedom, share))


def corrected_t_test(differences: Array, test_to_train: float, one_bag: float = 0.0) -> tuple[float, float]:
    """Nadeau and Bengio's t for folds whose training sets overlap, and its two-sided p-value.

    ``one_bag`` is how far one test bag moves a fold's score. The standard deviation counts as at least that:
    a lead of one bag on every fold has no spread, but is no certainty.
    """
    n, mean = len(differences), float(differences.mean())
    error = _floored_error(differences, test_to_train, one_bag)
    if abs(mean) < _ROUNDING:
        return 0.0, 1.0
    if error < _ROUNDING:  # all that is known is the sign test's: n folds agree
        return math.copysign(math.inf, mean), 2.0 ** (1 - n)
    return mean / error, float(2 * stdtr(n - 1, -abs(mean / error)))


def _floored_error(differences: Array, test_to_train: float, one_bag: float) -> float:
    return standard_error(max(float(differences.std(ddof=1)), one_bag), len(differences), test_to_train)


class Difference(NamedTuple):
    """A mean difference and its interval, which leaves out 0 just where ``p_value`` is below ``LEVEL``.

    What too few folds leave undefined is NaN.
    """

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    n_folds: int = 0

    @classmethod
    def of(cls, by_fold: Array, test_to_train: float, one_bag: float = 0.0) -> Difference:
        """By ``corrected_t_test``, on the folds that are not NaN."""
        by_fold = by_fold[~np.isnan(by_fold)]
        if len(by_fold) == 0:
            return cls()
        mean = float(by_fold.mean())
        if abs(mean) < _ROUNDING:
            mean = 0.0
        if len(by_fold) == 1:
            return cls(mean, n_folds=1)
        p_value = corrected_t_test(by_fold, test_to_train, one_bag)[1]
        error = _floored_error(by_fold, test_to_train, one_bag)
        half_width = critical_value(len(by_fold) - 1) * error
        if error < _ROUNDING and mean != 0 and p_value >= LEVEL:
            half_width = math.inf  # the sign test has too few folds to bound it
        return cls(mean, mean - half_width, mean + half_width, p_value, len(by_fold))


def paired_table(
    test: Scored,
    theirs: Predictions,
    groups: Groups,
    rng: np.random.Generator,
    metrics: Sequence[Metric] = (),
) -> pd.DataFrame:
    """Two models on one test set: each metric's ``value``, ``other``, and ``difference`` with its ends."""
    task, truth, ours = test

    def scorer(predictions: Predictions) -> Scorer:
        return lambda counts: task.score(truth, predictions, metrics or task.metrics, counts)

    n_telling = groups.count
    if isinstance(task, Multiclass):  # what is known of a rare class bounds what is known of the difference
        by_class = np.count_nonzero(groups.sum(truth), axis=0)
        n_telling = int(by_class[by_class > 0].min())
    return difference_table(scorer(ours), scorer(theirs), groups, n_telling, rng)


def size_ratio(evaluation: Evaluation) -> float:
    """The ratio of test bags to training bags."""
    n_train, n_test = np.sum([(len(split.train), len(split.test)) for split in evaluation.splits], axis=0)
    return n_test / n_train


def one_bag_of(evaluation: Evaluation, metric: str) -> float:
    """How far one test bag typically moves a fold's score."""
    n_test = float(np.mean([len(split.test) for split in evaluation.splits]))
    return evaluation.task.one_bag(find_metric(metric), evaluation.truth, n_test)


def mean_interval(evaluation: Evaluation, result: Result, metric: str) -> tuple[float, float]:
    """Of a method's mean over the folds, by the same correction. NaN for a single fold."""
    values = fold_values(result, metric)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return math.nan, math.nan
    reach = critical_value(len(values) - 1) * _floored_error(values, size_ratio(evaluation), 0.0)
    low, high = np.clip([values.mean() - reach, values.mean() + reach], *find_metric(metric).limits)
    return float(low), float(high)


def holm(p_values: Array) -> Array:
    """Holm's (1979) correction: the i-th smallest of m is multiplied by m - i + 1, keeping their order.

    >>> holm(np.array([0.04, 0.01, 0.03])).round(2).tolist()
    [0.06, 0.03, 0.06]
    """
    order = np.argsort(p_values)
    multiplied = p_values[order] * np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(multiplied)
    return np.minimum(corrected, 1)


def corrected_against_best(differences: Sequence[Difference]) -> Array:
    """The p-values of rivals against the method that scored best, by Holm's steps.

    Holm's factor takes the reference as chosen beforehand. The best of many is also the luckiest, so no step
    gives less than Tukey's range test does among the methods that are still in play.
    """
    p_values = np.array([difference.p_value for difference in differences])
    by_range = np.empty(len(differences))
    so_far = 0.0
    for step, rival in enumerate(np.argsort(p_values)):
        n_in_play = len(differences) - step + 1
        so_far = max(so_far, _range_test(p_values[rival], n_in_play, differences[rival].n_folds - 1))
        by_range[rival] = so_far
    return np.maximum(holm(p_values), by_range)


@lru_cache(maxsize=4096)  # each takes a double integral, and a run ranks its methods several times
def _range_test(p_value: float, n_methods: int, degrees_of_freedom: int) -> float:
    """Tukey's p-value for the two extremes of ``n_methods``, from that of their own t-test."""
    by_bonferroni = math.comb(n_methods, 2) * p_value  # an upper bound, which is exact for one pair
    if n_methods == 2 or by_bonferroni < _TOO_SMALL_TO_INTEGRATE:
        return by_bonferroni
    t = abs(stdtrit(degrees_of_freedom, p_value / 2))
    return float(studentized_range.sf(math.sqrt(2) * t, n_methods, degrees_of_freedom))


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
