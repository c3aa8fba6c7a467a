"""Fitting similarity models, with scaling, width and ridge penalty chosen by leaving out each group."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.groups import Groups
from superbag.core.resources import in_passes, thread_map
from superbag.distances import typical_distance
from superbag.estimators.kernel.scalings import Scaling
from superbag.estimators.kernel.similarities import Comparison, Head, SimilarityModel
from superbag.estimators.prototypes import Prototypes
from superbag.solvers.ridge import (
    Loss,
    Ridge,
    Rows,
    feature_ridge,
    held_out_with_columns,
    kernel_ridge,
    squared_error,
    squared_hinge,
    streamed_ridge,
)

MOST_DUAL_BAGS = 5000  # past this, the N x N eigendecomposition gives way to the primal
_JUDGED_BAGS, _FEWEST_JUDGED_GROUPS = 2000, 10  # of the sample on which a large set is searched
_LEAST_EXCESS = 1.25  # a set with fewer than this many times those bags is searched whole
_BAGS_PER_BLOCK = 4096
_TRIAL_BAGS, _TRIAL_OF_MANY_BAGS = 400, 1000  # of the cheaper search of ``auto``
_SHARE_FOR_STRATA = 1 / 4  # of a trial, so that no class is rare in it
_REFITTED, _STREAMED = 3, 2  # candidates on prototypes that are fitted on all bags; the same in the primal
_REFITTED_CELLS = 6e7  # of the tables that are made after a trial: bags times anchors times scalings
_FEWEST_ANCHORS = 4096
_WHOLE_SEARCH = 5  # scalings; with time for so many, alpha is chosen anew on all the bags
_FORMS = ("plain", "symmetric", "pooled")


class Candidate(NamedTuple):
    """The best ridge regression of one scaling and form."""

    scaling: Scaling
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
    alphas: Sequence[float]
    sampled: Array  # the bags that a search uses
    judged: Array  # the bags that a refitted candidate has held-out scores for
    targets: Array  # (N, K): -1 and 1 for classes, or continuous targets
    criterion: Loss
    is_trial: bool  # whether the search is the cheaper one of ``auto``

    @classmethod
    def plan(
        cls,
        prototypes: Prototypes,
        widths: Sequence[float],
        alphas: Sequence[float],
        rng: np.random.Generator,
        continuous_targets: Array | None = None,
        *,
        by_trial: bool = False,
    ) -> KernelSearch:
        """For the training set's classes, unless (N, K) ``continuous_targets`` are given."""
        train = prototypes.train
        groups, count = train.groups, len(train.bags)
        is_dual = count <= MOST_DUAL_BAGS
        judged = sampled = _sample_of_groups(groups, _JUDGED_BAGS, rng)
        # Of many bags in large groups, only the search itself gives honest scores.
        can_be_tried = is_dual or _are_small(groups, _JUDGED_BAGS)
        is_trial = by_trial and can_be_tried and count > _LEAST_EXCESS * _TRIAL_BAGS
        if is_trial:
            sampled = _sample_of_groups(groups, _TRIAL_BAGS if is_dual else _TRIAL_OF_MANY_BAGS, rng)
            sampled = _with_rare_strata(sampled, train.strata, rng)
        targets = 2.0 * train.targets - 1 if continuous_targets is None else continuous_targets
        criterion = squared_hinge if continuous_targets is None else squared_error
        judged = np.arange(count) if is_dual else judged
        return cls(prototypes, widths, alphas, sampled, judged, targets, criterion, is_trial)

    def rows(self, chosen: Array) -> Rows:
        train = self.prototypes.train
        return Rows(train.weights[chosen], train.groups[chosen])

    @property
    def is_dual(self) -> bool:
        return len(self.targets) <= MOST_DUAL_BAGS

    @property
    def keeps_whole_bags(self) -> bool:
        """The symmetric and pooled forms compare bags with bags, so they need every instance."""
        return self.is_dual and self.prototypes.is_complete

    def best_per_form(self, scalings: Sequence[Scaling], forms: Sequence[str]) -> list[Candidate]:
        """For each scaling and form, the width and alpha with the lowest held-out loss."""
        return [
            found
            for of_scaling in thread_map(lambda scaling: list(self._search(scaling, forms)), scalings)
            for found in of_scaling
        ]

    def _search(self, scaling: Scaling, forms: Sequence[str]) -> Iterator[Candidate]:
        comparison = self._compare(scaling, self.sampled)
        for form in forms:
            unit = typical_distance(comparison.distances(form))
            width, ridge = self._descend(comparison, form, unit)
            yield Candidate(scaling, comparison.anchors, form, width, unit, ridge)

    def _descend(self, comparison: Comparison, form: str, unit: float) -> tuple[float, Ridge]:
        """Walk from the middle width while the loss falls: each step costs an eigendecomposition."""
        widths = [1.0] if form == "pooled" else sorted(self.widths)

        @cache
        def fit(position: int) -> Ridge:
            return self._fit(comparison, form, widths[position] * unit, self.sampled, self.alphas)

        best = len(widths) // 2
        for step in (-1, 1):
            while 0 <= best + step < len(widths) and fit(best + step).loss < fit(best).loss:
                best += step
        return widths[best], fit(best)

    def _compare(self, scaling: Scaling, chosen: Array) -> Comparison:
        bags = self.prototypes.train.bags
        bags = _scaled(scaling, bags if len(chosen) == len(bags) else bags[chosen])
        if self.keeps_whole_bags:
            return Comparison(bags, bags)
        sizes = np.unique(self.prototypes.owners, return_counts=True)[1]
        return Comparison(bags, _scaled(scaling, Bags.from_sizes(self.prototypes.instances, sizes)))

    def _fit(
        self, comparison: Comparison, form: str, width: float, chosen: Array, alphas: Sequence[float]
    ) -> Ridge:
        problem = self.targets[chosen], alphas, self.rows(chosen), self.criterion
        if form == "pooled":
            return kernel_ridge(comparison.features(form, width), *problem)
        sources, step = self._sources(comparison, form, chosen), self._anchor_step(form, chosen)
        features = comparison.features(form, width, step)
        roots = self._weigh_columns(features, sources[::step])
        ridge, coefficients = (
            feature_ridge(features, *problem),
            np.zeros((len(sources), self.targets.shape[1])),
        )
        coefficients[::step] = ridge.coefficients * roots[:, None]
        return ridge._replace(coefficients=coefficients)

    def _anchor_step(self, form: str, chosen: Array) -> int:
        """After a trial, the plain form of a set with no time for a second table takes every few anchors."""
        is_hurried = self.is_trial and self._affordable_tables < 2 and len(chosen) == len(self.targets)
        return max(len(self.prototypes.rows) // _FEWEST_ANCHORS, 1) if is_hurried and form == "plain" else 1

    def _sources(self, comparison: Comparison, form: str, chosen: Array) -> Array:
        """The training bag that each column of the features comes from."""
        sources = chosen if self.keeps_whole_bags else np.unique(self.prototypes.owners)
        return sources[comparison.anchors.owners] if form == "plain" else sources

    def _weigh_columns(self, features: Array, sources: Array) -> Array:
        """In place. Each copy brings its own columns, which together must be penalised as one bag's are."""
        roots = np.sqrt(self.prototypes.train.shares[sources])
        features *= roots.astype(features.dtype)
        return roots

    def cross_validated(self, refitted: Sequence[Candidate], folds: Array) -> list[Array]:
        """The candidates' held-out scores, from inner ``folds`` whose bags are no anchors either.

        The pooled form needs none, being a true kernel; nor does a large set, of which few bags are anchors.
        """
        held_out = {id(candidate): candidate.ridge.held_out for candidate in refitted}
        optimistic = [candidate for candidate in refitted if candidate.form != "pooled" and self.is_dual]

        def fit_folds(scaling: Scaling) -> None:
            comparison = self._compare(scaling, self.judged)
            for c in (c for c in optimistic if c.scaling is scaling):
                step = self._anchor_step(c.form, self.judged)
                features = comparison.features(c.form, c.width * c.unit, step)
                self._weigh_columns(
                    features, sources := self._sources(comparison, c.form, self.judged)[::step]
                )
                problem = self.targets, self.prototypes.train.weights, folds, c.ridge.alpha
                held_out[id(c)] = held_out_with_columns(features, sources, *problem)

        thread_map(fit_folds, dict.fromkeys(candidate.scaling for candidate in optimistic))
        return list(held_out.values())

    def best_of_each_form(self, scalings: Sequence[Scaling], form: str) -> list[Candidate]:
        """For kernel C2B's parameter ``form``, which may be "both"."""
        forms = ["plain", "symmetric"] if form == "both" else [form]
        forms = forms if self.keeps_whole_bags else ["plain"]
        found = sorted(self.best_per_form(scalings, forms), key=lambda candidate: candidate.ridge.loss)
        return [next(c for c in found if c.form == form) for form in forms]

    def candidates_to_blend(self, scalings: Sequence[Scaling]) -> list[Candidate]:
        """For ``auto``: every scaling and form; of a large set, the best few.

        The pooled form needs no table of distances, and the two others share that of their scaling.
        """
        found = self.best_per_form(scalings, _FORMS if self.keeps_whole_bags else ["plain"])
        if len(self.sampled) == len(self.targets):
            return found
        found.sort(key=lambda candidate: candidate.ridge.loss)
        if not self.keeps_whole_bags:
            return found[: _REFITTED if self.is_dual else _STREAMED]
        count = max(self._affordable_tables, 1)
        best = list(dict.fromkeys(c.scaling for c in found if c.form != "pooled"))[:count]
        pooled = [c for c in found if c.form == "pooled"][: count + 1]
        return [c for c in found if c.form != "pooled" and c.scaling in best] + pooled

    @property
    def _affordable_tables(self) -> int:
        return int(_REFITTED_CELLS / (len(self.targets) * len(self.prototypes.rows)))

    def alphas_after(self, searched: Ridge) -> Sequence[float]:
        """For a refit. A single alpha spares the eigendecomposition."""
        return [searched.alpha] if self.is_trial and self._affordable_tables < _WHOLE_SEARCH else self.alphas

    def refit(self, found: Sequence[Candidate]) -> list[Candidate]:
        """Fit the candidates on all the bags."""
        if len(self.sampled) == len(self.targets):
            return list(found)
        if not self.is_dual:
            return [self._refit_streamed(candidate) for candidate in found]

        # All cores work on each table, and then share out the fits.
        comparisons = {c.scaling: self._compare(c.scaling, self.judged) for c in found}
        for candidate in found:
            comparisons[candidate.scaling].distances(candidate.form)

        def refitted(c: Candidate) -> Candidate:
            comparison, alphas = comparisons[c.scaling], self.alphas_after(c.ridge)
            ridge = self._fit(comparison, c.form, c.width * c.unit, self.judged, alphas)
            return c._replace(anchors=comparison.anchors, ridge=ridge)

        return thread_map(refitted, found)

    def _refit_streamed(self, found: Candidate) -> Candidate:
        width = found.width * found.unit

        def features_of(bags: Bags) -> Array:
            return Comparison(_scaled(found.scaling, bags), found.anchors).features("plain", width)

        return found._replace(ridge=self.streamed(features_of, found.ridge, self.prototypes.train.bags))

    def streamed(self, features_of: Callable[[Bags], Array], searched: Ridge, bags: Bags) -> Ridge:
        """Ridge on all the ``bags`` of a large set, in blocks. ``searched`` was fitted on the sample."""
        train = self.prototypes.train
        spans = (slice(start, start + _BAGS_PER_BLOCK) for start in range(0, len(bags), _BAGS_PER_BLOCK))
        blocks = ((features_of(bags[span]), self.targets[span], train.weights[span]) for span in spans)
        judged = features_of(bags[self.judged]), self.targets[self.judged]
        if _are_small(train.groups, _JUDGED_BAGS):
            return streamed_ridge(blocks, judged, self.alphas, self.rows(self.judged), self.criterion)
        # The sample holds only part of each group, so the honest scores are those of the search.
        final = streamed_ridge(blocks, judged, [searched.alpha])
        return final._replace(held_out=searched.held_out, loss=searched.loss)


def similarity_models(kept: Sequence[tuple[float, Candidate]]) -> list[SimilarityModel]:
    """The weighted sum of candidates, without their intercepts: a model for each scaling."""
    models = []
    for scaling, anchors in {c.scaling: c.anchors for _, c in kept}.items():
        heads = [
            Head(c.form, c.width * c.unit, weight * c.ridge.coefficients)
            for weight, c in kept
            if c.scaling is scaling
        ]
        models.append(SimilarityModel(scaling, anchors, tuple(heads)))
    return models


def described(kept: Sequence[tuple[float, Candidate]]) -> dict[str, dict[str, float]]:
    """The entries of ``best_params_`` for the candidates that earned a weight."""
    return {
        f"{c.form}/{c.scaling.name}": {
            "width": c.width,
            "alpha": c.ridge.alpha,
            "weight": round(float(weight), 3),
        }
        for weight, c in kept
    }


def _are_small(groups: Groups, n_sampled: int) -> bool:
    """Whether a sample of so many bags can be many whole groups."""
    return bool(groups.sizes.max() <= n_sampled / _FEWEST_JUDGED_GROUPS)


def _sample_of_groups(groups: Groups, size: int, rng: np.random.Generator) -> Array:
    """About ``size`` bags, in whole groups if those are small; or all, if they are hardly more."""
    count = len(groups.of)
    units = groups if _are_small(groups, size) else Groups.singletons(count)
    sampled = units.sample(size if count > _LEAST_EXCESS * size else count, rng)
    if groups[sampled].count == 1:  # one group is nearly everything, and something must be held out
        sampled = np.union1d(sampled, np.flatnonzero(groups.of != groups.of[sampled[0]]))
    return sampled


def _with_rare_strata(sampled: Array, strata: Array, rng: np.random.Generator) -> Array:
    fewest = int(_SHARE_FOR_STRATA * _TRIAL_BAGS / strata.shape[1])
    for is_member in strata.T:
        others = rng.permutation(np.setdiff1d(np.flatnonzero(is_member), sampled))
        sampled = np.union1d(sampled, others[: max(fewest - is_member[sampled].sum(), 0)])
    return sampled


def _scaled(scaling: Scaling, bags: Bags) -> Bags:
    return bags.with_instances(in_passes(scaling.in_float32, bags.instances))
