"""What folders say of their files: a class, a side of a split, a slide or a patient."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.folders.cohorts import CLAM_FOLDERS
from superbag.readers.label_files import label_file_fields
from superbag.readers.labels import classes_of
from superbag.readers.options import ReadOptions
from superbag.readers.plan import FOLDER, Role
from superbag.readers.splits import NO_SPLIT, TEST, TRAIN, side_of


@dataclass(frozen=True)
class Tree:
    """For each file, the folders above it from the highest that tells files apart, without those of a split.

    Attributes
    ----------
    sides : array of str, optional
        Set if one level has folders such as train and test.
    """

    folder: Path
    files: Sequence[Path]
    branches: list[tuple[str, ...]]
    sides: Array | None

    @classmethod
    def of(cls, folder: Path, files: Sequence[Path]) -> Tree:
        folders = (file.relative_to(folder).parts[:-1] for file in files)
        branches = [tuple(name for name in names if name not in CLAM_FOLDERS) for names in folders]
        sides = None
        for level in range(min(map(len, branches))):
            found = [side_of(branch[level]) for branch in branches]
            if len(set(found)) > 1 and all(found):
                sides = np.array(found)
                branches = [(*branch[:level], *branch[level + 1 :]) for branch in branches]
                break
        while all(branches) and len({branch[0] for branch in branches}) == 1:
            branches = [branch[1:] for branch in branches]
        return cls(folder, files, branches, sides)

    def classes(self, options: ReadOptions) -> Array:
        if not any(self.branches):
            splits = " Its folders are splits, not classes." * (self.sides is not None)
            raise InputError(
                f"It gives no labels.{splits} Name a table of them with label_file=, "
                "or sort the files into a folder per class, for two classes or more."
            )
        if not all(self.branches):
            loose = self.files[self.branches.index(())]
            raise InputError(f"{loose} is in no class folder. Move it into one, or give label_file=.")
        classes = [branch[0] for branch in self.branches]
        if {TRAIN, TEST} <= set(map(side_of, set(classes))):
            raise InputError(
                f"The folders {listed(sorted(set(classes)))} look like splits, not classes. "
                "Read one of them, or give label_file=."
            )
        options.plan.give(FOLDER, ["*/"], Role.LABEL, "each folder is a class")
        class_of = classes_of(Counter(classes), "among the folders", options)
        return np.array([class_of[name] for name in classes])

    @property
    def has_folders_within_classes(self) -> bool:
        """As in class/slide/patch.jpg, and not as in class/images/picture.jpg."""
        below_classes = {branch[:2] for branch in self.branches}
        n_classes = len({branch[:1] for branch in self.branches})
        return min(map(len, self.branches)) > 1 and len(below_classes) > n_classes

    def labels(self, bag_ids: Sequence[str], options: ReadOptions) -> dict[str, Any]:
        """For ``with_fields``. They are read ahead of the features, so that a mistake shows at once."""
        labels: dict[str, Any] = {"bag_ids": np.array(bag_ids)}
        named = (
            options.group_column,
            options.weight_column,
            options.label_columns,
            not options.split_file and options.split_column,
        )
        if options.label_file is not None:
            labels = label_file_fields(list(bag_ids), options, self.files)
        elif any(named):
            raise InputError(
                "group_column=, weight_column=, split_column= and label_columns= name columns of a "
                "label_file=. Give one."
            )
        elif options.labelled:
            labels["y"] = self.classes(options)
        if self.sides is not None and options.split_file is None and "sides" not in labels:
            labels["sides"] = self.sides[np.isin(bag_ids, labels["bag_ids"])]
            if options.is_training_data and options.split_column is None:
                options.plan.give(FOLDER, ["train/", "test/"], Role.SPLIT, "folders are named so")
                options.plan.notes.append(f"Folders such as train and test fix the split. {NO_SPLIT}")
        return labels
