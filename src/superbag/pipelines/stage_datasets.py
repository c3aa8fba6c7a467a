"""The catalog's datasets for what passes between the stages."""

from __future__ import annotations

from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.writing import write_csv
from superbag.estimators.registry import METHODS
from superbag.experiment.code_record import is_unchanged
from superbag.experiment.cross_validation import FINISHED, Result
from superbag.experiment.folds import Split, TrainingFolds
from superbag.experiment.stage_files import (
    Absent,
    read_predictions,
    read_splits,
    read_stored_bags,
    write_bags,
    write_predictions,
    write_splits,
)
from superbag.pipelines.catalog_datasets import NOTHING, CsvTable, Output, refusing

ADVICE = "Give the parameters of the run that made it, or add the earlier stages to this run."


class StageOutput(Output):
    """During a run, it refuses to load what that run would not make. It never writes ``NOTHING``."""

    @abstractmethod
    def _read(self) -> Any: ...

    @abstractmethod
    def _write(self, data: Any, path: Path) -> None: ...

    def _is_final(self, data: Any) -> bool:
        return True

    def _notes(self, data: Any) -> Any:
        return None

    def load(self) -> Any:
        if self.is_omitted:
            return NOTHING
        if self._held is None:
            with refusing():
                self.check()
                if self.stamp is not None:
                    self.stamp.hold(self.stamp.record)
                data = self._read()
                self.check()  # another run in this folder may have replaced it meanwhile
            self._held = data
        return self._held

    def save(self, data: Any) -> None:
        if data is NOTHING:
            return
        with refusing():
            writers = {self.path.name: partial(self._write, data)}
            self._put(writers, is_final=self._is_final(data), notes=self._notes(data))
        self._held = data

    def check(self) -> None:
        if self.stamp is not None and (problem := self.stamp.problem()):
            raise InputError(f"{problem}. {ADVICE}")


class StoredBags(StageOutput):
    def _read(self) -> BagData | Absent:
        return read_stored_bags(self.path)

    def _write(self, data: BagData | Absent, path: Path) -> None:
        write_bags(data, path)

    def _is_final(self, data: BagData | Absent) -> bool:
        return not isinstance(data, Absent)


class StoredFolds(StageOutput):
    def _read(self) -> list[Split]:
        return read_splits(self.path)

    def _write(self, data: list[Split], path: Path) -> None:
        write_splits(data, path)


class StoredSuperBags(StageOutput):
    def _read(self) -> TrainingFolds:
        return TrainingFolds(read_splits(self.path))

    def _write(self, data: TrainingFolds, path: Path) -> None:
        write_splits(data.splits, path)


class StoredPredictions(StageOutput):
    def _read(self) -> list[Result]:
        results = read_predictions(self.path)
        # A plug-in's files are known only once it has run, so no stamp can name them.
        for result in results if self.stamp is not None else ():
            if not all(is_unchanged(fold_result.code) for fold_result in result.fold_results):
                raise InputError(
                    f"The code of {result.label} has changed since it made {self.path}. Train it again."
                )
        return results

    def _write(self, data: list[Result], path: Path) -> None:
        write_predictions(data, path)

    def _is_final(self, data: list[Result]) -> bool:
        """A plug-in's node always runs again, and the fold cache decides whether it has to fit."""
        return all(result.status == FINISHED and result.method in METHODS for result in data)

    def _notes(self, data: list[Result]) -> list[tuple[str, str, str]]:
        return [(result.label, result.status, result.reason) for result in data]


class StoredMetrics(StageOutput):
    def _read(self) -> pd.DataFrame:
        return CsvTable(str(self.path)).load()

    def _write(self, data: pd.DataFrame, path: Path) -> None:
        write_csv(data, path)
