"""The plots of a cohort's populations: what marks them, and their shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.report.canvas import plotted
from superbag.report.document import Figure
from superbag.report.titles import shortened

_MOST_FEATURES, _LONGEST_NAME = 30, 32
_CELL_INCHES, _MARGIN_INCHES, _INCHES_PER_LETTER = 0.36, (1.6, 0.3), 0.05  # of a slanted name
_DARK = 0.6  # of the colour scale, from where a number is written in white
_DOTS: Any = {"s": 16, "color": "#1f66ad", "alpha": 0.6, "linewidths": 0, "clip_on": False}
_JITTER = 0.22  # of the distance between two classes
_SHARE_INCHES = 4.6, 3.0


def heat_map(profiles: Array, feature_names: Array) -> Figure:
    """``profiles`` has a row per population. Of many features, each population's clearest are shown."""
    ranks = np.argsort(np.argsort(-np.abs(profiles), axis=1, kind="stable"), axis=1).min(axis=0)
    shown = np.argsort(ranks, kind="stable")[:_MOST_FEATURES]
    # Each population's markers stand together, from high to low.
    marked = np.abs(profiles[:, shown]).argmax(axis=0)
    shown = shown[np.lexsort([-profiles[marked, shown], marked])]
    values, names = profiles[:, shown], [shortened(name, _LONGEST_NAME) for name in feature_names[shown]]
    limit = max(np.abs(values).max(), 1)

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if abs(value) > _DARK * limit else "black"
            axes.text(column, row, f"{value:z.1f}", ha="center", va="center", fontsize=8, color=colour)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(values)), [f"population {row + 1}" for row in range(len(values))])
        axes.spines[:].set_visible(False)

    caption = "How far each population's mean lies above (red) or below (blue) all other instances', in SDs."
    if len(shown) < len(feature_names):
        caption += f" These are the clearest {len(shown)} of {len(feature_names):,} features."
    width, height = _CELL_INCHES * np.array(values.shape[::-1]) + _MARGIN_INCHES
    height += _INCHES_PER_LETTER * max(map(len, names))
    return plotted("markers.png", (width, height), draw, "What marks them", caption)._replace(starts_row=True)


def shares_by_class(classes: Sequence[tuple[str, Array, float]]) -> Figure:
    """Each class is given by its name, its bags' shares and their mean."""

    def draw(figure: Any) -> None:
        axes, rng = figure.subplots(), np.random.default_rng(0)
        for place, (_, shares, mean) in enumerate(classes):
            axes.scatter(100 * shares, place + rng.uniform(-_JITTER, _JITTER, len(shares)), **_DOTS)
            axes.vlines(100 * mean, place - 1.5 * _JITTER, place + 1.5 * _JITTER, color="black")
        axes.set_yticks(range(len(classes)), [shortened(name) for name, _, _ in classes])
        axes.set(xlim=(0, None), ylim=(len(classes) - 0.5, -0.5), xlabel="share of the bag (%)")
        axes.grid(axis="x")

    return plotted(
        "shares.png", _SHARE_INCHES, draw, "Share by class", "A dot is a bag, and a line the mean."
    )


def shares_by_value(shares: Array, values: Array, target: str) -> Figure:
    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.scatter(values, 100 * shares, **_DOTS)
        axes.set(ylim=(0, None), xlabel=shortened(target), ylabel="share of the bag (%)")
        axes.grid()

    return plotted("shares.png", _SHARE_INCHES, draw, "Share against the target", "A dot is a bag.")


def draw_pictures(pictures: Sequence[tuple[str, Any]], figure: Any) -> None:
    """In a row, each below its title."""
    for axes, (title, picture) in zip(
        figure.subplots(1, len(pictures), squeeze=False)[0], pictures, strict=True
    ):
        axes.imshow(picture)
        axes.set_title(title, fontsize=8)
        axes.set_axis_off()
