"""What a model file does not tell of its training data."""

import io
from itertools import product
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from superbag import load_model, make_method, read_bags, save_model
from superbag.estimators.registry import WITHOUT_TRAINING_DATA

FORMATS = Path(__file__).parents[1] / "formats"
ROWS = np.random.default_rng(0).normal(size=(200, 6))
BAG = np.arange(200) // 5
TABLE = (
    pd.DataFrame(ROWS)
    .add_prefix("x")
    .assign(bag=[f"MRN-{n}" for n in BAG], patient=[f"Patient {n // 2}" for n in BAG], label=BAG % 2)
)


def opened(model, path):
    """All text of its file, and its arrays."""
    save_model(model, path)
    with ZipFile(path) as archive:
        arrays = [
            np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")
        ]
        words = [str(array.tolist()) for array in arrays if array.dtype.kind in "US"]
        return " ".join([archive.read("superbag-model.json").decode(), *words]), arrays


@pytest.mark.parametrize(
    ("name", "task"),
    [
        *product(WITHOUT_TRAINING_DATA, ["classification", "regression"]),
        ("prior", "ordinal"),
        ("prior", "survival"),
        ("attention", "survival"),
        ("kernel-c2b", "classification"),
    ],
)
def test_it_holds_no_name_and_only_the_rows_that_its_method_needs(name, task, tmp_path):
    settings = {"max_epochs": 2, "n_restarts": 1} if name in ("mi-net", "attention") else {}
    table = TABLE.rename(columns={"label": "event"}).assign(time=BAG + 1) if task == "survival" else TABLE
    data = read_bags(table, group_column="patient", task=task)
    model = make_method(name, task=task, scale="standard", **settings).fit(data)
    text, arrays = opened(model, tmp_path / "model")
    assert "MRN" not in text
    assert "Patient" not in text
    stored = np.vstack([array for array in arrays if array.shape[1:] == (6,)])
    nearest = cdist(np.vstack([ROWS, (ROWS - ROWS.mean(axis=0)) / ROWS.std(axis=0)]), stored).min()
    assert nearest > 0.1 if name in WITHOUT_TRAINING_DATA else nearest < 1e-4
    assert model.training_bag_ids_[0] == "MRN-0"  # the fitted model is as it was


def test_nor_the_path_or_the_file_names_of_documents(tmp_path):
    text, _ = opened(make_method("c2b").fit(read_bags(FORMATS / "sources/documents")), tmp_path / "model")
    assert "sources" not in text
    assert ".txt" not in text


def test_an_earlier_model_loses_its_names_when_it_is_saved_again(tmp_path):
    model = load_model(FORMATS / "version-6/recipe.table.superbag")
    text, _ = opened(model, tmp_path / "model")
    assert not [name for name in model.training_bag_ids_ if repr(str(name)) in text]
    assert load_model(tmp_path / "model").training_names_.has_groups(model.training_names_.groups).all()
