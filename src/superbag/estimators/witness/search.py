"""Finding one label's witnesses: first guesses, turns of fitting and choosing, and which search to run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from superbag.core.bags import Array, Bags, sample
from superbag.core.compiling import compiled
from superbag.core.groups import Groups
from superbag.core.pooling import pool
from superbag.core.resources import single_threaded_blas, thread_map
from superbag.distances import nearest_table
from superbag.distances.table import squared_distances
from superbag.estimators.kernel.scalings import View
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.instance_model import (
    MOST_POOLED,
    InstanceModel,
    Space,
    expansions,
    in_passes,
    top_mean,
    top_rows,
)

_MOST_NEIGHBOURS, _BAGS_PER_NEIGHBOUR = 32, 3
_CELL_SIZE, _MOST_CELLS, _MOST_COMPARED = 800, 1024, 3200
_ROWS_PER_CENTRE, _CENTRE_ROUNDS = 20, 4
_ROWS_PER_PASS = 2048
_NOVELTY_FLOOR = 0.2  # of the usual distance: a copy in a negative bag counts against, but not endlessly
_CONTRAST_POWER = 4  # leaves little of the many features that differ by chance
_SEED_SHARE, _FEWEST_SEEDS, _MOST_SEEDS = 0.2, 8, 64
_MOST_WITNESSES, _MOST_PER_BAG = 256, 8
_NEW_NEGATIVES_SHARE, _FEWEST_NEW_NEGATIVES, _MOST_NEW_NEGATIVES = 0.5, 16, 64
_CONFIDENCE_POWER, _LEAST_CONFIDENCE = 4, 0.03
_STRENGTH, _BIAS = 0.15, 0.1  # of the kernel's mean diagonal
_COUNTS = (1, 3, 8, MOST_POOLED)
_LEAST_CORRELATION = 0.05  # keeps the ranking of a fit that seems to have found nothing
_PILOT_TURNS = (3,)
_TURNS = (2, 3, 3)  # before each number of turns, all instances are scored and shortlisted anew
_BACKGROUND_PER_BAG, _MOST_BACKGROUND = 2, 400
_SHORTLISTED, _FEWEST_PER_BAG, _MOST_SHORTLISTED_PER_BAG = 4000, 3, 24


class Shortlist:
    """Some ``rows`` of the instances, rising, with at least one of every bag."""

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
        """(len(rows), len(self.rows)): the kernel between some of the shortlist and all of it."""
        if new := [row for row in rows.tolist() if row not in self._columns]:
            self._columns.update(
                zip(new, self._kernel(self._points[self.positions(np.array(new))]), strict=True)
            )
        return np.array([self._columns[row] for row in rows.tolist()])


class Neighbours(NamedTuple):
    """Two (T, k) arrays, nearest first. An infinite distance marks a place that no bag fills."""

    bags: Array
    distances: Array


def nearest_bags(bags: Bags, groups: Groups, view: View, rng: np.random.Generator) -> Neighbours:
    """The smallest entries of each column of the instance-to-bag table (Eq. 2), without making the table.

    Instances are sorted into cells by k-means. Each meets only those for which its cell is the nearest or
    the next, so the time grows with the instances and not with their square. A single cell is exact.
    """
    shape = len(bags.instances), int(np.clip(len(bags) // _BAGS_PER_NEIGHBOUR, 1, _MOST_NEIGHBOURS))
    found = Neighbours(np.zeros(shape, np.min_scalar_type(len(bags))), np.full(shape, np.inf, np.float32))
    own, second = _two_nearest_cells(bags.instances, view, rng)

    def search(cell: int) -> None:
        members, compared = np.flatnonzero(own == cell), np.flatnonzero((own == cell) | (second == cell))
        compared = compared[sample(len(compared), _MOST_COMPARED)]
        present, sizes = np.unique(bags.owners[compared], return_counts=True)
        parts = Bags.from_sizes(view.in_float32(bags.instances[compared]), sizes)
        for rows in np.array_split(members, -(-len(members) // _ROWS_PER_PASS)):
            table = np.ascontiguousarray(nearest_table(view.in_float32(bags.instances[rows]), parts).T)
            table[groups.of[bags.owners[rows], None] == groups.of[present]] = np.inf
            nearest = _smallest(table, shape[1])
            found.bags[rows, : nearest.shape[1]] = present[nearest]
            found.distances[rows, : nearest.shape[1]] = np.take_along_axis(table, nearest, axis=1)

    thread_map(search, np.unique(own))
    return found


def _smallest(table: Array, count: int) -> Array:
    """The columns of each row's smallest entries, in rising order. Entries must not be negative."""
    # Such floats sort as their bits do, and sorting whole numbers is several times faster than argsort.
    keys = np.abs(table).view(np.uint32).astype(np.uint64) << 32 | np.arange(table.shape[1], dtype=np.uint64)
    keys.sort(axis=1)
    return keys[:, :count].astype(np.uint32)


