"""Bags from a folder with a file per bag: first their labels, then their instances, if they are few."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core import lazy_bags, limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import listed, unpacked_name
from superbag.core.lazy_bags import LazyBags, progress
from superbag.core.lazy_rows import LazyRows
from superbag.core.spelling import name_key
from superbag.readers.bag_columns import NO_GROUPS, with_fields
from superbag.readers.feature_roles import with_settled_features
from superbag.readers.folders.bag_files import TORCH_SUFFIXES, BagTable, require_torch
from superbag.readers.folders.cohorts import LABEL_FILES, SPLITS_FILE, Cohort, encoder_by_path, is_unfinished
from superbag.readers.folders.folder_labels import Tree
from superbag.readers.folders.stored_bags import BagFile, StoredBags
from superbag.readers.options import ReadOptions
from superbag.readers.plan import FOLDER, USUAL_NAME, Plan, Role
from superbag.readers.splits import NO_SPLIT, names_some, with_split_file

_MOST_STRAYS = 1 / 4  # files of another width, for each of the usual one; more are another encoder's
_FILLED_WHILE_READING = ("cytometry", "left_out", "plan")  # the options that read_bags does not take


class _Layout(NamedTuple):
    """What is kept of each table once its values have gone."""

    file_name: str
    has_header: bool
    plan: Plan


def read_bag_file(path: Path, options: ReadOptions) -> BagData:
    return read_cohort(Cohort(path.parent, [path]), options)


def read_cohort(cohort: Cohort, options: ReadOptions) -> BagData:
    given = {name: value for name, value in vars(options).items() if name not in _FILLED_WHILE_READING}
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
    if isinstance(data.bags, LazyBags):
        data = replace(data, read_options=given)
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
    paths: Mapping[str, Path], coordinate_files: Mapping[Path, Path], options: ReadOptions
) -> BagData:
    """Unlabelled bags from their ids and files. The shapes are read first, and the values if they are few."""
    files, tables, names = _first_look(paths, coordinate_files, options)
    stored = StoredBags(files, options, names, tables)
    bags = LazyBags.reading(
        stored.instances,
        [file.slide.n_instances for file in files],
        n_features=files[0].n_features,
        dtype=np.result_type(*{file.dtype for file in files}),
        feature_names=names,
        bag_ids=[file.slide.name for file in files],
    )
    slides = tuple((file.slide,) for file in files)
    data = BagData(bags, None, np.array(bags.source.bag_ids), slides=slides)
    are_few = bags.n_values <= lazy_bags.MOST_HELD_VALUES or len(bags) == 1
    return _in_memory(data, stored, options) if are_few else _left_on_disk(data, stored, options)


def _first_look(
    paths: Mapping[str, Path], coordinate_files: Mapping[Path, Path], options: ReadOptions
) -> tuple[list[BagFile], dict[str, BagTable], tuple[str, ...] | None]:
    """The files of the usual width; their tables, if those are few; and the features' names."""
    if any(path.suffix.lower() in TORCH_SUFFIXES for path in paths.values()):
        require_torch()  # its lack is no reason to skip a file
    names = options.remembered("bag_tables").get("features")
    files: list[BagFile] = []
    tables: dict[str, BagTable] = {}
    layouts: dict[str, _Layout] = {}
    n_values = 0
    with progress(len(paths), "Opening") as bar:
        for bag_id, path in paths.items():
            with options.attempt(path.name if path.stem == bag_id else bag_id):
                if is_unfinished(path):
                    raise InputError(
                        f"{path.name}: It is in h5_files but not in pt_files, so it may be unfinished."
                    )
                file, table = BagFile.of(path, bag_id, coordinate_files.get(path), options, names)
                files.append(file._replace(encoder=encoder_by_path(path) | file.encoder))
                n_values += file.slide.n_instances * file.n_features
                if table is not None:
                    names, tables[bag_id] = names or table.feature_names, table
                    # Only the first table's decisions count, and each table has one for every column.
                    plan = Plan(patients=table.plan.patients) if layouts else table.plan
                    layouts[bag_id] = _Layout(path.name, table.has_header, plan)
            if n_values > lazy_bags.MOST_HELD_VALUES and len(paths) > 1:
                tables.clear()
            bar.update()
    options.check_some_are_left(len(files))
    _check_one_encoder({file.path: file.encoder for file in files}, options)
    if layouts:
        _join_plans(list(layouts.values()), options.plan)
    return _of_the_usual_width(files, options), tables, names and tuple(names)


