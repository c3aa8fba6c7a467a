"""Finished folds on disk, so that a killed run resumes. A fold is known by its data, parameters and code."""

from __future__ import annotations

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from superbag.core.errors import InputError
from superbag.experiment.archives import read_archive, write_archive
from superbag.experiment.code_record import environment_of, is_unchanged
from superbag.experiment.fitting import FoldResult
from superbag.experiment.folds import Fold

FORMAT_VERSION = 3
_KIND = "a fold"


@dataclass(frozen=True)
class FoldCache:
    folder: Path

    def path(self, estimator: Any, fold: Fold, scores_instances: bool) -> Path | None:
        """None if there would be no telling whether the estimator has changed."""
        try:
            settings = joblib.hash(estimator)
        except (pickle.PicklingError, TypeError, AttributeError):  # a lambda among its parameters
            return None
        if (environment := environment_of(estimator)) is None:
            return None
        key = repr((FORMAT_VERSION, settings, fold.digest, scores_instances, environment))
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.npz"

    @staticmethod
    def load(path: Path) -> FoldResult | None:
        """None if the file is absent or damaged, or if code that ran has changed: the fold is run again."""
        try:
            notes, arrays = read_archive(path, _KIND, FORMAT_VERSION)
        except InputError:
            return None
        fold_result = FoldResult(arrays=arrays, **notes)
        return fold_result if is_unchanged(fold_result.code) else None

    @staticmethod
    def save(path: Path, fold_result: FoldResult) -> None:
        write_archive(path, _KIND, FORMAT_VERSION, notes_of(fold_result), fold_result.arrays)


def notes_of(fold_result: FoldResult) -> dict[str, Any]:
    return {name: value for name, value in vars(fold_result).items() if name != "arrays"}
