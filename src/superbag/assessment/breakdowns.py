"""What ``evaluate`` adds to a model's metrics: those of subgroups, and another model beside it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.spelling import class_key, is_missing
from superbag.estimators.model import BagModel
from superbag.experiment.evaluation import p_text
from superbag.experiment.significance import LEVEL
from superbag.metrics.base import Metric, Predictions
from superbag.report.document import Cell, Section, Table
from superbag.tasks.base import Scored, Task
from superbag.tasks.metrics import lower_is_better, metric_name, signed_text, value_text

WITHIN, MISSING = "(within)", "(missing)"
_MOST_SUBGROUPS = 50


def subgroup_names(cells: pd.Series) -> Array:
    """Each bag's subgroup as text. Spellings that differ in case or spacing are one."""
    texts = cells.astype(object).map(
        lambda cell: f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()
    )
    texts = texts.mask(texts.map(is_missing) & ~texts.str.lower().eq("none"), MISSING)
    names = texts.groupby(texts.map(class_key).to_numpy()).transform("min").to_numpy().astype(str)
    if (count := len(set(names))) > _MOST_SUBGROUPS:
        raise InputError(
            f"by= takes a column of at most {_MOST_SUBGROUPS} subgroups, but {cells.name!r} has {count:,} "
            "values. For a measurement, add a column of its ranges."
        )
    return names


def subgroup_table(test: Scored, names: Array, groups: Groups, rng: np.random.Generator) -> pd.DataFrame:
    """Each subgroup's metrics, and last their mean, in which no bag is set against another subgroup's."""
    task, tables = test.task, []
    levels = sorted(
        np.unique(names).tolist(), key=lambda name: (name == MISSING, len(name) * name.isdecimal(), name)
    )
    for level in levels:
        own = test.rows(names == level)
        table = task.bootstrap(own.truth, own.predictions, groups[names == level], rng)
        tables.append(table.assign(subgroup=level, bags=len(own.truth)))

    def within(
        truth: Array, predictions: Predictions, metrics: Sequence[Metric], counts: Array
    ) -> dict[str, Array]:
        """Each subgroup that defines a metric weighs by its bags. A made-up bag joins the largest."""
        of_bag = np.append(names, [pd.Series(names).mode()[0]] * (len(truth) - len(names)))
        sums, sizes = dict[str, Array](), dict[str, Array]()
        for is_own in (of_bag == level for level in levels):
            scores = task.score(truth[is_own], predictions.rows(is_own), metrics, counts[:, is_own])
            for name, values in scores.items():
                size = counts[:, is_own].sum(axis=1) * ~np.isnan(values)
                sums[name] = sums.get(name, 0) + size * np.nan_to_num(values)
                sizes[name] = sizes.get(name, 0) + size
        return {name: sums[name] / sizes[name] for name in sums}

    table = task.bootstrap(test.truth, test.predictions, groups, rng, score=within)
    tables.append(table.assign(subgroup=WITHIN, bags=len(names)))
    return pd.concat(tables, ignore_index=True)[["subgroup", "bags", *table.columns]]


def check_alike(model: BagModel, other: BagModel) -> None:
    """Two models can be set against each other only if they answer one question."""

    def question(task: Task) -> list[str]:
        names = getattr(task, "classes", task.names) if len(task.names) == 1 else task.names
        return list(map(class_key, map(str, names)))

    ours, theirs = model.task_, other.task_
    if model.task_name != other.task_name or type(ours) is not type(theirs):
        raise InputError(
            f"against= takes a model of {ours.description}, but that one is of {theirs.description}."
        )
    if question(ours) != question(theirs):
        raise InputError(
            f"The models predict different things: {listed(question(ours))} and {listed(question(theirs))}."
        )


def breakdown_sections(
    task: Task, by: str, subgroups: pd.DataFrame | None, differences: pd.DataFrame | None
) -> list[Section]:
    """For the terminal and the page."""
    sections = [] if differences is None else [_difference_section(task, differences)]
    return sections if subgroups is None else [*sections, _subgroup_section(by, subgroups)]


def _subgroup_section(by: str, table: pd.DataFrame) -> Section:
    rows, last = [], None
    for level, n_bags, metric, *values in table.to_numpy().tolist():
        heading = [level, f"{n_bags:,}"] if level != last else ["", ""]
        texts, last = [*heading, metric_name(metric), *(value_text(value, metric) for value in values)], level
        rows.append(list(map(Cell, texts)))
    note = (
        f"{WITHIN} is the mean of the subgroups, by their numbers of bags. A model that has learned only "
        f"{by} is at chance there."
    )
    return Section(
        f"By {by}", [], [Table("", [by, "bags", "metric", "value", "low", "high"], rows, [note], 3)]
    )


def _difference_section(task: Task, table: pd.DataFrame) -> Section:
    rows, conclusion = [], []
    for metric, value, other, *signed, p_value in table.to_numpy().tolist():
        difference, low, high = (signed_text(each, metric) or "-" for each in signed)
        texts = [value_text(value, metric), value_text(other, metric), difference, low, high]
        rows.append(
            list(map(Cell, [metric_name(metric), *texts, "-" if np.isnan(p_value) else p_text(p_value)]))
        )
        if metric == task.headline.name and not np.isnan(p_value):
            verdict = "better" if (signed[0] < 0) == lower_is_better(metric) else "worse"
            opening = (
                f"This model is {verdict} than the other"
                if p_value < LEVEL
                else "Neither model is shown to be better"
            )
            conclusion.append(
                f"{opening}: {difference} in {metric_name(metric)} (95% interval {low} to {high})."
            )
    columns = ["metric", "this model", "the other", "difference", "low", "high", "p"]
    note = "Both are scored on the same draws of the bootstrap. Each p is for its metric alone."
    return Section("Against the other model", [], [Table("", columns, rows, [note])], conclusion)
