"""The catalog's datasets for a user's files and for the report. Files are written whole or not at all."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from kedro.io import AbstractDataset, DatasetError

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.writing import atomic_path, write_csv
from superbag.experiment.workers import Workers
from superbag.features.cache import file_digest
from superbag.pipelines.own_sets import check_read_options, read_own_set
from superbag.pipelines.stamps import Stamp
from superbag.tracking.tracker import Tracker

REPORT_PAGE = "report.html"


class DatasetRefused(DatasetError, InputError):
    """A user's mistake. Kedro would bury any other kind of error in a message of its own."""


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise DatasetRefused(str(error)) from error
    except OSError as error:
        raise DatasetRefused(
            f"{error.filename}: {error.strerror}." if error.filename else str(error)
        ) from error


class AtPath(AbstractDataset):
    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self.path = Path(filepath)
        self.metadata = metadata

    def _describe(self) -> dict[str, Any]:
        return {"filepath": str(self.path)}

    def _exists(self) -> bool:
        return self.path.exists()


class BagsDataset(AtPath):
    """Your own bags as an entry of Kedro's catalog. The pipeline ``compare`` runs on every such entry.

    Parameters
    ----------
    filepath : str
        A file or folder that ``read_bags`` reads.
    load_args : dict, optional
        The options of ``read_bags``.
    metadata : dict, optional
        For Kedro's plug-ins, such as the layer in Kedro-Viz.
    """

    workers = Workers(-1)  # for feature extraction

    def __init__(
        self, filepath: str, load_args: dict[str, Any] | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        super().__init__(filepath, metadata)
        self.load_args = load_args or {}

    def load(self) -> BagData:
        with refusing():
            check_read_options(self.load_args, f"{self.path}: load_args")
            return read_own_set(self.path, self.load_args, self.workers)

    def save(self, data: BagData) -> None:
        raise DatasetRefused(f"{self.path} is your own data, which superbag never writes to.")


class MlflowExperiment(AbstractDataset):
    """Loads as the ``Tracker`` through which the nodes of one run log to an experiment."""

    def __init__(self, name: str, metadata: dict[str, Any] | None = None) -> None:
        self.name, self.metadata = name, metadata
        self._tracker: Tracker | None = None

    def load(self) -> Tracker:
        with refusing():
            self._tracker = self._tracker or Tracker.open(self.name)
        return self._tracker

    def save(self, data: Tracker) -> None:
        raise DatasetError("An experiment is written to through its tracker.")

    def _describe(self) -> dict[str, Any]:
        return {"name": self.name}

    def _exists(self) -> bool:
        return True


class Output(AtPath):
    """During a run it has a ``stamp``, and then exists only if the run would make the same."""

    stamp: Stamp | None = None
    _held: Any = None  # kept while nodes need it, so that they share one copy, and this run's own

    @property
    def folder(self) -> Path:
        return self.path.parent

    def _exists(self) -> bool:
        return self.path.exists() if self.stamp is None else self.stamp.is_done()

    def _release(self) -> None:
        self._held = None

    def _put(
        self, writers: Mapping[str, Callable[[Path], Any]], *, is_final: bool = True, notes: Any = None
    ) -> None:
        """Write files by name, and the stamp's record of them."""
        digests = {}
        for name, write in writers.items():
            with atomic_path(self.folder / name) as temporary:
                write(temporary)
                digests[name] = file_digest(temporary)  # once in place, another run may replace it
        if self.stamp is not None:
            self.stamp.write(digests, is_final=is_final, notes=notes)


class ReportOutput(Output):
    """If ``earlier`` is set, the files that it would replace are moved into that folder."""

    earlier: Path | None = None

    def _set_aside(self, names: Iterable[str]) -> None:
        for name in names if self.earlier else ():
            assert self.earlier is not None
            (self.earlier / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).replace(self.earlier / name)


class CsvTable(ReportOutput):
    def load(self) -> pd.DataFrame:
        if self._held is not None:
            return self._held
        # A bag may be called 007 or NA.
        texts = dict.fromkeys(("dataset", "bag_id", "truth", "predicted"), str)
        return pd.read_csv(
            self.path,
            dtype=texts | {"fold": "Int64"},
            keep_default_na=False,
            na_values="",
            float_precision="round_trip",
        )

    def save(self, data: pd.DataFrame) -> None:
        with refusing():
            self._set_aside([self.path.name] * self.path.is_file())
            self._put({self.path.name: partial(write_csv, data)})
        self._held = None if self.stamp is None else data


class FileFolder(ReportOutput):
    """Files in one folder, as their contents by relative name. Those of an earlier report are removed."""

    @property
    def folder(self) -> Path:
        return self.path

    def load(self) -> dict[str, bytes]:
        return {
            path.relative_to(self.path).as_posix(): path.read_bytes()
            for path in self.path.rglob("*")
            if path.is_file()
        }

    def save(self, data: dict[str, bytes]) -> None:
        with refusing():
            replaced = [name for name in data if (self.path / name).is_file()]
            outdated = [name for name in self._earlier_figures() if name not in data]
            self._set_aside([*replaced, *outdated])
            self._put({name: partial(Path.write_bytes, data=content) for name, content in data.items()})
            for name in outdated:
                (self.path / name).unlink(missing_ok=True)

    def _earlier_figures(self) -> list[str]:
        figures = [path for path in self.path.glob("figures/*") if path.is_file()]
        if self.earlier is not None:  # the folder may be the user's, and ours are those that our page shows
            page = self.path / REPORT_PAGE
            shown = page.read_bytes() if page.is_file() else b""
            figures = [
                path for path in figures if b'base64,%s"' % base64.b64encode(path.read_bytes()) in shown
            ]
        return [path.relative_to(self.path).as_posix() for path in figures]
