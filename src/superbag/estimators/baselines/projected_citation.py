"""What DM and MildML share: learn one linear map, then let references and citers vote."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.resources import require_memory
from superbag.distances.geometry import in_float64
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.citation import CitationVote, as_counts
from superbag.estimators.baselines.tuning import choose
from superbag.estimators.super_bags import SuperBags

REFERENCES = (20, 10, 5, 2)


class ProjectedCitation(BagClassifier):
    """Inner folds choose one parameter of the map; left-out groups then choose the number of voters.

    Attributes
    ----------
    projection_ : array of shape (d, r)
    """

    _tuned: ClassVar[str]  # the name of that parameter

    references: int | Sequence[int]
    cv: int

    def _projections(
        self, bags: Bags, Y: Array, settings: list[int], rng: np.random.Generator
    ) -> Iterator[Array]:
        """The map for each of the rising ``settings`` of the tuned parameter."""
        raise NotImplementedError

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        require_memory(32 * len(train.bags) ** 2, f"{type(self).__name__}'s matrix of bag distances")
        bags, references = in_float64(train.bags), as_counts(self.references)
        settings = sorted(as_counts(getattr(self, self._tuned)))

        def trial(fit: Array, labels: Array, held: Array) -> Iterator[Array]:
            for projection in self._projections(bags[fit], labels, settings, rng):
                projected = _project(bags, projection)
                vote = CitationVote.fit(
                    projected[fit], labels, references, 0, train.groups[fit], train.weights[fit]
                )
                yield vote.scores(projected[held])

        setting = choose(settings, trial, train.Y, self.cv, rng, train)
        (self.projection_,) = self._projections(bags, train.Y, [setting], rng)
        self._vote = CitationVote.fit(
            _project(bags, self.projection_), train.targets, references, 0, train.groups, train.weights
        )
        self.best_params_.update({self._tuned: setting, "references": self._vote.references})

    @property
    def _weighs_loss(self) -> bool:
        return True

    def _scores(self, bags: Bags) -> Array:
        return self._vote.scores(_project(bags, self.projection_))


def _project(bags: Bags, projection: Array) -> Bags:
    return bags.with_instances(bags.instances @ projection)
