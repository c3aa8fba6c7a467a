"""What is shown of survival: Kaplan-Meier curves of the two risk groups, with a log-rank test."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from superbag.core.bags import Array
from superbag.core.groups import Groups
from superbag.experiment.cross_validation import marked_label
from superbag.experiment.evaluation import p_equation
from superbag.experiment.folds import groups_of, repeat_numbers
from superbag.experiment.leaderboard import CHANCE, Leaderboard
from superbag.metrics.survival import horizon
from superbag.report.canvas import plotted
from superbag.report.comparison import intervals_table
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.titles import shortened
from superbag.tasks.base import Scored
from superbag.tasks.survival import HIGH_RISK, LOW_RISK, Survival

_TITLE = "Risk groups"
_HOW_TO_READ = (
    "Kaplan-Meier curves, with 95% bands and a tick for each censored time. A bag is of high risk if its "
    "risk is above the median of the training bags', so no outcome shown here had a say in the groups."
)
_COLOURS = {LOW_RISK: "#1f66ad", HIGH_RISK: "#c2571a"}
_INCHES, _HEIGHTS = (5.2, 4.2), (5, 1)
_MOST_METHODS, _MOST_TICKS = 3, 300


class RiskGroups(NamedTuple):
    """A row for each patient: ``time``, ``event`` and ``group``."""

    patients: pd.DataFrame
    time_name: str
    n_bags: int

    @classmethod
    def of(cls, test: Scored, groups: Groups) -> RiskGroups | None:
        """A group whose bags share one outcome is one patient, with their mean risk. Else it is a site."""
        task, truth, predictions = test
        assert isinstance(task, Survival)
        if predictions.scores is None:
            return None
        bags = pd.DataFrame({"time": truth[:, 0], "event": truth[:, 1], "margin": predictions.scores[:, 0]})
        is_patient = (bags.groupby(groups.of)[["time", "event"]].transform("nunique") == 1).all(axis=1)
        patients = bags.groupby(np.where(is_patient, groups.of, -1 - np.arange(len(bags))))
        table = patients.agg({"time": "first", "event": "first", "margin": "mean"})
        return cls(
            table.assign(group=np.where(table["margin"] > 0, HIGH_RISK, LOW_RISK)), task.time_name, len(bags)
        )

    def members(self) -> Iterator[tuple[str, pd.DataFrame]]:
        for name in _COLOURS:
            if len(own := self.patients[self.patients["group"] == name]):
                yield name, own

    @property
    def p_value(self) -> float:
        """Of the log-rank test; NaN without two groups and an event."""
        samples = [_censored(own) for _, own in self.members()]
        if len(samples) < 2 or not self.patients["event"].any():
            return np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(stats.logrank(*samples).pvalue)

    @property
    def test_text(self) -> str:
        p_value = self.p_value
        return (
            "no log-rank test: it takes two groups and events"
            if np.isnan(p_value)
            else f"log-rank {p_equation(p_value)}"
        )

    def figure(self, name: str, title: str) -> Figure:
        caption = f"{len(self.patients):,} patients"
        if len(self.patients) < self.n_bags:
            caption += f", each at the mean risk of their bags ({self.n_bags:,} in all)"
        return plotted(name, _INCHES, partial(_draw, self), title, f"{caption}; {self.test_text}.")

    def table(self) -> Table:
        rows = []
        for name, own in self.members():
            curve = stats.ecdf(_censored(own)).sf
            halved = curve.quantiles[curve.probabilities <= 1 / 2]
            median = f"{halved[0]:.4g}" if len(halved) else "not reached"
            rows.append(
                [Cell(text) for text in (name, f"{len(own):,}", f"{own['event'].sum():,.0f}", median)]
            )
        return Table("By risk group", ["risk", "patients", "events", f"median {self.time_name}"], rows)


def _censored(patients: pd.DataFrame) -> Any:
    return stats.CensoredData.right_censored(patients["time"].to_numpy(), patients["event"].to_numpy() == 0)


def _draw(groups: RiskGroups, figure: Any) -> None:
    axes, below = figure.subplots(2, 1, sharex=True, height_ratios=_HEIGHTS)
    end = groups.patients["time"].max() or 1.0
    axes.set(xlim=(-0.05 * end, 1.03 * end), ylim=(0, 1.03), ylabel="share without the event")
    ticks = [tick for tick in axes.get_xticks() if 0 <= tick <= end]
    for row, (name, own) in enumerate(groups.members()):
        _draw_curve(axes, own, name)
        for tick in ticks:
            count = (own["time"] >= tick).sum()
            below.text(tick, row, f"{count:,}", ha="center", va="center", color=_COLOURS[name])
    axes.set_xticks(ticks)
    axes.tick_params(labelbottom=True)
    axes.set_xlabel(shortened(groups.time_name, 40))
    axes.grid()
    axes.legend(loc="best", title=groups.test_text if np.isfinite(groups.p_value) else None, alignment="left")
    names = [name for name, _ in groups.members()]
    below.set_yticks(range(len(names)), names)
    below.set_ylim(len(names) - 1 / 2, -1 / 2)
    below.set_title("Number at risk", loc="left", fontsize=9)
    below.tick_params(length=0, labelbottom=False)
    below.spines[:].set_visible(False)


def _draw_curve(axes: Any, patients: pd.DataFrame, name: str) -> None:
    curve, colour = stats.ecdf(_censored(patients)).sf, _COLOURS[name]
    with warnings.catch_warnings(action="ignore"):  # a curve at 1 or 0 has no band
        times, band = np.append(0, curve.quantiles), curve.confidence_interval(method="log-log")
    axes.step(times, np.append(1, curve.probabilities), where="post", color=colour, label=f"{name} risk")
    ends = (np.append(np.nan, each.probabilities) for each in (band.low, band.high))
    axes.fill_between(times, *ends, step="post", color=colour, alpha=0.13, linewidth=0)
    censored = np.unique(patients["time"][patients["event"] == 0])
    if len(censored) <= _MOST_TICKS:
        axes.plot(censored, curve.evaluate(censored), "|", color=colour, markersize=5)


def evaluation_sections(test: Scored, groups: Groups, bag_ids: Array, method: str) -> list[Section]:
    if (found := RiskGroups.of(test, groups)) is None:
        return []
    window = f"Uno's C, the AUC and the Brier score count the events before {horizon(test.truth):.4g}."
    blocks: list[Table | Figure] = [found.figure("kaplan-meier.png", "Survival by risk group"), found.table()]
    return [Section(_TITLE, [_HOW_TO_READ, window], blocks)]


def comparison_section(leaderboards: Sequence[Leaderboard], is_one_of_several: bool) -> Section:
    blocks: list[Table | Figure] = []
    for leaderboard in leaderboards:
        evaluation = leaderboard.evaluation
        assert evaluation.data is not None
        n_folds = repeat_numbers(evaluation.splits).count(0)  # a patient must count once
        tested = np.concatenate([split.test for split in evaluation.splits[:n_folds]])
        groups = groups_of(evaluation.data, join_copies=True)[tested]
        ranked = [entry.result for entry in leaderboard.entries if entry.result.method != CHANCE]
        blocks.append(intervals_table(leaderboard))
        for rank, result in enumerate(ranked[:_MOST_METHODS], 1):
            if (
                found := RiskGroups.of(Scored.pooled(evaluation.out_of_fold(result)[:n_folds]), groups)
            ) is not None:
                title = f"{marked_label(result)} on {evaluation.dataset}"
                blocks.append(found.figure(f"kaplan-meier-{evaluation.dataset}-{rank}.png", title))
    how = (
        "Each bag's group is from the first fold that held it out. Folds share training bags, which makes "
        "the log-rank test somewhat lenient."
    )
    return Section(_TITLE, [f"{_HOW_TO_READ} {how}"], blocks)
