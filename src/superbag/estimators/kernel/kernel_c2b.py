"""Kernel C2B: signed weights on saturating class-to-bag similarities."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import GRID, POSITIVE, Rule, as_grid, one_of
from superbag.core.weights import ClassWeight
from superbag.estimators.calibrated import CalibratedClassifier
from superbag.estimators.kernel.blending import LEAST_WEIGHT
from superbag.estimators.kernel.kernel_search import (
    MOST_DUAL_BAGS,
    Candidate,
    KernelSearch,
    described,
    similarity_models,
)
from superbag.estimators.kernel.scalings import scalings_for
from superbag.estimators.prototypes import Prototypes
from superbag.estimators.scaling import SCALES
from superbag.estimators.super_bags import SuperBags

WIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0)
ALPHAS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class SimilarityClassifier(CalibratedClassifier):
    """Base class of :class:`KernelC2B` and ``auto``: a calibrated blend of similarity models."""

    scale: str
    blocks: Sequence[int] | None
    memory_budget: float
    _rules: ClassVar[dict[str, Rule]] = {"scale": one_of("auto", *SCALES), "memory_budget": POSITIVE}

    def _blend(
        self,
        search: KernelSearch,
        found: list[Candidate],
        others: Sequence[Array] = (),
        family_sizes: Sequence[int] = (),
    ) -> tuple[Array, Array, Array]:
        """Keep the candidates that earn a weight. Returns the others' weights, held-out sums, and offset."""
        found = search.refit(found)
        held_out = [candidate.ridge.held_out for candidate in found] + [
            scores[search.judged] for scores in others
        ]
        self._origins = search.prototypes.origins
        weights, offset = self._calibrate(search.prototypes.train, search.judged, held_out, family_sizes)
        # Explanations need a similarity model, so the best one always stays.
        weights[np.argmin([candidate.ridge.loss for candidate in found])] += LEAST_WEIGHT
        kept = [(weight, candidate) for weight, candidate in zip(weights, found, strict=False) if weight > 0]
        self._intercepts = offset + np.sum([weight * c.ridge.intercepts for weight, c in kept], axis=0)
        self._models = similarity_models(kept)
        self.best_params_ |= described(kept)
        return weights[len(found) :], np.tensordot(weights, held_out, 1), offset

    def _scores(self, bags: Bags) -> Array:
        return self._intercepts + np.sum([model(bags) for model in self._models], axis=0)

    @property
    def _scores_instances_slowly(self) -> bool:
        return True  # each meets every training instance, in every scaling

    def _influence(self, bags: Bags, k: int) -> Array:
        column, sign = self._column_and_sign(k)
        return sign * np.sum([model.influence(bags, column) for model in self._models], axis=0)


class KernelC2B(SimilarityClassifier):
    """Ridge regression on exp(-E / width), where E is the distance from each training instance to a bag.

    It is a close relative of MILES and MInD.
    Scaling, width and ridge penalty are chosen by leaving out each group in closed form, without refitting.

    Parameters
    ----------
    form : {"both", "plain", "symmetric"}, default="both"
        "plain" weighs each training instance. "symmetric" weighs each training bag, by the similarities
        averaged over the instances of both bags. "both" blends the best model of each form.
    scale : {"auto", "standard", "minmax", "l2", "none"}, default="auto"
        "auto" chooses among whitened, min-max, square-rooted unit-length, rank and whitened rank features.
    width : float or list of float
        In units of the median distance. The search starts at the middle of a list, and walks on while
        the loss falls.
    alpha : float or list of float
        The ridge penalty, in units of the mean eigenvalue.
    blocks : sequence of int, optional
        As for :class:`BagScaler`.
    memory_budget : float, default=1.0
        GiB for the table of distances. Past it, or past 5000 bags, the model keeps at most 4096 of the
        instances, takes the plain form, and warns.
    random_state : int or None, default=0
        Draws the samples that large sets need.
    class_weight : "balanced" or dict, optional
        A weight per class. It multiplies the odds, and so also moves ``predict_proba``.

    References
    ----------
    Chen, Bi and Wang. MILES: Multiple-Instance Learning via Embedded Instance Selection. TPAMI, 2006.

    Cheplygina, Tax and Loog. Multiple Instance Learning with Bag Dissimilarities. Pattern Recognition,
    2015.

    Examples
    --------
    >>> bags = [[[0.0], [5.0]], [[5.1]], [[4.9], [0.2]], [[0.1]], [[0.3], [0.0]], [[0.2]]]
    >>> KernelC2B().fit(bags, [1, 1, 1, 0, 0, 0]).predict([[[0.1], [5.0]], [[0.1]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **SimilarityClassifier._rules,
        "form": one_of("both", "plain", "symmetric"),
        "width": GRID,
        "alpha": GRID,
    }

    def __init__(
        self,
        form: str = "both",
        *,
        scale: str = "auto",
        width: float | Sequence[float] = WIDTHS,
        alpha: float | Sequence[float] = ALPHAS,
        blocks: Sequence[int] | None = None,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.form = form
        self.scale = scale
        self.width = width
        self.alpha = alpha
        self.blocks = blocks
        self.memory_budget = memory_budget
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        prototypes = Prototypes.within(
            train, self.memory_budget, rng, streamed=len(train.bags) > MOST_DUAL_BAGS
        )
        search = KernelSearch.plan(prototypes, as_grid(self.width), as_grid(self.alpha), rng)
        scalings = scalings_for(self.scale, train.bags, self.blocks)
        self._blend(search, search.best_of_each_form(scalings, self.form))
