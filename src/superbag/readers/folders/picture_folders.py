"""The pictures of a folder as bags: plain ones, annotated ones, or the patches of slides."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.features.annotations import Annotation, NotVocError, read_annotation, read_coco
from superbag.features.images import Picture, bags_from_pictures, check_picture
from superbag.features.recipe import Recipe, settle_recipe
from superbag.readers.folders import patches
from superbag.readers.folders.contents import Contents, warn_left_out
from superbag.readers.folders.folder_labels import Tree
from superbag.readers.folders.voc_folder import annotated_pictures, bags_from_annotations, with_objects
from superbag.readers.label_files import with_labels
from superbag.readers.options import ReadOptions


def read_pictures(
    found: Contents,
    options: ReadOptions,
    regions: str | None,
    embedding: str | Path | None,
    stored: Mapping[str, Any] | None,
    coco: list[Annotation] | None,
) -> BagData:
    """``coco`` holds the annotations of a COCO file that the user named."""
    wanted = regions or (stored or {}).get("regions")
    annotations = _annotations(found, options, wanted, coco)
    if not annotations and wanted != "patches" and options.labelled and patches.are_patches(found, options):
        if wanted or options.label_file is None:
            patches.warn_of_patches(found, wanted or "patches")
        wanted = wanted or "patches"
    if stored is None:
        regions = wanted or ("boxes" if annotations else "segments")
    recipe = settle_recipe("pictures", stored, regions=regions, embedding=embedding)
    if recipe.regions == "patches":
        return _read_patches(found, options, recipe)
    labels_are_objects = annotations and options.labelled and options.label_file is None
    if recipe.regions == "boxes" or labels_are_objects:
        if not annotations:
            raise InputError(
                f"{found.folder} has no VOC annotations or COCO file, which regions='boxes' needs."
            )
        return _read_annotated(found, annotations, options, recipe)
    labels = media_labels(found.folder, found.pictures, found.ids(found.pictures), options)
    files = _sound([found.folder / bag_id for bag_id in labels["bag_ids"]], options)
    return with_labels(
        bags_from_pictures(list(map(Picture, files)), found.ids(files), recipe), labels, options
    )


def media_labels(folder: Path, files: list[Path], bag_ids: list[str], options: ReadOptions) -> dict[str, Any]:
    """For ``with_labels``. Files to predict keep their classes, if their folders give any."""
    tree = Tree.of(folder, files)
    labels = tree.labels(bag_ids, options)
    if not options.labelled and options.label_file is None:
        with suppress(InputError):
            labels["y"] = tree.classes()
    return labels


def _sound(files: list[Path], options: ReadOptions) -> list[Path]:
    if not options.skip_bad:
        return files  # describing them will find a fault
    sound = []
    for file in files:
        with options.attempt(file):
            check_picture(Picture(file))
            sound.append(file)
    options.check_some_are_left(len(sound))
    return sound


def _read_patches(found: Contents, options: ReadOptions, recipe: Recipe) -> BagData:
    slides = list(dict.fromkeys(file.parent for file in found.pictures))
    id_of = dict(zip(slides, patches.slide_ids(found, slides), strict=True))
    labels = media_labels(found.folder, slides, list(id_of.values()), options)
    is_labelled = np.isin([id_of[file.parent] for file in found.pictures], labels["bag_ids"])
    files = _sound(
        [file for file, wanted in zip(found.pictures, is_labelled, strict=True) if wanted], options
    )
    return with_labels(patches.bags_from_patches(files, id_of, recipe), labels, options)


def _read_annotated(
    found: Contents, annotations: list[Annotation], options: ReadOptions, recipe: Recipe
) -> BagData:
    boxed = recipe.regions == "boxes"
    some_have_none = len(found.pictures) > len(annotations) + len(options.left_out)
    described = annotated_pictures(
        found, with_objects(annotations) if boxed else annotations, options, boxed=boxed
    )
    paths, bag_ids = list(described), found.ids(list(described))
    if some_have_none:
        warn_left_out(sorted(set(found.pictures) - set(paths)), "without annotated objects")
    uses_objects = options.label_file is None
    # The objects are the labels, so the folders have only a split to give.
    labels = Tree.of(found.folder, paths).labels(
        bag_ids, replace(options, labelled=options.labelled and not uses_objects)
    )
    data = bags_from_annotations(
        list(described.values()), paths, bag_ids, recipe, labelled=options.labelled and uses_objects
    )
    return with_labels(data if uses_objects else replace(data, instance_labels=None), labels, options)


def _annotations(
    found: Contents, options: ReadOptions, regions: str | None, coco: list[Annotation] | None
) -> list[Annotation]:
    """Of the VOC files, or else the COCO files. Other XML alone is an error if boxes may have been meant."""
    annotations, foreign = [], []
    for file in found.xml:
        with options.attempt(file):
            try:
                annotations.append(read_annotation(file, with_boxes=regions in (None, "boxes")))
            except NotVocError as error:
                foreign.append(error)
    if not annotations and options.left_out:
        options.check_some_are_left(0)
    annotations = annotations or coco or [each for file in found.json for each in read_coco(file) or []]
    if foreign and not annotations and regions is None:
        raise InputError(
            f"{foreign[0]} To read the pictures without boxes, give regions='segments' or 'tiles'."
        )
    if not annotations and not found.pictures:
        raise InputError(f"{found.folder} holds no pictures.")
    if found.is_one_file:
        stem = found.pictures[0].stem.lower()
        return [annotation for annotation in annotations if annotation.path.stem.lower() == stem]
    return annotations
