import pytest


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    """An empty SUPERBAG_DATA, and an empty cache."""
    monkeypatch.setenv("SUPERBAG_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cache"))
    (tmp_path / "data").mkdir()
    return tmp_path / "data"
