"""One class's variables in M3I Eq. 7 or Eq. 10, as the interior-point method sees them: a ``Block``.

In both problems a class's distances are linear in its variables, and only the triplets join the classes.
A bag's *pull* on a class is the sum of the multipliers that want it farther, less those that want it nearer.

A full metric's block holds the bags' moments as ``OuterProducts``, which are sums of squares uu'. Squares are
symmetric, so every product takes half of what the pairs x v' of ``FullMoments`` would.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigvalsh, get_blas_funcs

from superbag.core.bags import Array, Bags
from superbag.core.compiling import compiled
from superbag.core.resources import require_memory
from superbag.solvers.cones import Orthant, Semidefinite, Step
from superbag.solvers.moments import DiagonalMoments, FullMoments, NeighbourMoments

# Eq. 7 charges nothing for a direction in which a class's own bags do not vary, so many metrics tie. This
# share of each feature's moment over all bags is added to the charge, which picks a small one.
_TIE_BREAK = 1e-7
_UNSEEN = 1e-12  # relative variance of a direction in which no bag differs from the super-bag
# In margins. At the prior, unlike super-bags' sums are so far apart that levelling them takes ten steps.
_FIRST_DISTANCE = 300.0
_GRAM_ROUNDING = 8  # in units of the last digit; added to its diagonal, this keeps a Gram matrix definite

# The Gram matrix of outer products.
_SUMMING_COST = 12  # of adding up a pair of terms, in features
_TERMS_PER_BLOCK = 160  # their products with all other terms stay in the cache


class Floor(NamedTuple):
    """A class's part in the dual bound: ``share`` of the multipliers is feasible, and adds ``value``."""

    share: float
    value: float


class Block(Protocol):
    """What the method asks of a class."""

    @property
    def cone(self) -> Orthant | Semidefinite: ...

    def point(self) -> Array:
        """w_k, or L_k."""

    def penalty(self) -> float:
        """The class's term of the objective, beside the slack."""

    def distances(self) -> Array:
        """To every bag."""

    def floor(self, pulls: Array) -> Floor: ...

    def linearise(self, bags: Array, pulls: Array) -> Array:
        """Prepare Newton steps. Returns how a pull on each of ``bags`` moves the distance to each."""

    def drift(self, change: Array) -> Array:
        """How ``change`` moves the distances to those bags, if no pull changes."""

    def step(self, change: Array, more_pulls: Array) -> Step: ...


class _TableBlock:
    """Positive variables x whose distances are ``table @ x``."""

    curvature: float

    def __init__(self, table: Array, cone: Orthant) -> None:
        self.table, self.cone = table, cone

    def _slope(self) -> Array:
        raise NotImplementedError

    def distances(self) -> Array:
        return _product(self.table, self.cone.primal)

    def linearise(self, bags: Array, pulls: Array) -> Array:
        x, multipliers = self.cone.primal, self.cone.dual
        self._residual = self._slope() - _pulled(self.table, pulls) - multipliers
        self._freedom = np.sqrt(x / (self.curvature * x + multipliers))
        self._rows = self.table[bags] * self._freedom
        return self._rows @ self._rows.T

    def drift(self, change: Array) -> Array:
        return self._rows @ self._unpulled(change)

    def step(self, change: Array, more_pulls: Array) -> Step:
        primal = self._freedom * (self._unpulled(change) + more_pulls @ self._rows)
        return Step(primal, (change - self.cone.dual * primal) / self.cone.primal)

    def _unpulled(self, change: Array) -> Array:
        return self._freedom * (change / self.cone.primal - self._residual)


class WeightBlock(_TableBlock):
    """Eq. 10's w_k, which starts at its prior or below it."""

    curvature = 1.0

    def __init__(self, table: Array, product: float) -> None:
        mean_distance = float(table.sum(dtype=float)) / len(table)
        weights = np.full(table.shape[1], _FIRST_DISTANCE / max(mean_distance, _FIRST_DISTANCE))
        super().__init__(table, Orthant(weights, product / weights))

    def _slope(self) -> Array:
        return self.cone.primal - 1

    def point(self) -> Array:
        return self.cone.primal

    def penalty(self) -> float:
        return float(self._slope() @ self._slope()) / 2

    def floor(self, pulls: Array) -> Floor:
        pulled = _pulled(self.table, pulls)
        w = np.maximum(1 + pulled, 0)
        return Floor(1.0, float((w - 1) @ (w - 1) / 2 - w @ pulled))


