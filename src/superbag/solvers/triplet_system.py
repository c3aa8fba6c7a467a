"""The Newton system of the working triplets, solved class by class.

A triplet joins two classes, so the plain system is one dense matrix with a row per triplet. With each
anchor's own distance as an unknown, it falls apart into a small matrix per class and one with a row per
anchor (a Schur complement).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from superbag.core.bags import Array
from superbag.core.compiling import compiled
from superbag.core.resources import thread_map
from superbag.solvers.working_set import WorkingSet

# An anchor's own distance gives way by this share of its triplets' softness. Held rigidly, it would make the
# matrices singular where bags are copies, or outnumber the free variables.
_OWN_SOFTNESS = 0.03
_MOST_REFINEMENTS = 10
_ALLOWED_ERROR = 0.1  # in a margin, relative to its distance from 1
_SMALL_TRIANGLE = 64  # rows
_ROUNDINGS = 1e-13, 1e-5, 1e-3  # relative; the least that makes a matrix definite is added to its diagonal


class _Rows(NamedTuple):
    """One class's rows, by rising anchor: the triplets in which it is the rival, and its own anchors."""

    anchors: Array  # numbered among the working ones
    triplets: Array  # -1 for an own anchor
    bags: Array  # each once
    bag_of_row: Array  # places in ``bags``


class TripletSystem:
    """Finds the changes of the multipliers that move the working margins as wanted.

    ``linearise(k, bags)`` gives how a pull on each of these bags moves class k's distance to each.

    Attributes
    ----------
    leverages : array
        Roughly how much each triplet bears on the solution, from 0 to 1.
    """

    def __init__(self, working: WorkingSet, linearise: Callable[[int, Array], Array]) -> None:
        anchors, self._anchor_of = np.unique(working.anchors, return_inverse=True)
        self._rows = [_rows_of(k, working, anchors, self._anchor_of) for k in range(working.shape[1])]
        self._softness = softness = working.softness()
        self._grams = thread_map(lambda k: linearise(k, self._rows[k].bags), range(len(self._rows)))
        own_softness = _OWN_SOFTNESS / np.bincount(self._anchor_of, 1 / softness)
        joined, stiffness = np.zeros((len(anchors), len(anchors))), np.zeros(len(working) + 1)
        self._by_class = []
        for rows, gram in zip(self._rows, self._grams, strict=True):
            give = np.where(rows.triplets < 0, own_softness[rows.anchors], softness[rows.triplets])
            self._by_class.append(_ClassSystem(gram, rows.bag_of_row, give))
            stiffness[rows.triplets] = self._by_class[-1].add_inverse_to(joined, rows.anchors)
        stiffness = stiffness[:-1]
        self.leverages = 1 - softness * stiffness * (1 - stiffness / joined.diagonal()[self._anchor_of])
        self._joined = _cholesky(joined, 0.0)

    def solve(self, wanted: Array, room: Array) -> Array:
        """The changes of the working multipliers that move their margins by ``wanted``.

        Conjugate gradients make up for the softened anchors and for rounding, until each margin's error is
        small beside its ``room``.
        """
        more_alpha = self._solve_roughly(wanted)
        error = wanted - self._moves(more_alpha)
        direction, size = np.zeros(len(wanted)), 1.0
        for _ in range(_MOST_REFINEMENTS):
            if (np.abs(error) <= _ALLOWED_ERROR * room).all():
                break
            remedy = self._solve_roughly(error)
            size, earlier_size = error @ remedy, size
            direction = remedy + size / earlier_size * direction
            moves = self._moves(direction)
            length = size / (direction @ moves)
            more_alpha, error = more_alpha + length * direction, error - length * moves
        return more_alpha

    def pulls(self, alpha: Array) -> list[Array]:
        """Of the working multipliers on each class, by the bags that it was linearised on."""
        for_own = -np.bincount(self._anchor_of, alpha)
        return [
            np.bincount(
                rows.bag_of_row, np.where(rows.triplets < 0, for_own[rows.anchors], alpha[rows.triplets])
            )
            for rows in self._rows
        ]

    def margins(self, distances: Sequence[Array]) -> Array:
        """Of the working triplets, from each class's distances to the bags that it was linearised on."""
        to_rival, to_own = np.zeros(len(self._anchor_of)), np.zeros(len(self._joined))
        for rows, of_class in zip(self._rows, distances, strict=True):
            by_row, is_own = of_class[rows.bag_of_row], rows.triplets < 0
            to_rival[rows.triplets[~is_own]] = by_row[~is_own]
            to_own[rows.anchors[is_own]] = by_row[is_own]
        return to_rival - to_own[self._anchor_of]

    def _moves(self, more_alpha: Array) -> Array:
        moved = [gram @ pulls for gram, pulls in zip(self._grams, self.pulls(more_alpha), strict=True)]
        return self.margins(moved) + self._softness * more_alpha

    def _solve_roughly(self, wanted: Array) -> Array:
        # An own anchor's row has the number -1, which picks the 0 appended here.
        wanted, more_alpha = np.append(wanted, 0), np.zeros(len(wanted) + 1)
        imbalance = np.zeros(len(self._joined))
        for rows, system in zip(self._rows, self._by_class, strict=True):
            imbalance[rows.anchors] -= system.solve(wanted[rows.triplets])
        own_moves = _solve(self._joined, imbalance)
        for rows, system in zip(self._rows, self._by_class, strict=True):
            more_alpha[rows.triplets] = system.solve(wanted[rows.triplets] + own_moves[rows.anchors])
        return more_alpha[:-1]


