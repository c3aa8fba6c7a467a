from contextlib import chdir

import pytest


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Making one takes longer than most tests."""
    from superbag.tracking import database  # MLflow is slow to import

    path = tmp_path_factory.mktemp("empty") / database.NAME
    with chdir(path.parent):
        database.prepare(path)
    return path


@pytest.fixture
def few_values_are_many(monkeypatch):
    """So that a few thousand values stay on disk, and are sampled and batched as gigabytes are."""
    from superbag.core import lazy_bags

    monkeypatch.setattr(lazy_bags, "MOST_HELD_VALUES", 4800)
    monkeypatch.setattr(lazy_bags, "_SAMPLE_VALUES", 2400)
    monkeypatch.setattr(lazy_bags, "_BATCH_VALUES", 1200)
