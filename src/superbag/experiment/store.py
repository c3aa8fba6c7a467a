"""Finished folds on disk, so that a killed run resumes. A key covers the data, parameters and code."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

import superbag
from superbag.core.writing import atomic_path
from superbag.estimators.base import BagClassifier
from superbag.experiment.fitting import Outcome, fit_fold
from superbag.experiment.folds import Fold

FORMAT_VERSION = 1
NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "cvxpy")
_PACKAGE = Path(superbag.__file__).parent
_IMPORT = re.compile(r"^\s*from (superbag[\w.]*) import ([\w, ]*)", re.MULTILINE)


@cache
def code_digest(*modules: str) -> str:
    """A hash of these modules, of all of ours that they import, and of the libraries' versions."""
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        path = _PACKAGE.parent / f"{name.replace('.', '/')}.py"
        if name not in sources and path.exists():
            sources[name] = path.read_text(encoding="utf-8")
            for home, members in _IMPORT.findall(sources[name]):
                waiting += [home, *(f"{home}.{member.strip()}" for member in members.split(","))]
    versions = [version(library) for library in NUMERICAL_LIBRARIES]
    return hashlib.sha256(repr((sorted(sources.items()), versions)).encode()).hexdigest()


@dataclass(frozen=True)
class OutcomeStore:
    folder: Path

    def path(self, estimator: BagClassifier, fold: Fold, explain: bool) -> Path:
        kind = type(estimator)
        code = code_digest(kind.__module__, fit_fold.__module__)
        parameters = json.dumps(estimator.get_params(), sort_keys=True, default=_plain)
        key = repr((FORMAT_VERSION, kind.__name__, parameters, fold.digest, explain, code))
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.npz"

    @staticmethod
    def load(path: Path) -> Outcome | None:
        """None if the file is absent or damaged: the fold is then run again."""
        try:
            with path.open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
            return Outcome(arrays=arrays, **json.loads(arrays.pop("notes").item()))
        except (OSError, ValueError, EOFError, KeyError, BadZipFile):
            return None

    @staticmethod
    def save(path: Path, outcome: Outcome) -> None:
        notes = json.dumps(
            {name: value for name, value in vars(outcome).items() if name != "arrays"}, default=_plain
        )
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, notes=notes, **outcome.arrays)


def _plain(value: np.generic | np.ndarray) -> object:
    return value.tolist()
