"""Kernel C2B for continuous targets: the same ridge regression, chosen by its squared error."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from superbag.core.parameters import Rule, as_grid
from superbag.estimators.kernel.kernel_c2b import WIDTHS, KernelC2B
from superbag.estimators.kernel.kernel_search import (
    MOST_DUAL_BAGS,
    Candidate,
    KernelSearch,
    described,
    similarity_models,
)
from superbag.estimators.kernel.scalings import scalings_for
from superbag.estimators.prototypes import Prototypes
from superbag.estimators.regression.base import BagRegressor, Fit, Predictor
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.stacking import WeightedSum, stack

# Wider and weaker than a classifier's: a continuous target may be a smooth function with little noise.
REGRESSION_WIDTHS = (*WIDTHS, 4.0, 8.0)
REGRESSION_ALPHAS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_FOLDS, _FOLDS_AFTER_A_TRIAL = 10, 4


def stacked(
    search: KernelSearch,
    found: Sequence[Candidate],
    others: Mapping[str, Fit],
    rng: np.random.Generator,
    as_seen: Callable[[Predictor], Predictor] = lambda predictor: predictor,
) -> Fit:
    """The weighted sum of the candidates and of the other learners that earn a weight.

    ``as_seen`` makes the candidates take whole bags, if the search saw only a part of them.
    """
    train, judged = search.prototypes.train, search.judged
    found = search.refit(found)
    n_folds = _FOLDS_AFTER_A_TRIAL if search.is_trial else _FOLDS
    columns = search.cross_validated(found, train.groups.deal(train.strata, n_folds, rng))
    columns += [fit.held_out[judged] for fit in others.values()]
    held_out = np.full(len(train.bags), np.nan)
    weights, held_out[judged] = stack(
        np.column_stack(columns), train.target[judged], search.rows(judged), rng
    )
    kept = [(weight, candidate) for weight, candidate in zip(weights, found, strict=False) if weight > 0]
    models = similarity_models(kept)
    parts = [(1.0, as_seen(WeightedSum(0.0, [1.0] * len(models), models)))] if models else []
    chosen: dict[str, Any] = described(kept)
    for weight, (name, fit) in zip(weights[len(found) :].tolist(), others.items(), strict=True):
        if weight > 0:
            parts.append((weight, fit.predictor))
            chosen[name] = {**fit.chosen, "weight": round(weight, 3)}
    intercept = float(sum(weight * candidate.ridge.intercepts[0] for weight, candidate in kept))
    total = WeightedSum(intercept, [weight for weight, _ in parts], [part for _, part in parts])
    return Fit(total, held_out, chosen)


class KernelC2BRegressor(BagRegressor):
    """Ridge regression on exp(-E / width), where E is the distance from each training instance to a bag.

    Scaling, width and ridge penalty are chosen by leaving out each group in closed form, without refitting.

    Parameters
    ----------
    form, scale, width, alpha, blocks, memory_budget, random_state
        As for :class:`KernelC2B`.

    References
    ----------
    Chen, Bi and Wang. MILES: Multiple-Instance Learning via Embedded Instance Selection. TPAMI, 2006.

    Examples
    --------
    >>> bags = [[[0], [x]] for x in range(20)]
    >>> KernelC2BRegressor().fit(bags, range(20)).predict([[[10], [0]]]).round().tolist()
    [10.0]
    """

    _rules: ClassVar[dict[str, Rule]] = KernelC2B._rules

    def __init__(
        self,
        form: str = "both",
        *,
        scale: str = "auto",
        width: float | Sequence[float] = REGRESSION_WIDTHS,
        alpha: float | Sequence[float] = REGRESSION_ALPHAS,
        blocks: Sequence[int] | None = None,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.form = form
        self.scale = scale
        self.width = width
        self.alpha = alpha
        self.blocks = blocks
        self.memory_budget = memory_budget
        self.random_state = random_state

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        prototypes = Prototypes.within(
            train, self.memory_budget, rng, streamed=len(train.bags) > MOST_DUAL_BAGS
        )
        search = KernelSearch.plan(prototypes, as_grid(self.width), as_grid(self.alpha), rng, train.y.values)
        found = search.best_of_each_form(scalings_for(self.scale, train.bags, self.blocks), self.form)
        return stacked(search, found, {}, rng)
