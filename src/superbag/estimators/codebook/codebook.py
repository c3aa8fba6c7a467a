"""The classifier that counts: each bag becomes one row, in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.lazy_bags import over_batches
from superbag.core.parameters import Rule, one_of
from superbag.core.weights import ClassWeight
from superbag.estimators.calibrated import CalibratedClassifier
from superbag.estimators.codebook.centres import Centres, Summary
from superbag.estimators.codebook.instance_scores import (
    InstanceSum,
    Part,
    Patterns,
    centre_influence,
    exemplars,
)
from superbag.estimators.codebook.learners import CodebookFit
from superbag.estimators.kernel.blending import AMONG_BLOCKS, LEAST_WEIGHT, calibrated_blend
from superbag.estimators.scaling import SCALES
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.ridge import Rows, squared_hinge


class Codebook(CalibratedClassifier):
    """Count each bag's instances by k-means centre, and learn from those shares and other summaries.

    One pass gives each bag a row of five blocks: the shares of nested populations, each centre's distance to
    the bag (Eq. 2), and the features' means, spreads and extremes. Ridge regressions learn from each block:
    a Gaussian one, a linear one on its best columns and, for the means and spreads, a plain one. Their
    held-out scores weigh them, and calibrate ``predict_proba``. The time is linear in the instances, and
    the bags may stay on disk.

    Parameters
    ----------
    scale : {"auto", "standard", "minmax", "l2", "none"}, default="auto"
        "auto" takes the square roots of sparse counts, and standardises other features.
    blocks : sequence of int, optional
        As for :class:`BagScaler`.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It multiplies the odds, and so also moves ``predict_proba``.

    References
    ----------
    Csurka, Dance, Fan, Willamowski and Bray. Visual Categorization with Bags of Keypoints. ECCV, 2004.

    Bruggner, Bodenmiller, Dill, Tibshirani and Nolan. Automated Identification of Stratifying Signatures in
    Cellular Subpopulations. PNAS, 2014.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bags, y = rng.normal(size=(40, 200, 5)), np.arange(40) % 2
    >>> bags[y == 0, :10] += 4
    >>> bags[y == 1, :30] += 4
    >>> Codebook().fit(bags[:30], y[:30]).score(bags[30:], y[30:])
    1.0
    """

    _streams = _takes_covariates = True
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
        centres = Centres.fit(train.bags, rng, self.scale, self.blocks)
        summary = Summary.joined(over_batches(centres.summarise, train.whole))
        fit = CodebookFit.of(train, centres, summary, 2.0 * train.targets - 1, squared_hinge, rng)
        problem = train.targets, self._is_independent, Rows(train.weights, train.groups)
        weights, self._intercepts = calibrated_blend(fit.held_out, *problem, AMONG_BLOCKS)
        # The ranking and the instance scores need a learner, so the best one always stays.
        weights[np.argmin([learner.ridge.loss for learner in fit.learners])] += LEAST_WEIGHT
        self._codebook = fit.model(weights)
        held_out = np.tensordot(weights, fit.held_out, 1)
        patterns = Part(Patterns.of(fit, weights, train), held_out)
        self._instance_sum = InstanceSum.of([patterns], train.bags)
        self._origins = exemplars(centres, train, rng)
        self.best_params_ |= fit.described(weights)
        self._adjust(train, self._intercepts + held_out, rng)

    @property
    def centres_(self) -> Centres:
        return self._by_label.fitted[0].centres_ if self._by_label else self._codebook.centres

    @property
    def _takes_long_batches(self) -> bool:
        return True

    def _scores(self, bags: Bags) -> Array:
        return self._intercepts + self._codebook(bags)

    def _instance_scores(self, bags: Bags) -> Array:
        return self._instance_sum(bags)

    def _influence(self, bags: Bags, k: int) -> Array:
        column, sign = self._column_and_sign(k)
        return sign * centre_influence(self.centres_, bags, self._instance_sum(bags)[:, column])
