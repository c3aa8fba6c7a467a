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
