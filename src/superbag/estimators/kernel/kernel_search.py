"""Fitting similarity models, with scaling, width and ridge strength chosen by leave-one-out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.resources import thread_map
from superbag.distances import typical_distance
from superbag.estimators.kernel.similarities import Comparison
from superbag.estimators.kernel.views import View
from superbag.estimators.prototypes import Prototypes
from superbag.solvers.ridge import Ridge, feature_ridge, kernel_ridge, streamed_ridge

MOST_DUAL_BAGS = 5000  # past this, the N x N eigendecomposition gives way to the primal
_JUDGED_BAGS = 2000
_BAGS_PER_BLOCK = 4096


class Candidate(NamedTuple):
    view: View
    anchors: Bags
    form: str
    width: float  # in units of the median distance
    unit: float
    ridge: Ridge


@dataclass(frozen=True, eq=False)
class KernelSearch:
    """Large sets are searched on a sample of their bags; only the winners are fitted on all of them."""

    prototypes: Prototypes
    widths: Sequence[float]
    strengths: Sequence[float]
    sampled: Array  # the bags that a search uses

    @classmethod
    def plan(
        cls,
        prototypes: Prototypes,
        widths: Sequence[float],
        strengths: Sequence[float],
        rng: np.random.Generator,
    ) -> KernelSearch:
        count = len(prototypes.train.bags)
        sampled = np.sort(rng.permutation(count)[: _JUDGED_BAGS if count > 1.25 * _JUDGED_BAGS else count])
        return cls(prototypes, widths, strengths, sampled)

    @cached_property
    def targets(self) -> Array:
        return 2.0 * self.prototypes.train.targets - 1

    @property
    def is_dual(self) -> bool:
        return len(self.targets) <= MOST_DUAL_BAGS

    @property
    def judged(self) -> Array:
        """The bags that a finished candidate has leave-one-out scores for."""
        return np.arange(len(self.targets)) if self.is_dual else self.sampled

    @property
    def keeps_whole_bags(self) -> bool:
        """The symmetric and pooled forms compare bags with bags, so they need every instance."""
        return self.is_dual and self.prototypes.is_complete

    def best_per_form(self, views: Sequence[View], forms: Sequence[str]) -> list[Candidate]:
        """For each scaling and form, the width and strength with the lowest leave-one-out loss."""
        return [
            found
            for per_view in thread_map(lambda view: list(self._search(view, forms)), views)
            for found in per_view
        ]

    def _search(self, view: View, forms: Sequence[str]) -> Iterator[Candidate]:
        comparison = self._compare(view, self.sampled)
        for form in forms:
            unit = typical_distance(comparison.pooled_distances if form == "pooled" else comparison.table)
            width, ridge = self._descend(comparison, form, unit)
            yield Candidate(view, comparison.anchors, form, width, unit, ridge)

    def _descend(self, comparison: Comparison, form: str, unit: float) -> tuple[float, Ridge]:
        """Walk from the middle width while the loss falls: each step costs an eigendecomposition."""
        widths = [1.0] if form == "pooled" else sorted(self.widths)

        @cache
        def fit(position: int) -> Ridge:
            return self._fit(comparison, form, widths[position] * unit, self.targets[self.sampled])

        best = len(widths) // 2
        for step in (-1, 1):
            while 0 <= best + step < len(widths) and fit(best + step).loss < fit(best).loss:
                best += step
        return widths[best], fit(best)

    def _compare(self, view: View, chosen: Array) -> Comparison:
        bags = _scaled(view, self.prototypes.train.bags[chosen])
        if self.keeps_whole_bags:
            return Comparison(bags, bags)
        sizes = np.unique(self.prototypes.owners, return_counts=True)[1]
        return Comparison(bags, _scaled(view, Bags.from_sizes(self.prototypes.instances, sizes)))

    def _fit(self, comparison: Comparison, form: str, width: float, targets: Array) -> Ridge:
        solve = kernel_ridge if form == "pooled" else feature_ridge
        return solve(comparison.features(form, width), targets, self.strengths)

    def finish(self, found: Candidate) -> Candidate:
        """Fit a candidate on all the bags."""
        if len(self.sampled) == len(self.targets):
            return found
        comparison, width = self._compare(found.view, self.judged), found.width * found.unit
        if self.is_dual:
            return found._replace(
                anchors=comparison.anchors, ridge=self._fit(comparison, found.form, width, self.targets)
            )
        bags = self.prototypes.train.bags
        spans = (slice(start, start + _BAGS_PER_BLOCK) for start in range(0, len(bags), _BAGS_PER_BLOCK))
        blocks = (
            (
                Comparison(_scaled(found.view, bags[span]), found.anchors).features("plain", width),
                self.targets[span],
            )
            for span in spans
        )
        judged = comparison.features("plain", width), self.targets[self.judged]
        return found._replace(ridge=streamed_ridge(blocks, judged, self.strengths))


def _scaled(view: View, bags: Bags) -> Bags:
    return bags.with_instances(view(bags.instances).astype(np.float32, copy=False))
