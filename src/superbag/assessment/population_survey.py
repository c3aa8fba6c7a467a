"""A cohort's populations: counted, tested, and laid out as tables."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.assessment.population_counts import Census, take_census
from superbag.assessment.population_search import Finding, Search, bag_weights, search
from superbag.assessment.population_tests import Effects, value_effects
from superbag.assessment.scorable_bags import with_truth
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError, Note
from superbag.core.groups import Groups
from superbag.core.lazy_bags import sample_of
from superbag.core.validation import check_bags
from superbag.estimators.codebook.centres import Centres
from superbag.estimators.model import BagModel
from superbag.experiment.folds import groups_of
from superbag.tasks.base import Task
from superbag.tasks.classification import Binary, Classification

_MOST_POPULATIONS = 10
DIFFERS, FOLLOWS, NOT_SHOWN = "differs", "follows others", "no difference shown"
_MARKS = 0.5  # standard deviations, by which a marker sets a population off
_MOST_MARKERS = 4  # high ones, and as many low ones
_MOST_PARTS, _LEAST_PART = 3, 0.05  # the annotations that are named as making up a population
_FRINGE_SIZE, _FRINGE_COSINE = 0.25, 0.8  # beside the population that it repeats
_DESCRIPTION = ["high_in", "low_in", "consists_of"]
_COMPARISON = ["target", "share", "share_in_others", "odds_ratio", "low", "high", "p_value"]


class Contrasts(NamedTuple):
    """What shares are tested against: of two classes the positive, else each class, label or target.

    ``columns`` are their positions in the task, and ``values`` is ``targets`` of ``population_tests``.
    """

    names: list[str]
    columns: Array
    values: Array
    are_classes: bool

    @classmethod
    def of(cls, task: Task, truth: Array, is_scored: Array) -> Contrasts:
        values, are_classes = task.as_numbers(truth).astype(float), isinstance(task, Classification)
        varies = is_scored & (pd.DataFrame(values).nunique().to_numpy() > 1)
        columns = np.flatnonzero(varies & task.is_positive if isinstance(task, Binary) else varies)
        if not len(columns):
            raise InputError("All bags have the same label, so there is nothing to compare their shares by.")
        values = values[:, columns]
        if not are_classes:
            values = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
        return cls([task.names[k] for k in columns], columns, values, are_classes)

    def sides(self, k: int) -> tuple[Array, Array]:
        """Masks of the bags with the class and without it; or above the target's median and below."""
        target = self.values[:, k]
        median = np.nanmedian(target)
        is_high = target > median if (target > median).any() else target == median
        return is_high, ~is_high & ~np.isnan(target)


