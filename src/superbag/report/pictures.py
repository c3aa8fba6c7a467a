"""The papers' Figures 1 and 2: training pictures, with each box's coefficient in each of their classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.targets import encode_labels
from superbag.experiment.cross_validation import marked_label
from superbag.experiment.evaluation import Evaluation, finished
from superbag.features.pictures import open_picture
from superbag.report.canvas import plotted
from superbag.report.document import Figure, Section
from superbag.report.titles import caveats, shortened

_N_PICTURES, _N_CLASSES, _LEGIBLE_SIDE, _PIXELS = 4, 2, 100, 400
_RULE = (
    "The pictures are chosen without regard to coefficients: the first four training pictures of the first "
    "fold whose sets of labels differ. Those come first that have two labels and two or three boxes, all at "
    "least 100 pixels a side. Each is shown once per class, for up to two classes. "
    "Yellow marks the top coefficient. The method never saw which class a box is of."
)
_MEANINGS = {
    1: "After Figure 1 of the ISD paper. A picture's coefficients add up to 1 in each class.",
    2: "After Figure 2 of the M3I paper. A coefficient is 1 before learning.",
}
_VOC_CREDIT = "Pictures: PASCAL VOC (Everingham et al. 2010), under Flickr's terms."


class _Panel(NamedTuple):
    title: str
    pixels: Array
    size: tuple[int, int]
    boxes: Array
    box_names: list[str]
    rows: Array  # of the training instances
    column: int


def pictures_section(evaluations: Sequence[Evaluation]) -> Section:
    return Section("Coefficients in pictures", [_RULE], [f for e in evaluations for f in _figures(e)])


def choose_pictures(data: BagData, train: Array) -> list[int]:
    """Positions in ``train``, by ``_RULE``."""
    assert data.y is not None
    assert data.boxes is not None
    Y = encode_labels(data.y[train])[1]
    sides = data.bags.split(data.boxes[:, 2:] - data.boxes[:, :2])

    def is_clear(position: int) -> bool:
        own = sides[train[position]]
        return Y[position].sum() == _N_CLASSES and len(own) <= 3 and own.min() >= _LEGIBLE_SIDE

    candidates = np.flatnonzero((data.bags.sizes[train] > 1) & Y.any(axis=1)).tolist()
    first_by_labels: dict[bytes, int] = {}
    for position in sorted(candidates, key=is_clear, reverse=True):
        first_by_labels.setdefault(Y[position].tobytes(), position)
    return list(first_by_labels.values())[:_N_PICTURES]


def _figures(evaluation: Evaluation) -> Iterator[Figure]:
    data, dataset = evaluation.data, evaluation.dataset
    by_figure = {
        1: finished(evaluation, "isd"),
        2: finished(evaluation, "m3i") or finished(evaluation, "c2b-sc"),
    }
    results = [
        (n, r) for n, own in by_figure.items() for r in own if "significance" in r.fold_results[0].arrays
    ]
    if data is None or data.images is None or data.boxes is None or not results:
        return
    train = evaluation.splits[0].train
    if not (columns := [_panels(data, train, position) for position in choose_pictures(data, train)]):
        return
    notes = [*caveats([dataset]), _VOC_CREDIT] if caveats([dataset]) else []
    inches = 2.8 * len(columns), 0.5 + 2.45 * max(map(len, columns))
    for number, result in results:
        name = f"figure{number}-{dataset}-{result.method}-{result.variant}.jpg"
        title = f"{marked_label(result)} on {dataset}"
        draw = partial(_draw, columns, result.fold_results[0].arrays["significance"], title, " ".join(notes))
        yield plotted(name, inches, draw, title, " ".join([_MEANINGS[number], *notes]))


def _panels(data: BagData, train: Array, position: int) -> list[_Panel]:
    """One picture, once for each of its classes."""
    assert data.y is not None
    assert data.images is not None
    assert data.boxes is not None
    bag, (classes, Y) = train[position], encode_labels(data.y[train])
    names = [str(name) for name in data.label_names or classes]
    rows = data.bags.rows(np.array([bag]))
    boxes = data.boxes[rows]
    box_names = [""] * len(rows)
    if data.instance_labels is not None and data.instance_labels.shape[1] == len(names):
        box_names = [names[own.argmax()] if own.any() else "" for own in data.instance_labels[rows]]
    try:
        picture = open_picture(data.images[bag])
        size = picture.size
        picture.thumbnail((_PIXELS, _PIXELS))
        pixels, source = np.asarray(picture), str(data.bag_ids[bag])
    except InputError:  # features are cached, so a run can outlive its pictures
        size, pixels, source = tuple(boxes[:, 2:].max(axis=0)), np.full((1, 1, 3), 0.5), "unreadable picture"
    training_rows = data.bags.sizes[train[:position]].sum() + np.arange(len(rows))
    return [
        _Panel(
            f"{shortened(source)}\nin class {shortened(names[k])}",
            pixels,
            size,
            boxes,
            box_names,
            training_rows,
            k,
        )
        for k in np.flatnonzero(Y[position])[:_N_CLASSES]
    ]


def _draw(columns: list[list[_Panel]], significance: Array, title: str, footer: str, figure: Any) -> None:
    grid = figure.subplots(max(map(len, columns)), len(columns), squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    for panels, column in zip(columns, grid.T, strict=True):
        for panel, axes in zip(panels, column, strict=False):
            _draw_panel(axes, panel, significance[panel.rows, panel.column])
    figure.suptitle(title, fontweight="bold")
    figure.supxlabel(footer, fontsize=6.5, color="#555c66", wrap=True)


def _draw_panel(axes: Any, panel: _Panel, weights: Array) -> None:
    width, height = panel.size
    axes.imshow(panel.pixels, extent=(0, width, height, 0))
    axes.set(xlim=(0, width), ylim=(height, 0), anchor="N")
    axes.set_title(panel.title, fontsize=9)
    is_top = np.isclose(weights, weights.max()) & ~np.isclose(weights.min(), weights.max())
    taken: list[tuple[float, float]] = []
    boxes = zip(panel.boxes, panel.box_names, weights, is_top, strict=True)
    # From the top down, so that a label pushed aside by another stays within its own box.
    for box, name, weight, top in sorted(boxes, key=lambda entry: entry[0][1]):
        (left, upper, right, lower), colour = box, "#ffd60a" if top else "white"
        axes.fill([left, right, right, left], [upper, upper, lower, lower], fill=False, color=colour, lw=1.6)
        text, line = f"{shortened(name)} {weight:.3f}".strip(), 0.075 * max(width, height)
        x, y = min(left, width - 0.45 * line * len(text)), upper
        while any(abs(x - u) < 0.45 * line * len(text) and abs(y - v) < line for u, v in taken):
            y += line / 2
        taken.append((x, y))
        backing = {"facecolor": colour, "edgecolor": "none", "pad": 1.5, "alpha": 0.9}
        axes.text(x + line / 8, y + line / 8, text, va="top", fontsize=8, bbox=backing, in_layout=False)
