"""Fitting similarity models, with scaling, width and ridge strength chosen by leaving out each group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.groups import Groups
from superbag.core.resources import thread_map
from superbag.distances import typical_distance
from superbag.estimators.kernel.similarities import Comparison
from superbag.estimators.kernel.views import View
from superbag.estimators.prototypes import Prototypes
from superbag.solvers.ridge import Ridge, Rows, feature_ridge, kernel_ridge, streamed_ridge

MOST_DUAL_BAGS = 5000  # past this, the N x N eigendecomposition gives way to the primal
_JUDGED_BAGS, _FEWEST_JUDGED_GROUPS = 2000, 10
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
        groups = prototypes.train.groups
        count = len(groups.of)
        units = groups if _are_small(groups) else Groups.singletons(count)
        sampled = units.sample(_JUDGED_BAGS if count > 1.25 * _JUDGED_BAGS else count, rng)
        if groups[sampled].count == 1:  # one group is nearly everything, and something must be held out
            sampled = np.union1d(sampled, np.flatnonzero(groups.of != groups.of[sampled[0]]))
        return cls(prototypes, widths, strengths, sampled)

    @cached_property
    def targets(self) -> Array:
        return 2.0 * self.prototypes.train.targets - 1

    def rows(self, chosen: Array) -> Rows:
        train = self.prototypes.train
        return Rows(train.weights[chosen], train.groups[chosen])

    @property
    def is_dual(self) -> bool:
        return len(self.targets) <= MOST_DUAL_BAGS

    @property
    def judged(self) -> Array:
        """The bags that a finished candidate has held-out scores for."""
        return np.arange(len(self.targets)) if self.is_dual else self.sampled

    @property
    def keeps_whole_bags(self) -> bool:
        """The symmetric and pooled forms compare bags with bags, so they need every instance."""
        return self.is_dual and self.prototypes.is_complete

    def best_per_form(self, views: Sequence[View], forms: Sequence[str]) -> list[Candidate]:
        """For each scaling and form, the width and strength with the lowest held-out loss."""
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
            return self._fit(comparison, form, widths[position] * unit, self.sampled)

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

    def _fit(self, comparison: Comparison, form: str, width: float, chosen: Array) -> Ridge:
        features = comparison.features(form, width)
        problem = self.targets[chosen], self.strengths, self.rows(chosen)
        if form == "pooled":
            return kernel_ridge(features, *problem)
        train = self.prototypes.train
        sources = chosen if self.keeps_whole_bags else np.unique(self.prototypes.owners)
        sources = sources[comparison.anchors.owners] if form == "plain" else sources
        # Each copy brings its own columns, which together must be penalised as one bag's are.
        roots = np.sqrt(train.shares[sources])
        features *= roots.astype(features.dtype)
        ridge = feature_ridge(features, *problem)
        return ridge._replace(coefficients=ridge.coefficients * roots[:, None])

    def finish(self, found: Candidate) -> Candidate:
        """Fit a candidate on all the bags."""
        if len(self.sampled) == len(self.targets):
            return found
        comparison, width = self._compare(found.view, self.judged), found.width * found.unit
        if self.is_dual:
            return found._replace(
                anchors=comparison.anchors, ridge=self._fit(comparison, found.form, width, self.judged)
            )
        train = self.prototypes.train
        bags = train.bags
        spans = (slice(start, start + _BAGS_PER_BLOCK) for start in range(0, len(bags), _BAGS_PER_BLOCK))
        blocks = (
            (
                Comparison(_scaled(found.view, bags[span]), found.anchors).features("plain", width),
                self.targets[span],
                train.weights[span],
            )
            for span in spans
        )
        judged = comparison.features("plain", width), self.targets[self.judged]
        if _are_small(train.groups):
            return found._replace(
                ridge=streamed_ridge(blocks, judged, self.strengths, self.rows(self.judged))
            )
        # The sample holds only part of each group, so the honest scores are those of the search.
        final = streamed_ridge(blocks, judged, [found.ridge.strength])
        return found._replace(ridge=final._replace(held_out=found.ridge.held_out, loss=found.ridge.loss))


def _are_small(groups: Groups) -> bool:
    """Whether the judged bags can be many whole groups."""
    return bool(groups.sizes.max() <= _JUDGED_BAGS / _FEWEST_JUDGED_GROUPS)


def _scaled(view: View, bags: Bags) -> Bags:
    return bags.with_instances(view(bags.instances).astype(np.float32, copy=False))
