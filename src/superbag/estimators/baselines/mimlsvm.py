"""MIMLSVM: describe a bag by its Hausdorff distances to medoid bags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.parameters import Rule, one_of, up_to
from superbag.core.weights import ClassWeight
from superbag.distances import maximal_hausdorff, nearest_table
from superbag.distances.table import in_float64
from superbag.estimators.baselines.kernel_classifier import COSTS, VECTOR_WIDTHS, EmbeddingClassifier
from superbag.estimators.super_bags import SuperBags

_MOST_ROUNDS = 100
_MOSTLY = 0.9


class MIMLSVM(EmbeddingClassifier):
    """Gaussian SVMs on the maximal Hausdorff distances to k medoids.

    Parameters
    ----------
    distance : {"auto", "maximal", "average"}, default="auto"
        Which Hausdorff distance. "auto" is the paper's maximal one, unless nine in ten pairs of training
        bags are equally far apart by it, as bags of one-hot tokens are.
    ratio : float, default=0.2
        The share of the training bags that become medoids, of which there are at least two.
    width, C : float or list of float
        The kernel's width, in units of the median squared distance between the bags' vectors, and the
        cost of slack. Inner folds choose from lists.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    Attributes
    ----------
    medoids_ : Bags

    References
    ----------
    Zhou and Zhang. Multi-Instance Multi-Label Learning with Application to Scene Classification. NIPS 2006.

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> MIMLSVM(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **EmbeddingClassifier._rules,
        "distance": one_of("auto", "maximal", "average"),
        "ratio": up_to(1),
    }

    def __init__(
        self,
        *,
        distance: str = "auto",
        ratio: float = 0.2,
        width: float | Sequence[float] = VECTOR_WIDTHS,
        C: float | Sequence[float] = COSTS,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.distance = distance
        self.ratio = ratio
        self.width = width
        self.C = C
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit_embedding(self, train: SuperBags, rng: np.random.Generator) -> Array:
        bags = in_float64(train.bags)
        self._distance = _informative_distance(bags) if self.distance == "auto" else self.distance
        self.best_params_["distance"] = self._distance
        distances = self._between(bags, bags)
        medoids = k_medoids(distances, max(2, int(self.ratio * len(bags))), rng)
        self.medoids_ = bags[medoids]
        return distances.take(medoids, axis=1)

    def _embed(self, bags: Bags) -> Array:
        return self._between(bags, self.medoids_)

    def _between(self, first: Bags, second: Bags) -> Array:
        return (maximal_hausdorff if self._distance == "maximal" else average_hausdorff)(first, second)


def _informative_distance(bags: Bags) -> str:
    some = bags[sample(len(bags), 100)]
    distances = maximal_hausdorff(some, some)[np.triu_indices(len(some), 1)]
    return "average" if np.mean(distances >= distances.max() * (1 - 1e-6)) >= _MOSTLY else "maximal"


def average_hausdorff(first: Bags, second: Bags) -> Array:
    """The mean distance from an instance of either bag to the other bag, for each pair. New bags go first."""

    def summed(sources: Bags, targets: Bags, *, are_new: bool) -> Array:
        sums = []
        for part in (sources[span] for span in sources.spans(2048)):
            sums.append(part.sum(np.sqrt(nearest_table(part.instances, targets, probes_are_new=are_new).T)))
        return np.vstack(sums)

    forward = summed(first, second, are_new=first is not second)
    backward = forward if first is second else summed(second, first, are_new=False)
    return (forward + backward.T) / np.add.outer(first.sizes, second.sizes)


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
