"""What each task adds to the output of ``train``, ``evaluate`` and a comparison, beside its metrics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.core.groups import Groups
from superbag.experiment.leaderboard import Leaderboard
from superbag.report import class_figures, regression_figures, survival_figures
from superbag.report.document import Section
from superbag.tasks.base import Scored, Task
from superbag.tasks.classification import Multiclass, Multilabel
from superbag.tasks.metrics import metric_name, value_text
from superbag.tasks.ordinal import Ordinal
from superbag.tasks.regression import Regression
from superbag.tasks.survival import Survival


def _every_metric(test: Scored, groups: Groups) -> Iterator[tuple[str, str]]:
    """Each on a line; or a line for each of several targets."""
    task, values = test.task, test.values(test.task.metrics)
    metrics = [metric for metric in task.metrics if metric.name in values]
    if not task.scores_each_column:
        yield from ((metric.title, value_text(values[metric.name], metric.name)) for metric in metrics)
        return
    for target in task.names:
        texts = [f"{each.title} {value_text(values[f'{each.name}:{target}'], each.name)}" for each in metrics]
        yield f"{target}:", ", ".join(texts)


def _with_intervals(test: Scored, groups: Groups) -> Iterator[tuple[str, str]]:
    table = test.task.bootstrap(test.truth, test.predictions, groups, np.random.default_rng(0))
    for name, *values in table.dropna(subset="value").to_numpy().tolist():
        value, low, high = (value_text(each, name) for each in values)
        yield metric_name(name), f"{value} (95% interval {low} to {high})"


def _of_survival(test: Scored, groups: Groups) -> Iterator[tuple[str, str]]:
    yield from _with_intervals(test, groups)
    yield "events", f"{test.truth[:, 1].sum():,.0f}"


class TaskSections(NamedTuple):
    """``evaluation`` also gets bag ids and the method; ``comparison``, whether there are several sets."""

    held_out: Callable[[Scored, Groups], Iterator[tuple[str, str]]] = _every_metric
    evaluation: Callable[[Scored, Groups, Array, str], list[Section]] | None = None
    comparison: Callable[[Sequence[Leaderboard], bool], Section] | None = None


_BY_TASK: dict[type[Task], TaskSections] = {
    Multiclass: TaskSections(
        class_figures.held_out_facts, class_figures.evaluation_sections, class_figures.comparison_section
    ),
    Multilabel: TaskSections(class_figures.held_out_facts, class_figures.evaluation_sections),
    Regression: TaskSections(
        evaluation=regression_figures.evaluation_sections, comparison=regression_figures.comparison_section
    ),
    Ordinal: TaskSections(_with_intervals, class_figures.grade_sections, class_figures.grade_comparison),
    Survival: TaskSections(
        _of_survival, survival_figures.evaluation_sections, survival_figures.comparison_section
    ),
}


def _sections_of(task: Task) -> TaskSections:
    return next((sections for kind, sections in _BY_TASK.items() if isinstance(task, kind)), TaskSections())


def held_out_section(test: Scored, groups: Groups, how: str, sites: Array | None = None) -> Section:
    """A model that has learned only the sites does no better than chance within them."""
    facts, metric = list(_sections_of(test.task).held_out(test, groups)), test.task.headline
    for site in () if sites is None else np.unique(sites):
        value = metric.value(test.truth, test.predictions, sites == site)
        shown = f"{value:.3f}" if np.isfinite(value) else "not defined"
        facts.append((f"{metric.title} within {site}:", f"{shown} ({(sites == site).sum():,} bags)"))
    return Section(f"Held out: {len(test.truth):,} bags, {how}", [], [], facts=facts)


def evaluation_sections(test: Scored, groups: Groups, bag_ids: Array, method: str) -> list[Section]:
    make = _sections_of(test.task).evaluation
    return [] if make is None else make(test, groups, bag_ids, method)


def comparison_sections(leaderboards: Sequence[Leaderboard]) -> Iterator[Section]:
    """One for each task, of the data sets that have it."""
    for sections in _BY_TASK.values():
        own = [each for each in leaderboards if _sections_of(each.evaluation.task) is sections]
        if sections.comparison is not None:
            yield sections.comparison(list(filter(_has_predictions, own)), len(leaderboards) > 1)


def _has_predictions(leaderboard: Leaderboard) -> bool:
    results = [entry.result for entry in leaderboard.entries]
    return bool(results) and all(result.has_predictions for result in results)
