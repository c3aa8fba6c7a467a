"""Bags from a folder with a file per bag, labelled by a label file or by a subfolder per class."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, listed
from superbag.readers.finishing import finish
from superbag.readers.folders.bag_loading import load_bags
from superbag.readers.folders.cohorts import Cohort
from superbag.readers.folders.contents import Contents
from superbag.readers.folders.folder_labels import Tree
from superbag.readers.formats.ignoring import without_ignored_features
from superbag.readers.label_files import with_labels
from superbag.readers.options import ReadOptions

_LABEL_FILES = ("labels.csv", "labels.tsv", "labels.xlsx", "labels.parquet")


def read_bag_folder(path: FilePath, **options: Any) -> BagData:
    """``path`` may also be the file of a single bag."""
    source, settings = Path(path), ReadOptions(**options)
    folder = source if source.is_dir() else source.parent
    found = Contents.of(source, without=settings.label_file) if source.is_dir() else None
    with blaming(folder):
        if found is None:
            cohort = Cohort([source])
        else:
            cohort = Cohort.of(
                found, without=None if settings.split_file is None else Path(settings.split_file)
            )
        if settings.labelled:
            settings = _with_files_at_hand(settings, cohort, folder)
        tree, bag_ids = Tree.of(folder, cohort.files), _bag_ids(cohort.files, folder)
    labels = tree.labels(bag_ids, settings)  # a mistake in them should not wait for gigabytes of features
    if settings.label_file is None and tree.has_folders_within_classes:
        labels["groups"] = np.array([branch[1] for branch in tree.branches])
    file_of = dict(zip(bag_ids, cohort.files, strict=True))
    with blaming(folder):
        data = load_bags(
            {bag: file_of[bag] for bag in labels["bag_ids"].tolist()}, cohort.coordinates, settings
        )
        if data.bags.feature_names is None:  # a table has left its ignored columns out
            data = without_ignored_features(data, settings)
        data = with_labels(data, labels, settings)
        return finish(data, settings, [file_of[bag] for bag in data.bag_ids])


def _with_files_at_hand(settings: ReadOptions, cohort: Cohort, folder: Path) -> ReadOptions:
    """A label file or a split file of a usual name needs no option."""
    if settings.label_file is None:
        settings = replace(settings, label_file=_labels_at_hand(cohort, folder))
    if settings.split_file is None and settings.split_column is None and (folder / "splits.csv").is_file():
        settings = replace(settings, split_file=folder / "splits.csv")
    return settings


def _labels_at_hand(cohort: Cohort, folder: Path) -> Path | None:
    """A table of a usual name, or else torchmil's folder of labels."""
    for name in _LABEL_FILES:
        if (folder / name).is_file():
            return folder / name
    folders = {file.parent for file in folder.glob("**/labels/[!.]*.npy")}
    folders -= {file.parent for file in cohort.files}
    return folders.pop() if len(folders) == 1 else None


def _bag_ids(files: list[Path], folder: Path) -> list[str]:
    """File names without their extensions; with their folders too if the names alone repeat."""
    bag_ids = [path.stem for path in files]
    if len(set(bag_ids)) < len(files):
        bag_ids = [path.relative_to(folder).with_suffix("").as_posix() for path in files]
    if repeated := [bag for bag, count in Counter(bag_ids).items() if count > 1]:
        raise InputError(f"More than one file holds bag {listed(repeated)}.")
    return bag_ids
