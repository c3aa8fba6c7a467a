"""MIMLBoost: boosting over (bag, label) pairs with a classifier of single instances."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import brentq

from superbag.core.bags import Array, Bags
from superbag.core.parameters import GRID, POSITIVE, Rule, as_grid, at_least
from superbag.core.weights import ClassWeight
from superbag.distances.table import in_float64, instance_spacing
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.tuning import choose
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.landmark_ridge import LandmarkRidge

_TUNING_ROUNDS = 8
_LARGEST_WEIGHT = 10.0


class Round(NamedTuple):
    learner: LandmarkRidge
    weight: float


class MIMLBoost(BagClassifier):
    """MIMLBoost, with a faster instance classifier.

    The paper appends the label's number to each instance and fits one Gaussian SVM to all (instance,
    label) rows. Here each label has its own weighted least-squares SVM, on landmarks drawn afresh in each
    round. The boosting is the paper's. A score is the weighted mean of the instances' votes of ±1.

    Parameters
    ----------
    n_rounds : int, default=25
    n_landmarks : int, default=256
        Training instances that span each round's classifier.
    width : float or list of float
        The Gaussian's width, in units of the median squared distance between instances. Inner folds of
        eight rounds choose from a list.
    C : float, default=1.0
        The weight of the classifier's squared loss.
    cv : int, default=3
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Zhou and Zhang. Multi-Instance Multi-Label Learning with Application to Scene Classification. NIPS 2006.

    Examples
    --------
    >>> bags = [[[4], [5]], [[6], [5]], [[0], [1]], [[1]]]
    >>> MIMLBoost().fit(bags, [1, 1, 0, 0]).predict([[[5], [4]], [[0]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_rounds": at_least(1),
        "n_landmarks": at_least(1),
        "width": GRID,
        "C": POSITIVE,
    }

    def __init__(
        self,
        *,
        n_rounds: int = 25,
        n_landmarks: int = 256,
        width: float | Sequence[float] = (2.0, 0.7, 0.25),
        C: float = 1.0,
        cv: int = 3,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.n_landmarks = n_landmarks
        self.width = width
        self.C = C
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        bags, widths, unit = in_float64(train.bags), as_grid(self.width), instance_spacing(train.bags)
        tuning_rounds = min(_TUNING_ROUNDS, self.n_rounds)

        def trial(fit: Array, labels: Array, held: Array) -> Iterator[Array]:
            for width in widths:
                rounds = self._boost(bags[fit], labels, train.weights[fit], width * unit, tuning_rounds, rng)
                yield _vote(rounds, bags[held])

        width = choose(widths, trial, train.targets, self.cv, rng, train)
        self._rounds = self._boost(bags, train.targets, train.weights, width * unit, self.n_rounds, rng)
        self.best_params_.update(width=width, n_rounds=len(self._rounds))

    def _boost(
        self, bags: Bags, Y: Array, bag_weights: Array, width: float, n_rounds: int, rng: np.random.Generator
    ) -> list[Round]:
        weights, positive = np.outer(bag_weights, np.ones(Y.shape[1])), Y[bags.owners]
        rounds: list[Round] = []
        for _ in range(n_rounds):
            shares = (weights / bags.sizes[:, None]).astype(np.float32)[bags.owners]
            shares *= self.C / shares.mean()
            learner, outputs = LandmarkRidge.fit(
                bags.instances, positive, shares, self.n_landmarks, width, rng
            )
            excess = 2 * bags.mean(((outputs > 0) != positive).astype(float)) - 1
            weight = round_weight(weights, excess)
            if weight is None:
                return rounds or [Round(learner, 1.0)]
            rounds.append(Round(learner, weight))
            weights *= np.exp(weight * excess)
            weights /= weights.mean()
        return rounds

    @property
    def _weighs_loss(self) -> bool:
        return True

    def _scores(self, bags: Bags) -> Array:
        return _vote(self._rounds, in_float64(bags))


def round_weight(weights: Array, excess: Array) -> float | None:
    """The c > 0 that minimises sum(weights * exp(c * excess)), or None if boosting is over.

    ``excess`` is twice the share of a pair's instances that are wrong, less one.
    """
    flawed = excess > -1  # few pairs are, and the rest make one term
    levels = np.append(excess[flawed], -1)
    totals = np.append(weights[flawed], weights.sum(where=~flawed))

    def slope(c: float) -> float:
        return float(totals @ (levels * np.exp(c * levels)))

    if levels.max() <= 0 or slope(0) >= 0:
        return None
    return _LARGEST_WEIGHT if slope(_LARGEST_WEIGHT) <= 0 else float(brentq(slope, 0, _LARGEST_WEIGHT))


def _vote(rounds: list[Round], bags: Bags) -> Array:
    # Votes are counted before they are weighted, so that a tie is exact in any order of the instances.
    votes = (bags.mean(np.where(learner.outputs(bags.instances) > 0, 1.0, -1.0)) for learner, _ in rounds)
    total = sum(weight * vote for (_, weight), vote in zip(rounds, votes, strict=True))
    return np.asarray(total) / sum(weight for _, weight in rounds)