def _two_nearest_cells(instances: Array, view: View, rng: np.random.Generator) -> tuple[Array, Array]:
    if len(instances) <= _MOST_COMPARED:
        return np.zeros(len(instances), int), np.zeros(len(instances), int)
    centres = _centres(instances, view, min(len(instances) // _CELL_SIZE, _MOST_CELLS), rng)

    def two_nearest(start: int) -> Array:
        distances = squared_distances(view.in_float32(instances[start : start + _ROWS_PER_PASS]), centres)
        nearest = distances.argmin(axis=1)
        distances[np.arange(len(nearest)), nearest] = np.inf
        return np.stack([nearest, distances.argmin(axis=1)])

    own, second = np.hstack(thread_map(two_nearest, range(0, len(instances), _ROWS_PER_PASS)))
    return own.astype(np.int16), second.astype(np.int16)


def _centres(instances: Array, view: View, count: int, rng: np.random.Generator) -> Array:
    """A few rounds of Lloyd's algorithm on a sample."""
    points = view.in_float32(instances[sample(len(instances), count * _ROWS_PER_CENTRE, rng)])
    centres = points[sample(len(points), count, rng)]
    for _ in range(_CENTRE_ROUNDS):
        cell_of = np.unique(squared_distances(points, centres).argmin(axis=1), return_inverse=True)[1]
        shares = (1 / np.bincount(cell_of)[cell_of]).astype(np.float32)
        centres = sparse.csr_array((shares, (cell_of, np.arange(len(points))))) @ points
    return centres


class Starts:
    """What the guesses need and labels do not change, computed once for all labels and folds."""

    def __init__(self, bags: Bags, groups: Groups, spaces: Sequence[Space], rng: np.random.Generator) -> None:
        self._instances = bags.instances
        _, self._lowest, self._highest = np.split(pool(bags), 3, axis=1)
        radial_views = [space.view for space in spaces if space.kind == "radial"]
        self._neighbours = {view: nearest_bags(bags, groups, view, rng) for view in radial_views}

    def names(self, space: Space) -> list[str]:
        by_neighbours = ["neighbours"] if space.view in self._neighbours else []
        return by_neighbours + (["contrast", "length"] if space.kind == "linear" else [])

    def scores(self, name: str, space: Space, votes: Sequence[Array]) -> Sequence[Array]:
        """For each set of :func:`standard_votes`, a score per instance."""
        if name == "neighbours":
            return [neighbourhood_evidence(self._neighbours[space.view], each) for each in votes]
        if name == "length":
            return [in_passes(lambda part: space.points(part)[:, -1].copy(), self._instances)] * len(votes)
        extremes = space.view(self._lowest), space.view(self._highest)
        directions = np.column_stack([contrast_direction(*extremes, each) for each in votes]).astype(
            np.float32
        )
        return list(in_passes(lambda part: space.view.in_float32(part) @ directions, self._instances).T)


def standard_votes(has_label: Array, weights: Array) -> Array:
    """The labels with mean 0 and variance 1, times the weights. A bag of weight 0 has no say."""
    share = np.average(has_label, weights=weights)
    return weights * (has_label - share) / np.sqrt(share * (1 - share))


def neighbourhood_evidence(neighbours: Neighbours, votes: Array) -> Array:
    """High for an instance whose nearest bags have the label, and that is far from every bag without it.

    The first part is a sum of votes, which fade with their rank, in units of its spread under chance. The
    second is the logarithm of the distance to the nearest negative bag.
    """
    count = neighbours.bags.shape[1]
    fading = np.exp(-2 * np.arange(count) / count)
    near = neighbours.distances[:, count // 4]
    near = near[np.isfinite(near) & (near > 0)]
    usual = float(np.median(near)) if len(near) else 1.0
    agreement, clearance = _poll(
        neighbours.bags, neighbours.distances, votes, fading / np.linalg.norm(fading)
    )
    return agreement + np.log(clearance / usual + _NOVELTY_FLOOR)


@compiled()
def _poll(bags: Array, distances: Array, votes: Array, fading: Array) -> tuple[Array, Array]:
    """The faded votes; and the distance of the first negative bag, or else of the last neighbour."""
    agreement, clearance = np.zeros(len(bags), np.float32), np.zeros(len(bags), np.float32)
    for row in range(len(bags)):
        for rank in range(len(fading) - 1, -1, -1):
            if distances[row, rank] < np.inf:
                agreement[row] += fading[rank] * votes[bags[row, rank]]
                if votes[bags[row, rank]] < 0 or clearance[row] == 0:
                    clearance[row] = distances[row, rank]
    return agreement, clearance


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


class Pooling(NamedTuple):
    """``slope * (the mean of a bag's n_pooled highest values) + intercept`` predicts labels of -1 and 1."""

    correlation: float
    n_pooled: int
    slope: float
    intercept: float


class Search:
    """Kernel ridge regression of 1 on the witnesses and of 0 on hard negatives, both chosen anew in turns.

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
        self.pooling = Pooling(0.0, 1, 0.0, 0.0)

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
        system = gram.astype(float) + self._bias + np.diag(_STRENGTH * unit / weights)
        self._inverse = _inverse(system)
        self.coefficients = self._inverse[:, : len(self._witnesses)].sum(axis=1)

    @property
    def intercept(self) -> float:
        return self._bias * float(self.coefficients.sum())

    def improve(self, shortlist: Shortlist, n_turns: int) -> None:
        """Choose witnesses and negatives from the shortlist ``n_turns`` times, and judge the last fit."""
        fitted, left_out = self._scores(shortlist)
        for _ in range(n_turns):
            self._choose_witnesses(left_out, shortlist)
            self._choose_negatives(fitted, shortlist)
            fitted, left_out = self._scores(shortlist)
        self.pooling = self._best_pooling(left_out, shortlist.offsets)

    def _scores(self, shortlist: Shortlist) -> tuple[Array, Array]:
        """Fit, and score the shortlist: by that fit, and by the fit without each instance's own group."""
        columns = shortlist.columns(self.support)
        self.fit(columns[:, shortlist.positions(self.support)])
        fitted = self.coefficients.astype(np.float32) @ columns + self.intercept
        return fitted, fitted - self._own_parts(columns, self._groups.of[shortlist.owners])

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

    def _best_pooling(self, left_out: Array, offsets: Array) -> Pooling:
        shares = self._weights / self._weights.sum()
        targets = 2.0 * self._has_label - 1
        target_mean = shares @ targets
        target_spread = np.sqrt(1 - target_mean**2)
        found = []
        for count in _COUNTS:
            scores = top_mean(left_out, offsets, count)
            centred = scores - shares @ scores
            spread = np.sqrt(shares @ centred**2)
            spread = spread if spread > 1e-5 else np.inf  # what is left of equal scores is rounding
            correlation = float(shares @ (centred * targets) / (spread * target_spread))
            slope = float(max(correlation, _LEAST_CORRELATION) * target_spread / spread)
            found.append(Pooling(correlation, count, slope, float(target_mean - slope * (shares @ scores))))
        return max(found, key=lambda pooling: pooling.correlation)

    def _choose_witnesses(self, left_out: Array, shortlist: Shortlist) -> None:
        """An instance of a positive bag is trusted by the share of negative bags whose best it beats."""
        best = top_rows(left_out, shortlist.offsets, _MOST_PER_BAG)
        rivals = np.sort(left_out[best[self._is_negative, 0]])
        places = best[self._is_positive]
        ranks = np.nonzero(places >= 0)[1]
        places = places[places >= 0]
        confidence = (np.searchsorted(rivals, left_out[places]) / len(rivals)) ** _CONFIDENCE_POWER
        confidence /= 1 + ranks
        kept = _highest(np.arange(len(places)), confidence, _MOST_WITNESSES)
        kept = kept[confidence[kept] > _LEAST_CONFIDENCE]
        if len(kept):
            self._witnesses, self._confidence = shortlist.rows[places[kept]], confidence[kept]

    def _choose_negatives(self, fitted: Array, shortlist: Shortlist) -> None:
        """Each turn takes on the hardest instances that are not among the negatives yet."""
        places = shortlist.positions(self._negatives)
        if shortlist.is_complete:  # the easy ones can go, since any that turns hard again will be seen
            self._negatives = self._negatives[fitted[places] > 0]
        fitted[places] = -np.inf
        best = top_rows(fitted, shortlist.offsets, 1)[self._is_negative, 0]
        self._negatives = np.union1d(
            self._negatives, shortlist.rows[_highest(best, fitted[best], self._n_new)]
        )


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


class Plan(NamedTuple):
    """The witnesses of column ``side`` of the labels are sought in ``space``, from the guess ``start``."""

    space: Space
    side: int
    start: str


class Hunt:
    """Searches in one training set."""

    def __init__(self, train: SuperBags, spaces: Sequence[Space], rng: np.random.Generator) -> None:
        self._train, self._bags, self._spaces = train, train.bags, spaces
        self._starts = Starts(train.bags, train.groups, spaces, rng)
        n_background = min(_BACKGROUND_PER_BAG * len(train.bags), _MOST_BACKGROUND)
        self._background = sample(len(train.bags.instances), n_background, rng)
        self._whole_lists: dict[Space, Shortlist] = {}

    def plan(self, kind: str, sides: Sequence[int]) -> Plan:
        """The space of that kind, the side and the start under which a short search does best."""
        scores: dict[Plan, float] = {}
        for space in (space for space in self._spaces if space.kind == kind):
            plans = [Plan(space, side, start) for side in sides for start in self._starts.names(space)]
            searches = [self._begin(plan, [self._train.weights])[0] for plan in plans]
            self._run(space, searches, _PILOT_TURNS)
            scores |= {plan: search.pooling.correlation for plan, search in zip(plans, searches, strict=True)}
        return max(scores, key=scores.__getitem__)

    def fit(self, plan: Plan, folds: Sequence[Array]) -> InstanceModel:
        """A fit for each of the masks of held-out bags. Each must leave bags with and without the label."""
        train = self._train
        searches = self._begin(plan, [train.weights * ~held for held in folds])
        self._run(plan.space, searches, _TURNS)
        rows, coefficients = _side_by_side(searches)
        _, counts, slopes, intercepts = np.array([search.pooling for search in searches]).T
        return InstanceModel(
            plan.space,
            plan.space.points(self._bags.instances[rows]),
            train.origins(rows),
            coefficients * slopes,
            intercepts + slopes * [search.intercept for search in searches],
            counts.astype(int),
        )

    def _begin(self, plan: Plan, weightings: Sequence[Array]) -> list[Search]:
        has_label = self._train.Y[:, plan.side]
        votes = [standard_votes(has_label, weights) for weights in weightings]
        return [
            Search(self._bags, self._train.groups, has_label, weights, start, self._background)
            for weights, start in zip(
                weightings, self._starts.scores(plan.start, plan.space, votes), strict=True
            )
        ]

    def _run(self, space: Space, searches: Sequence[Search], turns: Sequence[int]) -> None:
        if len(self._bags.instances) <= _SHORTLISTED:
            if space not in self._whole_lists:
                self._whole_lists = {
                    space: Shortlist(self._bags, space, np.arange(len(self._bags.instances)))
                }
            with single_threaded_blas():
                for search in searches:
                    search.improve(self._whole_lists[space], sum(turns))
            return
        for search in searches:
            points = space.points(self._bags.instances[search.support])
            search.fit(space.kernel_with(points)(points))
        for n_turns in turns:
            self._rescore_and_improve(space, searches, n_turns)

    def _rescore_and_improve(self, space: Space, searches: Sequence[Search], n_turns: int) -> None:
        """One pass over all instances serves all the searches, whose supports overlap."""
        bags = self._bags
        rows, coefficients = _side_by_side(searches)
        scores = expansions(
            space, space.points(bags.instances[rows]), coefficients, bags.instances, np.float32
        )
        per_bag = int(np.clip(_SHORTLISTED // len(bags), _FEWEST_PER_BAG, _MOST_SHORTLISTED_PER_BAG))

        def improve(number: int) -> None:
            best = top_rows(scores[:, number], bags.offsets, per_bag)
            shortlist = Shortlist(bags, space, np.union1d(best[best >= 0], searches[number].support))
            searches[number].improve(shortlist, n_turns)

        thread_map(improve, range(len(searches)))


def _side_by_side(searches: Sequence[Search]) -> tuple[Array, Array]:
    """The rows that any of the searches rests on, and a column of coefficients for each search."""
    rows = np.unique(np.concatenate([search.support for search in searches]))
    coefficients = np.zeros((len(rows), len(searches)))
    for column, search in enumerate(searches):
        coefficients[np.searchsorted(rows, search.support), column] = search.coefficients
    return rows, coefficients
