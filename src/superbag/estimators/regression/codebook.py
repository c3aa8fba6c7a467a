"""The codebook for continuous targets: the same rows and learners, stacked by least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.lazy_bags import over_batches
from superbag.core.parameters import Rule
from superbag.estimators.codebook.centres import Centres, Summary
from superbag.estimators.codebook.codebook import Codebook
from superbag.estimators.codebook.instance_scores import InstanceSum, Part, Patterns, are_large, spread
from superbag.estimators.codebook.learners import CodebookFit
from superbag.estimators.regression.base import BagRegressor, Fit, Predictor
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.estimators.regression.stacking import stack
from superbag.solvers.ridge import Rows, squared_error


class Explained(NamedTuple):
    """A predictor with the codebook's centres and, if its bags are large, scores for their instances."""

    predictor: Predictor
    centres: Centres
    instance_sum: InstanceSum | None

    def __call__(self, bags: Bags) -> Array:
        return self.predictor(bags)


class StackedCodebook(NamedTuple):
    """The codebook's learners, their weights, and their weighted sum."""

    learners: CodebookFit
    weights: Array
    fit: Fit

    @classmethod
    def of(
        cls, train: MeasuredBags, scale: str, blocks: Sequence[int] | None, rng: np.random.Generator
    ) -> StackedCodebook:
        centres = Centres.fit(train.bags, rng, scale, blocks)
        summary = Summary.joined(over_batches(centres.summarise, train.whole))
        learners = CodebookFit.of(train, centres, summary, train.y.values, squared_error, rng)
        rows = Rows(train.weights, train.groups)
        weights, held_out = stack(np.hstack(learners.held_out), train.target, rows, rng)
        return cls(learners, weights, Fit(learners.model(weights), held_out, learners.described(weights)))

    def explaining(
        self, total: Fit, weight: float, train: MeasuredBags, of_instances: Sequence[tuple[float, Fit]] = ()
    ) -> Fit:
        """``total``, in which the codebook has this ``weight``, with scores for instances.

        ``of_instances`` are the weighted terms of ``total`` that score instances themselves.
        """
        instance_sum = None
        if are_large(train):
            parts = [Part(fit.predictor, own * fit.held_out) for own, fit in of_instances]
            rest = total.held_out - sum(part.held_out for part in parts)
            others = spread((rest - weight * self.fit.held_out)[:, None])
            parts.append(Part(Patterns.of(self.learners, weight * self.weights, train, others), rest))
            instance_sum = InstanceSum.of(parts, train.bags)
        return total._replace(predictor=Explained(total.predictor, self.learners.centres, instance_sum))


class OnePassRegressor(BagRegressor):
    """Base class of the regressors that hold a codebook."""

    _streams = _takes_covariates = True

    @property
    def centres_(self) -> Centres | None:
        """Those of the first target. A model file of an early format has none."""
        predictor = self._models[0].predictor
        return predictor.centres if isinstance(predictor, Explained) else None

    def instance_scores(self, bags: BagsLike) -> list[Array]:
        """For each bag, a value for each instance, in the target's units: (n_i,) or (n_i, K).

        If the training bags were small, it is what the instance would get as a bag of its own. Otherwise it
        lies above the mean target for the kinds of instance that raise a bag's value.
        """
        return super().instance_scores(bags)

    def _instance_values(self, bags: Bags) -> Array:
        columns = []
        for model in self._models:
            if isinstance(model.predictor, Explained) and model.predictor.instance_sum:
                columns.append(model.centre + model.unit * model.predictor.instance_sum(bags)[:, 0])
            else:
                columns.append(self._in_batches(model.__call__, bags.singly()))
        return np.column_stack(columns) if self._is_matrix else columns[0]


class CodebookRegressor(OnePassRegressor):
    """Count each bag's instances by k-means centre, and learn from those shares and other summaries.

    The rows and learners are those of :class:`Codebook`. Least squares on their held-out predictions gives
    non-negative weights.

    Parameters
    ----------
    scale, blocks, random_state
        As for :class:`Codebook`.

    References
    ----------
    Csurka, Dance, Fan, Willamowski and Bray. Visual Categorization with Bags of Keypoints. ECCV, 2004.

    Examples
    --------
    >>> bags = [[[0]] * (50 - count) + [[1]] * count for count in range(50)]
    >>> CodebookRegressor().fit(bags, range(50)).predict([[[0]] * 8 + [[1]] * 2]).round().tolist()
    [10.0]
    """

    _rules: ClassVar[dict[str, Rule]] = Codebook._rules

    def __init__(
        self, scale: str = "auto", *, blocks: Sequence[int] | None = None, random_state: int | None = 0
    ) -> None:
        self.scale = scale
        self.blocks = blocks
        self.random_state = random_state

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        codebook = StackedCodebook.of(train, self.scale, self.blocks, rng)
        return codebook.explaining(codebook.fit, 1.0, train)
