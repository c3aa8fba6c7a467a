"""What the seven class-to-bag methods share: their variants, the order of fitting, and the decision rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.parameters import GRID, POSITIVE, Rule, as_grid, one_of
from superbag.estimators.class_to_bag.class_distance import ClassDistance, mean_distance, saturate
from superbag.estimators.class_to_bag.decision import LogisticRule, mean_thresholds, redundancy_of
from superbag.estimators.class_to_bag.stages import Learned, Progress, Search, Stage, training_distances
from superbag.estimators.explanation import Explainable
from superbag.estimators.prototypes import Prototypes
from superbag.estimators.super_bags import SuperBags

WIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0, float("inf"))
# Accuracy falls with the number of prototypes, so more bags than this do not crowd any out.
_MOST_BAGS_HELD = 30_000


class Steps(NamedTuple):
    """The departures from the papers that a variant makes."""

    normalise: bool = False  # each class's weights add up to 1
    hold_out: bool = False  # no training bag is measured against its own instances
    logistic: bool = False  # labels come from a logistic model on the K distances
    bend: bool = False  # elementary distances level off at a chosen width, and that model may curve


# The middle three add one departure at a time, for C2B's ablation.
VARIANTS = {
    "paper": Steps(),
    "normalised": Steps(normalise=True),
    "held-out": Steps(normalise=True, hold_out=True),
    "logistic": Steps(normalise=True, hold_out=True, logistic=True),
    "calibrated": Steps(normalise=True, hold_out=True, logistic=True, bend=True),
}


class ClassToBag(Explainable):
    """Base class of :class:`C2B`, :class:`ISD` and :class:`M3I`, which differ only in their stages.

    Attributes
    ----------
    significance_ : array of shape (n_instances, K)
        The weight of each training instance, in the order given, in each class; 0 outside its super-bags.
    thresholds_ : array of shape (K,)
        The mean distance from each class to its own bags (ISD Eq. 16). The "paper" variant predicts a
        label below it; "calibrated" measures it on held-out bags and does not use it.
    """

    variant: str
    width: Any
    cv: int
    memory_budget: float
    _rules: ClassVar[dict[str, Rule]] = {
        "variant": one_of("paper", "normalised", "calibrated"),
        "width": GRID,
        "memory_budget": POSITIVE,
    }

    def _stages(self, prototypes: Prototypes) -> list[Stage]:
        raise NotImplementedError

    def _has_learned_scale(self) -> bool:
        """Whether a fit on more bags gives distances of another size, as a metric or a margin does."""
        return False

    def _saturation(self, prototypes: Prototypes) -> list[Stage]:
        if not VARIANTS[self.variant].bend:
            return []
        return [Stage("width", as_grid(self.width), partial(_widths, prototypes))]

    def _needs_folds(self, stages: list[Stage]) -> bool:
        return VARIANTS[self.variant].hold_out or any(len(stage.grid) > 1 for stage in stages)

    def _note_held_out(self, distances: Array, train: SuperBags) -> None:
        """For a subclass: each bag's distances under the inner model that lacked it, or NaN if none ran."""

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        steps = VARIANTS[self.variant]
        is_bounded = steps.normalise  # a sample estimates a mean, but not the papers' sum
        prototypes = (
            Prototypes.within(train, self.memory_budget, rng, most_bags_held=_MOST_BAGS_HELD)
            if is_bounded
            else Prototypes.every(train)
        )
        stages = self._stages(prototypes)
        folds = train.held_out(self.cv, rng) if self._needs_folds(stages) else []
        everything = np.ones(len(train.bags), dtype=bool)
        inner = [self._uniform(prototypes, ~held) for held in folds]
        progress = Progress(self._uniform(prototypes, everything), inner, None, {}, {})
        search = Search(prototypes, folds, steps.logistic, steps.hold_out)
        by_inner_models = steps.logistic and self._has_learned_scale()
        for stage in stages:
            progress = search.advance(progress, stage, keep_inner=by_inner_models or stage is not stages[-1])
        final, inner, distances, self.best_params_, attributes = progress
        if distances is None:
            distances = np.full(train.Y.shape, np.nan)
            for held, model in zip(folds, inner, strict=False):
                distances[held] = training_distances(prototypes, [model], held)[0]
        self._note_held_out(distances, train)
        if not steps.hold_out:
            distances = training_distances(prototypes, [final], everything)[0]
        self._distance, self._origins = final, prototypes.origins
        # The rule is fitted to the inner models' distances, and would misread the final model's.
        self._inner_distances = [
            replace(model, instances=final.instances) for model in inner if by_inner_models
        ]
        self._rule = None
        if steps.logistic:
            evidence = train.weights / redundancy_of(distances, train.Y, train.groups, train.weights)
            self._rule = LogisticRule.fit(
                distances, train.Y, train.multilabel, curved=steps.bend, weights=evidence
            )
        thresholds = mean_thresholds(distances, train.Y, train.weights)
        self.thresholds_ = self._all_classes(thresholds + final.baseline, 0)
        self._report(prototypes, attributes)

    def _report(self, prototypes: Prototypes, attributes: dict[str, Any]) -> None:
        """Set the readable attributes from what the final stages learned."""
        significance = attributes.get("significance")
        if significance is None:
            significance = prototypes.train.membership.astype(float)
            if "weights" in attributes:
                significance[prototypes.rows] *= attributes["weights"].toarray()
        self.significance_ = self._all_classes(prototypes.train.in_input_order(significance), 0)

    def _uniform(self, prototypes: Prototypes, fitting: Array) -> ClassDistance:
        """Eq. 3: every instance of a super-bag counts alike."""
        members = prototypes.train.membership & fitting[prototypes.train.bags.owners, None]
        weights = self._on_prototypes(prototypes, prototypes.train.weighed_in_class(members)).astype(float)
        return ClassDistance(prototypes.instances, self._normalised(weights))

    def _on_prototypes(self, prototypes: Prototypes, weights: Array) -> Array:
        return prototypes.gather(weights)

    def _normalised(self, weights: Array) -> Array:
        if not VARIANTS[self.variant].normalise:
            return weights
        totals = weights.sum(axis=0)
        return weights / np.where(totals > 0, totals, 1)

    def class_distances(self, bags: BagsLike) -> Array:
        """(N, K) distances from each class to each bag; infinite for a label that had no training bag."""
        return self._all_classes(self._in_batches(lambda batch: self._distance(batch), bags), np.inf)

    def _scores(self, bags: Bags) -> Array:
        if self._rule is not None and self._inner_distances:
            return self._rule(mean_distance(self._inner_distances, bags))
        return self._scores_at(self._distance(bags))

    def _scores_at(self, distances: Array) -> Array:
        return -distances if self._rule is None else self._rule(distances - self._distance.baseline)

    def _instance_scores(self, bags: Bags) -> Array:
        """Score each instance as if it had joined a typical bag that lacks the class.

        Alone, it would be judged mostly by the background instances that fill every super-bag.
        """
        backgrounds = [self._distance.background(k, self._origins[:, 0]) for k in range(self._seen.sum())]
        return self._in_batches(
            lambda alone: self._scores_at(self._distance.capped(alone, backgrounds)), bags.singly()
        )

    @property
    def _weighs_loss(self) -> bool:
        return VARIANTS[self.variant].logistic

    @property
    def _counts_copies_once(self) -> bool:
        return self.variant != "paper"

    @property
    def _scores_are_logits(self) -> bool:
        return VARIANTS[self.variant].logistic

    def _margins(self, scores: Array) -> Array:
        has_thresholds = self._rule is None and self._label_dtype is not None
        return scores + self.thresholds_[self._seen] if has_thresholds else scores

    def _label_sets(self, scores: Array) -> Array:
        if self._rule is None:
            return -scores < self.thresholds_[self._seen]
        return super()._label_sets(scores)

    def _influence(self, bags: Bags, k: int) -> Array:
        """An instance's weight times how much nearer it is to the bag than to one that lacks the class."""
        distance, members = self._distance, self._distance.members(k)
        usual = saturate(distance.background(k, self._origins[:, 0]), distance.width)
        gain = usual - saturate(distance.elementary(k, bags), distance.width)
        influence = np.full((len(bags), len(self._origins)), -np.inf)
        influence[:, members] = distance.weights[members, k] * gain
        return influence


def _widths(
    prototypes: Prototypes, fitting: Array, distance: ClassDistance, grid: list[float]
) -> Iterator[Learned]:
    unit = distance.typical(prototypes.train.bags)
    return ((replace(distance, width=width * unit), {}) for width in grid)
