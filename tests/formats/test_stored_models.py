"""Files that earlier releases wrote. If one fails, mend the loader: see docs/model-files.md."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from formats import make_samples

from superbag import load_model, read_bags, save_model
from superbag.persistence.model_file import FORMAT_VERSION
from superbag.persistence.schema import BY_TAG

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
    if "table" in expected:
        table = model.prediction_table(bags, expected["covariates"])
        pd.testing.assert_frame_equal(table, pd.DataFrame(expected["table"]), check_dtype=False, atol=1e-3)
        return
    if "instance_scores" in expected:
        scores = model.instance_scores(bags)[0]
        np.testing.assert_allclose(scores, expected["instance_scores"], rtol=1e-3, atol=1e-3)
    if "values" in expected:
        np.testing.assert_allclose(model.predict(bags), expected["values"], rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(model.predict_interval(bags), expected["intervals"], rtol=1e-3, atol=1e-3)
        return
    assert model.class_names_ == expected["class_names"]
    if hasattr(model, "influential_instances"):
        table = model.influential_instances(bags)
        assert len(table)
        if make_samples.version_of(path) <= LAST_WITH_IDS:
            assert set(table["training_bag_id"]) <= set(model.training_bag_ids_)
    if path.stem == "recipe.pictures":
        # This model learned the rounding residue of flat pictures, which differs between processors.
        with_its_residue = np.load(HERE / "sources/new-pictures.npy")
        np.testing.assert_allclose(bags.instances, with_its_residue, rtol=1e-5, atol=1e-6)
        bags = bags.with_instances(with_its_residue)
    assert model.predict(bags).tolist() == expected["labels"]
    np.testing.assert_allclose(model.decision_function(bags), expected["scores"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("stem", make_samples.WRITERS)
def test_each_methods_newest_sample_holds_todays_state(stem):
    assert make_samples.why_outdated(stem) is None, "Run tests/formats/make_samples.py"


def test_every_stored_class_is_in_a_sample():
    assert not make_samples.tags_without_a_sample(), (
        "Run tests/formats/make_samples.py, or add a sample to it"
    )


def test_the_current_format_version_has_a_sample():
    assert any(make_samples.FOLDER.glob("*.superbag")), "Run tests/formats/make_samples.py prior"


@pytest.fixture
def next_version(tmp_path, monkeypatch):
    """The folder of a new format version, beside a copy of the newest samples of two methods."""
    for path in map(make_samples.newest_sample, ("prior", "b2c")):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / path.parent.name)
    monkeypatch.setattr(make_samples, "HERE", tmp_path)
    monkeypatch.setattr(make_samples, "FOLDER", tmp_path / f"version-{FORMAT_VERSION + 1}")
    return make_samples.FOLDER


def add_to_the_state_of_bags(monkeypatch):
    """``b2c`` holds bags, and ``prior`` does not."""
    monkeypatch.setitem(BY_TAG["bags"].state, "added", "offsets")


def test_only_a_method_that_is_new_or_holds_a_changed_class_gets_a_sample(next_version, monkeypatch):
    add_to_the_state_of_bags(monkeypatch)
    assert make_samples.why_outdated("b2c").startswith("bags changed")
    for stem in ("prior", "b2c", "regression.prior"):
        make_samples.update(stem, is_named=False, replace=False)
    assert {path.stem for path in next_version.iterdir()} == {"b2c", "regression.prior"}
    assert make_samples.why_outdated("b2c") is None


def test_a_sample_is_not_written_again_unless_asked(next_version, monkeypatch):
    make_samples.update("b2c", is_named=True, replace=False)
    before = (next_version / "b2c.superbag").read_bytes()
    add_to_the_state_of_bags(monkeypatch)
    with pytest.raises(SystemExit, match="Raise FORMAT_VERSION"):
        make_samples.update("b2c", is_named=False, replace=False)
    assert (next_version / "b2c.superbag").read_bytes() == before
    make_samples.update("b2c", is_named=False, replace=True)
    assert make_samples.why_outdated("b2c") is None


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
