"""Demsar's (2006) critical-difference diagram."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from superbag.experiment.measures import p_equation
from superbag.experiment.rank_tests import RankTest
from superbag.experiment.report.canvas import plotted
from superbag.experiment.report.document import Figure
from superbag.experiment.report.titles import shortened

# Heights are in rows, each of which holds a name. The axis of the ranks is at 0, and rows count downwards.
_RULER_HEIGHT, _TOP, _BAR_SPACING = -2.2, -3.6, 0.45
_WIDTH_INCHES, _INCHES_PER_ROW = 9.0, 0.2
_OVERHANG = 0.02  # of the axis's length, by which the lines to the names pass its ends
_LONGEST_NAME = 32
_INK, _LINE, _BAR = "#1d2329", "#8b949e", "#1f66ad"


def critical_difference_figure(test: RankTest) -> Figure:
    groups = test.groups()
    first_name_row = _BAR_SPACING * (len(groups) + 1) + 0.5
    bottom = first_name_row + math.ceil(len(test.mean_ranks) / 2)
    caption = (
        f"Mean ranks over {test.n_sets} data sets, best on the left. A bar joins methods that the tests "
        f"cannot tell apart, which does not make them equal. Friedman's test: {p_equation(test.p_value)}. "
        "If it finds a difference, two methods differ when they lie further apart than Nemenyi's critical "
        "difference."
    )
    inches = _WIDTH_INCHES, _INCHES_PER_ROW * (bottom - _TOP)
    draw = partial(_draw, test, groups, first_name_row, bottom)
    return plotted("critical-difference.png", inches, draw, "Critical-difference diagram", caption)


def _draw(test: RankTest, groups: list[list[str]], first_name_row: float, bottom: float, figure: Any) -> None:
    axes, last_rank = figure.subplots(), len(test.mean_ranks)
    overhang = _OVERHANG * (last_rank - 1)
    left, right = 1 - overhang, last_rank + overhang
    axes.set(xlim=(left, right), ylim=(bottom, _TOP), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_visible(False)
    axes.spines["top"].set(visible=True, position=("data", 0), bounds=(1, last_rank))
    axes.xaxis.tick_top()
    step = 1 if last_rank <= 20 else 5
    axes.set_xticks(sorted({1, *range(step, last_rank + 1, step)}))
    _draw_ruler(axes, test.critical_difference, last_rank)
    for number, group in enumerate(groups, 1):
        ends = test.mean_ranks[[group[0], group[-1]]]
        axes.plot(ends, [_BAR_SPACING * number] * 2, "o-", color=_BAR, linewidth=3, markersize=3, zorder=3)
    for position, (method, rank) in enumerate(test.mean_ranks.items()):
        # On either side the outermost method has the top row, so that no lines cross.
        is_left = position < last_rank / 2
        row = first_name_row + (position if is_left else last_rank - 1 - position)
        edge, name = left if is_left else right, shortened(str(method), _LONGEST_NAME)
        axes.plot([rank, rank, edge], [0, row, row], color=_LINE, linewidth=0.8)
        text = f"{name}  {rank:.2f} " if is_left else f" {rank:.2f}  {name}"
        axes.text(edge, row, text, ha="right" if is_left else "left", va="center", color=_INK)


def _draw_ruler(axes: Any, critical_difference: float, last_rank: int) -> None:
    text = f"critical difference: {critical_difference:.2f}"
    if 1 + critical_difference > last_rank:
        text += ", longer than the axis"
    axes.plot([1, 1 + critical_difference], [_RULER_HEIGHT] * 2, "|-", color=_INK, linewidth=1.2)
    axes.annotate(text, (1, _RULER_HEIGHT), xytext=(0, 6), textcoords="offset points", color=_INK)
