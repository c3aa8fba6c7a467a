"""An explanation as one HTML page: each bag's instances in the colours of their scores."""

from __future__ import annotations

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from superbag import __version__
from superbag.assessment.explanation import Explanation, Influence, Reason, Scale, place_text
from superbag.assessment.tiles import spacing
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.writing import atomic_path
from superbag.features.pictures import open_picture
from superbag.features.regions import segment_numbers
from superbag.features.text import cut_passages
from superbag.report.canvas import render
from superbag.report.document import Figure
from superbag.report.formats import template

_INCHES = 5.0, 4.2
_PICTURE_PIXELS, _CROP_PIXELS = 640, 128
_SMALLEST_DOT, _LARGEST_DOT = 1 / 150, 1 / 25  # of the slide: to be seen, and not to cover each other
_DARKEST = 0.75  # how much of a region at the bottom of the scale is shaded away
_CLEAR_FROM = 0.6  # of the scale: a region that speaks for the class is hardly shaded
_DIMMEST_REGION = 0.2  # so that a box stands out from what lies in none
_MARK = "#e8003d"
_MOST_BAGS = 100
_MOLECULE_PIXELS, _NEIGHBOUR_PIXELS = (560, 340), (400, 260)
_LONGEST_LEAD = 200  # characters that are shown before a document's first mark; more are folded away
_PARAGRAPH_BREAK = "\u2029"

Marks: TypeAlias = dict[int, int]  # from a rank in the list to the instance in the figure that it marks


def drawings(data: BagData, reason: Reason, scale: Scale) -> list[tuple[str, Figure]]:
    """A figure of the bag. One that was merged gets a heat map for each slide, under that slide's name."""
    slides, first = data.slides_of(reason.bag), data.bags.offsets[reason.bag]
    if len(slides) == 1 or not any(slide.has_coordinates for slide, _ in slides):
        rows = slice(first, data.bags.offsets[reason.bag + 1])
        return [("", _drawing(data, rows, reason, dict(enumerate(reason.telling, 1)), scale))]
    figures = []
    for slide, rows in slides:
        own = range(rows.start - first, rows.stop - first)
        marks = {
            rank: instance - own.start for rank, instance in enumerate(reason.telling, 1) if instance in own
        }
        part = reason._replace(scores=reason.scores[own.start : own.stop])
        figures.append((slide.name, _drawing(data, rows, part, marks, scale)))
    return figures


def _drawing(data: BagData, rows: slice, reason: Reason, marks: Marks, scale: Scale) -> Figure:
    if data.coordinates is not None and np.isfinite(places := data.coordinates[rows]).all():
        name, title, draw = "map.png", "Heat map", partial(_heat_map, places.astype(float), marks)
    elif data.boxes is not None and data.images is not None:
        picture, regions = open_picture(data.images[reason.bag]), data.recipe.get("regions")
        name, title, draw = (
            "shaded.jpg",
            "Shaded picture",
            partial(_shaded, picture, data.boxes[rows], regions),
        )
    else:
        name, title, draw = "scores.png", "Scores of the instances", partial(_dots, marks)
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


def _heat_map(places: Array, ranked: Marks, reason: Reason, scale: Scale, figure: Any) -> None:
    """Tiles of a grid are squares that touch; cells and other points are dots."""
    from matplotlib.collections import EllipseCollection, PolyCollection

    side, is_grid = spacing(places)
    side = side or 1.0
    order = np.argsort(reason.scores, kind="stable")  # the highest are drawn last, on top
    axes = figure.subplots()
    style: Any = {"array": reason.scores[order], "linewidths": 0, **_colours(scale)}
    marks: Any
    if is_grid:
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
    for rank, instance in ranked.items():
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


def _dots(ranked: Marks, reason: Reason, scale: Scale, figure: Any) -> None:
    axes, numbers = figure.subplots(), np.arange(1, len(reason.scores) + 1)
    axes.scatter(numbers, reason.scores, c=reason.scores, s=30, **_colours(scale))
    axes.axhline(scale.least, color="#8b949e", linestyle=":", linewidth=1)
    axes.update_datalim([(0.5, scale.low), (len(numbers) + 0.5, scale.high)])
    axes.set(xlabel="instance", ylabel=scale.label)
    axes.locator_params(axis="x", integer=True)
    axes.grid()
    for rank, instance in ranked.items():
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


class Item(NamedTuple):
    """An instance in a list: its score or influence, what it is called, and how it looks or reads."""

    value: float
    name: str
    crop: Figure | None = None
    text: str = ""


class Stretch(NamedTuple):
    """A part of a document. ``rank`` is that of the passage that starts here, or 0."""

    text: str
    share: float
    is_marked: bool
    rank: int


class Card(NamedTuple):
    bag_id: str
    heading: str
    facts: list[str]
    figures: Sequence[tuple[str, Figure]] = ()
    folded: tuple[Stretch, ...] = ()
    stretches: tuple[Stretch, ...] = ()
    n_telling: int = 0
    own: tuple[Item, ...] = ()
    training: tuple[Item, ...] = ()
    molecules: tuple[Item, ...] = ()


