"""DM: a discriminant metric between bags and a few centres per class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.cluster import KMeans

from superbag.core.bags import Array, Bags, sample
from superbag.core.parameters import Rule, at_least
from superbag.core.weights import ClassWeight
from superbag.distances import nearest_rows
from superbag.distances.table import squared_distances
from superbag.estimators.baselines.citation import COUNTS, REFERENCES, ProjectedCitation

_RIDGE = 0.1  # of the mean eigenvalue of the scatter within classes
_K_MEANS_ROWS, _K_MEANS_ROUNDS = 500, 5


class DM(ProjectedCitation):
    """A reconstruction of the metric of Jin, Wang and Zhou, followed by Citation-kNN.

    It lowers the ratio of the distances from bags to their classes' centres, to the distances between the
    classes' centres. Each round links the closest pairs, solves a generalised eigenproblem for an
    orthonormal projection, and moves each centre to the mean of its linked instances. The best round wins.

    Parameters
    ----------
    n_components : int or list of int
        The most dimensions to keep; there are never more than pairs of classes. Inner folds choose from
        a list.
    n_centres : int, default=3
        Centres per class.
    max_iter : int, default=8
        The number of rounds.
    references : int or list of int
        The number of references, and of citers. Held-out error chooses from a list.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the votes.

    References
    ----------
    Jin, Wang and Zhou. Learning a Distance Metric from Multi-instance Multi-label Data. CVPR 2009.

    Examples
    --------
    >>> bags = [[[0, 0]], [[0, 9]], [[0, 5]], [[1, 1]], [[1, 8]], [[1, 4]]]
    >>> DM(n_centres=1, references=2).fit(bags, list("aaabbb")).predict([[[1, 0]], [[0, 4]]]).tolist()
    ['b', 'a']
    """

    _tuned = "n_components"
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": COUNTS,
        "n_centres": at_least(1),
        "max_iter": at_least(1),
        "references": COUNTS,
    }

    def __init__(
        self,
        *,
        n_components: int | Sequence[int] = (6, 20, 60),
        n_centres: int = 3,
        max_iter: int = 8,
        references: int | Sequence[int] = REFERENCES,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_components = n_components
        self.n_centres = n_centres
        self.max_iter = max_iter
        self.references = references
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _projections(
        self, bags: Bags, Y: Array, settings: list[int], rng: np.random.Generator
    ) -> Iterator[Array]:
        Y = Y[:, Y.any(axis=0)]
        if Y.shape[1] < 2:  # no two classes to keep apart
            return (np.eye(bags.n_features) for _ in settings)
        order = rng.permutation(len(bags.instances))
        pools = (bags.instances[order[column[bags.owners[order]]][:_K_MEANS_ROWS]] for column in Y.T)
        centres = np.vstack([_k_means(pool, self.n_centres) for pool in pools])
        start = Bags.from_sizes(centres, np.full(Y.shape[1], self.n_centres))
        most = min(bags.n_features, Y.shape[1] * (Y.shape[1] - 1) // 2)
        ranks = [min(setting, most) for setting in settings]
        learned = {rank: self._alternate(bags, Y, start, rank) for rank in set(ranks)}
        return (learned[rank] for rank in ranks)

    def _alternate(self, bags: Bags, Y: Array, centres: Bags, rank: int) -> Array:
        links = Links.closest(bags, Y, centres, np.eye(bags.n_features))
        rounds = []
        for _ in range(self.max_iter):
            centres = links.recentred(bags, centres)
            projection = _discriminants(*links.scatters(bags, centres), rank)
            links = Links.closest(bags, Y, centres, projection)
            rounds.append((links.ratio, projection))
        return min(rounds, key=lambda each: each[0])[1]


class Links(NamedTuple):
    """The closest (instance, centre) of each bag and label, and the closest centres of each two classes."""

    instances: Array
    centres: Array
    rivals: Array  # (2, pairs of classes)
    ratio: float

    @classmethod
    def closest(cls, bags: Bags, Y: Array, centres: Bags, projection: Array) -> Self:
        projected = centres.instances @ projection
        n_classes, size = len(centres), centres.sizes[0]
        table, rows = nearest_rows(projected, bags.with_instances(bags.instances @ projection))
        bag, label = np.nonzero(Y)
        centre = label * size + table.reshape(len(bags), n_classes, size)[bag, label].argmin(axis=1)
        first, second = np.triu_indices(n_classes, 1)
        blocks = squared_distances(projected, projected).reshape(n_classes, size, n_classes, size)
        gaps = blocks[first, :, second].reshape(len(first), -1)
        rivals = np.stack([first, second]) * size + np.divmod(gaps.argmin(axis=1), size)
        ratio = table[bag, centre].sum() / max(gaps.min(axis=1).sum(), 1e-100)
        return cls(rows[bag, centre], centre, rivals, float(ratio))

    def _counts(self, bags: Bags, centres: Bags) -> sparse.csr_array:
        shape = len(centres.instances), len(bags.instances)
        return sparse.csr_array((np.ones(len(self.centres)), (self.centres, self.instances)), shape=shape)

    def recentred(self, bags: Bags, centres: Bags) -> Bags:
        counts = self._counts(bags, centres)
        totals = counts.sum(axis=1)[:, None]
        means = counts @ bags.instances / np.maximum(totals, 1)
        return centres.with_instances(np.where(totals > 0, means, centres.instances))

    def scatters(self, bags: Bags, centres: Bags) -> tuple[Array, Array]:
        """The summed outer products of the linked differences: within classes, and between them."""
        within = bags.instances[self.instances] - centres.instances[self.centres]
        points = centres.instances - centres.instances.mean(axis=0)
        graph = sparse.csr_array(
            (np.ones(self.rivals.shape[1]), tuple(self.rivals)), shape=(len(points),) * 2
        )
        graph = graph + graph.T
        return within.T @ within, points.T @ (graph.sum(axis=1)[:, None] * points - graph @ points)


def _discriminants(within: Array, between: Array, rank: int) -> Array:
    """An orthonormal basis of the ``rank`` directions with the most scatter between, for that within."""
    ridge = _RIDGE * (np.trace(within) + 1e-6 * np.trace(between)) / len(within) or 1.0
    _, directions = linalg.eigh(between, within + ridge * np.eye(len(within)))
    return np.linalg.qr(directions[:, -rank:])[0]


def _k_means(points: Array, count: int) -> Array:
    """Lloyd's algorithm on shuffled points. Centres repeat if there are too few points."""
    starts = points[np.resize(sample(len(points), count), count)]
    if len(distinct := np.unique(points, axis=0)) <= count:
        return distinct[np.resize(np.arange(len(distinct)), count)]
    return KMeans(count, init=starts, n_init=1, max_iter=_K_MEANS_ROUNDS, tol=0).fit(points).cluster_centers_
