"""miGraph: a set kernel in which instances that resemble each other share one vote."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.distances.table import squared_distances
from superbag.estimators.baselines.set_kernel import TILE, SetKernelClassifier


class MiGraph(SetKernelClassifier):
    """SVMs on the miGraph kernel, normalised to 1 on the diagonal.

    Two instances of a bag are linked if their squared distance is below the bag's mean, and an instance
    weighs one over its number of links.

    Parameters
    ----------
    width, C : float or list of float
        The Gaussian's width, in units of the median squared distance between instances, and the cost of
        slack. Inner folds choose from lists.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Zhou, Sun and Li. Multi-Instance Learning by Treating Instances as Non-I.I.D. Samples. ICML 2009.

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> MiGraph(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    _normalised = True

    def _weights(self, bags: Bags) -> Array:
        return np.concatenate([1 / _link_counts(bag) for bag in bags])


def _link_counts(bag: Array) -> Array:
    """Each instance's links, the one to itself included."""
    if len(bag) <= 2:  # equal counts, which the normalisation cancels
        return np.ones(len(bag))
    # Twice the variance is the mean squared distance. One that equals it is no link, however it rounds.
    limit = 2 * bag.var(axis=0).sum() * (1 - 1e-9)
    parts = (bag[start : start + TILE] for start in range(0, len(bag), TILE))
    return np.concatenate([(squared_distances(part, bag) < limit).sum(axis=1) for part in parts]).clip(min=1)
