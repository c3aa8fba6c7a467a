"""A bag's instances in the colours of their scores: on a slide, in a picture, or in a row."""

from __future__ import annotations

import io
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from superbag.assessment.explanation import Reason, Scale
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, sample
from superbag.core.errors import InputError
from superbag.experiment.report.canvas import render
from superbag.experiment.report.document import Figure
from superbag.features.pictures import open_picture
from superbag.features.regions import segment_numbers

_INCHES = 5.0, 4.2
_PICTURE_PIXELS, _CROP_PIXELS = 640, 128
_MOST_SPACINGS = 2000
_ON_A_GRID = 0.5  # the share of instances at one distance from their neighbours
_SMALLEST_DOT, _LARGEST_DOT = 1 / 150, 1 / 25  # of the slide: to be seen, and not to cover each other
_DARKEST = 0.75  # how much of a region at the bottom of the scale is shaded away
_CLEAR_FROM = 0.6  # of the scale: a region that speaks for the class is hardly shaded
_DIMMEST_REGION = 0.2  # so that a box stands out from what lies in none
_MARK = "#e8003d"


def drawing(data: BagData, reason: Reason, scale: Scale) -> Figure:
    rows = data.bags.rows(np.array([reason.bag]))
    if data.coordinates is not None and np.isfinite(data.coordinates[rows]).all():
        name, title, draw = "map.png", "Heat map", partial(_heat_map, data.coordinates[rows].astype(float))
    elif data.boxes is not None and data.images is not None:
        picture, regions = open_picture(data.images[reason.bag]), data.recipe.get("regions")
        name, title, draw = (
            "shaded.jpg",
            "Shaded picture",
            partial(_shaded, picture, data.boxes[rows], regions),
        )
    else:
        name, title, draw = "scores.png", "Scores of the instances", partial(_dots)
    return Figure(name, render(name, _INCHES, partial(draw, reason, scale)), title, "")


def crop_of(data: BagData, bag: int, instance: int) -> Figure | None:
    """None for an instance that is no part of a picture, or whose picture has gone."""
    if data.images is None or data.instance_names is None:
        return None
    row = data.bags.offsets[bag] + instance
    try:
        if data.boxes is None:  # the bag is a folder of patches
            picture = open_picture(data.images[bag] / data.instance_names[row])
        else:
            picture = open_picture(data.images[bag]).crop(tuple(data.boxes[row]))
    except InputError:
        return None
    picture.thumbnail((_CROP_PIXELS, _CROP_PIXELS))
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=88)
    return Figure("crop.jpg", content.getvalue(), f"instance {instance + 1}", "")


def _colours(scale: Scale) -> dict[str, Any]:
    from matplotlib.colors import TwoSlopeNorm

    return {"cmap": "viridis", "norm": TwoSlopeNorm(scale.least, scale.low, scale.high)}


def _heat_map(places: Array, reason: Reason, scale: Scale, figure: Any) -> None:
    """Tiles of a grid are squares that touch; cells and other points are dots."""
    from matplotlib.collections import EllipseCollection, PolyCollection

    distinct = np.unique(places, axis=0)
    gaps = KDTree(distinct).query(distinct[sample(len(distinct), _MOST_SPACINGS)], k=2)[0][:, 1]
    side = float(np.median(gaps)) if len(distinct) > 1 else 1.0
    order = np.argsort(reason.scores, kind="stable")  # the highest are drawn last, on top
    axes = figure.subplots()
    style: Any = {"array": reason.scores[order], "linewidths": 0, **_colours(scale)}
    marks: Any
    if len(distinct) == 1 or np.mean(np.isclose(gaps, side)) > _ON_A_GRID:
        corners = side / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        marks = PolyCollection(places[order, None] + corners, antialiaseds=False, **style)
    else:
        extent = np.ptp(places, axis=0).max()
        side = float(np.clip(side, _SMALLEST_DOT * extent, _LARGEST_DOT * extent))
        marks = EllipseCollection(
            side, side, 0, units="xy", offsets=places[order], offset_transform=axes.transData, **style
        )
    axes.add_collection(marks)
    (left, top), (right, bottom) = places.min(axis=0) - side, places.max(axis=0) + side
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel="x", ylabel="y")
    axes.locator_params(nbins=5)
    bar = figure.colorbar(marks, shrink=0.7, label=scale.label, extend="both")
    bar.set_ticks(scale[:3], labels=[f"{level:.3g}" for level in scale[:3]])
    for rank, instance in enumerate(reason.telling, 1):
        axes.plot(*places[instance], "o", markersize=11, markerfacecolor="none", color=_MARK)
        _number(axes, rank, places[instance], offset=(7, 7))


