"""The codebook for survival: the same rows and learners, on martingale residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.lazy_bags import over_batches
from superbag.core.parameters import Rule
from superbag.estimators.codebook.centres import Centres, Summary
from superbag.estimators.codebook.codebook import Codebook
from superbag.estimators.codebook.columns import BLOCKS, MEANS, SPREADS
from superbag.estimators.codebook.instance_scores import InstanceSum, Part, Patterns, are_large, spread
from superbag.estimators.codebook.learners import MOST_DUAL_BAGS, CodebookFit, CodebookHead
from superbag.estimators.regression.base import Fit
from superbag.estimators.regression.codebook import Explained
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.stacking import WeightedSum
from superbag.estimators.survival.base import FollowedBags, SurvivalEstimator
from superbag.estimators.survival.stacking import cox_weights
from superbag.solvers.ridge import Rows, feature_ridge, squared_error

# With few events nothing can be chosen well, so the learners that choose least start ahead of the others.
BROAD_FAVOUR = 4.0
_BROAD_LEARNERS = {
    "all blocks": (BLOCKS, 2 * BROAD_FAVOUR),
    "means and spreads": ((MEANS, SPREADS), BROAD_FAVOUR),
}
_BROAD_ALPHAS = (1.0, 3.0, 10.0, 30.0, 100.0)


class Other(NamedTuple):
    """A learner that is no part of the codebook."""

    name: str
    fit: Fit
    favour: float = 1.0
    scores_instances: bool = False


class _Broad(NamedTuple):
    """A linear ridge regression on several blocks at once."""

    name: str
    favour: float
    heads: list[CodebookHead]
    intercept: float
    held_out: Array


def _broad_learners(codebook: CodebookFit, train: MeasuredBags) -> list[_Broad]:
    """Each block counts alike, however many columns it has. Many bags need none of these."""
    learners = []
    for name, (blocks, favour) in _BROAD_LEARNERS.items() if len(train.bags) <= MOST_DUAL_BAGS else ():
        rows = [codebook.rows(block) for block in blocks]
        widths = np.array([each.shape[1] for each in rows])
        factors = np.repeat(widths**-0.5, widths)
        problem = train.y.values, _BROAD_ALPHAS, Rows(train.weights, train.groups), squared_error
        ridge = feature_ridge(np.hstack(rows) * factors, *problem)
        by_block = np.split(ridge.coefficients * factors[:, None], np.cumsum(widths)[:-1])
        heads = list(map(CodebookHead, blocks, by_block))
        learners.append(_Broad(name, favour, heads, float(ridge.intercepts[0]), ridge.held_out[:, 0]))
    return learners


def residuals_of(train: FollowedBags, known: Array) -> MeasuredBags:
    """The event less the events expected by then, which is the gradient of Cox's likelihood.

    Its mean is 0 however long a bag was followed, so nothing can be learned from who was censored early.
    """
    return MeasuredBags.of(train, train.risk_sets().martingale_residuals(known))


def stacked_risk(
    train: FollowedBags,
    known: Array,
    residuals: MeasuredBags,
    codebook: CodebookFit,
    others: Sequence[Other] = (),
) -> Fit:
    """The sum of all learners under ``cox_weights``, with scores for instances."""
    broad = _broad_learners(codebook, residuals)
    columns = [
        *codebook.held_out,
        *(each.held_out for each in broad),
        *(each.fit.held_out for each in others),
    ]
    favour = [
        *np.ones(len(codebook.learners)),
        *(each.favour for each in broad),
        *(each.favour for each in others),
    ]
    held_out = np.column_stack(columns)
    weights = cox_weights(held_out, np.array(favour), train, known)
    of_blocks, of_broad, of_others = np.split(weights, np.cumsum([len(codebook.learners), len(broad)]))

    model, chosen = codebook.model(of_blocks), dict[str, object](codebook.described(of_blocks))
    for weight, learner in zip(of_broad.tolist(), broad, strict=True):
        if weight > 0:
            heads = (head._replace(coefficients=weight * head.coefficients) for head in learner.heads)
            intercepts = model.intercepts + weight * learner.intercept
            model = replace(model, heads=(*model.heads, *heads), intercepts=intercepts)
            chosen[f"codebook/{learner.name}"] = {"weight": round(weight, 3)}
    kept = [(weight, other) for weight, other in zip(of_others.tolist(), others, strict=True) if weight > 0]
    chosen |= {other.name: {"weight": round(weight, 3)} for weight, other in kept}
    level = float(np.average(held_out @ weights, weights=train.weights))  # of an average bag
    predictors = [model, *(other.fit.predictor for _, other in kept)]
    total = WeightedSum(-level, [1.0, *(weight for weight, _ in kept)], predictors)

    risks, instance_sum = held_out @ weights - level, None
    if are_large(train):
        parts = [
            Part(each.fit.predictor, own * each.fit.held_out) for own, each in kept if each.scores_instances
        ]
        rest = risks - sum(part.held_out for part in parts)
        without_block = spread((rest - held_out[:, : len(of_blocks)] @ of_blocks)[:, None])
        parts.append(Part(Patterns.of(codebook, of_blocks, residuals, without_block), rest))
        instance_sum = InstanceSum.of(parts, train.bags)
    return Fit(Explained(total, codebook.centres, instance_sum), risks, chosen)


class CodebookSurvival(SurvivalEstimator):
    """Count each bag's instances by k-means centre, and learn a risk from those shares and other summaries.

    The learners of :class:`Codebook`, and two linear ones on several of its blocks, regress the martingale
    residuals. Cox's partial likelihood of their held-out scores gives non-negative weights.

    Parameters
    ----------
    scale, blocks, random_state
        As for :class:`Codebook`.

    References
    ----------
    Therneau, Grambsch and Fleming. Martingale-Based Residuals for Survival Models. Biometrika, 1990.

    Examples
    --------
    >>> bags = [[[0]] * (50 - count) + [[1]] * count for count in range(50)]
    >>> y = [[60 - count, 1] for count in range(50)]
    >>> CodebookSurvival().fit(bags[::2], y[::2]).score(bags[1::2], y[1::2]) > 0.9
    True
    """

    _streams = _takes_covariates = True
    _rules: ClassVar[dict[str, Rule]] = Codebook._rules
    _predictor: Explained

    def __init__(
        self, scale: str = "auto", *, blocks: Sequence[int] | None = None, random_state: int | None = 0
    ) -> None:
        self.scale = scale
        self.blocks = blocks
        self.random_state = random_state

    def _fit(self, train: FollowedBags, known: Array, rng: np.random.Generator) -> Fit:
        residuals, centres = residuals_of(train, known), Centres.fit(train.bags, rng, self.scale, self.blocks)
        summary = Summary.joined(over_batches(centres.summarise, train.whole))
        codebook = CodebookFit.of(residuals, centres, summary, residuals.y.values, squared_error, rng)
        return stacked_risk(train, known, residuals, codebook)

    @property
    def centres_(self) -> Centres:
        return self._predictor.centres

    def instance_scores(self, bags: BagsLike) -> list[Array]:
        """For each bag, (n_i,) scores. They are above 0 for the kinds of instance that raise its risk."""
        return self._by_instance(self._instance_risks, bags)

    def _instance_risks(self, bags: Bags) -> Array:
        if (instance_sum := self._predictor.instance_sum) is not None:
            return instance_sum(bags)[:, 0]
        return self._in_batches(self._risks, bags.singly())[:, 0]
