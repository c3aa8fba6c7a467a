import pytest
from pipelines.outputs import enter_project, skip_figures


@pytest.fixture
def project(tmp_path, monkeypatch, empty_database):
    enter_project(tmp_path, empty_database, monkeypatch)
    return tmp_path


@pytest.fixture
def no_figures(monkeypatch):
    skip_figures(monkeypatch)
