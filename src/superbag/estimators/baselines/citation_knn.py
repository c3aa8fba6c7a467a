"""Citation-kNN: nearest bags vote, in both directions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import Rule, at_least
from superbag.core.weights import ClassWeight
from superbag.estimators.baselines.citation import COUNTS, CitationClassifier, CitationVote, as_counts
from superbag.estimators.super_bags import SuperBags


class CitationKNN(CitationClassifier):
    """Citation-kNN on the minimal Hausdorff distance.

    A score is the label's share of the votes, less a half. A tie between two classes goes to the first.

    Parameters
    ----------
    references : int or list of int
        How many of the nearest training bags vote. Held-out error chooses from a list.
    extra_citers : int, default=2
        A training bag also votes if the query is among its ``references + extra_citers`` nearest.
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the votes.

    References
    ----------
    Wang and Zucker. Solving the Multiple-Instance Problem: A Lazy Learning Approach. ICML 2000.

    Examples
    --------
    >>> bags = [[[0], [1]], [[2]], [[7], [8]], [[9]]]
    >>> CitationKNN(references=1, extra_citers=0).fit(bags, list("aabb")).predict([[[6], [20]]]).tolist()
    ['b']
    """

    _rules: ClassVar[dict[str, Rule]] = {"references": COUNTS, "extra_citers": at_least(0)}

    def __init__(
        self,
        *,
        references: int | Sequence[int] = (2, 5, 10, 20),
        extra_citers: int = 2,
        class_weight: ClassWeight = None,
    ) -> None:
        self.references = references
        self.extra_citers = extra_citers
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._vote = CitationVote.fit(
            train.bags,
            train.targets,
            as_counts(self.references),
            self.extra_citers,
            train.groups,
            train.weights,
        )
        self.best_params_["references"] = self._vote.references

    def _scores(self, bags: Bags) -> Array:
        return self._vote.scores(bags)
