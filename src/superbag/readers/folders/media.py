"""A folder of documents or pictures as bags: plain ones, annotated ones, or the patches of slides."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, text_lines
from superbag.features.annotations import Annotation, NotVocError, read_annotation, read_coco
from superbag.features.images import Picture, bags_from_pictures, check_picture
from superbag.features.pictures import PictureError
from superbag.features.recipe import Recipe, settle_recipe
from superbag.features.text import bags_from_documents
from superbag.readers.bag_columns import with_fields
from superbag.readers.finishing import finish
from superbag.readers.folders.cohorts import plan_media
from superbag.readers.folders.contents import Contents, beside, refuse_parts_of_one_set, warn_left_out
from superbag.readers.folders.folder_labels import Tree
from superbag.readers.folders.voc_folder import annotated_pictures, bags_from_annotations, with_objects
from superbag.readers.grouping import Grouping
from superbag.readers.label_files import count_named
from superbag.readers.labels import with_one_spelling
from superbag.readers.options import SKIP_ADVICE, ReadOptions

MAX_DOCUMENT_BYTES = 64 * limits.MIB
_X_AND_Y = re.compile(r"(\d+)(?:[_,\s]+y?|-?y)[_=-]?(\d+)(?:-\d+)?\D*$")


def read_media_folder(
    path: FilePath,
    *,
    label_file: FilePath | None = None,
    labelled: bool = True,
    regions: str | None = None,
    embedding: str | Path | None = None,
    recipe: Mapping[str, Any] | None = None,
    **label_options: Any,
) -> BagData:
    """A bag per picture or document, from a folder or one such file.

    Parameters
    ----------
    label_file : path, optional
        A table of file names and labels. Without one, annotations or a folder per class give them.
    labelled : bool
        False if labels may be absent, as for prediction.
    regions : "boxes", "segments", "tiles" or "patches", optional
        A picture's instances; with "patches", a folder is a bag and its pictures are the instances.
        The default is boxes if there are VOC or COCO annotations, patches if each class has folders of its
        own, and otherwise segments.
    embedding : str or path, optional
        A pretrained model's name or folder, in place of the papers' features.
    recipe : dict, optional
        ``BagData.recipe`` of the training files, to give new ones the same features.
    **label_options
        How to read the label file, as for ``read_bags``: ``label_columns=``, ``group_column=`` and so on.
    """
    options = ReadOptions(
        label_file=label_file,
        labelled=labelled,
        recipe=dict(recipe) if recipe else None,
        regions=regions,
        embedding=embedding,
        **label_options,
    )
    source = Path(path)
    with blaming(source):
        if not source.exists():
            raise InputError("It is not a folder.")
        found = Contents.of_one(source) if source.is_file() else Contents.of(source, without=[label_file])
        refuse_parts_of_one_set(found)
        return finish(read_media(plan_media(found, options), options), options)


def read_media(found: Contents, options: ReadOptions) -> BagData:
    if not (found.pictures or found.xml or found.documents):
        advice = (
            f" Convert files such as {found.unread[0]} to JPEG, PNG or plain text." if found.unread else ""
        )
        raise InputError(f"It holds no pictures and no text files.{advice}")
    is_text = found.is_mostly_documents
    files = found.documents if is_text else found.pictures
    warn_left_out([*found.unread, *beside(files, found.unknown)], "in a format that is not read")
    warn_left_out(
        [*found.arrays, *(found.pictures if is_text else [])],
        f"among the {'documents' if is_text else 'pictures'}",
    )
    coco = None
    if options.label_file is not None and Path(options.label_file).suffix.lower() == ".json":
        if (coco := read_coco(Path(options.label_file))) is None:
            raise InputError(
                f"{options.label_file} is not COCO JSON, which has images, annotations and categories."
            )
        found, options = replace(found, xml=[], json=[]), replace(options, label_file=None)
    if found.is_mostly_documents:
        if options.regions is not None:
            raise InputError("regions= is for pictures, but it holds documents.")
        return _read_documents(found, options)
    try:
        return _read_pictures(found, options, coco)
    except PictureError as error:
        raise InputError(f"{error} {SKIP_ADVICE}") from error


def _read_documents(found: Contents, options: ReadOptions) -> BagData:
    labels = _media_labels(found.folder, found.documents, found.ids(found.documents), options)
    texts = {}
    for bag_id in labels["bag_ids"].tolist():
        with options.attempt(file := found.folder / bag_id):
            with blaming(file):
                limits.check_file_size(file, MAX_DOCUMENT_BYTES)
                text = "".join(text_lines(file))
            if not text.strip():
                raise InputError(f"Document {bag_id!r} holds no text.")
            texts[bag_id] = text
    options.check_some_are_left(len(texts))
    data = bags_from_documents(
        list(texts.values()), list(texts), None, embedding=options.embedding, recipe=options.feature_recipe
    )
    return with_fields(data, labels, options)


def _read_pictures(found: Contents, options: ReadOptions, coco: list[Annotation] | None) -> BagData:
    """``coco`` holds the annotations of a COCO file that the user named."""
    regions, stored = options.regions, options.feature_recipe
    wanted = regions or (stored or {}).get("regions")
    annotations = _annotations(found, options, wanted, coco)
    if not annotations and wanted != "patches" and options.labelled and _are_patches(found, options):
        if wanted or options.label_file is None:
            _warn_of_patches(found, wanted or "patches")
        wanted = wanted or "patches"
    if stored is None:
        regions = wanted or ("boxes" if annotations else "segments")
    recipe = settle_recipe("pictures", stored, regions=regions, embedding=options.embedding)
    if recipe.regions == "patches":
        return _read_patches(found, options, recipe)
    labels_are_objects = annotations and options.labelled and options.label_file is None
    if recipe.regions == "boxes" or labels_are_objects:
        if not annotations:
            raise InputError("It has no VOC annotations or COCO file, which regions='boxes' needs.")
        return _read_annotated(found, annotations, options, recipe)
    labels = _media_labels(found.folder, found.pictures, found.ids(found.pictures), options)
    files = _sound([found.folder / bag_id for bag_id in labels["bag_ids"]], options)
    return with_fields(
        bags_from_pictures(list(map(Picture, files)), found.ids(files), recipe), labels, options
    )


def _media_labels(
    folder: Path, files: list[Path], bag_ids: list[str], options: ReadOptions
) -> dict[str, Any]:
    """For ``with_fields``. Files to predict keep their classes, if their folders give any."""
    tree = Tree.of(folder, files)
    labels = tree.labels(bag_ids, options)
    if not options.labelled and options.label_file is None:
        with suppress(InputError):
            labels["y"] = tree.classes(options)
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
    id_of = dict(zip(slides, _slide_ids(found, slides), strict=True))
    labels = _media_labels(found.folder, slides, list(id_of.values()), options)
    is_labelled = np.isin([id_of[file.parent] for file in found.pictures], labels["bag_ids"])
    files = _sound(
        [file for file, wanted in zip(found.pictures, is_labelled, strict=True) if wanted], options
    )
    return with_fields(_bags_from_patches(files, id_of, recipe), labels, options)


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
    spelled = with_one_spelling(
        Counter(name for each in described.values() for name in each.classes), "among the objects", options
    )
    annotations = [
        replace(each, classes=tuple(spelled[name] for name in each.classes)) for each in described.values()
    ]
    data = bags_from_annotations(
        annotations, paths, bag_ids, recipe, labelled=options.labelled and uses_objects
    )
    return with_fields(data if uses_objects else replace(data, instance_labels=None), labels, options)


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
        raise InputError("It holds no pictures.")
    if found.is_one_file:
        stem = found.pictures[0].stem.lower()
        return [annotation for annotation in annotations if annotation.path.stem.lower() == stem]
    return annotations


def _are_patches(found: Contents, options: ReadOptions) -> bool:
    """Whether each class has folders of its own, or the label file names the pictures' folders."""
    if options.label_file is None:
        return Tree.of(found.folder, found.pictures).has_folders_within_classes
    slides = sorted({file.parent for file in found.pictures})
    if found.folder in slides or 2 * count_named(found.ids(found.pictures), options) > len(found.pictures):
        return False
    return 2 * count_named(found.ids(slides), options) > len(slides)


def _warn_of_patches(found: Contents, regions: str) -> None:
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


def _slide_ids(found: Contents, slides: list[Path]) -> list[str]:
    """The folders' names; their paths if the names alone repeat."""
    names = [slide.absolute().name for slide in slides]
    return names if len(set(names)) == len(names) else found.ids(slides)


def _bags_from_patches(files: list[Path], id_of: dict[Path, str], recipe: Recipe) -> BagData:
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