class DiagonalBlock(_TableBlock):
    """The diagonal of Eq. 7's M_k. ``own`` is each bag's weight if it has the class, else 0."""

    curvature = 0.0

    def __init__(self, moments: FullMoments, own: Array, product: float) -> None:
        diagonals = DiagonalMoments.of(moments).diagonals
        totals = diagonals.sum(axis=0)
        self._seen = _varies(totals, moments)
        table = diagonals[:, self._seen]
        self._charge = np.maximum(own @ table, 0) + _TIE_BREAK * totals[self._seen]
        super().__init__(table, Orthant(product / self._charge, self._charge))

    def _slope(self) -> Array:
        return self._charge

    def point(self) -> Array:
        roots = np.zeros(len(self._seen))
        roots[self._seen] = np.sqrt(self.cone.primal)
        return roots

    def penalty(self) -> float:
        return float(self._charge @ self.cone.primal)

    def floor(self, pulls: Array) -> Floor:
        return Floor(1 / (_pulled(self.table, pulls) / self._charge).max(initial=1), 0.0)


class MetricBlock:
    """Eq. 7's M_k. ``own`` is each bag's weight if it has the class, else 0.

    The steps are taken in ``dtype``, in a basis where the class's penalty is the trace of M_k. The dual
    bound and ``evaluate`` take the moments as they came, in float64, so no rounding of a step flatters them.
    """

    def __init__(self, moments: NeighbourMoments, own: Array, product: float, dtype: type) -> None:
        self._moments = moments
        self._whitening, self._charge = _whitened_charge(moments, own)
        self._whitened = OuterProducts.of(moments, dtype).in_basis(self._whitening)
        rank = self._whitening.shape[1]
        self.cone = Semidefinite(np.eye(rank, dtype=dtype) * product**0.25, np.full(rank, np.sqrt(product)))

    def point(self) -> Array:
        """L_k in the whitened basis."""
        return self.cone.root

    def in_features(self, point: Array) -> Array:
        root = self._whitening @ point
        return np.pad(root, ((0, 0), (0, len(root) - root.shape[1])))

    def evaluate(self, root: Array) -> tuple[float, Array]:
        """The penalty and the distances at L_k, given in the features' basis."""
        metric = root @ root.T
        return float(np.vdot(self._charge, metric)), self._moments.under(metric)

    def penalty(self) -> float:
        return float(np.square(self.cone.root).sum(dtype=float))

    def distances(self) -> Array:
        root = self.cone.root
        return self._whitened.under(root @ root.T)

    def floor(self, pulls: Array) -> Floor:
        pulled = self._whitening.T @ self._moments.total(pulls) @ self._whitening
        if not len(pulled):
            return Floor(1.0, 0.0)
        return Floor(1 / eigvalsh(pulled, driver="ev", check_finite=False).max(initial=1), 0.0)

    def linearise(self, bags: Array, pulls: Array) -> Array:
        basis = self.cone.basis
        settled = np.setdiff1d(np.flatnonzero(pulls), bags, assume_unique=True)  # pulled by missed margins
        pulled = np.concatenate([bags, settled])
        scaled = self._whitened.of_bags(pulled).in_basis(basis)
        multiplier = basis.T @ basis - scaled.total(pulls[pulled])
        self._residual = multiplier - np.diag(self.cone.values)
        self._scaled = scaled.first(len(bags)).in_cheaper_form()
        gram = self._scaled.gram()
        np.fill_diagonal(gram, gram.diagonal() * (1 + _GRAM_ROUNDING * float(np.finfo(basis.dtype).eps)))
        return gram

    def drift(self, change: Array) -> Array:
        return self._scaled.under(change - self._residual)

    def step(self, change: Array, more_pulls: Array) -> Step:
        dual = (self._residual - self._scaled.total(more_pulls)).astype(np.float32, copy=False)
        return Step(change - dual, dual)


