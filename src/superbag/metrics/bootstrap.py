"""Metrics with 95% intervals, from a Bayesian bootstrap (Rubin 1981) that allows for one unseen group.

A draw is a row of random weights, one for each group. Each metric is computed for many draws at once.

A small test set may lack the mistakes that a model makes, and no resampling of it can show those. So each
end of an interval comes from draws with one more, made-up group, which the model gets all wrong or all
right (Gaffke 2005). For a share of single bags, this is Clopper and Pearson's exact interval.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit
from scipy.stats import binomtest

from superbag.core.bags import Array
from superbag.core.groups import Groups

Scorer: TypeAlias = Callable[[Array], dict[str, Array]]  # from (B, N) weights to B values of each metric

_DRAWS, _DRAWS_OF_MANY_BAGS, _MANY_BAGS = 2000, 1000, 1000
_QUANTILES = (0.025, 0.975)
_WEIGHTS_PER_BATCH = 2**20
_ROUNDING = 1e-12


class Extended(NamedTuple):
    """A scorer of the bags and, last, a made-up one that stands for a group of ``size`` bags."""

    scorer: Scorer
    size: float


def metrics_table(
    scorer: Scorer, extended: Sequence[Extended], groups: Groups, rng: np.random.Generator
) -> pd.DataFrame:
    """The columns ``metric``, ``value``, ``low`` and ``high``: the widest ends of any ``extended``."""
    extended = extended or [Extended(lambda weights: scorer(weights[:, :-1]), 0)]
    drawn: list[list[pd.DataFrame]] = [[] for _ in extended]
    with warnings.catch_warnings(action="ignore"):  # of metrics that are NaN in every draw
        values = pd.DataFrame(scorer(np.ones((1, len(groups.of))))).iloc[0]
        for weights, extra in _draws(groups, rng):
            for own, (with_one_more, size) in zip(drawn, extended, strict=True):
                own.append(pd.DataFrame(with_one_more(np.column_stack([weights, size * extra]))))
    ends = pd.concat([values.to_frame().T, *(pd.concat(own).quantile(list(_QUANTILES)) for own in drawn)])
    has_interval = values.notna() & (groups.count > 1)
    table = pd.DataFrame(
        {"value": values, "low": ends.min().where(has_interval), "high": ends.max().where(has_interval)}
    )
    return table.loc[values.index].rename_axis("metric").reset_index()


def difference_table(
    ours: Scorer, theirs: Scorer, groups: Groups, n_telling: int, rng: np.random.Generator
) -> pd.DataFrame:
    """The columns ``metric``, ``value``, ``other``, ``difference``, ``low``, ``high`` and ``p_value``.

    Both scorers get the same draws. The interval is Student's, around the spread of the differences, as if
    there were ``n_telling`` groups.
    """
    with warnings.catch_warnings(action="ignore"):  # of metrics that are NaN in every draw
        plain = np.ones((1, len(groups.of)))
        value, other = (pd.DataFrame(scorer(plain)).iloc[0] for scorer in (ours, theirs))
        drawn = [
            pd.DataFrame(ours(weights)) - pd.DataFrame(theirs(weights)) for weights, _ in _draws(groups, rng)
        ]
    table = pd.DataFrame({"value": value, "other": other}).loc[
        [name for name in value.index if name in other]
    ]
    # The draws of n groups vary by (n - 1) / (n + 1) of what new samples would.
    freedom = n_telling - 1 if n_telling > 1 else np.nan
    errors = (pd.concat(drawn).std()[table.index] * np.sqrt((freedom + 2) / freedom)).clip(_ROUNDING)
    difference = table["value"] - table["other"]
    difference = difference.mask(difference.abs() < _ROUNDING, 0.0)
    reach = (stdtrit(freedom, _QUANTILES[1]) * errors).mask(errors <= _ROUNDING, 0.0)
    p_values = 2 * stdtr(freedom, -abs(difference / errors))
    table = table.assign(
        difference=difference, low=difference - reach, high=difference + reach, p_value=p_values
    )
    return table.rename_axis("metric").reset_index()


def _draws(groups: Groups, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """(B, N) weights of the bags, and the (B,) weights of one more group."""
    total = _DRAWS if len(groups.of) < _MANY_BAGS else _DRAWS_OF_MANY_BAGS
    size = max(1, _WEIGHTS_PER_BATCH // len(groups.of))
    for start in range(0, total, size):
        weights = rng.exponential(size=(min(size, total - start), groups.count + 1))
        yield weights[:, groups.of], weights[:, -1]


def typical_size(sizes: Array) -> float:
    """Of the group that a random bag is in."""
    return float(sizes @ sizes / sizes.sum())


def exact_interval(hits: Array) -> tuple[float, float]:
    """Of the share of flags that are set, by Clopper and Pearson."""
    ends = binomtest(int(hits.sum()), len(hits)).proportion_ci(_QUANTILES[1] - _QUANTILES[0])
    return ends.low, ends.high
