"""Bags from a folder with a file per bag: first their labels, then their instances, held only once."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed, unpacked_name
from superbag.core.spelling import name_key
from superbag.readers.bag_columns import NO_GROUPS, with_fields
from superbag.readers.feature_roles import with_settled_features
from superbag.readers.folders.bag_files import (
    BAG_SUFFIXES,
    TORCH_SUFFIXES,
    BagTable,
    coordinates_in,
    open_arrays,
    open_bag,
    read_bag_table,
    require_torch,
)
from superbag.readers.folders.cohorts import LABEL_FILES, SPLITS_FILE, Cohort, encoder_by_path, is_unfinished
from superbag.readers.folders.folder_labels import Tree
from superbag.readers.formats.arrays import COORDINATE_NAMES, float_type
from superbag.readers.options import ReadOptions
from superbag.readers.plan import FOLDER, USUAL_NAME, Plan, Role
from superbag.readers.splits import NO_SPLIT, names_some, with_split_file

_MOST_STRAYS = 1 / 4  # files of another width, for each of the usual one; more are another encoder's


def read_bag_file(path: Path, options: ReadOptions) -> BagData:
    return read_cohort(Cohort(path.parent, [path]), options)


def read_cohort(cohort: Cohort, options: ReadOptions) -> BagData:
    tree, bag_ids = Tree.of(cohort.folder, cohort.files), _bag_ids(cohort.files, cohort.folder)
    if options.labelled:
        options = _with_files_at_hand(options, cohort, tree, bag_ids)
    labels = tree.labels(bag_ids, options)  # a mistake in them should not wait for gigabytes of features
    if options.label_file is None and tree.has_folders_within_classes:
        labels["groups"] = np.array([branch[1] for branch in tree.branches])
        if options.labelled and options.group_column is None:
            options.plan.notes.append(
                f"The bags of one folder within a class are held out together. {NO_GROUPS}"
            )
    file_of = dict(zip(bag_ids, cohort.files, strict=True))
    data = _load_bags({bag: file_of[bag] for bag in labels["bag_ids"].tolist()}, cohort.coordinates, options)
    data = with_fields(data, labels, options)
    data = with_split_file(data, options, [file_of[bag] for bag in data.bag_ids])
    return with_settled_features(data, options, data.bags.feature_names)


def _with_files_at_hand(options: ReadOptions, cohort: Cohort, tree: Tree, bag_ids: list[str]) -> ReadOptions:
    """A label file or a split file of a usual name needs no option, even above the folder of one encoder."""
    folder = cohort.folder
    if options.label_file is None and (found := _labels_at_hand(cohort, tree)):
        options = replace(options, label_file=found[0])
        options.plan.give(FOLDER, [found[0].name], Role.LABEL, USUAL_NAME)
        options.plan.notes.append(f"The labels are those of {found[0]}. For others, give label_file=.")
    if options.split_file is None and options.split_column is None:
        for path in (folder / SPLITS_FILE, *cohort.surroundings):
            is_split = path.name == SPLITS_FILE and path.is_file()
            if is_split and (
                path.parent == folder or (tree.sides is None and names_some(path, bag_ids, options))
            ):
                options.plan.give(FOLDER, [path.name], Role.SPLIT, USUAL_NAME)
                options.plan.notes.append(f"{path} fixes the split. {NO_SPLIT}")
                return replace(options, split_file=path)
    return options


def _labels_at_hand(cohort: Cohort, tree: Tree) -> list[Path]:
    """Tables of a usual name and torchmil's folders of labels, the nearest first."""
    found = [path for name in LABEL_FILES if (path := cohort.folder / name).is_file()]
    inside = {file.parent for file in cohort.folder.glob("**/labels/[!.]*.npy")}
    inside -= {file.parent for file in cohort.files}
    found += inside if len(inside) == 1 else ()
    for path in () if any(tree.branches) else cohort.surroundings:  # folders of classes come first
        if path.name in LABEL_FILES or (path.name == "labels" and any(path.glob("*.npy"))):
            found.append(path)
    return found


def _bag_ids(files: list[Path], folder: Path) -> list[str]:
    """File names without their extensions; with their folders too if the names alone repeat."""
    bag_ids = [unpacked_name(path).stem for path in files]
    if len(set(bag_ids)) < len(files):
        bag_ids = [unpacked_name(path.relative_to(folder)).with_suffix("").as_posix() for path in files]
    if repeated := [bag for bag, count in Counter(bag_ids).items() if count > 1]:
        raise InputError(f"More than one file holds bag {listed(repeated)}.")
    return bag_ids


