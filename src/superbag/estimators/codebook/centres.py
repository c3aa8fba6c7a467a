"""A codebook of k-means centres, and the one pass that sums up each bag by them. No label plays a part."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.cluster import kmeans_plusplus

from superbag.core.bags import Array, Bags, offsets_of, sample
from superbag.core.compiling import compiled
from superbag.core.errors import InputError
from superbag.core.resources import in_passes, thread_count, thread_map
from superbag.distances.table import Quantiser
from superbag.estimators.kernel.scalings import Scaling, are_counts, principal_axes, rows_for_axes
from superbag.solvers.clustering import lloyd, ward_nodes

_SAMPLED, _SAMPLED_VALUES, _SEEDING_ROWS = 30_000, 2**25, 4000
_LARGEST_BAG = 2  # times the median size: a larger bag gives no more instances to the sample
_MOST_AXES, _MOST_CENTRES, _INSTANCES_PER_CENTRE, _LLOYD_ITERATIONS = 64, 256, 8, 10
_TAIL = 0.002  # of a feature's values, at each end, that have no say in its scale
_FARTHEST = 100.0  # in scaled units; a fill value must not overflow a square
_ROWS_PER_PIECE, _VALUES_PER_PIECE = 8192, 2**22  # of a thread's task
_VALUES_IN_CACHE = 2**17


class Summary(NamedTuple):
    """A row per bag. ``counts`` and ``distances`` (Eq. 2) have a column per centre, the rest per feature."""

    counts: Array
    distances: Array
    sums: Array
    squares: Array
    lowest: Array
    highest: Array

    @classmethod
    def joined(cls, parts: Sequence[Summary]) -> Summary:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def of_bags(self, chosen: Array | slice) -> Summary:
        return Summary(*(part[chosen] for part in self))

    def merged(self, firsts: Array) -> Summary:
        """With the rows from each of ``firsts`` to the next as one bag."""
        if len(firsts) == len(self.counts):
            return self
        rules = np.add, np.minimum, np.add, np.add, np.minimum, np.maximum
        return Summary(*(rule.reduceat(part, firsts) for rule, part in zip(rules, self, strict=True)))

    @property
    def sizes(self) -> Array:
        return self.counts.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Centres:
    """k-means centres of the training instances. An instance belongs to its nearest one.

    Attributes
    ----------
    scaling, axes
        Instances are scaled and, if they have many features, projected on these principal axes.
    points : array of shape (C, r)
        The centres, in that space.
    members : bool array of shape (P, C)
        Nested populations: each centre, then the nodes of Ward's tree over them, without its root.
    """

    scaling: Scaling
    axes: Array | None
    points: Array
    members: Array

    @classmethod
    def fit(
        cls, bags: Bags, rng: np.random.Generator, scale: str = "auto", blocks: Sequence[int] | None = None
    ) -> Centres:
        rows = sampled_rows(bags, rng)
        few = bags.instances[rows[rows_for_axes(len(rows), bags.n_features)]]
        space = cls(_scaling(few, scale, blocks), None, np.empty(0), np.empty(0))
        if bags.n_features > _MOST_AXES:
            space = replace(space, axes=principal_axes(space.scaled(few), _MOST_AXES))
        points = space.placed_rows(bags, rows).astype(np.float32, copy=False)
        count = int(np.clip(len(points) // _INSTANCES_PER_CENTRE, min(len(points), 2), _MOST_CENTRES))
        seeding = points[sample(len(points), _SEEDING_ROWS, rng)].astype(float)
        seeds = kmeans_plusplus(seeding, count, n_local_trials=1, random_state=int(rng.integers(2**31)))[0]
        centres = lloyd(points, seeds.astype(np.float32), _LLOYD_ITERATIONS)
        members = np.vstack([np.eye(len(centres), dtype=bool), ward_nodes(centres)])
        return replace(space, points=centres, members=members)

    def nearest(self, instances: Array) -> Array:
        """Each instance's centre."""
        quantiser = Quantiser(self.points.astype(instances.dtype))
        return in_passes(
            lambda part: quantiser(Bags.from_sizes(self.placed(part), [len(part)]))[1], instances
        )

    def placed(self, instances: Array) -> Array:
        """The instances in the centres' space."""
        return _place(self.scaling, self.axes, Bags.from_sizes(instances, [len(instances)]))[0]

    def placed_rows(self, bags: Bags, rows: Array) -> Array:
        """The same of some rows, without a copy of them all."""
        return in_passes(lambda part: self.placed(bags.instances[part[:, 0]]), rows[:, None], bags.n_features)

    def scaled(self, instances: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.scaling(instances).clip(-_FARTHEST, _FARTHEST)

    def summarise(self, bags: Bags) -> Summary:
        """One pass over the bags, on all cores."""
        quantiser = Quantiser(self.points.astype(bags.instances.dtype))

        def of_piece(piece: Bags) -> Summary:
            points, moments = _place(self.scaling, self.axes, piece)
            distances, nearest = quantiser(piece.with_instances(points))
            return Summary(_count(nearest, piece.offsets, len(self.points)), distances, *moments)

        pieces = list(_pieces(bags))
        starts = offsets_of(np.concatenate([piece.sizes for piece in pieces]))
        return Summary.joined(thread_map(of_piece, pieces)).merged(np.searchsorted(starts, bags.offsets[:-1]))


def sampled_rows(bags: Bags, rng: np.random.Generator) -> Array:
    """All rows, or a sample in which no huge bag takes over."""
    count = max(min(_SAMPLED, _SAMPLED_VALUES // bags.n_features), _MOST_CENTRES * _INSTANCES_PER_CENTRE)
    if len(bags.instances) <= count:
        return np.arange(len(bags.instances))
    chances = np.minimum(bags.sizes, _LARGEST_BAG * np.median(bags.sizes))
    owners = rng.choice(len(bags), count, p=chances / chances.sum())
    return np.unique(bags.offsets[owners] + rng.integers(bags.sizes[owners]))


def _scaling(rows: Array, scale: str, blocks: Sequence[int] | None) -> Scaling:
    if scale == "auto" and are_counts(rows):  # standardising would make the rarest words the loudest
        return Scaling.in_one_unit("root", np.sqrt(rows), centred=False)
    if scale == "none":
        return Scaling.in_one_unit("centred", rows, centred=True)
    if scale == "auto":  # one spike would leave nothing of its feature
        low, high = np.quantile(rows, [_TAIL, 1 - _TAIL], axis=0, method="inverted_cdf")
        rows, scale = np.where(low < high, rows.clip(low, high), rows), "standard"
    return Scaling.fit(scale, Bags.from_sizes(rows, [len(rows)]), blocks)


def _pieces(bags: Bags) -> Iterator[Bags]:
    """Runs of rows of bounded size. A bag that straddles two is a bag in each."""
    total = len(bags.instances)
    largest = max(min(_ROWS_PER_PIECE, _VALUES_PER_PIECE // bags.n_features), 1)
    n_pieces = -(-total // largest)
    if n_pieces > 1:
        n_pieces += -n_pieces % thread_count()
    ends = np.unique(np.arange(n_pieces + 1) * total // n_pieces)
    for start, stop in pairwise(ends):
        first, last = np.searchsorted(bags.offsets, start, "right"), np.searchsorted(bags.offsets, stop)
        offsets = np.concatenate([[start], bags.offsets[first:last], [stop]])
        yield Bags(np.asarray(bags.instances[start:stop]), offsets - start)


def _place(scaling: Scaling, axes: Array | None, bags: Bags) -> tuple[Array, tuple[Array, ...]]:
    """The instances in the centres' space; and each bag's sums, squares and extremes of scaled features."""
    values, dtype = np.ascontiguousarray(bags.instances), bags.instances.dtype
    offset, factor = scaling.offset, 1 / scaling.divisor
    if len(offset) != bags.n_features:  # the compiled loop checks no bounds
        raise InputError(f"Centres of {len(offset)} features cannot meet bags of {bags.n_features}.")
    if scaling.name in ("l2", "root"):  # no mere shift and stretch
        values, offset, factor = scaling(values), np.zeros_like(offset), np.ones_like(factor)
    shape = len(bags), bags.n_features
    moments = np.zeros(shape), np.zeros(shape), np.full(shape, np.inf, dtype), np.full(shape, -np.inf, dtype)
    problem = bags.offsets, offset.astype(dtype), factor.astype(dtype), *moments
    if axes is None:
        points = np.empty_like(values)
        _scale_and_sum(values, 0, points, *problem)
        return points, moments
    points, axes = np.empty((len(values), axes.shape[1]), dtype), axes.astype(dtype, copy=False)
    scaled = np.empty((max(_VALUES_IN_CACHE // bags.n_features, _MOST_AXES), bags.n_features), dtype)
    for start in range(0, len(values), len(scaled)):
        part = scaled[: len(values) - start]
        _scale_and_sum(values, start, part, *problem)
        np.matmul(part, axes, out=points[start : start + len(part)])
    return points, moments


@compiled()
def _scale_and_sum(
    values: Array,
    start: int,
    scaled: Array,
    offsets: Array,
    offset: Array,
    factor: Array,
    sums: Array,
    squares: Array,
    lowest: Array,
    highest: Array,
) -> None:
    """Fill ``scaled`` from the rows that begin at ``start``, and add them to their bags' moments."""
    farthest, bag = values.dtype.type(_FARTHEST), np.searchsorted(offsets, start, side="right") - 1
    for row in range(len(scaled)):
        if start + row == offsets[bag + 1]:
            bag += 1
        for column in range(len(offset)):
            value = (values[start + row, column] - offset[column]) * factor[column]
            value = value if value < farthest else farthest
            scaled[row, column] = value if value > -farthest else -farthest
        for column in range(len(offset)):
            precise = np.float64(scaled[row, column])
            sums[bag, column] += precise
            squares[bag, column] += precise * precise
        for column in range(len(offset)):
            value, low, high = scaled[row, column], lowest[bag, column], highest[bag, column]
            lowest[bag, column] = value if value < low else low
            highest[bag, column] = value if value > high else high


@compiled(boundscheck=True)
def _count(nearest: Array, offsets: Array, n_centres: int) -> Array:
    counts = np.zeros((len(offsets) - 1, n_centres), np.int32)
    for bag in range(len(counts)):
        for centre in nearest[offsets[bag] : offsets[bag + 1]]:
            counts[bag, centre] += 1
    return counts
