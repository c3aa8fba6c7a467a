"""The classifier for labels that a few instances of a large bag decide."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import Rule, one_of
from superbag.core.weights import ClassWeight
from superbag.estimators.calibrated import CalibratedClassifier
from superbag.estimators.kernel.blending import LEAST_WEIGHT
from superbag.estimators.scaling import SCALES
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.committee import combined, described, fit_members
from superbag.solvers.ridge import squared_hinge


class Witness(CalibratedClassifier):
    """Find the few instances that give a bag its label, learn their look, and score a bag by its best.

    A first guess comes from the instances whose nearest bags share a label. Kernel ridge regression then
    tells them from the best instances of the other bags, and both sets are chosen anew, in turns. Choosing
    uses the labels, so all this is done on five inner folds, whose fits are averaged. Their held-out scores
    weigh a linear and a radial model, and calibrate ``predict_proba``. Either of two classes may be the one
    with witnesses.

    Parameters
    ----------
    scale : {"auto", "standard", "minmax", "l2", "none"}, default="auto"
        "auto" takes the square roots of counts. Other features it tries standardised and as they are.
    blocks : sequence of int, optional
        As for :class:`BagScaler`.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It multiplies the odds, and so also moves ``predict_proba``.

    References
    ----------
    Andrews, Tsochantaridis and Hofmann. Support Vector Machines for Multiple-Instance Learning. NIPS 2002.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bags, y = rng.normal(size=(40, 200, 5)), np.arange(40) % 2
    >>> bags[y == 1, 17] += 4
    >>> model = Witness().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]), int(model.instance_scores(bags[-1:])[0].argmax())
    (1.0, 17)
    """

    _rules: ClassVar[dict[str, Rule]] = {"scale": one_of("auto", *SCALES)}

    def __init__(
        self,
        scale: str = "auto",
        *,
        blocks: Sequence[int] | None = None,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.scale = scale
        self.blocks = blocks
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        members = fit_members(train, self.scale, self.blocks, rng)
        held_out = [member.held_out for member in members]
        weights, self._intercepts = self._calibrate(train, np.arange(len(train.bags)), held_out)
        # Instance scores need a model, so the best one always stays.
        losses = [squared_hinge(scores, 2.0 * train.targets - 1, train.weights) for scores in held_out]
        weights[np.argmin(losses)] += LEAST_WEIGHT
        self._committee = combined(members, weights)
        self._origins = self._committee.origins
        self.best_params_ |= described(members, weights)

    def _scores(self, bags: Bags) -> Array:
        return self._intercepts + self._committee.assess(bags)[0]

    def _influence(self, bags: Bags, k: int) -> Array:
        column, sign = self._column_and_sign(k)
        return sign * self._committee.influence(bags, column)
