"""MLflow's SQLite file: made whole or not at all, checked before use, and valid wherever its folder goes."""

from __future__ import annotations

import logging
import os
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy.engine import URL, make_url

from superbag.core.errors import InputError
from superbag.core.writing import check_can_write
from superbag.experiment.importing import collector_paused

NAME = "mlflow.db"
ARTIFACTS = "mlruns"
_SECONDS_TO_WAIT_FOR_A_LOCK = 30
# The tables and columns in which MLflow keeps absolute paths of artifacts.
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def uri_of(path: Path) -> str:
    return URL.create("sqlite", database=path.as_posix()).render_as_string()


def path_of(uri: str) -> Path | None:
    """None if the store is no SQLite file."""
    name = make_url(uri).database if uri.startswith("sqlite:") else None
    return Path(name).absolute() if name and name != ":memory:" else None


def quieten() -> None:
    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)


def prepare(path: Path) -> None:
    """Leave a sound database at ``path``, or say what is wrong with the one that is there."""
    _store_class()  # every client of a database needs it
    if path.exists() and _is_unfinished(path):
        check_writable(path)
        path.replace(path.with_name(f"{path.name}.unfinished"))
    if not path.exists():
        check_writable(path)
        _create(path)
    if is_writable(path):
        relocate_artifacts(path)


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def check_writable(path: Path) -> None:
    check_can_write(path.parent)  # SQLite keeps its journal there
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only, so no run can be tracked in it.")


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=_SECONDS_TO_WAIT_FOR_A_LOCK)) as connection, connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise InputError(f"{path} cannot be used: {error}.") from error
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore a copy, or move it away to start without its runs."
        ) from error


def _is_unfinished(path: Path) -> bool:
    """Whether MLflow was stopped while it made this file: its last step is to add an experiment."""
    with _opened(path) as connection:
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("it fails SQLite's check")
        tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type='table'")]
        if "experiments" not in tables:
            return not tables
        return connection.execute("SELECT 1 FROM experiments LIMIT 1").fetchone() is None


def _create(path: Path) -> None:
    """MLflow makes its tables in many steps, and cannot go on from half of them. So it works elsewhere."""
    quieten()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}.db")
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, NAME)
        _store_class()(uri_of(made), _location(Path.cwd() / ARTIFACTS)).engine.dispose()
        try:
            shutil.copyfile(made, partial)
            _publish(partial, path)
        finally:
            partial.unlink(missing_ok=True)


@cache
def _store_class() -> Any:
    """Imported only now, so that a run's workers can start meanwhile."""
    with collector_paused():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    return SqlAlchemyStore


def _publish(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)  # unlike a rename, this fails if another run was quicker
    except OSError:
        if not path.exists():  # a file system without links
            partial.rename(path)


def relocate_artifacts(path: Path) -> None:
    """Point the experiments of the working folder's own database to where their artifacts are now."""
    if path.parent != Path.cwd():  # others may share it, and their folders may not be visible from here
        return
    with _opened(path) as connection:
        experiments = connection.execute(
            "SELECT experiment_id, artifact_location FROM experiments"
        ).fetchall()
        for number, old in experiments:
            folder = path.parent / ARTIFACTS / str(number)
            new = _location(folder)
            if old == new or not (old or "").endswith(f"/{ARTIFACTS}/{number}"):
                continue
            is_local = "://" not in old or old.startswith("file:")
            if is_local and not _is_left_behind(old, folder):
                _replace_prefix(connection, old, new)


def _is_left_behind(old: str, folder: Path) -> bool:
    """Whether the artifacts are still where the database says, and only there."""
    return os.path.exists(local_file_uri_to_path(old)) and not folder.exists()


def _location(folder: Path) -> str:
    """MLflow reads any location as an address, in which these characters have meanings."""
    plain = folder.as_posix()
    return plain if unquote(plain) == plain and not {"?", "#"} & set(plain) else folder.as_uri()


def _replace_prefix(connection: sqlite3.Connection, old: str, new: str) -> None:
    for table, column in _LOCATIONS:
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
            {"old": old, "new": new},
        )
