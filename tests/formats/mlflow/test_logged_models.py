"""MLflow models that earlier releases logged load under this one, and predict as they did.

A logged model carries a copy of the package, but its script imports from whichever superbag the process has
already imported. Each folder here is such a model without that copy, named after the version of its model
file. ``make_sample.py`` makes one.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import superbag.tracking  # noqa: F401  (turns off MLflow's telemetry)
from superbag.persistence.model_file import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_logged_model_predicts_as_in_its_release(version, tmp_path):
    from mlflow.pyfunc import load_model  # slow to import

    folder = shutil.copytree(Path(__file__).with_name(str(version)), tmp_path / "model")
    sample = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    expected = pd.DataFrame(sample["predictions"])
    assert set(expected["label"]) == {"active", "inert"}
    table = load_model(str(folder)).predict(pd.DataFrame({"bag": sample["bags"]}))
    # Later releases give further columns.
    pd.testing.assert_frame_equal(table[expected.columns], expected, rtol=1e-9)