def _varies(totals: Array, moments: FullMoments) -> Array:
    """Which features' ``totals`` are more than the rounding of the sums whose differences they are."""
    sums = moments.factors.sum() * np.diagonal(moments.shared)
    return totals > _UNSEEN * np.maximum(sums, _UNSEEN * totals.max())


def _whitened_charge(moments: FullMoments, own: Array) -> tuple[Array, Array]:
    """A basis of the bags' span in which P is I, and P, where <P, M> is the class's term of Eq. 7."""
    total = moments.total(np.ones(len(own)))
    sizes = np.maximum(total.diagonal(), 0)
    units = np.divide(1, np.sqrt(sizes), out=np.zeros_like(sizes), where=_varies(sizes, moments))
    variances, axes = np.linalg.eigh(total * np.outer(units, units))
    span = units[:, None] * axes[:, variances > _UNSEEN * variances.max()]
    charge = moments.total(own) + _TIE_BREAK * np.diag(sizes)
    charges, axes = np.linalg.eigh(span.T @ charge @ span)
    return span @ axes / np.sqrt(np.maximum(charges, _TIE_BREAK)), charge


# NumPy would first copy a float32 table to float64.
@compiled(fastmath=True)
def _product(table: Array, x: Array) -> Array:
    totals = np.empty(len(table))
    for bag in range(len(table)):
        total = 0.0
        for j in range(len(x)):
            total += table[bag, j] * x[j]
        totals[bag] = total
    return totals


@compiled(fastmath=True)
def _pulled(table: Array, pulls: Array) -> Array:
    total = np.zeros(table.shape[1])
    for bag in np.flatnonzero(pulls):
        for j in range(len(total)):
            total[j] += pulls[bag] * table[bag, j]
    return total


