"""Finding a researcher's own code: by ``module:name``, or by an installed package's entry point."""

from __future__ import annotations

import importlib
import os
import sys
from functools import reduce
from typing import Any

from superbag.core.errors import InputError

METHOD_ENTRY_POINTS, DATASET_ENTRY_POINTS = "superbag.methods", "superbag.datasets"


def advertised(group: str) -> dict[str, str]:
    """From each entry point's name to its ``module:name``. Nothing of a plug-in is imported."""
    from importlib.metadata import entry_points  # slow to import, and `--help` does not need it

    return {entry.name: f"{entry.module}:{entry.attr}" for entry in entry_points(group=group)}


def make_importable(folder: str) -> None:
    # Last, so that a user's `data.py` or `random.py` cannot hide a library.
    if folder not in sys.path:
        sys.path.append(folder)


def load_object(target: str) -> Any:
    """What ``package.module:name`` refers to. The working folder is importable."""
    module_name, _, name = target.partition(":")
    if module_name.endswith(".py") or not all(
        map(str.isidentifier, [*module_name.split("."), *name.split(".")])
    ):
        raise InputError(
            f"{target!r} is not of the form module:Class. For the file mine.py, write mine:Model."
        )
    make_importable(os.getcwd())
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # her module may raise anything
        raise InputError(
            f"{target}: Importing {module_name} failed. {type(error).__name__}: {error}"
        ) from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError as error:
        raise InputError(f"{target}: {getattr(module, '__file__', module_name)} has no {name!r}.") from error
