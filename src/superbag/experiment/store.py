"""Finished folds on disk, so that a killed run resumes. A fold is known by its data, parameters and code."""

from __future__ import annotations

import hashlib
import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from superbag.core.writing import atomic_path
from superbag.experiment.code_record import environment_of, is_unchanged
from superbag.experiment.fitting import Outcome
from superbag.experiment.folds import Fold

FORMAT_VERSION = 2


@dataclass(frozen=True)
class OutcomeStore:
    folder: Path

    def path(self, estimator: Any, fold: Fold, explain: bool) -> Path | None:
        """None if there would be no telling whether the estimator has changed."""
        try:
            settings = joblib.hash(estimator)
        except (pickle.PicklingError, TypeError, AttributeError):  # a lambda among its parameters
            return None
        if (environment := environment_of(estimator)) is None:
            return None
        key = repr((FORMAT_VERSION, settings, fold.digest, explain, environment))
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.npz"

    @staticmethod
    def load(path: Path) -> Outcome | None:
        """None if the file is absent or damaged, or if code that ran has changed: the fold is run again."""
        try:
            with path.open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
            outcome = Outcome(arrays=arrays, **json.loads(arrays.pop("notes").item()))
        except (OSError, ValueError, EOFError, KeyError, BadZipFile):
            return None
        return outcome if is_unchanged(outcome.code) else None

    @staticmethod
    def save(path: Path, outcome: Outcome) -> None:
        notes = json.dumps({name: value for name, value in vars(outcome).items() if name != "arrays"})
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, notes=notes, **outcome.arrays)
