"""DD-SVM: describe a bag by its distances to many local maxima of the Diverse Density."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import Rule, at_least
from superbag.core.weights import ClassWeight
from superbag.estimators.baselines.dd import ConceptSearch, Found, bag_minima, halves
from superbag.estimators.baselines.kernel_classifier import COSTS, VECTOR_WIDTHS, EmbeddingClassifier
from superbag.estimators.super_bags import SuperBags

_SAME_PROTOTYPE = 0.05  # the paper's beta


class DDSVM(EmbeddingClassifier):
    """A reconstruction of DD-SVM: SVMs on the distances to many maxima of Diverse Density.

    Prototypes are found for every class, and with a label matrix for the absence of every label too.
    Unlike the paper's one-vs-rest machines, each label's SVM sees the prototypes of all labels.

    Parameters
    ----------
    n_starts : int, default=100
        Random instances to start from, per class. Large problems get fewer.
    max_iter : int, default=30
        L-BFGS iterations from each start.
    width, C : float or list of float
        The kernel's width, in units of the median squared distance between the bags' vectors, and the
        cost of slack. Inner folds choose from lists; the prototypes are found once, on all training bags.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Chen and Wang. Image Categorization by Learning and Reasoning with Regions. JMLR, 2004.

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> DDSVM(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [5]], [[1]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **EmbeddingClassifier._rules,
        "n_starts": at_least(1),
        "max_iter": at_least(1),
    }

    def __init__(
        self,
        *,
        n_starts: int = 100,
        max_iter: int = 30,
        width: float | Sequence[float] = VECTOR_WIDTHS,
        C: float | Sequence[float] = COSTS,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.width = width
        self.C = C
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit_embedding(self, train: SuperBags, rng: np.random.Generator) -> Array:
        sides = np.hstack([train.Y, ~train.Y]) if train.multilabel else train.Y
        search = ConceptSearch(train.bags, sides[:, sides.any(axis=0)], train.weights)
        starts = search.starts(self.n_starts, self.max_iter, rng)
        self._frame = search.frame
        self._prototypes = np.vstack(
            [distinct_maxima(found) for found in search.maximise_density(starts, self.max_iter)]
        )
        self.best_params_.update(n_starts=max(map(len, starts)), n_prototypes=len(self._prototypes))
        distances = np.vstack([self._distances(train.bags[span]) for span in train.bags.spans(4096)])
        spread = distances.std(axis=0)
        self._spread = np.where(spread > 1e-6, spread, 1.0)
        return distances / self._spread

    def _distances(self, bags: Bags) -> Array:
        return np.sqrt(bag_minima(self._frame.distances(bags, self._prototypes), bags.offsets).clip(min=1e-8))

    def _embed(self, bags: Bags) -> Array:
        return self._distances(bags) / self._spread


def distinct_maxima(found: Found) -> Array:
    """The concepts in the better half of the range of losses, less those near a better one."""
    points, scales = halves(found.concepts)
    scaled = points * np.abs(scales)
    remaining = np.flatnonzero(found.losses <= (found.losses[0] + found.losses[-1]) / 2)
    kept = []
    while remaining.size:
        best, others = remaining[0], remaining[1:]
        kept.append(best)
        gaps = np.linalg.norm(scaled[others] - scaled[best], axis=1)
        remaining = others[gaps > _SAME_PROTOTYPE * np.linalg.norm(scaled[best])]
    return found.concepts[kept]
