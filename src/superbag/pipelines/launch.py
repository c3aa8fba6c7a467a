"""Running a pipeline from Python or from an installed package, in any folder."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import yaml

from superbag.core.errors import InputError
from superbag.experiment.importing import collector_paused

with collector_paused():
    from superbag.pipelines.registry import PIPELINES, default_conf, report_folder


def run_pipeline(name: str, params: dict[str, Any] | None = None, *, parallel: bool = False) -> Path:
    """Run a pipeline in the working folder, and return the folder of its results.

    Parameters and the catalog come from the package's ``conf/base``, then ``conf/local`` here, then
    ``params``. If every method fails, the report is written and an ``InputError`` is raised.
    """
    if name not in PIPELINES:
        raise InputError(f"There is no pipeline {name!r}. Choose from: {', '.join(PIPELINES)}.")
    # Kedro reads this variable when it is imported: here, and in each worker that is spawned.
    logging_file = os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(default_conf() / "logging.yml"))
    from kedro.framework.project import configure_logging, configure_project
    from kedro.framework.session import KedroSession
    from kedro.runner import ParallelRunner

    configure_logging(yaml.safe_load(Path(logging_file).read_text(encoding="utf-8")))  # if it was imported
    configure_project("superbag")
    with tempfile.TemporaryDirectory() as conf:
        shutil.copytree(default_conf() / "base", Path(conf, "base"))
        Path(conf, "local").mkdir()
        for path in Path("conf", "local").glob("*.yml"):
            if path.name.startswith(("parameters", "catalog")):
                shutil.copy(path, Path(conf, "local"))
        session = KedroSession.create(Path.cwd(), runtime_params=_literal(params or {}), conf_source=conf)
        with session:
            session.run(pipeline_names=[name], runner=ParallelRunner() if parallel else None)
            parameters = session.load_context().config_loader["parameters"]
    return report_folder(name, parameters["name"], parameters["output"])


def _literal(value: Any) -> Any:
    """Escape what the configuration loader would take for a variable: file and column names stay text."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    return str(value).replace("${", r"\${") if isinstance(value, str | Path) else value