@dataclass(frozen=True, eq=False)
class OuterProducts:
    """G_i = factors_i * shared + the sum over the rows u of ``terms[i]`` of sign * uu'.

    The arithmetic is in the type of ``terms``, and sums over them are in float64.
    """

    terms: Bags
    signs: Array
    shared: Array
    factors: Array

    @classmethod
    def of(cls, moments: NeighbourMoments, dtype: type) -> OuterProducts:
        """G_i is the super-bag's scatter, less that between the groups of probes that chose the same x,
        plus each group's size times the square of the way from its mean to x. So a bag in which b instances
        were chosen has 2b - 1 terms.
        """
        bags = moments.bags
        n_terms = 2 * np.count_nonzero(moments.counts) - len(bags)
        terms: Array = np.empty((n_terms, bags.n_features), dtype)
        signs, offsets, centre = _fill_terms(
            terms, bags.instances, moments.partners, moments.counts, bags.offsets, moments.factors
        )
        n_probes = moments.counts[: bags.offsets[1]].sum()
        scatter = moments.shared - n_probes * np.outer(centre, centre)
        return cls(Bags(terms, offsets), signs, scatter, moments.factors)

    def of_bags(self, chosen: Array) -> OuterProducts:
        rows = self.terms.rows(chosen)
        terms = Bags.from_sizes(self.terms.instances[rows], self.terms.sizes[chosen])
        return OuterProducts(terms, self.signs[rows], self.shared, self.factors[chosen])

    def first(self, count: int) -> OuterProducts:
        """Those of the first bags, without a copy."""
        terms = self.terms[:count]
        return OuterProducts(terms, self.signs[: len(terms.instances)], self.shared, self.factors[:count])

    def in_basis(self, basis: Array) -> OuterProducts:
        """The moments R' G_i R. ``shared`` is transformed in the type of R."""
        rows = self.terms.instances
        terms = self.terms.with_instances(rows @ basis.astype(rows.dtype, copy=False))
        shared = (basis.T @ self.shared @ basis).astype(rows.dtype, copy=False)
        return OuterProducts(terms, self.signs, shared, self.factors)

    def under(self, metric: Array) -> Array:
        """<M, G_i> for each bag i, for any symmetric M."""
        rows = self.terms.instances
        if not rows.size:
            return np.zeros(len(self.terms))
        # u'Mu is 2 u'Tu, where T is a triangle of M with half its diagonal.
        triangle = np.array(metric, rows.dtype)
        np.fill_diagonal(triangle, triangle.diagonal() / 2)
        products = get_blas_funcs("trmm", [rows])(2.0, triangle.T, rows.T).T
        own_parts = _signed_dots(rows, products, self.signs, self.terms.offsets)
        return own_parts + self.factors * np.vdot(metric, self.shared)

    def total(self, weights: Array) -> Array:
        """The sum of weights_i G_i."""
        added, taken = _weighted_rows(self.terms.instances, self.signs, self.terms.offsets, weights)
        total = added.T @ added
        total -= taken.T @ taken
        total += float(weights @ self.factors) * self.shared
        return total

    def in_cheaper_form(self) -> OuterProducts | Triangles:
        """Themselves or their ``triangles``, whichever gives the ``gram`` sooner."""
        (n_terms, d), n_bags = self.terms.instances.shape, len(self.terms)
        by_triangles = (2 * n_terms + n_bags**2 / 4) * d**2
        by_terms = n_terms**2 / 2 * (d + _SUMMING_COST)
        return self.triangles() if by_triangles < by_terms else self

    def triangles(self) -> Triangles:
        n_bytes = len(self.terms) * self.shared.nbytes / 2
        require_memory(n_bytes, "Solving Eq. 7", "Use solver='quick', or the calibrated variant.")
        rows = _flat_moments(self.terms.instances, self.signs, self.terms.offsets, self.shared, self.factors)
        return Triangles(rows, len(self.shared))

    def gram(self) -> Array:
        """<G_i, G_j> for each pair of bags. <uu', ww'> is (u'w)^2, so no d x d matrix is formed."""
        rows, offsets = self.terms.instances, self.terms.offsets
        gram = np.empty((len(self.terms), len(self.terms)))
        for span in self.terms.spans(_TERMS_PER_BLOCK):
            start, stop = offsets[span.start], offsets[span.stop]
            products = rows[start:stop] @ rows[:stop].T
            _fill_with_squares(gram, products, self.signs, offsets, span.start, span.stop)
        shared_norm = float(np.vdot(self.shared, self.shared))
        with_shared = np.outer(self.under(self.shared) - self.factors * shared_norm / 2, self.factors)
        gram += with_shared
        gram += with_shared.T
        return gram


@dataclass(frozen=True, eq=False)
class Triangles:
    """The same moments written out, which pays with few features. The methods are ``OuterProducts``'.

    A row holds G_i's lower triangle, scaled so that the rows' products are the matrices'.
    """

    rows: Array
    n_features: int

    def under(self, metric: Array) -> Array:
        flat = np.empty(self.rows.shape[1], self.rows.dtype)
        _flatten(metric.astype(flat.dtype, copy=False), flat)
        return (self.rows @ flat).astype(float, copy=False)

    def total(self, weights: Array) -> Array:
        return _unflattened(weights.astype(self.rows.dtype) @ self.rows, self.n_features)

    def gram(self) -> Array:
        return (self.rows @ self.rows.T).astype(float, copy=False)


@compiled(fastmath=True)
def _fill_terms(
    terms: Array, instances: Array, partners: Array, counts: Array, offsets: Array, factors: Array
) -> tuple[Array, Array, Array]:
    """Returns their signs, where each bag's terms start, and the probes' mean."""
    n_bags, d = len(factors), instances.shape[1]
    signs, mean = np.ones(len(terms), np.int8), np.empty(d)
    starts, centre = np.zeros(n_bags + 1, np.int64), np.zeros(d)
    term = 0
    for bag in range(n_bags):
        merged = 0
        for row in range(offsets[bag], offsets[bag + 1]):
            count = counts[row]
            if count == 0:
                continue
            length = np.sqrt(factors[bag] * count)
            for column in range(d):
                mean[column] = (instances[row, column] - partners[row, column] / count) / 2
                terms[term, column] = length * (instances[row, column] - mean[column])
            term += 1
            share = count / (merged + count)
            if merged:  # the scatter between groups grows by one square as a group joins those before it
                between, signs[term] = length * np.sqrt(1 - share), -1
                for column in range(d):
                    terms[term, column] = between * (mean[column] - centre[column])
                term += 1
            for column in range(d):
                centre[column] = (1 - share) * centre[column] + share * mean[column]
            merged += count
        starts[bag + 1] = term
    return signs, starts, centre


