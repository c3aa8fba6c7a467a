import pytest


@pytest.fixture
def few_trees(monkeypatch):
    """On small sets, ``auto`` spends most of its time on its forest."""
    monkeypatch.setattr("superbag.estimators.kernel.auto._TREES", 40)
