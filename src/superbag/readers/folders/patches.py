"""Slides that were cut into patches: a folder is a bag, and each picture in it an instance."""

from __future__ import annotations

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from superbag.core.bag_data import BagData
from superbag.features.images import Picture, bags_from_pictures
from superbag.features.recipe import Recipe
from superbag.readers.folders.contents import Contents
from superbag.readers.folders.folder_labels import Tree
from superbag.readers.grouping import Grouping
from superbag.readers.label_files import count_named
from superbag.readers.options import ReadOptions

_X_AND_Y = re.compile(r"(\d+)(?:[_,\s]+y?|-?y)[_=-]?(\d+)(?:-\d+)?\D*$")


def are_patches(found: Contents, options: ReadOptions) -> bool:
    """Whether each class has folders of its own, or the label file names the pictures' folders."""
    if options.label_file is None:
        return Tree.of(found.folder, found.pictures).has_folders_within_classes
    slides = sorted({file.parent for file in found.pictures})
    if found.folder in slides or 2 * count_named(found.ids(found.pictures), options) > len(found.pictures):
        return False
    return 2 * count_named(found.ids(slides), options) > len(slides)


def warn_of_patches(found: Contents, regions: str) -> None:
    example = found.pictures[0].parent
    if regions == "patches":
        message = (
            f"Each folder such as {example} is taken as one bag of patches. Say so with regions='patches', "
            "or give regions='segments' for a bag per picture."
        )
    else:
        message = (
            f"Each picture is a bag. If a folder such as {example} holds the patches of one slide, folds "
            "will part them and flatter the scores: give regions='patches'."
        )
    warnings.warn(message, stacklevel=3)


def slide_ids(found: Contents, slides: list[Path]) -> list[str]:
    """The folders' names; their paths if the names alone repeat."""
    names = [slide.absolute().name for slide in slides]
    return names if len(set(names)) == len(names) else found.ids(slides)


def bags_from_patches(files: list[Path], id_of: dict[Path, str], recipe: Recipe) -> BagData:
    """Names such as 512_256.png give the coordinates."""
    slides = Grouping.of(np.array([id_of[file.parent] for file in files]))
    single = bags_from_pictures([Picture(file) for file in files], [file.name for file in files], recipe)
    places = [match.groups() for file in files if (match := _X_AND_Y.search(file.stem))]
    return replace(
        single,
        bags=slides.bags(single.bags.instances, single.bags.feature_names),
        bag_ids=slides.bag_ids,
        images=tuple(dict.fromkeys(file.parent for file in files)),
        boxes=None,
        instance_names=single.bag_ids[slides.order],
        coordinates=np.array(places, float)[slides.order] if len(places) == len(files) else None,
    )
