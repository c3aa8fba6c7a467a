import shutil
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def project(tmp_path, monkeypatch, empty_database):
    """A Kedro project with the checkout's configuration and no runs, as the working folder."""
    shutil.copytree(CHECKOUT / "conf" / "base", tmp_path / "conf" / "base")
    for name in ("pyproject.toml", ".telemetry", "conf/logging.yml"):
        shutil.copy(CHECKOUT / name, tmp_path / name)
    for name in ("src", "conf/local"):
        (tmp_path / name).mkdir()
    shutil.copy(empty_database, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return tmp_path
