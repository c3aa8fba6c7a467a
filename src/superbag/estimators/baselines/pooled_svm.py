"""The control that forgets the instances: an SVM on pooled bags."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.lazy_bags import batches_of
from superbag.core.pooling import pool
from superbag.core.weights import ClassWeight
from superbag.distances.table import in_float64
from superbag.estimators.baselines.kernel_classifier import COSTS, VECTOR_WIDTHS, EmbeddingClassifier
from superbag.estimators.super_bags import SuperBags


class PooledSVM(EmbeddingClassifier):
    """Gaussian SVMs on the mean, minimum and maximum of each bag.

    A relative of the minimax kernel.

    Parameters
    ----------
    width, C : float or list of float
        The kernel's width, in units of the median squared distance between pooled bags, and the cost of
        slack. Inner folds choose from lists.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Gärtner, Flach, Kowalczyk and Smola. Multi-Instance Kernels. ICML 2002.

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> PooledSVM(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    _streams = True

    def __init__(
        self,
        *,
        width: float | Sequence[float] = VECTOR_WIDTHS,
        C: float | Sequence[float] = COSTS,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.width = width
        self.C = C
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit_embedding(self, train: SuperBags, rng: np.random.Generator) -> Array:
        return np.vstack([pool(in_float64(batch)) for batch in batches_of(train.whole)])

    def _embed(self, bags: Bags) -> Array:
        return pool(bags)
