from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from superbag.cli import main


@pytest.fixture
def superbag(tmp_path, monkeypatch):
    """Run a command in an empty folder, expecting an exit status and no traceback."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def table(superbag):
    """``bags.csv``: 24 bags of 3 instances. The second instance of an active bag is far out."""
    rng = np.random.default_rng(0)
    bag = np.repeat(np.arange(24), 3)
    frame = pd.DataFrame(
        {
            "bag": [f"{number:03}" for number in bag],
            "label": np.where(bag % 2, "active", "inert"),
            "mass": (rng.normal(size=72) + 9 * (np.arange(72) % 6 == 4)).round(3),
            "charge": rng.normal(size=72).round(3),
        }
    )
    frame.to_csv(Path("bags.csv"), index=False)
    return frame
