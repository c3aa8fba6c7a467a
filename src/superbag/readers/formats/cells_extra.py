"""The libraries for FCS and AnnData files, which are optional and slow to import."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from superbag.core.errors import InputError


def import_from_cells(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise InputError(
            f"Reading it needs {library}: install superbag with its extra, 'superbag[cells]'."
        ) from error
