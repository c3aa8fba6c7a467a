"""The catalog's datasets for a user's files and for the report. Files are written whole or not at all.

Kedro makes a dataset before it knows the pipeline or the part of it that will run, and then calls ``load``
and ``exists`` without arguments. So each class says in ``join`` what it takes from the run that starts.
"""

from __future__ import annotations

import base64
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import pandas as pd
from kedro.io import AbstractDataset, DatasetError

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath
from superbag.core.writing import atomic_path, write_csv
from superbag.experiment.provenance import shown_path
from superbag.experiment.workers import Workers
from superbag.features.cache import file_digest
from superbag.pipelines.provenance import Stamp
from superbag.pipelines.registry import report_folder
from superbag.readers.reading import read_and_tell, read_bags
from superbag.tracking.tracker import Tracker

if TYPE_CHECKING:
    from superbag.pipelines.plan import Plan, Run

REPORT_PAGE = "report.html"
_OCCASIONAL_FILES = ("methods_by_data_sets.tex", "readings.csv", "suite.csv")  # which not every report has
_MOVING = ("name", "output")  # the parameters that can give a report another folder


class Nothing(Enum):
    """The output of a node that has nothing to do. It is not written, so an earlier run's file stays."""

    NOTHING = "nothing"


NOTHING: Final = Nothing.NOTHING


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


class RunDataset(AbstractDataset):
    """A dataset that depends on its run. Outside one, as in ``kedro ipython``, it only reads and writes."""

    is_omitted = False  # from the run; it then loads as NOTHING

    def join(self, run: Run, entry: str) -> None:
        """Take what it needs from the run, in whose catalog it has the name ``entry``."""
        self.is_omitted = entry in run.plan.omitted


class AtPath(RunDataset):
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

    def join(self, run: Run, entry: str) -> None:
        super().join(run, entry)
        self.workers = Workers(run.plan.configuration.n_jobs, run.plan.configuration.cluster)

    def load(self) -> BagData | Nothing:
        if self.is_omitted:
            return NOTHING
        with refusing():
            check_read_options(self.load_args, f"{self.path}: load_args")
            return read_own_set(self.path, self.load_args, self.workers)

    def save(self, data: BagData) -> None:
        raise DatasetRefused(f"{self.path} is your own data, which superbag never writes to.")


def check_read_options(options: Mapping[str, Any], where: str) -> None:
    if unknown := [name for name in options if name not in (read_bags.__kwdefaults__ or {})]:
        raise InputError(f"{where}.{unknown[0]}: read_bags has no such option.")


def read_own_set(path: FilePath, options: Mapping[str, Any], workers: Workers) -> BagData:
    with workers.active():
        return replace(read_and_tell(path, **options), source=shown_path(path))


class MlflowExperiment(RunDataset):
    """Loads as the ``Tracker`` through which the nodes of one run log to an experiment."""

    def __init__(self, name: str, metadata: dict[str, Any] | None = None) -> None:
        self.name, self.metadata = name, metadata
        self.tracker: Tracker | None = None

    def join(self, run: Run, entry: str) -> None:
        self.tracker = run.tracker

    def load(self) -> Tracker:
        with refusing():
            self.tracker = self.tracker or Tracker.open(self.name)
        return self.tracker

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

    def planned_folder(self, plan: Plan) -> Path:
        return self.folder

    def join(self, run: Run, entry: str) -> None:
        super().join(run, entry)
        self.stamp = run.stamps.get(entry)
        if self.stamp is not None:
            self.path = self.stamp.folder / self.path.relative_to(self.folder)

    @property
    def _folder_to_write(self) -> Path:
        return self.folder

    def _exists(self) -> bool:
        if self.is_omitted:
            return True  # no node has to make it
        return self.path.exists() if self.stamp is None else self.stamp.is_done()

    def _release(self) -> None:
        self._held = None

    def _put(
        self, writers: Mapping[str, Callable[[Path], Any]], *, is_final: bool = True, notes: Any = None
    ) -> None:
        """Write files by name, and the stamp's record of them."""
        digests = {}
        for name, write in writers.items():
            with atomic_path(self._folder_to_write / name) as temporary:
                write(temporary)
                digests[name] = file_digest(temporary)  # once in place, another run may replace it
        if self.stamp is not None:
            self.stamp.write(digests, is_final=is_final, notes=notes)


