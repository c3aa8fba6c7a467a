"""Finding the witnesses of one label.

``WitnessSearch`` is the entry. It takes a first guess at the witnesses from ``_Starts``, and has an
``AlternatingRidge`` improve on it. One of the guesses needs each instance's ``nearest_bags``.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from superbag.core.bags import Array, Bags, sample
from superbag.core.compiling import compiled
from superbag.core.groups import Groups
from superbag.core.pooling import pool
from superbag.core.resources import in_passes, single_threaded_blas, thread_map
from superbag.distances import nearest_table
from superbag.distances.table import squared_distances
from superbag.estimators.kernel.scalings import Scaling
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.instance_model import (
    MOST_POOLED,
    InstanceModel,
    Space,
    expansions,
    top_mean,
    top_rows,
)
from superbag.solvers.clustering import lloyd

# The search: rounds of choosing and fitting. Before each entry, all instances are scored for new candidates.
_PILOT_ROUNDS, ROUNDS, FEW_ROUNDS = (3,), (2, 3, 3), (2, 2)
_MOST_CANDIDATES, _FEWEST_CANDIDATES_PER_BAG, _MOST_CANDIDATES_PER_BAG = 4000, 3, 24
_BACKGROUND_PER_BAG, _MOST_BACKGROUND = 2, 400  # random instances, of which the negative ones start every fit

# One fit. The shares are of its positive bags, and of its negative ones.
_SEED_SHARE, _FEWEST_SEEDS, _MOST_SEEDS = 0.2, 8, 64  # the first witnesses
_NEW_NEGATIVES_SHARE, _FEWEST_NEW_NEGATIVES, _MOST_NEW_NEGATIVES = 0.5, 16, 64  # in each round
_MOST_WITNESSES, _MOST_WITNESSES_PER_BAG = 256, 8
_CONFIDENCE_POWER, _LEAST_CONFIDENCE = 4, 0.03
_ALPHA, _BIAS = 0.15, 0.1  # of the kernel's mean diagonal
_POOLED_COUNTS = (1, 3, 8, MOST_POOLED)
_LEAST_CORRELATION = 0.05  # keeps the ranking of a fit that seems to have found nothing
_LEAST_SPREAD = 1e-5  # of the bags' scores; what is left of equal scores is rounding

# The first guesses.
_CONTRAST_POWER = 4  # leaves little of the many features that differ by chance
_NOVELTY_FLOOR = 0.2  # of the usual distance: a copy in a negative bag counts against, but not endlessly

# The nearest bags, and the cells of k-means in which they are looked for.
_MOST_NEIGHBOURS, _BAGS_PER_NEIGHBOUR = 32, 3
_CELL_SIZE, _MOST_CELLS, _MOST_COMPARED = 800, 1024, 3200
_ROWS_PER_CENTRE, _LLOYD_ITERATIONS = 20, 4
_ROWS_PER_PASS = 2048


class Plan(NamedTuple):
    """The witnesses of column ``side`` are searched for in ``space``, from the first guess ``start``."""

    space: Space
    side: int
    start: str


class WitnessSearch:
    """The search in one training set: ``plan`` chooses how to search, and ``fit`` carries that out."""

    def __init__(
        self,
        train: SuperBags,
        spaces: Sequence[Space],
        rng: np.random.Generator,
        rounds: Sequence[int] = ROUNDS,
    ) -> None:
        self._train, self._bags, self._spaces, self._rounds = train, train.bags, spaces, rounds
        self._starts = _Starts(train.bags, train.groups, spaces, rng)
        n_background = min(_BACKGROUND_PER_BAG * len(train.bags), _MOST_BACKGROUND)
        self._background = sample(len(train.bags.instances), n_background, rng)
        self._all_instances: dict[Space, Candidates] = {}

    def plan(self, kind: str, sides: Sequence[int]) -> Plan:
        """The space of that kind, the side and the start under which a short search does best."""
        scores: dict[Plan, float] = {}
        for space in (space for space in self._spaces if space.kind == kind):
            plans = [Plan(space, side, start) for side in sides for start in self._starts.names(space)]
            ridges = [self._begin(plan, [self._train.weights])[0] for plan in plans]
            self._run(space, ridges, _PILOT_ROUNDS)
            scores |= {plan: ridge.pooling.correlation for plan, ridge in zip(plans, ridges, strict=True)}
        return max(scores, key=scores.__getitem__)

    def fit(self, plan: Plan, folds: Sequence[Array]) -> InstanceModel:
        """A fit for each of the masks of held-out bags. Each must leave bags with and without the label."""
        train = self._train
        ridges = self._begin(plan, [train.weights * ~held for held in folds])
        self._run(plan.space, ridges, self._rounds)
        rows, coefficients = _side_by_side(ridges)
        _, counts, slopes, intercepts = np.array([ridge.pooling for ridge in ridges]).T
        return InstanceModel(
            plan.space,
            plan.space.points(self._bags.instances[rows]),
            train.origins(rows),
            coefficients * slopes,
            intercepts + slopes * [ridge.intercept for ridge in ridges],
            counts.astype(int),
        )

    def _begin(self, plan: Plan, weightings: Sequence[Array]) -> list[AlternatingRidge]:
        has_label = self._train.Y[:, plan.side]
        votes = [standard_votes(has_label, weights) for weights in weightings]
        return [
            AlternatingRidge(self._bags, self._train.groups, has_label, weights, start, self._background)
            for weights, start in zip(
                weightings, self._starts.scores(plan.start, plan.space, votes), strict=True
            )
        ]

    def _run(self, space: Space, ridges: Sequence[AlternatingRidge], rounds: Sequence[int]) -> None:
        if len(self._bags.instances) <= _MOST_CANDIDATES:
            if space not in self._all_instances:
                self._all_instances = {
                    space: Candidates(self._bags, space, np.arange(len(self._bags.instances)))
                }
            with single_threaded_blas():
                for ridge in ridges:
                    ridge.improve(self._all_instances[space], sum(rounds))
            return
        for ridge in ridges:
            points = space.points(self._bags.instances[ridge.support])
            ridge.fit(space.kernel_with(points)(points))
        for n_rounds in rounds:
            self._rescore_and_improve(space, ridges, n_rounds)

    def _rescore_and_improve(self, space: Space, ridges: Sequence[AlternatingRidge], n_rounds: int) -> None:
        """One pass over all instances serves all the fits, whose supports overlap."""
        bags = self._bags
        rows, coefficients = _side_by_side(ridges)
        scores = expansions(
            space, space.points(bags.instances[rows]), coefficients, bags.instances, np.float32
        )
        per_bag = int(
            np.clip(_MOST_CANDIDATES // len(bags), _FEWEST_CANDIDATES_PER_BAG, _MOST_CANDIDATES_PER_BAG)
        )

        def improve(number: int) -> None:
            best = top_rows(scores[:, number], bags.offsets, per_bag)
            candidates = Candidates(bags, space, np.union1d(best[best >= 0], ridges[number].support))
            ridges[number].improve(candidates, n_rounds)

        thread_map(improve, range(len(ridges)))


def _side_by_side(ridges: Sequence[AlternatingRidge]) -> tuple[Array, Array]:
    """The rows that any of the fits rests on, and a column of coefficients for each fit."""
    rows = np.unique(np.concatenate([ridge.support for ridge in ridges]))
    coefficients = np.zeros((len(rows), len(ridges)))
    for column, ridge in enumerate(ridges):
        coefficients[np.searchsorted(rows, ridge.support), column] = ridge.coefficients
    return rows, coefficients


class _Pooling(NamedTuple):
    """``slope * (the mean of a bag's n_pooled highest values) + intercept`` predicts labels of -1 and 1."""

    correlation: float
    n_pooled: int
    slope: float
    intercept: float


class AlternatingRidge:
    """Kernel ridge regression of 1 on the witnesses and of 0 on hard negatives, chosen anew in each round.

    A bag's witnesses are chosen by the fit that leaves its group out. A wrong witness can then not vote for
    itself, which is what holds MI-SVM in its first guess. Bags of weight 0 take no part.
    """

    def __init__(
        self, bags: Bags, groups: Groups, has_label: Array, weights: Array, start: Array, background: Array
    ) -> None:
        """``start`` is a first score of every instance; ``background`` are the rows of ordinary ones."""
        self._bags, self._groups, self._has_label, self._weights = bags, groups, has_label, weights
        self._is_positive, self._is_negative = has_label & (weights > 0), ~has_label & (weights > 0)
        best = top_rows(start, bags.offsets, 1)[:, 0]
        n_seeds = int(np.clip(_SEED_SHARE * self._is_positive.sum(), _FEWEST_SEEDS, _MOST_SEEDS))
        self._witnesses = _highest(best[self._is_positive], start[best[self._is_positive]], n_seeds)
        self._confidence = np.ones(len(self._witnesses))
        self._n_new = int(
            np.clip(
                _NEW_NEGATIVES_SHARE * self._is_negative.sum(), _FEWEST_NEW_NEGATIVES, _MOST_NEW_NEGATIVES
            )
        )
        rivals = _highest(best[self._is_negative], start[best[self._is_negative]], self._n_new)
        self._negatives = np.union1d(rivals, background[self._is_negative[bags.owners[background]]])
        self.pooling = _Pooling(0.0, 1, 0.0, 0.0)

    @property
    def support(self) -> Array:
        """The rows of the instances that the fit rests on."""
        return np.concatenate([self._witnesses, self._negatives])

    def fit(self, gram: Array) -> None:
        """Solve (G + a / w) c = t, given the kernel G among the ``support``."""
        unit = float(gram.diagonal().mean()) or 1.0
        weights = self._weights[self._bags.owners[self.support]]
        weights = weights * np.append(self._confidence, np.ones(len(self._negatives))) / weights.mean()
        self._bias = _BIAS * unit
        system = gram.astype(float) + self._bias + np.diag(_ALPHA * unit / weights)
        self._inverse = _inverse(system)
        self.coefficients = self._inverse[:, : len(self._witnesses)].sum(axis=1)

    @property
    def intercept(self) -> float:
        return self._bias * float(self.coefficients.sum())

    def improve(self, candidates: Candidates, n_rounds: int) -> None:
        """Choose witnesses and negatives from the candidates ``n_rounds`` times, and judge the last fit."""
        fitted, left_out = self._scores(candidates)
        for _ in range(n_rounds):
            self._choose_witnesses(left_out, candidates)
            self._choose_negatives(fitted, candidates)
            fitted, left_out = self._scores(candidates)
        self.pooling = self._best_pooling(left_out, candidates.offsets)

    def _scores(self, candidates: Candidates) -> tuple[Array, Array]:
        """Fit, and score the candidates: by that fit, and by the fit without each instance's own group."""
        columns = candidates.columns(self.support)
        self.fit(columns[:, candidates.positions(self.support)])
        fitted = self.coefficients.astype(np.float32) @ columns + self.intercept
        return fitted, fitted - self._own_parts(columns, self._groups.of[candidates.owners])

    def _own_parts(self, columns: Array, group_of: Array) -> Array:
        """What each instance's score owes to its own group g.

        With H the inverse of the system, leaving g out takes H[:, g] solve(H[g, g], c[g]) from c.
        """
        support_groups = self._groups.of[self._bags.owners[self.support]]
        residuals = self.coefficients / self._inverse.diagonal()
        for each in Groups.named(support_groups).by_size():
            blocks = self._inverse[each[:, :, None], each[:, None, :]]
            residuals[each] = np.linalg.solve(blocks, self.coefficients[each, None])[..., 0]
        entries = residuals, (support_groups, np.arange(len(residuals)))
        changes = sparse.csr_array(entries, shape=(self._groups.count, len(residuals))) @ self._inverse
        return (
            _own_products(changes.T.astype(np.float32, order="C"), columns, group_of)
            + self._bias * changes.sum(axis=1)[group_of]
        )

    def _best_pooling(self, left_out: Array, offsets: Array) -> _Pooling:
        shares = self._weights / self._weights.sum()
        targets = 2.0 * self._has_label - 1
        target_mean = shares @ targets
        target_spread = np.sqrt(1 - target_mean**2)
        found = []
        for count in _POOLED_COUNTS:
            scores = top_mean(left_out, offsets, count)
            centred = scores - shares @ scores
            spread = np.sqrt(shares @ centred**2)
            spread = spread if spread > _LEAST_SPREAD else np.inf
            correlation = float(shares @ (centred * targets) / (spread * target_spread))
            slope = float(max(correlation, _LEAST_CORRELATION) * target_spread / spread)
            found.append(_Pooling(correlation, count, slope, float(target_mean - slope * (shares @ scores))))
        return max(found, key=lambda pooling: pooling.correlation)

    def _choose_witnesses(self, left_out: Array, candidates: Candidates) -> None:
        """An instance of a positive bag is trusted by the share of negative bags whose best it beats."""
        best = top_rows(left_out, candidates.offsets, _MOST_WITNESSES_PER_BAG)
        rivals = np.sort(left_out[best[self._is_negative, 0]])
        places = best[self._is_positive]
        ranks = np.nonzero(places >= 0)[1]
        places = places[places >= 0]
        confidence = (np.searchsorted(rivals, left_out[places]) / len(rivals)) ** _CONFIDENCE_POWER
        confidence /= 1 + ranks
        kept = _highest(np.arange(len(places)), confidence, _MOST_WITNESSES)
        kept = kept[confidence[kept] > _LEAST_CONFIDENCE]
        if len(kept):
            self._witnesses, self._confidence = candidates.rows[places[kept]], confidence[kept]

    def _choose_negatives(self, fitted: Array, candidates: Candidates) -> None:
        """Each round takes on the hardest instances that are not among the negatives yet."""
        places = candidates.positions(self._negatives)
        if candidates.is_complete:  # the easy ones can go, since any that turns hard again will be seen
            self._negatives = self._negatives[fitted[places] > 0]
        fitted[places] = -np.inf
        best = top_rows(fitted, candidates.offsets, 1)[self._is_negative, 0]
        self._negatives = np.union1d(
            self._negatives, candidates.rows[_highest(best, fitted[best], self._n_new)]
        )


class Candidates:
    """The instances that a fit may choose from: rising ``rows``, with at least one of every bag."""

    def __init__(self, bags: Bags, space: Space, rows: Array) -> None:
        self.rows = rows
        self.is_complete = len(rows) == len(bags.instances)
        self.owners = bags.owners[rows]
        self.offsets = np.searchsorted(rows, bags.offsets)
        self._points = space.points(bags.instances[rows])
        self._kernel = space.kernel_with(self._points)
        self._columns: dict[int, Array] = {}

    def positions(self, rows: Array) -> Array:
        return np.searchsorted(self.rows, rows)

    def columns(self, rows: Array) -> Array:
        """(len(rows), len(self.rows)): the kernel between some of the candidates and all of them."""
        if new := [row for row in rows.tolist() if row not in self._columns]:
            self._columns.update(
                zip(new, self._kernel(self._points[self.positions(np.array(new))]), strict=True)
            )
        return np.array([self._columns[row] for row in rows.tolist()])


def _highest(items: Array, values: Array, count: int) -> Array:
    return items[np.argsort(-values, kind="stable")[:count]]


def _inverse(system: Array) -> Array:
    factor, failed = linalg.lapack.dpotrf(system, lower=True)
    if failed:  # a kernel in float32 can round to below zero
        return linalg.pinvh(system)
    lower = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    return lower + lower.T - np.diag(lower.diagonal())


@compiled(fastmath=True)
def _own_products(changes: Array, columns: Array, group_of: Array) -> Array:
    """sum_s changes[s, group_of[x]] * columns[s, x], for each instance x."""
    products = np.zeros(len(group_of), np.float32)
    for s in range(len(columns)):
        for x in range(len(group_of)):
            products[x] += changes[s, group_of[x]] * columns[s, x]
    return products


class _Starts:
    """First guesses at the witnesses. What labels do not change is computed once for all labels and folds."""

    def __init__(self, bags: Bags, groups: Groups, spaces: Sequence[Space], rng: np.random.Generator) -> None:
        self._instances = bags.instances
        _, self._lowest, self._highest = np.split(pool(bags), 3, axis=1)
        radial_scalings = [space.scaling for space in spaces if space.kind == "radial"]
        self._neighbours = {scaling: nearest_bags(bags, groups, scaling, rng) for scaling in radial_scalings}

    def names(self, space: Space) -> list[str]:
        by_neighbours = ["neighbours"] if space.scaling in self._neighbours else []
        return by_neighbours + (["contrast", "length"] if space.kind == "linear" else [])

    def scores(self, name: str, space: Space, votes: Sequence[Array]) -> Sequence[Array]:
        """For each set of :func:`standard_votes`, a score per instance."""
        if name == "neighbours":
            return [_neighbourhood_evidence(self._neighbours[space.scaling], each) for each in votes]
        if name == "length":
            return [in_passes(lambda part: space.points(part)[:, -1].copy(), self._instances)] * len(votes)
        extremes = space.scaling(self._lowest), space.scaling(self._highest)
        directions = np.column_stack([contrast_direction(*extremes, each) for each in votes]).astype(
            np.float32
        )
        return list(in_passes(lambda part: space.scaling.in_float32(part) @ directions, self._instances).T)


def standard_votes(has_label: Array, weights: Array) -> Array:
    """The labels with mean 0 and variance 1, times the weights. A bag of weight 0 has no say."""
    share = np.average(has_label, weights=weights)
    return weights * (has_label - share) / np.sqrt(share * (1 - share))


def contrast_direction(lowest: Array, highest: Array, votes: Array) -> Array:
    """A weight per feature: large where positive bags reach higher, or lower, than the others do.

    ``lowest`` and ``highest`` are (N, d). It finds a few keywords among thousands, which distances cannot.
    """
    voters = votes != 0

    def excess(extremes: Array) -> Array:
        spread = extremes[voters].std(axis=0)
        covariance = votes[voters] @ (extremes[voters] - extremes[voters].mean(axis=0)) / voters.sum()
        return np.maximum(covariance / np.where(spread > 0, spread, np.inf), 0) ** _CONTRAST_POWER

    return excess(highest) - excess(-lowest)


def _neighbourhood_evidence(neighbours: Neighbours, votes: Array) -> Array:
    """High for an instance whose nearest bags have the label, and that is far from every bag without it.

    The first part is a sum of votes, which fade with their rank, in units of its spread under chance. The
    second is the logarithm of the distance to the nearest negative bag.
    """
    count = neighbours.bags.shape[1]
    fading = np.exp(-2 * np.arange(count) / count)
    near = neighbours.distances[:, count // 4]
    near = near[np.isfinite(near) & (near > 0)]
    usual = float(np.median(near)) if len(near) else 1.0
    agreement, clearance = _count_votes(
        neighbours.bags, neighbours.distances, votes, fading / np.linalg.norm(fading)
    )
    return agreement + np.log(clearance / usual + _NOVELTY_FLOOR)


@compiled()
def _count_votes(bags: Array, distances: Array, votes: Array, fading: Array) -> tuple[Array, Array]:
    """The faded votes; and the distance of the first negative bag, or else of the last neighbour."""
    agreement, clearance = np.zeros(len(bags), np.float32), np.zeros(len(bags), np.float32)
    for row in range(len(bags)):
        for rank in range(len(fading) - 1, -1, -1):
            if distances[row, rank] < np.inf:
                agreement[row] += fading[rank] * votes[bags[row, rank]]
                if votes[bags[row, rank]] < 0 or clearance[row] == 0:
                    clearance[row] = distances[row, rank]
    return agreement, clearance


class Neighbours(NamedTuple):
    """Two (T, k) arrays, nearest first. An infinite distance marks a place that no bag fills."""

    bags: Array
    distances: Array


def nearest_bags(bags: Bags, groups: Groups, scaling: Scaling, rng: np.random.Generator) -> Neighbours:
    """The smallest entries of each column of the instance-to-bag table (Eq. 2), without making the table.

    Instances are sorted into cells by k-means. Each meets only those for which its cell is the nearest or
    the next, so the time grows with the instances and not with their square. A single cell is exact.
    """
    shape = len(bags.instances), int(np.clip(len(bags) // _BAGS_PER_NEIGHBOUR, 1, _MOST_NEIGHBOURS))
    found = Neighbours(np.zeros(shape, np.min_scalar_type(len(bags))), np.full(shape, np.inf, np.float32))
    own, second = _two_nearest_cells(bags.instances, scaling, rng)

    def fill(cell: int) -> None:
        members, compared = np.flatnonzero(own == cell), np.flatnonzero((own == cell) | (second == cell))
        compared = compared[sample(len(compared), _MOST_COMPARED)]
        present, sizes = np.unique(bags.owners[compared], return_counts=True)
        parts = Bags.from_sizes(scaling.in_float32(bags.instances[compared]), sizes)
        for rows in np.array_split(members, -(-len(members) // _ROWS_PER_PASS)):
            table = np.ascontiguousarray(nearest_table(scaling.in_float32(bags.instances[rows]), parts).T)
            table[groups.of[bags.owners[rows], None] == groups.of[present]] = np.inf
            nearest = _smallest(table, shape[1])
            found.bags[rows, : nearest.shape[1]] = present[nearest]
            found.distances[rows, : nearest.shape[1]] = np.take_along_axis(table, nearest, axis=1)

    thread_map(fill, np.unique(own))
    return found


def _smallest(table: Array, count: int) -> Array:
    """The columns of each row's smallest entries, in rising order. Entries must not be negative."""
    # Such floats sort as their bits do, and sorting whole numbers is several times faster than argsort.
    keys = np.abs(table).view(np.uint32).astype(np.uint64) << 32 | np.arange(table.shape[1], dtype=np.uint64)
    keys.sort(axis=1)
    return keys[:, :count].astype(np.uint32)


def _two_nearest_cells(instances: Array, scaling: Scaling, rng: np.random.Generator) -> tuple[Array, Array]:
    if len(instances) <= _MOST_COMPARED:
        return np.zeros(len(instances), int), np.zeros(len(instances), int)
    centres = _centres(instances, scaling, min(len(instances) // _CELL_SIZE, _MOST_CELLS), rng)

    def two_nearest(start: int) -> Array:
        distances = squared_distances(scaling.in_float32(instances[start : start + _ROWS_PER_PASS]), centres)
        nearest = distances.argmin(axis=1)
        distances[np.arange(len(nearest)), nearest] = np.inf
        return np.stack([nearest, distances.argmin(axis=1)])

    own, second = np.hstack(thread_map(two_nearest, range(0, len(instances), _ROWS_PER_PASS)))
    return own.astype(np.int16), second.astype(np.int16)


def _centres(instances: Array, scaling: Scaling, count: int, rng: np.random.Generator) -> Array:
    """A few rounds of Lloyd's algorithm on a sample."""
    points = scaling.in_float32(instances[sample(len(instances), count * _ROWS_PER_CENTRE, rng)])
    return lloyd(points, points[sample(len(points), count, rng)], _LLOYD_ITERATIONS)
