"""Whether the bags tell anything that the covariates do not."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from superbag.estimators.registry import NO_VARIANT, WITH_BOTH
from superbag.experiment.cross_validation import COVARIATES_ALONE, WITH_COVARIATES, Result
from superbag.experiment.evaluation import Evaluation, finished, fold_values, spread
from superbag.experiment.folds import groups_of
from superbag.experiment.leaderboard import tie_margin
from superbag.experiment.significance import LEVEL, Difference, one_bag_of, paired_table, size_ratio
from superbag.tasks.metrics import find_metric, lower_is_better, metric_name, signed_text, value_text


class AddedValue(NamedTuple):
    """Three results on the same folds."""

    evaluation: Evaluation
    covariates: Result
    bags: Result
    both: Result

    @classmethod
    def of(cls, evaluation: Evaluation) -> AddedValue | None:
        """Of ``auto`` if it ran, and else of ``codebook``. Asking the better one would favour a yes."""
        results = {(result.method, result.variant): result for result in finished(evaluation)}
        for method in WITH_BOTH:
            wanted = (COVARIATES_ALONE, NO_VARIANT), (method, NO_VARIANT), (method, WITH_COVARIATES)
            if all(key in results for key in wanted):
                return cls(evaluation, *(results[key] for key in wanted))
        return None

    def difference(self, metric: str) -> Difference:
        """Both, less the covariates alone."""
        if len(self.evaluation.splits) == 1:
            return self._on_one_test_set(metric)
        by_fold = fold_values(self.both, metric) - fold_values(self.covariates, metric)
        return Difference.of(by_fold, size_ratio(self.evaluation), one_bag_of(self.evaluation, metric))

    def _on_one_test_set(self, metric: str) -> Difference:
        """There are no folds that could vary, so its groups are drawn anew."""
        evaluation = self.evaluation
        assert evaluation.data is not None
        (both,), (alone,) = evaluation.out_of_fold(self.both), evaluation.out_of_fold(self.covariates)
        groups = groups_of(evaluation.data, join_copies=True)[evaluation.splits[0].test]
        table = paired_table(both, alone.predictions, groups, np.random.default_rng(0), [find_metric(metric)])
        rows = table.loc[table["metric"] == metric, ["difference", "low", "high", "p_value"]].to_numpy()
        if not len(rows):
            return Difference()
        mean, low, high, p_value = rows[0].tolist()
        return Difference(mean, low, high, p_value, n_folds=1)

    @property
    def bags_add(self) -> bool:
        metric = self.evaluation.headline
        return _is_gain(self.difference(metric), metric)

    def sentences(self) -> list[str]:
        metric = self.evaluation.headline
        difference = self.difference(metric)
        mean, low, high = (signed_text(value, metric) for value in difference[:3])
        covariates, bags, both = (value_text(spread(result, metric)[0], metric) for result in self[1:])
        interval = f"{1 - LEVEL:.0%} interval {low} to {high}"
        best_case = -difference.low if lower_is_better(metric) else difference.high
        if not math.isfinite(difference.low):
            verdict = "The comparison cannot tell whether the bags add anything"
            interval = "too few test bags for an interval"
        elif _is_gain(difference, metric):
            verdict = "The bags add something to the covariates"
        elif best_case <= tie_margin(self.evaluation, metric):
            verdict = "The bags add nothing of note to the covariates"
        else:
            verdict = "The comparison cannot tell whether the bags add anything to the covariates"
        return [
            f"{verdict}: {mean or 'no difference'} in {metric_name(metric)} ({interval}).",
            f"The covariates alone have {covariates}, the bags alone {bags}, and both {both} "
            f"({self.both.method}).",
        ]


def _is_gain(difference: Difference, metric: str) -> bool:
    return difference.p_value < LEVEL and (difference.mean < 0) == lower_is_better(metric)
