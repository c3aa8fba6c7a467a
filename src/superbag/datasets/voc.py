"""The papers' subset of PASCAL VOC 2010, drawn by seed."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.features.annotations import read_annotation
from superbag.features.recipe import settle_recipe
from superbag.readers.folders.contents import Contents
from superbag.readers.folders.voc_folder import (
    bags_from_annotations,
    class_matrix,
    find_pictures,
    with_objects,
)


def read_voc(
    folder: Path,
    *,
    seed: int = 0,
    n_images: int = 1864,
    min_per_class: int = 100,
    embedding: str | Path | None = None,
) -> BagData:
    """A bag per drawn trainval image, and an instance per box."""
    annotations = with_objects([read_annotation(path) for path in _trainval(folder)])
    names, y = class_matrix(annotations)
    chosen = draw_subset(y, n_images, min_per_class, np.random.default_rng(seed))
    if len(chosen) < n_images:
        warnings.warn(f"{folder} has only {len(chosen)} images; {n_images} were asked for.", stacklevel=3)
    counts = zip(names, y[chosen].sum(axis=0), strict=True)
    if short := [f"{name} ({count})" for name, count in counts if count < min_per_class]:
        warnings.warn(
            f"VOC classes with fewer than {min_per_class} images: {', '.join(short)}.", stacklevel=3
        )
    annotations = [annotations[index] for index in chosen]
    return bags_from_annotations(
        annotations,
        find_pictures(Contents.of(folder / "JPEGImages"), annotations),
        [annotation.path.stem for annotation in annotations],
        settle_recipe("pictures", None, regions="boxes", embedding=embedding),
    )


def draw_subset(y: Array, n_images: int, min_per_class: int, rng: np.random.Generator) -> Array:
    """Rising indices. The class with the fewest images draws next, until all have enough; then chance."""
    order = rng.permutation(len(y))
    shuffled = y[order].astype(bool)
    free = np.ones(len(y), bool)
    counts, targets = np.zeros(y.shape[1], int), np.minimum(y.sum(axis=0), min_per_class)
    for _ in range(min(n_images, len(y))):
        needy = np.flatnonzero(counts < targets)
        eligible = free & shuffled[:, needy[counts[needy].argmin()]] if len(needy) else free
        free[drawn := eligible.argmax()] = False
        counts += shuffled[drawn]
    return np.sort(order[~free])


def _trainval(folder: Path) -> list[Path]:
    """The official archive also annotates images of other tasks, which its list leaves out."""
    listing = folder / "ImageSets" / "Main" / "trainval.txt"
    if listing.exists():
        stems = set(listing.read_text("utf-8-sig", errors="replace").split())
    else:
        stems = {path.stem for path in folder.glob("Annotations/[!.]*.xml")}
    if not stems:
        raise InputError(f"{folder} lists no images: expected Annotations/*.xml and JPEGImages/*.jpg in it.")
    return [folder / "Annotations" / f"{stem}.xml" for stem in sorted(stems)]