class _ClassSystem:
    """One class's matrix: the ``gram`` of each two rows' bags, with each row's ``give`` on the diagonal.

    A bag with several labels has several rows. They act as springs side by side, whose stiffnesses add up.
    So only a matrix with one row per bag is factorised (Woodbury's identity).
    """

    def __init__(self, gram: Array, bag_of_row: Array, give: Array) -> None:
        self._bag_of_row, self._stiffness = bag_of_row, 1 / give
        by_bag = np.bincount(bag_of_row, self._stiffness)
        self._shares = self._stiffness / by_bag[bag_of_row]
        self._factor = _cholesky(gram.copy(), 1 / by_bag)

    def solve(self, moves: Array) -> Array:
        means = np.bincount(self._bag_of_row, self._shares * moves)
        within_bags = self._stiffness * (moves - means[self._bag_of_row])
        return within_bags + self._shares * _solve(self._factor, means)[self._bag_of_row]

    def add_inverse_to(self, total: Array, places: Array) -> Array:
        """Add its upper triangle at these rows and columns. Returns its diagonal."""
        inverse = self._factor.copy(order="F")
        if len(inverse):
            _invert_triangle(inverse)
            inverse = lapack.dlauum(inverse, lower=True, overwrite_c=True)[0].T
        return _add_by_row(total, places, inverse, self._bag_of_row, self._shares, self._stiffness)


def _rows_of(k: int, working: WorkingSet, anchors: Array, anchor_of: Array) -> _Rows:
    against, own = np.flatnonzero(working.rivals == k), np.flatnonzero(working.anchor_classes[anchors] == k)
    numbers = np.concatenate([anchor_of[against], own])
    order = np.argsort(numbers)
    triplets = np.concatenate([against, np.full(len(own), -1)])
    bags, bag_of_row = np.unique(working.anchor_bags[anchors[numbers[order]]], return_inverse=True)
    return _Rows(numbers[order], triplets[order], bags, bag_of_row)


def _cholesky(matrix: Array, give: Array | float) -> Array:
    """Of the upper triangle of ``matrix`` with ``give`` added to its diagonal."""
    if not len(matrix):
        return matrix
    diagonal = matrix.diagonal().copy()
    for rounding in _ROUNDINGS:
        np.fill_diagonal(matrix, diagonal * (1 + rounding) + give)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return factor
    raise np.linalg.LinAlgError("Rounding has made the Newton system singular.")


def _solve(factor: Array, vector: Array) -> Array:
    if not len(vector):
        return vector
    # dpotrs treats one vector as a matrix, and takes several times as long.
    halfway = blas.dtrsv(factor, vector, lower=True)
    return blas.dtrsv(factor, halfway, lower=True, trans=True, overwrite_x=True)


def _invert_triangle(lower: Array) -> None:
    """In place, and by halves: on a few hundred rows, LAPACK's own routine takes twice as long."""
    if len(lower) <= _SMALL_TRIANGLE:
        lower[:] = lapack.dtrtri(lower, lower=True)[0]
        return
    half = len(lower) // 2
    first, corner, second = lower[:half, :half], lower[half:, :half], lower[half:, half:]
    _invert_triangle(first)
    _invert_triangle(second)
    corner[:] = blas.dtrmm(-1.0, second, blas.dtrmm(1.0, first, corner, side=1, lower=True), lower=True)


@compiled()
def _add_by_row(
    total: Array, places: Array, inverse: Array, bag_of_row: Array, shares: Array, stiffness: Array
) -> Array:
    """``_ClassSystem.solve`` as a matrix, from the ``inverse`` by bag. A bag's rows are adjacent."""
    diagonal = np.empty(len(places))
    for row in range(len(places)):
        bag, line = bag_of_row[row], total[places[row]]
        diagonal[row] = stiffness[row] * (1 - shares[row]) + shares[row] ** 2 * inverse[bag, bag]
        line[places[row]] += diagonal[row]
        for column in range(row + 1, len(places)):
            within_bag = stiffness[row] if bag_of_row[column] == bag else 0.0
            between_bags = shares[row] * inverse[bag, bag_of_row[column]]
            line[places[column]] += (between_bags - within_bag) * shares[column]
    return diagonal
