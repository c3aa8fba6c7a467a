"""The wheel works outside the checkout. Building it needs the package index: run with ``-m install``."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).parents[1]


def test_the_wheel_runs_in_an_empty_folder(tmp_path):
    dist, site, folder = (tmp_path / name for name in ("dist", "site", "empty"))
    subprocess.run(["uv", "build", "--wheel", "--out-dir", dist, CHECKOUT], cwd=tmp_path, check=True)
    (wheel,) = dist.glob("*.whl")
    install = ["uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, wheel]
    subprocess.run(install, cwd=tmp_path, check=True)

    # The dependencies come from this environment; PYTHONPATH puts the wheel ahead of the checkout.
    ours = ("SUPERBAG_", "MLFLOW_", "KEDRO_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {"PYTHONPATH": str(site), "PYTHONVERBOSE": "1", "SUPERBAG_CACHE": str(tmp_path / "cache")}
    folder.mkdir()

    def superbag(arguments):
        command = [site / "bin" / "superbag", *arguments.split()]
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        shown = [line for line in result.stderr.splitlines() if not line.startswith(("#", "import "))]
        assert result.returncode == 0, "\n".join(shown)
        # PYTHONVERBOSE names the file of every module that was imported.
        assert str(site / "superbag" / "cli" / "__init__.py") in result.stderr
        assert str(CHECKOUT / "src" / "superbag") not in result.stderr

    superbag("run digits --methods c2b")
    results = pd.read_csv(folder / "data" / "08_reporting" / "digits" / "results.csv")
    assert "c2b" in set(results["method"])

    rows = [f"b{i // 2},{i // 2 % 2},{5 * (i % 4 == 3) + i / 100}" for i in range(24)]
    (folder / "bags.csv").write_text("\n".join(["bag,label,mass", *rows]))
    superbag("train bags.csv --method c2b --folds 0 -o model.superbag")  # its kernels are compiled by now
    superbag("predict model.superbag bags.csv -o out.csv")
    assert pd.read_csv(folder / "out.csv")["label"].tolist() == [0, 1] * 6
