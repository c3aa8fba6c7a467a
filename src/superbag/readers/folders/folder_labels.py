"""Labels for a folder's files: from a label file, or from a folder per class."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.readers.bag_labels import typed_classes
from superbag.readers.label_files import with_label_file
from superbag.readers.options import ReadOptions

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def labels_from_file(bag_ids: Sequence[str], options: ReadOptions) -> dict[str, Any]:
    """Fields of ``BagData``. They are read ahead of the features, so that a mistake shows at once."""
    placeholder = BagData(Bags.from_sizes(np.empty((0, 0)), []), None, np.array(bag_ids))
    data = with_label_file(placeholder, options)
    return {"y": data.y, "label_names": data.label_names, "groups": data.groups}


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
