"""Log a small model to MLflow with the superbag that is imported, and store it with its predictions.

A sample is made once, when the model file gets a new version. For an earlier release:

    mkdir /tmp/release && git archive COMMIT src | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release/src python tests/formats/mlflow/make_sample.py

The versions 1 to 6 are of 966ec19, d95bc73, 725d735, acf64e7, acb675e and 2831999.
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from superbag import make_method

try:
    from superbag.persistence.model_file import FORMAT_VERSION
    from superbag.tracking.serving import log_model
except ImportError:  # version 1
    from superbag.pipelines.serving import log_model

    from superbag.io.model_file import FORMAT_VERSION

FOLDER = Path(__file__).absolute().with_name(str(FORMAT_VERSION))
NEW_BAGS = [[[0.1, 0.0], [5.0, 1.0]], [[0.0, 1.0]], [[2.0, -1.0], [-0.5, 0.5], [1.0, 0.0]]]


def fitted_model():
    y = np.array(["inert", "active"] * 6)
    bags = np.random.default_rng(0).normal(size=(len(y), 2, 2))
    bags[y == "active", 0, 0] += 5
    return make_method("c2b").fit(list(bags), y)


def remove_local_paths(path):
    """MLflow notes where the files came from. It loads them from the model's own folder."""
    description = yaml.safe_load(path.read_text(encoding="utf-8"))
    flavor = description["flavors"]["python_function"]
    description["artifact_path"] = "model"
    flavor["artifacts"]["model_file"]["uri"] = "model.superbag"
    flavor["model_code_path"] = Path(flavor["model_code_path"]).name
    flavor["code"] = None  # the copy of the package is not stored
    path.write_text(yaml.safe_dump(description), encoding="utf-8")


def main():
    import mlflow  # after superbag, which turns off its telemetry

    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as project, chdir(project):
        uri = log_model(fitted_model())
        table = mlflow.pyfunc.load_model(uri).predict(pd.DataFrame({"bag": NEW_BAGS}))
        (description,) = Path("mlruns").rglob("MLmodel")
        shutil.copytree(description.parent, FOLDER, ignore=shutil.ignore_patterns("code", "__pycache__"))
    remove_local_paths(FOLDER / "MLmodel")
    expected = {"bags": NEW_BAGS, "predictions": table.to_dict("list")}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
