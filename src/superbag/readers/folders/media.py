"""A user's folder of pictures or documents as bags."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, text_lines
from superbag.features.images import Picture, bags_from_pictures
from superbag.features.recipe import Recipe, settle_recipe
from superbag.features.text import bags_from_documents
from superbag.features.voc_annotations import Annotation, ForeignXmlError, read_annotation
from superbag.readers.folders.contents import Contents
from superbag.readers.folders.folder_labels import labels_from_file, labels_from_folders
from superbag.readers.folders.voc_folder import bags_from_annotations, find_pictures, with_objects
from superbag.readers.options import ReadOptions

MAX_DOCUMENT_BYTES = 64 * limits.MIB


def is_media_folder(path: FilePath) -> bool:
    """Whether this is a folder that is mostly pictures, annotations or documents, and not array files."""
    if not Path(path).is_dir():
        return False
    found = Contents.of(Path(path))
    return len(found.pictures) + len(found.xml) + len(found.documents) + len(found.unread) > len(found.arrays)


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
    """A bag per picture or document.

    Parameters
    ----------
    label_file : path, optional
        A table of file names and labels. Without one, VOC annotations or a folder per class give them.
    labelled : bool
        False if labels may be absent, as for prediction.
    regions : "boxes", "segments" or "tiles", optional
        A picture's instances. The default is boxes if there are VOC annotations, and otherwise segments.
    embedding : str or path, optional
        A pretrained model's name or folder, in place of the papers' features.
    recipe : dict, optional
        ``BagData.recipe`` of the training files, to give new ones the same features.
    **label_options
        How to read the label file, as for ``read_bags``: ``label_columns=``, ``group_column=`` and so on.
    """
    folder = Path(path)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    options = ReadOptions(label_file=label_file, labelled=labelled, **label_options)
    found = Contents.of(folder, without=label_file)
    if not (found.pictures or found.xml or found.documents):
        advice = (
            f" Convert files such as {found.unread[0]} to JPEG, PNG or plain text." if found.unread else ""
        )
        raise InputError(f"{folder} holds no pictures and no text files.{advice}")
    if found.unread:
        _warn_left_out(found.unread, "in a format that is not read")
    if not found.is_mostly_documents:
        return _read_pictures(found, options, regions, embedding, recipe)
    if regions is not None:
        raise InputError(f"regions= is for pictures, but {folder} holds documents.")
    labels = _labels(found, found.documents, options)
    texts = [_read_document(file) for file in found.documents]
    data = bags_from_documents(texts, found.ids(found.documents), None, embedding=embedding, recipe=recipe)
    return replace(data, **labels)


def _read_document(path: Path) -> str:
    with blaming(path):
        limits.check_file_size(path, MAX_DOCUMENT_BYTES)
        return "".join(text_lines(path))


def _read_pictures(
    found: Contents,
    options: ReadOptions,
    regions: str | None,
    embedding: str | Path | None,
    stored: Mapping[str, Any] | None,
) -> BagData:
    annotations = _annotations(found, expects_boxes=regions is None and stored is None)
    if stored is None and regions is None:
        regions = "boxes" if annotations else "segments"
    recipe = settle_recipe("pictures", stored, regions=regions, embedding=embedding)
    labels_are_objects = annotations and options.labelled and options.label_file is None
    if recipe.regions != "boxes" and not labels_are_objects:
        labels = _labels(found, found.pictures, options)
        pictures = [Picture(file) for file in found.pictures]
        return replace(bags_from_pictures(pictures, found.ids(found.pictures), recipe), **labels)
    if not annotations:
        raise InputError(f"{found.folder} has no VOC annotations, which regions='boxes' needs.")
    return _read_annotated(found, annotations, options, recipe)


def _read_annotated(
    found: Contents, annotations: list[Annotation], options: ReadOptions, recipe: Recipe
) -> BagData:
    some_have_none = len(found.pictures) > len(annotations)
    if recipe.regions == "boxes":
        annotations = with_objects(annotations)
    paths = find_pictures(found, annotations)
    if some_have_none:
        _warn_left_out(sorted(set(found.pictures) - set(paths)), "without annotated objects")
    if options.label_file is None:
        return bags_from_annotations(annotations, paths, found.ids(paths), recipe, labelled=options.labelled)
    labels = labels_from_file(found.ids(paths), options)
    data = bags_from_annotations(annotations, paths, found.ids(paths), recipe, labelled=False)
    return replace(data, instance_labels=None, **labels)


def _annotations(found: Contents, *, expects_boxes: bool) -> list[Annotation]:
    """The VOC files. If there is only other XML, and boxes may have been meant, that is an error."""
    annotations, foreign = [], []
    for file in found.xml:
        try:
            annotations.append(read_annotation(file))
        except ForeignXmlError as error:
            foreign.append(error)
    if foreign and not annotations and expects_boxes:
        raise InputError(
            f"{foreign[0]} To read the pictures without boxes, give regions='segments' or 'tiles'."
        )
    if not annotations and not found.pictures:
        raise InputError(f"{found.folder} holds no pictures.")
    return annotations


def _labels(found: Contents, files: list[Path], options: ReadOptions) -> dict[str, Any]:
    if options.label_file is not None:
        return labels_from_file(found.ids(files), options)
    if options.labelled:
        return labels_from_folders(found.folder, files)
    with suppress(InputError):
        return labels_from_folders(found.folder, files)
    return {}


def _warn_left_out(files: list[Path], reason: str) -> None:
    warnings.warn(f"Left out {len(files)} file(s) {reason}, such as {files[0]}.", stacklevel=3)
