"""Pictures as bags: an instance per box, tile or segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.files import blaming
from superbag.features import descriptors, regions
from superbag.features.cache import Entry, cached_map, file_digest
from superbag.features.embeddings import Embedder
from superbag.features.pictures import PictureError, open_picture
from superbag.features.recipe import Recipe
from superbag.features.regions import Box, Region

_MAX_PICTURE_BYTES = 1024 * limits.MIB
_PICTURES_PER_WORKER = 32
_RESIDUE = 1e-10  # the texture of a flat region is 0, but for rounding that differs between processors


@dataclass(frozen=True)
class Picture:
    """A file, and what its annotation says, if it has one."""

    path: Path
    boxes: tuple[Box, ...] = ()
    size: tuple[int, int] | None = None


def bags_from_pictures(pictures: Sequence[Picture], bag_ids: Sequence[str], recipe: Recipe) -> BagData:
    """Unlabelled bags. The caller's ``joblib.parallel_config`` chooses where pictures are processed."""
    if recipe.embedding is None:
        compute = partial(_describe_batch, recipe.regions)
    else:
        compute = partial(_embed_batch, recipe.embedder, recipe.regions)
    entries = cached_map(
        compute,
        pictures,
        [(recipe.cache_key, _digest(picture.path), picture.boxes, picture.size) for picture in pictures],
        batch_size=_PICTURES_PER_WORKER * effective_n_jobs(None),
        unit="picture",
    )
    bags = Bags.from_sizes(
        np.concatenate([entry["features"] for entry in entries]), [len(entry["boxes"]) for entry in entries]
    )
    if recipe.embedding is None and recipe.version > 1:
        bags.instances[abs(bags.instances) < _RESIDUE] = 0
    boxes = np.concatenate([entry["boxes"] for entry in entries])
    noun = {"segments": "segment", "tiles": "tile"}.get(recipe.regions or "", "box")
    return BagData(
        bags if recipe.embedding else replace(bags, feature_names=descriptors.FEATURE_NAMES),
        None,
        np.array(bag_ids, dtype=str),
        blocks=None if recipe.embedding else descriptors.BLOCKS,
        instance_names=np.array([f"{noun} {tuple(box)}" for box in boxes.tolist()]),
        images=tuple(picture.path for picture in pictures),
        boxes=boxes,
        recipe=recipe.as_json(),
    )


def check_picture(picture: Picture) -> None:
    """Raise what describing it would, at less cost."""
    with blaming(picture.path):
        limits.check_file_size(picture.path, _MAX_PICTURE_BYTES)
        content = picture.path.read_bytes()
    _regions_of(picture, content, "boxes")


def _digest(path: Path) -> str:
    with blaming(path):
        limits.check_file_size(path, _MAX_PICTURE_BYTES)
        return file_digest(path)


def _describe_batch(region_kind: str | None, pictures: list[Picture]) -> list[Entry]:
    # Workers get the bytes, since a cluster need not share our file system.
    return Parallel()(
        delayed(_describe)(picture, picture.path.read_bytes(), region_kind) for picture in pictures
    )


def _describe(picture: Picture, content: bytes, region_kind: str | None) -> Entry:
    found = _regions_of(picture, content, region_kind)
    return _entry(found, np.array([descriptors.describe(region) for region in found]))


def _embed_batch(embedder: Embedder, region_kind: str | None, pictures: list[Picture]) -> list[Entry]:
    found = Parallel()(
        delayed(_regions_of)(picture, picture.path.read_bytes(), region_kind) for picture in pictures
    )
    vectors = embedder.embed_crops([region.picture for of_one in found for region in of_one])
    return list(map(_entry, found, Bags.from_sizes(vectors, [len(of_one) for of_one in found])))


def _entry(found: list[Region], features: Array) -> Entry:
    return {"features": features, "boxes": np.array([region.box for region in found], dtype=np.int64)}


def _regions_of(picture: Picture, content: bytes, region_kind: str | None) -> list[Region]:
    opened = open_picture(picture.path, content, picture.size)
    if region_kind == "segments":
        return list(regions.segments(opened))
    if region_kind == "tiles":
        return list(regions.tiles(opened))
    if region_kind == "patches":
        return [regions.crop(opened, (0, 0, *opened.size))]
    found = []
    for number, (left, top, right, bottom) in enumerate(picture.boxes, start=1):
        right, bottom = min(right, opened.width), min(bottom, opened.height)
        if left >= right or top >= bottom:
            raise PictureError(
                f"{picture.path}: box {number} lies outside the picture, which is {opened.size}, or is empty."
            )
        found.append(regions.crop(opened, (left, top, right, bottom)))
    return found