@compiled(fastmath=True)
def _signed_dots(left: Array, right: Array, signs: Array, offsets: Array) -> Array:
    totals = np.zeros(len(offsets) - 1)
    for bag in range(len(totals)):
        for row in range(offsets[bag], offsets[bag + 1]):
            dot = left.dtype.type(0)
            for column in range(left.shape[1]):
                dot += left[row, column] * right[row, column]
            totals[bag] += signs[row] * dot
    return totals


@compiled(fastmath=True)
def _weighted_rows(rows: Array, signs: Array, offsets: Array, weights: Array) -> tuple[Array, Array]:
    """Each row times the root of its weight: those whose squares are added, and those taken away."""
    weighted = np.empty_like(rows)
    n_added, first_taken = 0, len(rows)
    for bag in np.flatnonzero(weights):
        root = rows.dtype.type(np.sqrt(abs(weights[bag])))
        for row in range(offsets[bag], offsets[bag + 1]):
            if weights[bag] * signs[row] > 0:
                place = n_added
                n_added += 1
            else:
                first_taken -= 1
                place = first_taken
            for column in range(rows.shape[1]):
                weighted[place, column] = root * rows[row, column]
    return weighted[:n_added], weighted[first_taken:]


@compiled(fastmath=True)
def _flat_moments(rows: Array, signs: Array, offsets: Array, shared: Array, factors: Array) -> Array:
    """The rows of ``Triangles``."""
    d = len(shared)
    flat_shared = np.empty(d * (d + 1) // 2, rows.dtype)
    _flatten(shared, flat_shared)
    flat = np.empty((len(factors), len(flat_shared)), rows.dtype)
    moment, signed = np.empty((d, d), rows.dtype), rows * signs.reshape(-1, 1)
    for bag in range(len(flat)):
        start, stop = offsets[bag], offsets[bag + 1]
        np.dot(rows[start:stop].T, signed[start:stop], moment)
        line, factor = flat[bag], rows.dtype.type(factors[bag])
        _flatten(moment, line)
        for place in range(len(line)):
            line[place] += factor * flat_shared[place]
    return flat


@compiled(fastmath=True)
def _flatten(matrix: Array, flat: Array) -> None:
    root_of_two, place = flat.dtype.type(np.sqrt(2)), 0
    for row in range(len(matrix)):
        line, source = flat[place : place + row + 1], matrix[row]
        for column in range(row):
            line[column] = root_of_two * source[column]
        line[row] = source[row]
        place += row + 1


@compiled(fastmath=True)
def _unflattened(flat: Array, d: int) -> Array:
    matrix, place = np.empty((d, d), flat.dtype), 0
    for row in range(d):
        for column in range(row):
            matrix[row, column] = matrix[column, row] = flat[place + column] / np.sqrt(2)
        matrix[row, row] = flat[place + row]
        place += row + 1
    return matrix


@compiled(fastmath=True)
def _fill_with_squares(
    gram: Array, products: Array, signs: Array, offsets: Array, first_bag: int, end_bag: int
) -> None:
    """``products`` has a row for each term of these bags, and a column for each term up to their last."""
    squares = np.empty(products.shape[1], products.dtype)
    for bag in range(first_bag, end_bag):
        squares[:] = 0
        for row in range(offsets[bag], offsets[bag + 1]):
            line, sign = products[row - offsets[first_bag]], products.dtype.type(signs[row])
            for column in range(offsets[bag + 1]):
                squares[column] += sign * line[column] * line[column]
        for other in range(bag + 1):
            total = 0.0
            for column in range(offsets[other], offsets[other + 1]):
                total += signs[column] * squares[column]
            gram[bag, other] = gram[other, bag] = total
