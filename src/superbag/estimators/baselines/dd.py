"""Diverse Density: one point that is near every positive bag and far from every negative one."""

from __future__ import annotations

from math import ceil
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import Rule, at_least
from superbag.core.weights import ClassWeight
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.density import ConceptSearch, Found, far_shifts, log_misses
from superbag.estimators.super_bags import SuperBags

_HEAT_SHARE, _FINALISTS_SHARE = 0.1, 0.2  # of the iterations, and of the starts


class DiverseDensity(BagClassifier):
    """Diverse Density with feature scales, one-vs-rest.

    A bag's score is the log odds that any of its instances belongs to the concept. Of two classes, the
    second is the one that has a concept.

    Parameters
    ----------
    n_starts : int, default=50
        Random instances of positive bags to start from, per label; the lowest training loss wins. Large
        problems get fewer.
    max_iter : int, default=100
        L-BFGS iterations. After the first tenth, only the best fifth of the starts go on.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Maron and Lozano-Pérez. A Framework for Multiple-Instance Learning. NIPS 1997.

    Examples
    --------
    >>> bags = [[[0], [5]], [[9], [5]], [[0], [1]], [[9]]]
    >>> DiverseDensity().fit(bags, [1, 1, 0, 0]).predict([[[1], [5]], [[1], [9]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_starts": at_least(1), "max_iter": at_least(1)}

    def __init__(
        self,
        *,
        n_starts: int = 50,
        max_iter: int = 100,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        search = ConceptSearch(train.bags, train.targets, train.weights)
        self._frame = search.frame
        self._concepts = np.stack([found.concepts[0] for found in self._search(search, rng)])

    def _starts(self, search: ConceptSearch, iterations: float, rng: np.random.Generator) -> list[Array]:
        starts = search.starts(self.n_starts, iterations, rng)
        self.best_params_["n_starts"] = max(map(len, starts))
        return starts

    def _search(self, search: ConceptSearch, rng: np.random.Generator) -> list[Found]:
        heat = ceil(_HEAT_SHARE * self.max_iter)
        final = self.max_iter - heat
        heats = search.maximise_density(self._starts(search, heat + _FINALISTS_SHARE * final, rng), heat)
        finalists = [concepts[: ceil(_FINALISTS_SHARE * len(concepts))] for concepts, _ in heats]
        return search.maximise_density(finalists, final)

    @property
    def _weighs_loss(self) -> bool:
        return True

    @property
    def _scores_are_logits(self) -> bool:
        return True

    def _scores(self, bags: Bags) -> Array:
        return log_odds(self._frame.distances(bags, self._concepts), bags)


def log_odds(distances: Array, bags: Bags) -> Array:
    """The logit of each bag's noisy-or probability, from its instances' distances."""
    shifts = far_shifts(distances, bags)
    _, misses = log_misses(distances, bags, shifts)
    return np.log(-np.expm1(misses)) - shifts - misses