@dataclass(frozen=True, eq=False)
class Survey:
    """All that the terminal, the tables and the page show.

    Attributes
    ----------
    truth : array of shape (N, K)
        In all the task's columns.
    found, by_annotation : Search
        Among the centres' candidates, and among the user's kinds.
    sizes : Effects
        Of the logarithm of the bags' sizes.
    notes : list of str
        What was decided unasked or warned of, for the page to repeat.
    """

    model: BagModel
    data: BagData
    truth: Array
    contrasts: Contrasts
    groups: Groups
    census: Census
    found: Search
    by_annotation: Search | None
    sizes: Effects
    notes: list[str]

    @cached_property
    def members(self) -> Array:
        """Each listed population's centres."""
        return self.census.centres.members[[finding.candidate for finding in self.found.findings]]

    @cached_property
    def bag_sizes(self) -> Array:
        return self.census.counts.sum(axis=1)

    @cached_property
    def shares(self) -> Array:
        """Each listed population's share of each bag, a column for each."""
        return self.census.counts @ self.members.T / self.bag_sizes[:, None]

    @cached_property
    def feature_names(self) -> Array:
        numbered = [f"feature {number + 1}" for number in range(len(self.census.deviations))]
        return np.array(self.model.feature_names_ or numbered)

    @cached_property
    def profiles(self) -> Array:
        """A row for each listed population, and a column for each feature."""
        return np.array([self.census.profile_of(is_member) for is_member in self.members])

    def mean_in(self, values: Array, is_chosen: Array) -> float:
        """Over the masked bags, with every group weighing the same."""
        return float(bag_weights(self.groups[is_chosen]) @ values[is_chosen])

    def described(self, candidate: int, k: int) -> dict[str, Any]:
        """A candidate against target k, as a row of the table of populations."""
        is_member = self.census.centres.members[candidate]
        profile, counts = self.census.profile_of(is_member), self.census.counts[:, is_member].sum(axis=1)
        texts = self._highest(profile), self._highest(-profile), self._consists_of(is_member)
        compared = self._compared(counts / self.bag_sizes, self.found.effects, candidate, k)
        return dict(zip(_DESCRIPTION, texts, strict=True)) | compared

    def population_table(self) -> pd.DataFrame:
        """Each population's strongest target comes first."""
        rows = []
        for population, (candidate, strongest) in enumerate(self.found.findings, 1):
            for k in dict.fromkeys([strongest, *range(len(self.contrasts.names))]):
                rows.append({"population": population} | self.described(candidate, k))
        return pd.DataFrame(rows, columns=["population", *_DESCRIPTION, *_COMPARISON])

    def share_table(self) -> pd.DataFrame:
        data = self.data
        table = {"bag_id": data.bag_ids} | ({} if data.groups is None else {"group": data.groups})
        table |= self.model.task_.truth_columns(self.truth) | {"size": self.bag_sizes}
        for population, shares in enumerate(self.shares.T):
            table[f"population_{population + 1}"] = shares
        if (annotations := self.census.annotations) is not None:
            for name, counts in zip(annotations.names, annotations.by_bag.T, strict=True):
                table[f"annotation_{name}"] = counts / self.bag_sizes
        return pd.DataFrame(table)

    def marker_table(self) -> pd.DataFrame:
        rows = []
        for population, (is_member, profile) in enumerate(zip(self.members, self.profiles, strict=True)):
            own, others = self.census.mean_of(is_member), self.census.mean_of(~is_member)
            for j in np.argsort(-np.abs(profile), kind="stable"):
                rows.append((population + 1, self.feature_names[j], own[j], others[j], profile[j]))
        return pd.DataFrame(rows, columns=["population", "feature", "mean", "mean_of_others", "difference"])

    def annotation_table(self) -> pd.DataFrame:
        parts = [f"part_of_population_{population + 1}" for population in range(len(self.members))]
        columns = ["annotation", "instances", *_COMPARISON, "verdict", "mean_score", *parts]
        return pd.DataFrame(list(self._annotation_rows()), columns=columns)

    def _annotation_rows(self) -> Iterator[tuple[Any, ...]]:
        """The kinds that differ come first, and each kind's strongest target."""
        annotations, searched = self.census.annotations, self.by_annotation
        if annotations is None or searched is None:
            return
        effects, strengths = searched.effects, np.abs(searched.effects.statistics)
        found = [finding.candidate for finding in searched.findings]
        parts = [annotations.parts_of(is_member) for is_member in self.members]
        for kind in dict.fromkeys([*found, *np.argsort(-strengths.max(axis=0), kind="stable")]):
            counts = annotations.by_bag[:, kind]
            if not counts.any():
                continue
            for k in np.argsort(-strengths[:, kind], kind="stable"):
                compared = self._compared(counts / self.bag_sizes, effects, kind, k)
                verdict = DIFFERS if kind in found else FOLLOWS
                yield (
                    annotations.names[kind],
                    counts.sum(),
                    *compared.values(),
                    verdict if effects.are_significant[k, kind] else NOT_SHOWN,
                    annotations.score_sums[kind, self.contrasts.columns[k]] / counts.sum(),
                    *(own[kind] for own in parts),
                )

    def _compared(self, shares: Array, effects: Effects, candidate: int, k: int) -> dict[str, Any]:
        means = [self.mean_in(shares, side) for side in self.contrasts.sides(k)]
        with np.errstate(over="ignore"):  # few groups give an interval without bounds
            ratios = np.exp([each[k, candidate] for each in (effects.slopes, effects.lows, effects.highs)])
        values = [self.contrasts.names[k], *means, *ratios, effects.p_values[k, candidate]]
        return dict(zip(_COMPARISON, values, strict=True))

    def _highest(self, profile: Array) -> str:
        least = min(_MARKS, np.abs(profile).max() / 2)  # of many faint features, the clearest still tell
        highest = np.argsort(-profile, kind="stable")[:_MOST_MARKERS]
        return ", ".join(self.feature_names[highest[profile[highest] > least]])

    def _consists_of(self, is_member: Array) -> str:
        if (annotations := self.census.annotations) is None:
            return ""
        parts = annotations.parts_of(is_member)
        largest, *others = np.argsort(-parts, kind="stable")[:_MOST_PARTS]
        named = [largest, *(kind for kind in others if parts[kind] >= _LEAST_PART)]
        return ", ".join(f"{annotations.names[kind]}: {parts[kind]:.0%}" for kind in named)


