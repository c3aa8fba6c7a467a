"""Which code ran a fold, so that a stored fold is reused only while that code is unchanged."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import superbag
from superbag.estimators.third_party import parameters_of
from superbag.features.cache import file_digest, folder_digest

NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "cvxpy")

# Every file of superbag, so that no list of those that matter can fall behind.
OUR_CODE = folder_digest(Path(superbag.__file__).parent)

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_OURS = "superbag"

# Each file's digest when its module was first seen, beside that import's spec. A later edit did not run.
_as_imported: dict[str, tuple[Any, str]] = {}


def _file_digest(path: Path) -> str:
    try:
        return file_digest(path)
    except OSError:
        return ""


def our_environment() -> tuple[Any, ...]:
    """The code on which a fit of one of our methods depends."""
    return OUR_CODE, sys.version, _numerical_versions()


def environment_of(estimator: Any) -> tuple[Any, ...] | None:
    """What a fold's key can hold before it runs; None for code that has no file, as a notebook's."""
    modules = third_party_modules(estimator)
    if not modules:
        return our_environment()
    files = [getattr(sys.modules.get(name), "__file__", None) for name in modules]
    if "__main__" in modules or None in files:
        return None
    return OUR_CODE, sys.version, _installed_versions(), files


def code_that_ran(estimator: Any) -> dict[str, str]:
    """Digests of our code and, for a plug-in, of each source file that this process has imported.

    Libraries go by their versions, except the plug-in's own package, which may be edited in place.
    """
    record = {_OURS: OUR_CODE}
    packages = {name.partition(".")[0] for name in third_party_modules(estimator)}
    for name, module in list(sys.modules.items()) if packages else ():
        attributes = getattr(module, "__dict__", {})
        file, spec, package = attributes.get("__file__"), attributes.get("__spec__"), name.partition(".")[0]
        if not isinstance(file, str) or package in (_OURS, "__main__", "__mp_main__"):
            continue
        if package in packages or not _is_library(file):
            if file not in _as_imported or _as_imported[file][0] is not spec:
                _as_imported[file] = spec, _file_digest(Path(file))
            record[file] = _as_imported[file][1]
    return record


def is_unchanged(record: Mapping[str, str]) -> bool:
    """Whether the code of ``code_that_ran`` is still the code on disk."""
    files = {name: digest for name, digest in record.items() if name != _OURS}
    return record.get(_OURS) == OUR_CODE and all(_file_digest(Path(name)) == files[name] for name in files)


def third_party_modules(estimator: Any) -> list[str]:
    """Where the estimator, and the estimators and functions among its parameters, are defined."""
    parts = [value for value in parameters_of(estimator).values() if hasattr(value, "fit") or callable(value)]
    modules = {getattr(part, "__module__", None) or "builtins" for part in (estimator, *parts)}
    ours_or_python = {_OURS, *sys.stdlib_module_names}
    return sorted(name for name in modules if name.partition(".")[0] not in ours_or_python)


@cache
def _is_library(file: str) -> bool:
    path = Path(file)
    return not _LIBRARY_FOLDERS.isdisjoint(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))


@cache
def _numerical_versions() -> list[str]:
    return [version(library) for library in NUMERICAL_LIBRARIES]


@cache
def _installed_versions() -> list[str]:
    return sorted({f"{package.name} {package.version}" for package in distributions()})
