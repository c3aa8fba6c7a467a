"""Files that earlier releases wrote. If one fails, mend the loader: see docs/model-files.md."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from superbag import load_model, read_bags, save_model
from superbag.estimators.registry import METHODS, REGRESSORS
from superbag.persistence.model_file import FORMAT_VERSION

HERE = Path(__file__).parent
LAST_WITH_IDS = 6


@pytest.mark.parametrize("path", sorted(HERE.glob("*/*.superbag")), ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_a_stored_model_predicts_what_it_did(path, tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path))
    expected = json.loads(path.with_suffix(".json").read_text())
    model = load_model(path)
    if "source" in expected:
        bags = read_bags(HERE / "sources" / expected["source"], labelled=False, recipe=model.recipe_).bags
    else:
        bags = expected["bags"]
    if "values" in expected:
        np.testing.assert_allclose(model.predict(bags), expected["values"], rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(model.predict_interval(bags), expected["intervals"], rtol=1e-3, atol=1e-3)
        return
    assert model.class_names_ == expected["class_names"]
    if hasattr(model, "influential_instances"):
        table = model.influential_instances(bags)
        assert len(table)
        if int(path.parent.name.removeprefix("version-")) <= LAST_WITH_IDS:
            assert set(table["training_bag_id"]) <= set(model.training_bag_ids_)
    if path.stem == "recipe.pictures":
        # This model learned the rounding residue of flat pictures, which differs between processors.
        with_its_residue = np.load(HERE / "sources/new-pictures.npy")
        np.testing.assert_allclose(bags.instances, with_its_residue, rtol=1e-5, atol=1e-6)
        bags = bags.with_instances(with_its_residue)
    assert model.predict(bags).tolist() == expected["labels"]
    np.testing.assert_allclose(model.decision_function(bags), expected["scores"], rtol=1e-3, atol=1e-3)


def test_every_method_has_a_sample_in_the_current_format():
    stored = {path.stem for path in (HERE / f"version-{FORMAT_VERSION}").glob("*.superbag")}
    assert {*METHODS, *(f"regression.{name}" for name in REGRESSORS)} <= stored, (
        "Run tests/formats/make_samples.py"
    )


@pytest.mark.parametrize("path", sorted(HERE.glob("version-1/*.superbag")), ids=lambda path: path.stem)
def test_an_old_model_opens_whole_and_can_be_saved_again(path, tmp_path):
    with ZipFile(path) as archive:
        _, estimator = json.loads(archive.read("superbag-model.json"))["model"]["fields"]["steps"][-1][
            "items"
        ]
        arrays = len(archive.namelist())
    model = load_model(path)
    assert {name for name in estimator["fitted"] if name.endswith("_")} <= vars(model[-1]).keys()
    save_model(model, tmp_path / "again.superbag")
    with ZipFile(tmp_path / "again.superbag") as archive:
        assert len(archive.namelist()) == arrays
    assert load_model(tmp_path / "again.superbag").recipe_ == model.recipe_
