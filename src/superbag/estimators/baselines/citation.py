"""The vote of references and citers on the squared minimal Hausdorff distance.

Citation-kNN is ``CitationVote`` alone. DM and MildML vote after a learned map, as ``ProjectedCitation``.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from superbag.core.bags import Array, Bags, sample
from superbag.core.groups import Groups
from superbag.core.parameters import Rule, at_least
from superbag.core.resources import require_memory
from superbag.distances import minimal_hausdorff, typical_distance
from superbag.distances.table import in_float64
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.tuning import best_of, choose
from superbag.estimators.super_bags import SuperBags

_TIE = 1e-9  # of the typical distance: far above rounding, far below any real difference
_TIE_BREAK = 1e-6  # less than any difference between two shares of votes
_MOST_TUNING_BAGS = 1500
REFERENCES = (20, 10, 5, 2)


def as_counts(value: Any) -> list[int]:
    """The candidates of a parameter that follows the ``COUNTS`` rule."""
    return [int(count) for count in np.atleast_1d(value)]


def _are_counts(value: Any) -> bool:
    counts = value if isinstance(value, list | tuple) or np.ndim(value) == 1 else [value]
    return len(counts) > 0 and all(map(at_least(1).holds, counts))


COUNTS = Rule("a positive integer, or a list of them to choose from", _are_counts)


@dataclass(frozen=True, eq=False)
class CitationVote:
    """A query's nearest training bags vote, and so do those that would count it among their nearest.

    Bags that tie with the last of the nearest all count, so no order among the bags matters.
    """

    bags: Bags
    Y: Array
    references: int
    radii: Array  # within which each training bag cites
    unit: float
    weights: Array | None = None  # of each bag's vote

    @classmethod
    def fit(
        cls,
        bags: Bags,
        Y: Array,
        references: Sequence[int],
        extra_citers: int,
        groups: Groups | None = None,
        weights: Array | None = None,
    ) -> Self:
        """Choose the number of references, and with it of citers, by leaving one group out at a time."""
        bags = in_float64(bags)
        distances = minimal_hausdorff(bags, bags) ** 2
        unit = typical_distance(distances)
        if groups is None or groups.count == 1:
            groups = Groups.singletons(len(bags))
        distances[groups.of[:, None] == groups.of] = np.inf
        ranked = np.sort(distances, axis=1)
        first = cls(bags, Y, 0, ranked[:, 0], unit, weights)
        last = max(len(bags) - int(groups.sizes.max()), 1)
        votes = [
            replace(
                first,
                references=min(count, last),
                radii=ranked[:, min(count + extra_citers, last) - 1].copy(),
            )
            for count in references
        ]
        if len(votes) == 1 or len(bags) == 1:
            return votes[0]
        queries = sample(len(bags), _MOST_TUNING_BAGS)
        tallies = (vote._tally(distances[queries]) for vote in votes)
        return best_of(votes, tallies, Y[queries], None if weights is None else weights[queries])

    def scores(self, bags: Bags) -> Array:
        """Each label's share of the votes, less a half. Nearer bags of a label break ties between labels."""
        return self._tally(minimal_hausdorff(in_float64(bags), self.bags) ** 2)

    def _tally(self, distances: Array) -> Array:
        reach = np.partition(distances, self.references - 1, axis=1)[:, [self.references - 1]]
        lowered = distances - _TIE * self.unit
        votes = np.add(lowered <= reach, lowered <= self.radii, dtype=float)
        if self.weights is not None:
            votes *= self.weights
        closeness = (distances / self.unit + 0.01) ** -2
        votes /= votes.sum(axis=1, keepdims=True)
        votes += closeness * (_TIE_BREAK / closeness.sum(axis=1, keepdims=True))
        # With all of the tie-break taken off again, exactly half of the votes is not enough.
        return votes @ self.Y - 0.5 - _TIE_BREAK * 1.01


class CitationClassifier(BagClassifier):
    """A method that labels a bag by a citation vote."""

    def _order_classes(self, train: SuperBags) -> None:
        self._is_reversed = train.y.named_positive == 0  # a tied vote goes against the positive class

    @property
    def _weighs_loss(self) -> bool:
        return True


class ProjectedCitation(CitationClassifier):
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

    def _scores(self, bags: Bags) -> Array:
        return self._vote.scores(_project(bags, self.projection_))


def _project(bags: Bags, projection: Array) -> Bags:
    return bags.with_instances(bags.instances @ projection)
