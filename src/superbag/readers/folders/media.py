"""A user's folder of pictures or documents as bags."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, text_lines
from superbag.features.annotations import read_coco
from superbag.features.pictures import PictureError
from superbag.features.text import bags_from_documents
from superbag.readers.finishing import finish
from superbag.readers.folders.cohorts import in_feature_folders, refuse_parts_of_one_set
from superbag.readers.folders.contents import Contents, beside, warn_left_out
from superbag.readers.folders.picture_folders import media_labels, read_pictures
from superbag.readers.label_files import with_labels
from superbag.readers.options import SKIP_ADVICE, ReadOptions

MAX_DOCUMENT_BYTES = 64 * limits.MIB


def is_media_folder(path: FilePath) -> bool:
    """Whether this is a folder that is mostly pictures, annotations or documents, and not array files."""
    if not Path(path).is_dir():
        return False
    found = Contents.of(Path(path))
    if in_feature_folders(found.folder, found.arrays):  # the pictures beside them are thumbnails
        return False
    n_media = len(found.pictures) + len(found.xml) + len(found.documents) + len(found.unread)
    # A table or two beside a picture are its labels; many are bags.
    return n_media > len(found.arrays) and 2 * n_media >= len(found.tables)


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
        label_file=label_file, labelled=labelled, recipe=dict(recipe or {}), **label_options
    )
    found = _contents(Path(path), label_file)
    coco = None
    if label_file is not None and Path(label_file).suffix.lower() == ".json":
        if (coco := read_coco(Path(label_file))) is None:
            raise InputError(f"{label_file} is not COCO JSON, which has images, annotations and categories.")
        found, options = replace(found, xml=[], json=[]), replace(options, label_file=None)
    if found.is_mostly_documents:
        if regions is not None:
            raise InputError(f"regions= is for pictures, but {found.folder} holds documents.")
        return finish(_read_documents(found, options, embedding, recipe), options)
    try:
        return finish(read_pictures(found, options, regions, embedding, recipe, coco), options)
    except PictureError as error:
        raise InputError(f"{error} {SKIP_ADVICE}") from error


def _contents(source: Path, label_file: FilePath | None) -> Contents:
    if source.is_file():
        return Contents.of_one(source)
    if not source.is_dir():
        raise InputError(f"{source} is not a folder.")
    found = Contents.of(source, without=label_file)
    with blaming(source):
        refuse_parts_of_one_set(found)
    if not (found.pictures or found.xml or found.documents):
        advice = (
            f" Convert files such as {found.unread[0]} to JPEG, PNG or plain text." if found.unread else ""
        )
        raise InputError(f"{source} holds no pictures and no text files.{advice}")
    is_text = found.is_mostly_documents
    files = found.documents if is_text else found.pictures
    warn_left_out([*found.unread, *beside(files, found.unknown)], "in a format that is not read")
    others = [*found.arrays, *(found.pictures if is_text else [])]
    warn_left_out(others, f"among the {'documents' if is_text else 'pictures'}")
    return found


def _read_documents(
    found: Contents, options: ReadOptions, embedding: str | Path | None, recipe: Mapping[str, Any] | None
) -> BagData:
    labels = media_labels(found.folder, found.documents, found.ids(found.documents), options)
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
    data = bags_from_documents(list(texts.values()), list(texts), None, embedding=embedding, recipe=recipe)
    return with_labels(data, labels, options)