def write_page(explanation: Explanation, path: Path) -> None:
    data = explanation.data
    cautions = list(explanation.cautions)
    if len(data.bags) > _MOST_BAGS:
        omission = (
            f"The page shows the first {_MOST_BAGS} of {len(data.bags):,} bags. Choose others with --bag."
        )
        warnings.warn(omission, stacklevel=2)
        cautions.append(omission)
    cards = []
    for bag in range(min(len(data.bags), _MOST_BAGS)):
        if not (reasons := list(explanation.reasons(bag))):
            cards.append(Card(str(data.bag_ids[bag]), "no label", []))
        cards += [_card(explanation, reason) for reason in reasons]
    page = template(__package__, "explanation.html").render(
        source=Path(data.source).name,
        cards=cards,
        cautions=cautions,
        score_format=explanation.score_format,
        regresses=not explanation.is_of_classes,
        score_meaning=explanation.score_meaning,
        of_molecules=data.molecules is not None,
        shows_training=explanation.training is not None,
        version=__version__,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _card(explanation: Explanation, reason: Reason) -> Card:
    data, bag, scale = explanation.data, reason.bag, explanation.scales[reason.k]
    row, facts = explanation.predictions.iloc[bag], [f"{len(reason.scores):,} instances"]
    if (column := f"probability_{explanation.task.names[reason.k]}") in row:
        of_class = "" if reason.is_predicted else f" of {explanation.task.names[reason.k]}"
        facts.insert(0, f"probability{of_class} {row[column]:.3f}")
    if "novelty_percentile" in row:
        facts.append(f"novelty percentile {row['novelty_percentile']:.0f}")
    if not len(reason.telling) and explanation.is_of_classes:
        facts.append(f"no single instance speaks for {explanation.task.names[reason.k]}")
    own = tuple(
        _item(
            reason.scores[instance],
            [
                f"instance {instance + 1}",
                "" if explanation.is_text else explanation.instance_name(bag, instance),
            ],
            data,
            bag,
            instance,
        )
        for instance in reason.best
    )
    influences = tuple(_training_item(explanation, each) for each in reason.influences)
    card = Card(
        str(data.bag_ids[bag]),
        explanation.heading(reason),
        facts,
        n_telling=len(reason.telling),
        own=own,
        training=influences,
    )
    if data.molecules is not None:
        from superbag.assessment.molecule_views import molecule_drawing

        nearest = tuple(
            Item(found.similarity, name, molecule_drawing(found.smiles, _NEIGHBOUR_PIXELS))
            for found, name in explanation.neighbours(bag)
        )
        return card._replace(
            figures=[("", molecule_drawing(data.molecules[bag], _MOLECULE_PIXELS))], molecules=nearest
        )
    if data.documents is not None:
        stretches = tuple(_stretches(data.documents[bag], reason, scale))
        first = next((place for place, stretch in enumerate(stretches) if stretch.is_marked), 0)
        first = first if sum(len(stretch.text) for stretch in stretches[:first]) > _LONGEST_LEAD else 0
        return card._replace(folded=stretches[:first], stretches=stretches[first:])
    return card._replace(figures=drawings(data, reason, scale))


def _item(value: float, names: list[str], data: BagData, bag: int, instance: int) -> Item:
    text = "" if data.documents is None else cut_passages(data.documents[bag])[instance].text
    return Item(value, ", ".join(filter(None, names)), crop_of(data, bag, instance), text)


def _training_item(explanation: Explanation, influence: Influence) -> Item:
    assert explanation.training is not None
    data, (value, bag, instance) = explanation.training.data, influence
    row = data.bags.offsets[bag] + instance
    place = place_text(None if data.coordinates is None else data.coordinates[row])
    if place and "merged" in data.recipe:
        slide = next(slide for slide, rows in data.slides_of(bag) if row < rows.stop)
        place = f"{slide.name} {place}"
    names = [f"instance {instance + 1} of bag {explanation.training_name(bag)}", place]
    return _item(value, names, data, bag, instance)


def _stretches(document: str, reason: Reason, scale: Scale) -> Iterator[Stretch]:
    """Passages overlap, so the text is cut wherever one starts or ends, and takes the higher score."""
    text, passages = _with_line_breaks(document), cut_passages(document)[1:]
    starts = np.array([passage.start for passage in passages])
    stops = starts + [len(passage.text) for passage in passages]
    shares, marked = scale.shares(reason.scores[1:]), reason.telling - 1
    ranks = {starts[passage]: rank for rank, passage in enumerate(marked, 1)}
    for start, stop in pairwise(np.unique([*starts, *stops])):
        covers = (starts <= start) & (stop <= stops)
        part = text[start:stop].replace(_PARAGRAPH_BREAK, "\n\n")
        yield Stretch(part, shares[covers].max(initial=0), covers[marked].any(), ranks.get(start, 0))


def _with_line_breaks(document: str) -> str:
    """The text that passages are cut from, with a break in place of each space that stands for one."""

    def one_character(gap: re.Match[str]) -> str:
        n_breaks = len(f".{gap[0]}.".splitlines()) - 1
        return (" ", "\n", _PARAGRAPH_BREAK)[min(n_breaks, 2)]

    return re.sub(r"\s+", one_character, unicodedata.normalize("NFKC", document).strip())
