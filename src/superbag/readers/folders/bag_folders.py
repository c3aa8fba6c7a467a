"""Bags from a folder with a file per bag, labelled by a label file or by a subfolder per class."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, listed
from superbag.readers.bag_labels import typed_classes
from superbag.readers.folders.bag_files import BAG_SUFFIXES, open_bag
from superbag.readers.formats.arrays import float_type
from superbag.readers.imputation import complete
from superbag.readers.label_files import label_file_contents
from superbag.readers.options import ReadOptions

_LABEL_FILES = ("labels.csv", "labels.tsv", "labels.xlsx", "labels.parquet")


def _bag_files(folder: Path) -> list[Path]:
    """The bag files in a folder and in its direct subfolders, without hidden ones."""
    return sorted(
        path
        for pattern in ("[!.]*", "[!.]*/[!.]*")
        for path in folder.glob(pattern)
        if path.suffix.lower() in BAG_SUFFIXES and not path.is_dir()
    )


def read_bag_folder(path: FilePath, **options: Any) -> BagData:
    """``path`` may also be the file of a single bag."""
    source, settings = Path(path), ReadOptions(**options)
    folder = source if source.is_dir() else source.parent
    with blaming(folder):
        files = _bag_files(source) if source.is_dir() else [source]
        if not files:
            raise InputError("It holds no .npy or .h5 bags, no pictures and no documents.")
        limits.check_count(len(files), limits.MAX_BAG_FILES, "bag files")
        bag_ids = _bag_ids(files, folder)
        if settings.label_file is None and settings.labelled:
            found = (folder / name for name in _LABEL_FILES if (folder / name).is_file())
            settings = replace(settings, label_file=next(found, None))
        # Labels first: a mistake in them should not wait for gigabytes of features.
        labels: dict[str, Any] = {"y": None}
        if settings.label_file is not None:
            labels = label_file_contents(bag_ids, settings)
        elif (settings.group_column, settings.weight_column, settings.label_columns) != (None, None, None):
            raise InputError(
                "group_column=, weight_column= and label_columns= name columns of a label_file=. Give one."
            )
        elif settings.labelled:
            labels["y"] = _folder_classes(files, folder)
        bags, tiles = _load(files)
        data = BagData(bags, bag_ids=np.array(bag_ids), instance_names=tiles, **labels)
        return complete(data, settings)


def _bag_ids(files: list[Path], folder: Path) -> list[str]:
    """File names without their extensions; with their folders too if the names alone repeat."""
    bag_ids = [path.stem for path in files]
    if len(set(bag_ids)) < len(files):
        bag_ids = [path.relative_to(folder).with_suffix("").as_posix() for path in files]
    if repeated := [bag for bag, count in Counter(bag_ids).items() if count > 1]:
        raise InputError(f"More than one file holds bag {listed(repeated)}.")
    return bag_ids


def _folder_classes(files: list[Path], folder: Path) -> Array:
    classes = [path.parent.name for path in files if path.parent != folder]
    if len(classes) < len(files) or len(set(classes)) < 2:
        raise InputError(
            "Its bags have no labels. Give a label_file=, add a labels.csv, "
            "or put every bag in a subfolder named after its class."
        )
    return typed_classes(classes)


def _load(files: list[Path]) -> tuple[Bags, Array | None]:
    """Read the shapes first, so that the instances are held only once."""
    shapes, types = [], set()
    for path in files:
        with open_bag(path) as (matrix, _):
            shapes.append(matrix.shape)
            types.add(float_type(matrix.dtype))
            if shapes[-1][1] != shapes[0][1]:
                raise InputError(f"It has {shapes[-1][1]} features, but {files[0].name} has {shapes[0][1]}.")
    sizes, dtype = [rows for rows, _ in shapes], np.result_type(*types)
    limits.check_values(sum(sizes) * shapes[0][1], dtype.itemsize)
    bags = Bags.from_sizes(np.empty((sum(sizes), shapes[0][1]), dtype), sizes)
    tiles: list[str] = []
    for path, bag in zip(files, bags, strict=True):
        with open_bag(path) as (matrix, coordinates):
            bag[:] = matrix[:]
            if coordinates is not None:
                tiles.extend(f"x={x} y={y}" for x, y in coordinates[:].tolist())
    return bags, np.array(tiles) if len(tiles) == sum(sizes) else None
