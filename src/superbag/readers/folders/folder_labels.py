"""Labels for a folder's files: from a label file, or from a folder per class."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.bag_labels import typed_classes
from superbag.readers.label_files import label_file_contents
from superbag.readers.options import ReadOptions

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def labels_from_file(bag_ids: Sequence[str], options: ReadOptions) -> dict[str, Any]:
    """Fields of ``BagData``. They are read ahead of the features, so that a mistake shows at once."""
    return label_file_contents([str(bag) for bag in bag_ids], options)


def labels_from_folders(folder: Path, files: Sequence[Path]) -> dict[str, Any]:
    """Fields of ``BagData``. The classes are the highest folders that tell the files apart."""
    root = Path(os.path.commonpath([file.parent for file in files]))
    loose = [file for file in files if file.parent == root]
    if len(loose) == len(files):
        raise InputError(
            f"{folder} gives no labels. Name a table of them with label_file=, "
            "or sort the files into a folder per class, for two classes or more."
        )
    if loose:
        raise InputError(f"{loose[0]} is in no class folder. Move it into one, or give label_file=.")
    classes = [file.relative_to(root).parts[0] for file in files]
    if {name.lower() for name in classes} <= _SPLITS:
        raise InputError(
            f"The folders {listed(sorted(set(classes)))} of {root} look like splits, not classes. "
            "Read one of them, or give label_file=."
        )
    return {"y": typed_classes(classes)}