def _row_readers(stored: StoredBags, options: ReadOptions) -> dict[str, Callable[[int], Array]]:
    """For each field of ``BagData`` that the files have a row of for each instance, what reads a bag's."""
    are_placed = [file.slide.has_coordinates for file in stored.files]
    readers: dict[str, Callable[[int], Array]] = {}
    if any(are_placed):
        readers["coordinates"] = stored.coordinates
    if all(are_placed):
        readers["instance_names"] = stored.instance_names
    if options.annotation_column is not None:
        readers["annotations"] = stored.annotations
    return readers


def _in_memory(data: BagData, stored: StoredBags, options: ReadOptions) -> BagData:
    lazy, readers = data.bags, _row_readers(stored, options)
    limits.check_values(lazy.n_values, lazy.dtype.itemsize)
    bags = Bags(np.empty((lazy.n_instances, lazy.n_features), lazy.dtype), lazy.offsets, lazy.feature_names)
    is_read, rows = np.zeros(len(bags), bool), []
    for number, (file, bag) in enumerate(zip(stored.files, bags, strict=True)):
        with options.attempt(file.path.name):
            bag[:] = stored.instances(number)
            rows.append({name: read(number) for name, read in readers.items()})
            is_read[number] = True
    options.check_some_are_left(len(rows))
    fields: dict[str, Any] = {name: np.concatenate([own[name] for own in rows]) for name in readers}
    return replace(replace(data, bags=bags).subset(is_read), **fields)


def _left_on_disk(data: BagData, stored: StoredBags, options: ReadOptions) -> BagData:
    """Only ``skip_bad`` has to know now which files can be read. That reading also takes the sample."""
    fields: dict[str, Any] = {
        name: LazyRows(read, data.bags.sizes) for name, read in _row_readers(stored, options).items()
    }
    data = replace(data, **fields)
    if not options.skip_bad:
        return data
    is_read = np.zeros(len(data.bags), bool)
    with progress(len(data.bags), "Checking") as bar:
        for number, file in enumerate(stored.files):
            with options.attempt(file.path.name):
                data.bags[[number]].surveyed()
                is_read[number] = True
            bar.update()
    options.check_some_are_left(is_read.sum())
    return data.subset(is_read)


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


def _join_plans(layouts: list[_Layout], plan: Plan) -> None:
    """The first table's plan holds for all. A first instance may look like a header, and would be lost."""
    first, plan.recipe["bag_tables"] = layouts[0], {}
    if first.has_header:
        plan.decisions |= first.plan.decisions
    for key in first.plan.patients:
        plan.patients[key] = pd.concat([layout.plan.patients.get(key) for layout in layouts])
    example = {layout.has_header: layout.file_name for layout in layouts}
    if len(example) > 1:
        raise InputError(
            f"{example[True]} seems to start with a header, but {example[False]} with an instance. "
            "Give every file a header, or mend that first row."
        )


def _of_the_usual_width(files: list[BagFile], options: ReadOptions) -> list[BagFile]:
    """Those that have as many features as most."""
    (usual, count), *others = Counter(file.n_features for file in files).most_common()
    if others and others[0][1] > max(1, _MOST_STRAYS * count):
        raise InputError(
            f"{count:,} files have {usual} features, but {others[0][1]:,} have {others[0][0]}. "
            "Two sets of features are never pooled: put each in a folder of its own, and give one."
        )
    kept = [file for file in files if file.n_features == usual]
    for file in files:
        if file.n_features != usual:
            reason = f"It has {file.n_features} features, but {kept[0].path.name} has {usual}."
            options.leave_out([file.path.name], reason, f"{file.path.name}: {reason}")
    return kept
