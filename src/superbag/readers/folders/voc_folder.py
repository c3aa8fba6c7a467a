"""Annotated pictures as bags: a bag per picture, an instance per box."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.features.annotations import Annotation
from superbag.features.images import Picture, bags_from_pictures, check_picture
from superbag.features.recipe import Recipe
from superbag.readers.folders.contents import Contents
from superbag.readers.options import ReadOptions


def with_objects(annotations: Sequence[Annotation]) -> list[Annotation]:
    """The annotations that have a box. The others would be empty bags, so they go, with a warning."""
    empty = [annotation.path for annotation in annotations if not annotation.classes]
    if len(empty) == len(annotations):
        raise InputError(f"No annotation has an <object>, so every bag is empty. The first is {empty[0]}.")
    if empty:
        warnings.warn(
            f"Left out {len(empty)} annotation(s) without objects, such as {empty[0]}.", stacklevel=2
        )
    return [annotation for annotation in annotations if annotation.classes]


def class_matrix(annotations: Sequence[Annotation]) -> tuple[tuple[str, ...], Array]:
    """The sorted class names, and which of them each picture shows."""
    for annotation in annotations:
        if "" in annotation.classes:
            raise InputError(f"{annotation.path}: object {annotation.classes.index('') + 1} has no <name>.")
    names = tuple(sorted({name for annotation in annotations for name in annotation.classes}))
    return names, np.array(
        [[name in annotation.classes for name in names] for annotation in annotations], int
    )


def find_pictures(found: Contents, annotations: Sequence[Annotation]) -> list[Path]:
    """Each annotation's picture: the nearest one of the same stem, else the one that it names."""
    return list(annotated_pictures(found, annotations, ReadOptions(), boxed=False))


def annotated_pictures(
    found: Contents, annotations: Sequence[Annotation], options: ReadOptions, *, boxed: bool
) -> dict[Path, Annotation]:
    """The same with their annotations; under ``skip_bad``, only the sound ones."""
    by_stem = defaultdict(list)
    for path in found.pictures:
        by_stem[path.stem.lower()].append(path)
    described: dict[Path, Annotation] = {}
    for annotation in annotations:
        picture = None
        with options.attempt(annotation.path):
            candidate = _picture_of(annotation, by_stem, found.folder)
            if options.skip_bad:
                check_picture(
                    Picture(candidate, annotation.boxes, annotation.size) if boxed else Picture(candidate)
                )
                if options.labelled and "" in annotation.classes:
                    raise InputError("An object has no <name>.")
            picture = candidate
        if picture is not None and described.setdefault(picture, annotation) is not annotation:
            raise InputError(f"{described[picture].path} and {annotation.path} both describe {picture}.")
    options.check_some_are_left(len(described))
    return described


def _picture_of(annotation: Annotation, by_stem: dict[str, list[Path]], folder: Path) -> Path:
    # The stem comes first because <filename> goes stale when files are renamed.
    stems = annotation.path.stem, Path(annotation.path.stem).stem, Path(annotation.picture_name).stem
    candidates = next((by_stem[stem.lower()] for stem in stems if stem.lower() in by_stem), None)
    if not candidates:
        raise InputError(
            f"{annotation.path} has no picture: {annotation.picture_name or stems[0]} is not in {folder}."
        )

    def closeness(path: Path) -> tuple[bool, int, bool]:
        shared = len(set(path.parent.parts) & set(annotation.path.parent.parts))
        return (
            path.parent == annotation.path.parent,
            shared,
            path.name.lower() == annotation.picture_name.lower(),
        )

    best, *others = sorted(candidates, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(best):
        raise InputError(f"{annotation.path} could describe {best} or {others[0]}. Remove or rename one.")
    return best


def bags_from_annotations(
    annotations: Sequence[Annotation],
    paths: Sequence[Path],
    bag_ids: Sequence[str],
    recipe: Recipe,
    *,
    labelled: bool = True,
) -> BagData:
    """Bags labelled with their objects' classes. A box's own class goes to ``instance_labels`` only."""
    boxed = recipe.regions == "boxes"
    pictures = [
        Picture(path, annotation.boxes, annotation.size) if boxed else Picture(path)
        for annotation, path in zip(annotations, paths, strict=True)
    ]
    classes = [name for annotation in annotations for name in annotation.classes]
    if not labelled and not (classes and all(classes)):
        return bags_from_pictures(pictures, bag_ids, recipe)
    names, y = class_matrix(annotations)
    instance_labels = np.array(classes)[:, None] == np.array(names) if boxed else None
    data = bags_from_pictures(pictures, bag_ids, recipe)
    return replace(data, y=y, label_names=names, instance_labels=instance_labels, labels_are_listed=True)
