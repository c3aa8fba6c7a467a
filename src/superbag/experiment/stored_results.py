"""A data set's folds, and the methods' predictions on them, as files."""

from __future__ import annotations

from pathlib import Path

from superbag.core.bags import Array
from superbag.experiment.archives import read_archive, write_archive
from superbag.experiment.cross_validation import Result
from superbag.experiment.fitting import Outcome
from superbag.experiment.folds import Split
from superbag.experiment.store import notes_of

FOLDS_VERSION = 1
PREDICTIONS_VERSION = 1
_FOLDS, _PREDICTIONS = "folds", "predictions"


def write_splits(splits: list[Split], path: Path) -> None:
    arrays = {f"{n}.{part}": bags for n, split in enumerate(splits) for part, bags in split._asdict().items()}
    write_archive(path, _FOLDS, FOLDS_VERSION, {"count": len(splits)}, arrays)


def read_splits(path: Path) -> list[Split]:
    notes, arrays = read_archive(path, _FOLDS, FOLDS_VERSION)
    return [Split(arrays[f"{n}.train"], arrays[f"{n}.test"]) for n in range(notes["count"])]


def write_predictions(results: list[Result], path: Path) -> None:
    notes = []
    arrays: dict[str, Array] = {}
    for number, result in enumerate(results):
        outcomes = [notes_of(outcome) | {"arrays": list(outcome.arrays)} for outcome in result.outcomes]
        notes.append(vars(result) | {"outcomes": outcomes})
        for fold, outcome in enumerate(result.outcomes):
            arrays |= {f"{number}.{fold}.{name}": values for name, values in outcome.arrays.items()}
    write_archive(path, _PREDICTIONS, PREDICTIONS_VERSION, notes, arrays)


def read_predictions(path: Path) -> list[Result]:
    notes, arrays = read_archive(path, _PREDICTIONS, PREDICTIONS_VERSION)
    results = []
    for number, result in enumerate(notes):
        outcomes = []
        for fold, outcome in enumerate(result["outcomes"]):
            own = {name: arrays[f"{number}.{fold}.{name}"] for name in outcome["arrays"]}
            outcomes.append(Outcome(**outcome | {"arrays": own}))
        results.append(Result(**result | {"outcomes": outcomes}))
    return results