def _load_bags(
    files: Mapping[str, Path], coordinate_files: Mapping[Path, Path], options: ReadOptions
) -> BagData:
    """Unlabelled bags from their ids and files. The shapes are read first, and then the values."""
    if any(path.suffix.lower() in TORCH_SUFFIXES for path in files.values()):
        require_torch()  # its lack is no reason to skip a file
    names = options.remembered("bag_tables").get("features")
    tables: dict[str, BagTable] = {}
    shapes, types, encoders = {}, set(), {}
    for bag_id, path in files.items():
        with options.attempt(path.name if path.stem == bag_id else bag_id):
            if is_unfinished(path):
                raise InputError(
                    f"{path.name}: It is in h5_files but not in pt_files, so it may be unfinished."
                )
            encoder: dict[str, str] = {}
            if path.suffix.lower() in (*BAG_SUFFIXES, ".npz"):
                with open_bag(path) as (matrix, _, encoder):
                    shape, dtype = matrix.shape[-2:], matrix.dtype
            else:
                table = tables[bag_id] = read_bag_table(path, bag_id, options, names)
                names, shape, dtype = names or table.feature_names, table.matrix.shape, table.matrix.dtype
            encoders[path], shapes[bag_id] = encoder_by_path(path) | encoder, shape
            types.add(float_type(dtype))
    options.check_some_are_left(len(shapes))
    _check_one_encoder(encoders, options)
    if tables:
        _join_plans({files[bag_id].name: table for bag_id, table in tables.items()}, options.plan)
    sizes, width = _of_the_usual_width(shapes, files, options)
    limits.check_values(sum(sizes.values()) * width, np.result_type(*types).itemsize)
    bags = Bags.from_sizes(
        np.empty((sum(sizes.values()), width), np.result_type(*types)),
        list(sizes.values()),
        names and tuple(names),
    )
    places: dict[str, Array | None] = {}
    for bag_id, bag in zip(sizes, bags, strict=True):
        with options.attempt(files[bag_id].name):
            if bag_id in tables:
                table = tables.pop(bag_id)
                bag[:], places[bag_id] = table.matrix, table.coordinates
            else:
                places[bag_id] = _fill(bag, files[bag_id], coordinate_files.get(files[bag_id]))
    options.check_some_are_left(len(places))
    data = BagData(bags, None, np.array(list(sizes)), **_places(places, sizes))
    return data.subset(np.isin(data.bag_ids, list(places)))


def _check_one_encoder(encoders: dict[Path, dict[str, str]], options: ReadOptions) -> None:
    """``encoders`` holds what each file says of its encoder and magnification."""
    for what in sorted({what for settings in encoders.values() for what in settings}):
        examples = {
            name_key(each[what]): (file.name, each[what]) for file, each in encoders.items() if what in each
        }
        (file, value), *others = examples.values()
        if others:
            raise InputError(
                f"{file} has the {what} {value!r}, but {others[0][0]} has {others[0][1]!r}. "
                "Such features are never pooled: put each set in a folder of its own, and give one."
            )
        options.plan.recipe.setdefault("encoder", {})[what] = value
        if name_key(trained := options.remembered("encoder").get(what, value)) != name_key(value):
            warnings.warn(
                f"These features have the {what} {value!r}, but the model's had {trained!r}. "
                "Its predictions may be meaningless.",
                stacklevel=2,
            )


def _join_plans(tables: dict[str, BagTable], plan: Plan) -> None:
    """The first table's plan holds for all. A first instance may look like a header, and would be lost."""
    first, plan.recipe["bag_tables"] = next(iter(tables.values())), {}
    if first.has_header:
        plan.decisions |= first.plan.decisions
    for key in first.plan.patients:
        plan.patients[key] = pd.concat([table.plan.patients.get(key) for table in tables.values()])
    example = {table.has_header: name for name, table in tables.items()}
    if len(example) > 1:
        raise InputError(
            f"{example[True]} seems to start with a header, but {example[False]} with an instance. "
            "Give every file a header, or mend that first row."
        )


def _of_the_usual_width(
    shapes: dict[str, tuple[int, int]], files: Mapping[str, Path], options: ReadOptions
) -> tuple[dict[str, int], int]:
    """The sizes of the bags that have as many features as most, and that number."""
    (usual, count), *others = Counter(width for _, width in shapes.values()).most_common()
    if others and others[0][1] > max(1, _MOST_STRAYS * count):
        raise InputError(
            f"{count:,} files have {usual} features, but {others[0][1]:,} have {others[0][0]}. "
            "Two sets of features are never pooled: put each in a folder of its own, and give one."
        )
    example = next(files[bag_id].name for bag_id, (_, width) in shapes.items() if width == usual)
    for bag_id, (_, width) in shapes.items():
        if width != usual:
            reason = f"It has {width} features, but {example} has {usual}."
            options.leave_out([files[bag_id].name], reason, f"{files[bag_id].name}: {reason}")
    return {bag_id: size for bag_id, (size, width) in shapes.items() if width == usual}, usual


def _fill(bag: Array, path: Path, coordinate_file: Path | None) -> Array | None:
    """Read the file into ``bag``, and return its coordinates."""
    with open_bag(path) as (matrix, coordinates, _):
        bag[:] = matrix[...]
        if coordinates is not None:
            return np.array(coordinates[...]).reshape(-1, 2)
    if coordinate_file is None:
        return None
    with blaming(coordinate_file), open_arrays(coordinate_file) as arrays:
        coordinates = coordinates_in(arrays, len(bag), (*COORDINATE_NAMES, *arrays))
        return None if coordinates is None else np.array(coordinates[...]).reshape(-1, 2)


def _places(places: dict[str, Array | None], sizes: dict[str, int]) -> dict[str, Any]:
    """The fields of ``BagData`` that say where the instances are."""
    known = [part for part in places.values() if part is not None]
    if not known:
        return {}
    parts = [
        np.full((size, 2), np.nan) if (part := places.get(bag)) is None else part
        for bag, size in sizes.items()
    ]
    fields = {"coordinates": np.concatenate(parts)}
    if len(known) == len(sizes):
        fields["instance_names"] = np.array([f"x={x} y={y}" for part in known for x, y in part.tolist()])
    return fields