def survey(model: BagModel, data: BagData, random_state: int | None, *, skip_bad: bool = False) -> Survey:
    """Count and test all labelled bags of ``data``, whether or not the model was trained on them."""
    rng = np.random.default_rng(random_state)
    with warnings.catch_warnings(record=True, action="always") as caught:
        data, truth, is_scored = with_truth(model, data, skip_bad=skip_bad)
        contrasts = Contrasts.of(model.task_, truth, is_scored)
        groups = groups_of(data, join_copies=True)
        census = _fair_census(model, data, contrasts, groups, rng)
    notes = {str(warning.message): warning.category for warning in caught or []}
    for note, category in notes.items():
        warnings.warn(note, category, stacklevel=3)

    targets, by_annotation = contrasts.values, None
    found = search(census.counts, census.centres.members, targets, groups, rng, _MOST_POPULATIONS)
    found = _as_listed(found, census)
    sizes = value_effects(np.log(census.counts.sum(axis=1, keepdims=True)), targets, groups, rng)
    if census.annotations is not None:
        each_kind = np.eye(len(census.annotations.names), dtype=bool)
        by_annotation = search(census.annotations.by_bag, each_kind, targets, groups, rng, len(each_kind))
    return Survey(model, data, truth, contrasts, groups, census, found, by_annotation, sizes, list(notes))


def _as_listed(found: Search, census: Census) -> Search:
    """The strongest first, and without fringes.

    Clusters seldom end just where a cell type does, and what spills over would be found a second time.
    """

    def is_fringe(later: Finding, earlier: Finding) -> bool:
        pair = [later.candidate, earlier.candidate]
        later_size, earlier_size = census.centres.members[pair] @ census.counts.sum(axis=0)
        first, second = map(census.profile_of, census.centres.members[pair])
        looks_alike = first @ second > _FRINGE_COSINE * np.linalg.norm(first) * np.linalg.norm(second)
        moves_alike = later.target == earlier.target and found.effects.slopes[later.target, pair].prod() > 0
        return bool(later_size < _FRINGE_SIZE * earlier_size and looks_alike and moves_alike)

    def weakness(finding: Finding) -> tuple[float, float]:
        place = finding.target, finding.candidate
        return found.effects.p_values[place], -abs(found.effects.statistics[place])

    listed: list[Finding] = []
    for finding in found.findings:
        if not any(is_fringe(finding, earlier) for earlier in listed):
            listed.append(finding)
    return found._replace(findings=sorted(listed, key=weakness))


def _fair_census(
    model: BagModel, data: BagData, contrasts: Contrasts, groups: Groups, rng: np.random.Generator
) -> Census:
    """By the model's centres, unless it has none or they would favour one class.

    Centres lie closer to the instances that they were fitted on. So if the training bags among these are
    mostly of one class, that alone would make shares differ.
    """
    if (centres := getattr(model[-1], "centres_", None)) is None:
        reason = "The model has no centres of its own"
    else:
        census = take_census(model, data, centres)
        being_seen = value_effects(census.is_seen[:, None].astype(float), contrasts.values, groups, rng)
        if not being_seen.are_significant.any():
            return census
        reason = "Some of these bags were in training, and their labels differ from the new bags'"
    warnings.warn(f"{reason}, so the instances of these bags were clustered anew.", Note, stacklevel=1)
    bags = check_bags(
        sample_of(data.bags), n_features=model.n_features_in_, feature_names=model.feature_names_
    )
    return take_census(model, data, Centres.fit(bags, rng))
