"""MildML: a logistic metric under which bags that share a label have a close pair of instances."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit

from superbag.core.bags import Array, Bags, sample
from superbag.core.compiling import compiled
from superbag.core.parameters import Rule, at_least
from superbag.core.weights import ClassWeight
from superbag.estimators.baselines.citation import COUNTS, REFERENCES, ProjectedCitation
from superbag.solvers.lbfgs import minimise

_MOST_INSTANCE_PAIRS = 1_500_000


class MildML(ProjectedCitation):
    """MildML, followed by Citation-kNN.

    Two bags share a label with probability sigmoid(b - d), where d is the squared distance between their
    closest projected instances. L-BFGS raises the likelihood from the principal components; pairs that
    share a label weigh as much in total as pairs that do not.

    Parameters
    ----------
    n_components : int, default=64
        The most dimensions to keep.
    max_iter : int or list of int
        L-BFGS iterations, which are the only regulariser. Inner folds choose from a list.
    max_pairs : int, default=60000
        The most pairs of bags to sample, half of each kind. Large bags get fewer.
    references : int or list of int
        The number of references, and of citers. Held-out error chooses from a list.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the votes.

    References
    ----------
    Guillaumin, Verbeek and Schmid. Multiple Instance Metric Learning from Automatically Labeled Bags of
    Faces. ECCV 2010.

    Examples
    --------
    >>> bags = [[[0, 0]], [[0, 9]], [[0, 5]], [[1, 1]], [[1, 8]], [[1, 4]]]
    >>> MildML(max_iter=30, references=2).fit(bags, list("aaabbb")).predict([[[1, 0]], [[0, 4]]]).tolist()
    ['b', 'a']
    """

    _tuned = "max_iter"
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": at_least(1),
        "max_iter": COUNTS,
        "max_pairs": at_least(2),
        "references": COUNTS,
    }

    def __init__(
        self,
        *,
        n_components: int = 64,
        max_iter: int | Sequence[int] = (3, 10, 30),
        max_pairs: int = 60_000,
        references: int | Sequence[int] = REFERENCES,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.max_pairs = max_pairs
        self.references = references
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    def _projections(
        self, bags: Bags, Y: Array, settings: list[int], rng: np.random.Generator
    ) -> Iterator[Array]:
        centred = bags.instances - bags.instances.mean(axis=0)
        components = np.linalg.eigh(centred.T @ centred)[1][:, -self.n_components :]
        affordable = max(200, int(_MOST_INSTANCE_PAIRS / bags.sizes.mean() ** 2))
        pairs = Pairs.draw(Y, min(self.max_pairs, affordable), rng)
        if pairs.similar.all() or not pairs.similar.any():  # nothing to tell apart
            yield from (components for _ in settings)
            return
        distances = _closest(centred @ components, bags.offsets, pairs.bags)[0]
        unit = np.sqrt(distances.mean()) or 1.0
        scaled = bags.with_instances((centred / unit).astype(np.float32))

        def objective(points: Array, _: Array) -> tuple[Array, Array]:
            loss, gradient = pair_loss(scaled, pairs, points[0])
            return np.array([loss]), gradient[None]

        start = np.append(components, 1).astype(np.float32)[None]
        for steps in settings:
            point = minimise(objective, start, max_iter=steps, tol=1e-5, first_step=0.5)[0][0]
            yield point[:-1].reshape(components.shape).astype(np.float64) / unit


class Pairs(NamedTuple):
    bags: Array  # (pairs, 2)
    similar: Array

    @classmethod
    def draw(cls, Y: Array, limit: int, rng: np.random.Generator) -> Self:
        """Up to ``limit / 2`` pairs of each kind. A label that every bag has makes no pair similar."""
        labels = Y[:, ~Y.all(axis=0)].astype(np.float32)
        share = labels @ labels.T > 0
        kinds = [np.flatnonzero(np.triu(kind, 1)) for kind in (share, ~share)]
        cells = np.sort(np.concatenate([kind[sample(len(kind), limit // 2, rng)] for kind in kinds]))
        return cls(np.column_stack(np.divmod(cells, len(Y))), share.ravel()[cells])


def pair_loss(bags: Bags, pairs: Pairs, point: Array) -> tuple[float, Array]:
    """The summed mean log losses of both kinds of pair, and their gradient. ``point`` is L, flat, then b."""
    projected = bags.instances @ point[:-1].reshape(bags.n_features, -1)
    distances, rows = _closest(projected, bags.offsets, pairs.bags)
    logits = point[-1] - distances
    weights = 1 / np.where(pairs.similar, pairs.similar.sum(), (~pairs.similar).sum())
    slopes = weights * (expit(logits) - pairs.similar)
    gradient = bags.instances.T @ _pull(projected, rows, (-2 * slopes).astype(point.dtype))
    loss = weights @ np.logaddexp(0, np.where(pairs.similar, -logits, logits))
    return float(loss), np.append(gradient, slopes.sum()).astype(point.dtype)


@compiled(fastmath={"reassoc", "contract"})
def _closest(points: Array, offsets: Array, pairs: Array) -> tuple[Array, Array]:
    """For each pair of bags, the least squared distance and the two rows that attain it."""
    distances, rows = np.full(len(pairs), np.inf), offsets[pairs.ravel()].reshape(pairs.shape)
    for pair, (first, second) in enumerate(pairs):
        for a in range(offsets[first], offsets[first + 1]):
            for b in range(offsets[second], offsets[second + 1]):
                total = points.dtype.type(0)
                for f in range(points.shape[1]):
                    total += (points[a, f] - points[b, f]) * (points[a, f] - points[b, f])
                if total < distances[pair]:
                    distances[pair], rows[pair, 0], rows[pair, 1] = total, a, b
    return distances, rows


@compiled()
def _pull(points: Array, rows: Array, slopes: Array) -> Array:
    """The gradient in the points of half the sum of slope times squared distance, over pairs of rows."""
    gradient = np.zeros_like(points)
    for pair, (a, b) in enumerate(rows):
        for f in range(points.shape[1]):
            force = slopes[pair] * (points[a, f] - points[b, f])
            gradient[a, f] += force
            gradient[b, f] -= force
    return gradient