class ReportOutput(Output):
    """During a run it is written to the folder ``drafts``, and the whole report is published at the end.

    ``moved_by`` lists the parameters that, if they are set, take it from ``filepath`` to another folder.
    """

    drafts: Path | None = None
    keeps_earlier = False  # whether the files that it replaces are set aside

    def __init__(
        self, filepath: str, moved_by: Sequence[str] = _MOVING, metadata: dict[str, Any] | None = None
    ) -> None:
        super().__init__(filepath, metadata)
        self.moved_by = moved_by

    def planned_folder(self, plan: Plan) -> Path:
        if not set(self.moved_by) <= set(_MOVING):
            raise InputError(f"{self.path}: moved_by may list only {' and '.join(_MOVING)}.")
        given = plan.configuration.model_dump(include=set(self.moved_by), exclude_none=True)
        return report_folder(plan.pipeline, **given) if given else self.folder

    def join(self, run: Run, entry: str) -> None:
        super().join(run, entry)
        self.drafts = run.drafts / entry
        self.keeps_earlier = run.plan.keeps_earlier_report

    @property
    def _folder_to_write(self) -> Path:
        return self.drafts or self.folder

    @property
    def _folder_to_read(self) -> Path:
        return self.drafts if self.drafts and self.drafted_names() else self.folder

    def drafted_names(self) -> list[str]:
        return _names_in(self.drafts) if self.drafts else []

    def set_aside(self, earlier: Path) -> list[str]:
        """The outdated files. If it keeps what the drafts replace, that is copied to ``earlier``."""
        names = self.drafted_names()
        outdated = self._outdated_by(names)
        if self.keeps_earlier:
            for name in [name for name in (*names, *outdated) if (self.folder / name).is_file()]:
                (earlier / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.folder / name, earlier / name)
        return outdated

    def _outdated_by(self, names: list[str]) -> list[str]:
        """The files of the earlier report that must not stay beside these new ones."""
        return []

    def remove(self, names: list[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)


def _names_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


class CsvTable(ReportOutput):
    def load(self) -> pd.DataFrame:
        if self._held is not None:
            return self._held
        # A bag may be called 007 or NA.
        texts = dict.fromkeys(("dataset", "bag_id", "truth", "predicted"), str)
        return pd.read_csv(
            self._folder_to_read / self.path.name,
            dtype=texts | {"fold": "Int64"},
            keep_default_na=False,
            na_values="",
            float_precision="round_trip",
        )

    def save(self, data: pd.DataFrame) -> None:
        with refusing():
            self._put({self.path.name: partial(write_csv, data)})
        self._held = None if self.stamp is None else data


class FileFolder(ReportOutput):
    """Files in one folder, as their contents by relative name. Those of an earlier report are removed."""

    @property
    def folder(self) -> Path:
        return self.path

    def load(self) -> dict[str, bytes]:
        folder = self._folder_to_read
        return {name: (folder / name).read_bytes() for name in _names_in(folder)}

    def save(self, data: dict[str, bytes]) -> None:
        with refusing():
            outdated = [] if self.drafts else self._outdated_by(list(data))
            self._put({name: partial(Path.write_bytes, data=content) for name, content in data.items()})
            self.remove(outdated)

    def _outdated_by(self, names: list[str]) -> list[str]:
        page = self.path / REPORT_PAGE
        figures = [path for path in self.path.glob("figures/*") if path.is_file()]
        if self.keeps_earlier:
            # The folder may be the user's. Ours are the figures that our page shows, in any format.
            shown = page.read_bytes() if page.is_file() else b""
            ours = {
                path.stem for path in figures if b'base64,%s"' % base64.b64encode(path.read_bytes()) in shown
            }
            figures = [path for path in figures if path.stem in ours]
        earlier = [path.relative_to(self.path).as_posix() for path in figures]
        if page.is_file():
            earlier += _OCCASIONAL_FILES
        return [name for name in earlier if name not in names]
