"""Diverse Density: one point that is near every positive bag and far from every negative one."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from superbag.bags import Array, Bags
from superbag.baselines.density import Climb, ConceptSearch, far_shifts, log_misses
from superbag.methods.base import BagClassifier
from superbag.parameters import Rule, at_least
from superbag.super_bags import SuperBags


class DiverseDensity(BagClassifier):
    """Diverse Density with feature scales (Maron and Lozano-Pérez, NIPS 1997), one-vs-rest.

    A bag's score is the log odds that any of its instances belongs to the concept. Of two classes, the
    second is the one that has a concept.

    Parameters
    ----------
    n_starts : int, default=30
        Random instances of positive bags to start from, per label; the lowest training loss wins. Large
        problems get fewer.
    max_iter : int, default=100
        L-BFGS iterations from each start.
    random_state : int or None, default=0

    Examples
    --------
    >>> bags = [[[0], [5]], [[9], [5]], [[0], [1]], [[9]]]
    >>> DiverseDensity().fit(bags, [1, 1, 0, 0]).predict([[[1], [5]], [[1], [9]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_starts": at_least(1), "max_iter": at_least(1)}

    def __init__(self, *, n_starts: int = 30, max_iter: int = 100, random_state: int | None = 0) -> None:
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.random_state = random_state

    def _climb(self, search: ConceptSearch) -> Climb:
        return search.climb

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        search = ConceptSearch(train.bags, self.max_iter)
        found = search.run(self._climb(search), train.targets, self.n_starts, rng)
        self._frame = search.frame
        self._concepts = np.stack([concepts[losses.argmin()] for concepts, losses in found])
        self.best_params_["n_starts"] = max(len(losses) for _, losses in found)

    def _scores(self, bags: Bags) -> Array:
        return log_odds(self._frame.distances(bags, self._concepts), bags)


def log_odds(distances: Array, bags: Bags) -> Array:
    """The logit of each bag's noisy-or probability, from its instances' distances."""
    shifts = far_shifts(distances, bags)
    _, misses = log_misses(distances, bags, shifts)
    return np.log(-np.expm1(misses)) - shifts - misses
