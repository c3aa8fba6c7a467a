"""Instance scores as GeoJSON that QuPath imports: a square for each tile, and a file for each slide."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from superbag.assessment.explanation import Explanation
from superbag.core.bag_data import BagData, Slide
from superbag.core.bags import Array, sample
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.lazy_bags import progress
from superbag.core.outputs import TILES_START
from superbag.core.writing import atomic_paths

_MOST_SPACINGS = 2000
_ON_A_GRID = 0.5  # the share of instances at one distance from their neighbours
_FINEST_GRID = 1 / 8  # of the usual distance; any whole numbers lie on a grid of single pixels
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])  # GeoJSON closes a ring
_LONGEST_NAME = 150  # characters of a slide's name in a file's name


def spacing(places: Array) -> tuple[float | None, bool]:
    """The usual distance between neighbouring instances, or None of a lone one; and if they form a grid."""
    distinct = np.unique(places, axis=0).astype(float)
    if len(distinct) == 1:
        return None, True
    gaps = KDTree(distinct).query(distinct[sample(len(distinct), _MOST_SPACINGS)], k=2)[0][:, 1]
    usual, least = float(np.median(gaps)), float(gaps.min())
    steps = (distinct - distinct[0]) / least
    if least >= _FINEST_GRID * usual and np.allclose(steps, steps.round()):  # perhaps with most tiles missing
        return least, True
    return usual, bool(np.mean(np.isclose(gaps, usual)) > _ON_A_GRID)


class TileFile(NamedTuple):
    """A slide of a bag, its ``rows`` among all instances, and the length of a pixel in its coordinates."""

    path: Path
    bag: int
    slide: Slide
    rows: slice
    pixel: float


def tile_files(data: BagData, output: Path, pixel_size: float | None) -> list[TileFile]:
    """``output`` itself for one slide. Several would lie on top of each other, and so get a file each."""
    found = [(bag, *each) for bag in range(len(data.bags)) for each in data.slides_of(bag)]
    slides = [slide for _, slide, _ in found]
    if unplaced := [slide.name for slide in slides if not slide.has_coordinates]:
        advice = (
            "Choose the others with --bag."
            if len(unplaced) < len(slides)
            else "Store them with the features, name a table's in coordinate_columns=, or write a .csv."
        )
        raise InputError(
            f"GeoJSON needs each tile's coordinates, but there are none for {listed(unplaced, 3)}. {advice}"
        )
    if pixel_size is None and (in_microns := [slide.name for slide in slides if slide.is_in_microns]):
        raise InputError(
            f"The coordinates of {listed(in_microns, 3)} are in micrometres, and QuPath takes pixels. "
            "Give the slide's micrometres per pixel in pixel_size=."
        )
    paths = [output] if len(slides) == 1 else _paths(output, [slide.name for slide in slides])
    return [TileFile(path, *each, pixel_size or 1) for path, each in zip(paths, found, strict=True)]


def _paths(output: Path, names: Sequence[str]) -> list[Path]:
    """Beside ``output``, whatever the names hold, and all different even where case does not count."""
    paths, taken = [], set[str]()
    for name in names:
        ending = plain = re.sub(r"[^\w.-]", "_", name)[:_LONGEST_NAME]
        number = 1
        while ending.casefold() in taken:
            number += 1
            ending = f"{plain}-{number}"
        taken.add(ending.casefold())
        paths.append(output.with_stem(f"{output.stem}-{ending}"))
    return paths


def write_tiles(explanation: Explanation, files: Sequence[TileFile]) -> None:
    """All the files or none."""
    with atomic_paths([file.path for file in files]) as temporaries, progress(len(files), "Writing") as bar:
        for file, temporary in zip(files, temporaries, strict=True):
            features = ",\n".join(map(json.dumps, _features(explanation, file)))
            name = json.dumps(file.slide.name)
            temporary.write_text(f'{TILES_START}, "name": {name}, "features": [\n{features}\n]}}\n', "utf-8")
            bar.update()


def _features(explanation: Explanation, file: TileFile) -> Iterator[dict[str, Any]]:
    data = explanation.data
    assert data.coordinates is not None
    first = data.bags.offsets[file.bag]
    scores = explanation.scores[file.bag][file.rows.start - first : file.rows.stop - first]
    columns = {name: values.tolist() for name, values in explanation.score_columns(scores).items()}
    places = data.coordinates[file.rows].astype(float)
    if not np.isfinite(places).all():
        raise InputError(f"Some tiles of {listed([file.slide.name])} have no coordinates.")
    side, is_grid = (file.slide.tile_size, True) if file.slide.tile_size else spacing(places)
    if side is None:  # nothing tells the size of a lone tile
        shape, outlines = "Point", places
    else:
        # A tile is known by its top left corner, and a cell by its centre.
        corners = _CORNERS if is_grid else _CORNERS - 0.5
        shape, outlines = "Polygon", places[:, None, None] + side * corners
    kind = "tile" if is_grid and side else "detection"
    for instance, outline in enumerate((outlines / file.pixel).tolist()):
        measurements = {name: values[instance] for name, values in columns.items()}
        yield {
            "type": "Feature",
            "geometry": {"type": shape, "coordinates": outline},
            "properties": {"objectType": kind, "measurements": measurements},
        }