def _shaded(
    picture: Image.Image, boxes: Array, regions: str | None, reason: Reason, scale: Scale, figure: Any
) -> None:
    """The lower a region's score, the darker. Of overlapping boxes the higher holds. A lone one is clear."""
    shares = np.interp(scale.shares(reason.scores), (0, _CLEAR_FROM), (_DIMMEST_REGION, 1))
    shares = shares if len(shares) > 1 else np.ones(1)
    (width, height), small = picture.size, picture.copy()
    small.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
    numbers = segment_numbers(picture)[1] if regions == "segments" else None
    extent, axes = (0, width, height, 0), figure.subplots()
    axes.imshow(small, extent=extent)
    if numbers is not None and numbers.max() == len(shares):
        brightness = shares[numbers - 1]
        for instance in reason.telling:
            is_inside = np.pad(numbers == instance + 1, 1)
            axes.contour(is_inside, [0.5], colors=_MARK, linewidths=1.2, extent=(0, width, 0, height))
        centres = [
            np.argwhere(numbers == instance + 1).mean(axis=0)[::-1] * width / numbers.shape[1]
            for instance in reason.telling
        ]
    else:
        brightness = np.zeros(small.size[::-1])
        for instance in np.argsort(shares):
            left, top, right, bottom = np.rint(boxes[instance] * small.width / width).astype(int)
            brightness[top:bottom, left:right] = shares[instance]
        for left, top, right, bottom in boxes[reason.telling]:
            axes.fill([left, right, right, left], [top, top, bottom, bottom], fill=False, color=_MARK, lw=1.4)
        centres = list((boxes[reason.telling, :2] + boxes[reason.telling, 2:]) / 2)
    shade = np.zeros((*brightness.shape, 4))
    shade[..., 3] = _DARKEST * (1 - brightness)
    axes.imshow(shade, extent=extent)
    for rank, centre in enumerate(centres, 1):
        _number(axes, rank, centre, offset=(0, 0))
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()


def _dots(reason: Reason, scale: Scale, figure: Any) -> None:
    axes, numbers = figure.subplots(), np.arange(1, len(reason.scores) + 1)
    axes.scatter(numbers, reason.scores, c=reason.scores, s=30, **_colours(scale))
    axes.axhline(scale.least, color="#8b949e", linestyle=":", linewidth=1)
    axes.update_datalim([(0.5, scale.low), (len(numbers) + 0.5, scale.high)])
    axes.set(xlabel="instance", ylabel=scale.label)
    axes.locator_params(axis="x", integer=True)
    axes.grid()
    for rank, instance in enumerate(reason.telling, 1):
        _number(axes, rank, (instance + 1, reason.scores[instance]), offset=(7, 0))


def _number(axes: Any, rank: int, place: Any, offset: tuple[int, int]) -> None:
    backing = {"facecolor": _MARK, "edgecolor": "none", "pad": 1.5}
    axes.annotate(
        str(rank),
        place,
        offset,
        textcoords="offset points",
        color="white",
        fontsize=8,
        weight="bold",
        bbox=backing,
    )
