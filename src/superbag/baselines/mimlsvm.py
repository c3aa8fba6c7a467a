"""MIMLSVM: describe a bag by its Hausdorff distances to medoid bags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from superbag.bags import Array, Bags, sample
from superbag.baselines.geometry import in_float64
from superbag.baselines.kernel_classifier import COSTS, VECTOR_WIDTHS, EmbeddingClassifier
from superbag.distances import maximal_hausdorff
from superbag.parameters import Rule, up_to
from superbag.super_bags import SuperBags

_MOST_ROUNDS = 100


class MIMLSVM(EmbeddingClassifier):
    """Gaussian SVMs on the maximal Hausdorff distances to k medoids (Zhou and Zhang, NIPS 2006).

    Parameters
    ----------
    ratio : float, default=0.2
        The share of the training bags that become medoids, of which there are at least two.
    width, C : float or list of float
        The kernel's width, in units of the median squared distance between the bags' vectors, and the
        cost of slack. Inner folds choose from lists.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0

    Attributes
    ----------
    medoids_ : Bags

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> MIMLSVM(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {**EmbeddingClassifier._rules, "ratio": up_to(1)}

    def __init__(
        self,
        *,
        ratio: float = 0.2,
        width: float | Sequence[float] = VECTOR_WIDTHS,
        C: float | Sequence[float] = COSTS,
        cv: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.ratio = ratio
        self.width = width
        self.C = C
        self.cv = cv
        self.random_state = random_state

    def _fit_embedding(self, train: SuperBags, rng: np.random.Generator) -> Array:
        bags = in_float64(train.bags)
        distances = maximal_hausdorff(bags, bags)
        medoids = k_medoids(distances, max(2, int(self.ratio * len(bags))), rng)
        self.medoids_ = bags[medoids]
        return distances.take(medoids, axis=1)

    def _embed(self, bags: Bags) -> Array:
        return maximal_hausdorff(bags, self.medoids_)


def k_medoids(distances: Array, count: int, rng: np.random.Generator) -> Array:
    """From random medoids, alternate between joining the nearest and electing each cluster's centre."""
    medoids = sample(len(distances), count, rng)
    for _ in range(_MOST_ROUNDS):
        clusters = distances[medoids].argmin(axis=0)
        clusters[medoids] = np.arange(len(medoids))  # or a duplicate bag would leave a cluster empty
        groups = (np.flatnonzero(clusters == cluster) for cluster in range(len(medoids)))
        elected = np.array([group[distances[np.ix_(group, group)].sum(axis=1).argmin()] for group in groups])
        if np.array_equal(elected, medoids):
            break
        medoids = elected
    return medoids
