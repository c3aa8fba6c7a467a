import datetime
import enum
import io
import json
import os
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from estimators.contract import short_searches
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from superbag import C2B, ISD, BagScaler, load_model, make_method, read_bags, save_model
from superbag.core.errors import InputError
from superbag.core.writing import atomic_path, write_csv
from superbag.estimators.registry import METHODS
from superbag.persistence.schema import BY_CLASS

DOCUMENT = "superbag-model.json"
CLASSES = np.arange(12) % 3
MATRIX = np.column_stack([CLASSES == 0, CLASSES < 2, np.zeros(12, bool)])


def make_bags(seed):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(2 + i % 2, 3)) + 2 * np.eye(3)[k] for i, k in enumerate(CLASSES)]


BAGS, NEW = make_bags(0), make_bags(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.superbag"


@pytest.fixture
def saved(path):
    save_model(make_method("c2b", variant="paper").fit(BAGS, CLASSES), path)
    return path


def round_trip(model, path):
    save_model(model, path)
    return load_model(path)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members[DOCUMENT])
    change(document, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {DOCUMENT: json.dumps(document)}).items():
            archive.writestr(name, content)


def parts(state, tag):
    """Every stored object with this tag."""
    if isinstance(state, dict) and state.get("type") == tag:
        yield state
    if isinstance(state, dict | list):
        for item in state.values() if isinstance(state, dict) else state:
            yield from parts(item, tag)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("y", [CLASSES == 0, MATRIX], ids=["binary", "multilabel"])
@pytest.mark.parametrize("name", METHODS)
def test_every_method_comes_back_the_same(name, y, path):
    model = make_method(name, **short_searches(name)).fit(BAGS, y)
    loaded = round_trip(model, path)
    for output in ("predict", "decision_function", "predict_proba", "class_distances", "instance_scores"):
        assert hasattr(loaded, output) == hasattr(model["estimator"], output)
        if hasattr(model, output):
            np.testing.assert_equal(getattr(loaded, output)(NEW), getattr(model, output)(NEW))
    if hasattr(model, "influential_instances"):
        pd.testing.assert_frame_equal(loaded.influential_instances(NEW), model.influential_instances(NEW))
    declared = {*BY_CLASS[type(model[-1])].state.values(), *model[-1].get_params()}
    assert vars(loaded[-1]).keys() == vars(model[-1]).keys() - {"_held_out"} == declared
    assert loaded["estimator"].best_params_ == model["estimator"].best_params_
    assert loaded["estimator"].get_params() == model["estimator"].get_params()


@pytest.mark.parametrize(
    "y",
    [
        np.array(["=1+1", "007", "é\n"])[CLASSES],
        np.array(["a", "b", "c"], np.dtypes.StringDType())[CLASSES],
        np.array([b"a", b"b", b"c"], object)[CLASSES],
        np.array([1, "b", 2.5], object)[CLASSES],
        pd.Series(["a", "b", "c"] * 4, dtype="category"),
        np.array([-1, 0, 2**62])[CLASSES],
        CLASSES.astype(np.float32) / 2,
        np.datetime64("2020-01-01") + CLASSES,
        [datetime.date(2020, 1, 1 + k) for k in CLASSES],
        [pd.Timestamp(2020, 1, 1 + k) for k in CLASSES],
        [Decimal(int(k)) for k in CLASSES],
        MATRIX.astype(np.int8),
    ],
)
def test_labels_keep_their_type(y, path):
    model = C2B(variant="paper").fit(BAGS, y)
    before, after = model.predict(NEW), round_trip(model, path).predict(NEW)
    assert repr(after.tolist()) == repr(before.tolist())
    assert after.dtype == before.dtype or before.dtype.kind == "T"


def test_a_bare_estimator_keeps_its_attributes_and_can_be_fitted_again(path):
    model = ISD(gamma=np.float32(0.5), width=[1, np.inf]).fit([bag.astype("f4") for bag in BAGS], CLASSES)
    loaded = round_trip(model, path)
    assert type(loaded) is ISD
    assert type(loaded.gamma) is np.float32
    np.testing.assert_array_equal(loaded.significance_, model.significance_)
    np.testing.assert_array_equal(loaded.class_distances(NEW), model.class_distances(NEW))
    assert clone(loaded).fit(BAGS, CLASSES).score(BAGS, CLASSES) > 0.9


def test_a_plain_pipeline_gains_explanations(path):
    model = make_pipeline(BagScaler("minmax"), C2B()).fit(BAGS, CLASSES)
    expected = model[-1].instance_scores(model[0].transform(NEW))
    np.testing.assert_equal(round_trip(model, path).instance_scores(NEW), expected)


def test_the_recipe_and_names_are_kept_until_the_next_fit(path):
    table = pd.DataFrame(
        {
            "mol": ["007", "b", "c", "d"],
            "tags": ["x;y", "x", "z", "z"],
            "p": [1, 2, 8, None],
            "q": [0, 1, 5, 6],
        }
    )
    data = read_bags(table, bag_column="mol", label_columns="tags", label_separator=";", impute="mean")
    loaded = round_trip(make_method("c2b").fit(data), path)
    assert loaded.recipe_ == data.recipe
    assert (loaded.feature_names_, loaded.class_names_) == (("p", "q"), ["x", "y", "z"])
    new = read_bags(table[["q", "p", "mol"]], labelled=False, recipe=loaded.recipe_)
    np.testing.assert_array_equal(loaded.decision_function(new.bags), loaded.decision_function(data.bags))
    loaded.fit(BAGS, CLASSES)
    assert loaded.recipe_ is loaded.label_names_ is loaded.training_bag_ids_ is None


def test_shared_arrays_are_stored_once_and_cached_ones_not_at_all(path):
    model = make_method("citation-knn").fit(BAGS, CLASSES)
    save_model(model, path)
    plain = path.read_bytes()
    assert model[-1]._vote.bags.owners.size
    save_model(model, path)
    assert path.read_bytes() == plain
    model[-1].alias_ = model[-1].classes_
    loaded = round_trip(model, path)[-1]
    assert loaded.alias_ is loaded.classes_


class Colour(enum.IntEnum):
    RED = 0
    BLUE = 1


class Custom(C2B):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_method("c2b"), "not fitted"),
        (lambda: BagScaler().fit(BAGS), "regressors; got BagScaler"),
        (lambda: Custom().fit(BAGS, CLASSES), "cannot hold a Custom"),
        (lambda: make_pipeline(FunctionTransformer(), C2B()).fit(BAGS, CLASSES), "a FunctionTransformer"),
        (lambda: C2B().fit(BAGS, np.array([*Colour] * 6, object)), "cannot hold a Colour"),
    ],
)
def test_a_refused_model_leaves_the_old_file(make, message, saved):
    before = saved.read_bytes()
    with pytest.raises(InputError, match=message):
        save_model(make(), saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(share, saved):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(InputError, match=r"model\.superbag: It is truncated"):
        load_model(saved)


def test_a_changed_byte_is_noticed(saved):
    content = bytearray(saved.read_bytes())
    content[content.index(b"\x93NUMPY") + 130] ^= 1
    saved.write_bytes(content)
    with pytest.raises(InputError, match=r"damaged.*CRC"):
        load_model(saved)


@pytest.mark.parametrize(
    "content", [b"bag,label\n", b"\x80\x04N.", npy(np.zeros(3))], ids=["csv", "pickle", "npy"]
)
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(InputError, match="not a superbag model file"):
        load_model(path)


def test_a_foreign_archive_and_a_missing_file_are_refused(tmp_path):
    np.savez(tmp_path / "bags.npz", features=np.zeros(3))
    with pytest.raises(InputError, match="zip archive, but not a superbag model"):
        load_model(tmp_path / "bags.npz")
    with pytest.raises(InputError, match="absent: No such file"):
        load_model(tmp_path / "absent")


def test_an_archive_bomb_is_refused(saved, monkeypatch):
    monkeypatch.setattr("superbag.core.limits.ALWAYS_UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("99.npy", bytes(2**24))
    with pytest.raises(InputError, match="unpack to"):
        load_model(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda doc, _: doc.update(format_version=99, written_by="9.0"),
            "newer format version 99, from superbag 9.0",
        ),
        (lambda doc, _: doc["model"].update(type="collections.Counter"), "'collections.Counter', which this"),
        (lambda doc, _: doc["model"]["parameters"].update(memory="cache"), "damaged"),
        (lambda doc, _: doc.update(model=[1]), "no classifier"),
        (lambda doc, _: next(parts(doc, "c2b"))["extras"].update(predict=1), "'predict' is no fitted"),
        (lambda doc, _: next(parts(doc, "c2b"))["state"].pop("class_distance"), "lacks its 'class_distance'"),
        (lambda doc, _: next(parts(doc, "c2b"))["state"].update(fit=1), "'c2b' has no 'fit'"),
        (lambda _, members: members.pop("0.npy"), "damaged"),
        (lambda _, members: members.update({"0.npy": npy(np.array([{}]))}), "allow_pickle"),
    ],
)
def test_an_altered_file_is_refused(change, message, saved):
    rewrite(saved, change)
    with pytest.raises(InputError, match=message):
        load_model(saved)


@pytest.mark.parametrize(
    ("method", "tag", "field", "alter"),
    [
        ("citation-knn", "bags", "offsets", lambda offsets: offsets * 2),
        ("citation-knn", "bags", "offsets", lambda offsets: offsets.astype(float)),
        ("citation-knn", "bags", "offsets", lambda offsets: np.r_[0, 10**6, offsets[2:]]),
        ("b2c", "class-pools", "Y", lambda Y: np.vstack([Y, Y])),
        ("pooled-trees", "forest", "children", np.zeros_like),
    ],
)
def test_stored_indices_are_checked(method, tag, field, alter, path):
    def change(document, members):
        name = f"{next(parts(document, tag))['state'][field]['number']}.npy"
        members[name] = npy(alter(np.load(io.BytesIO(members[name]))))

    save_model(make_method(method).fit(BAGS, CLASSES), path)
    rewrite(path, change)
    with pytest.raises(InputError, match=f"arrays of '{tag}' do not fit"):
        load_model(path)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(saved):
    def interrupted():
        with atomic_path(saved) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == [saved.name]


def test_written_files_get_their_folders_and_the_usual_permissions(tmp_path):
    (tmp_path / "plain").touch()
    write_csv(pd.DataFrame({"a": [1]}), tmp_path / "new" / "folder" / "a.csv")
    assert (tmp_path / "new" / "folder" / "a.csv").stat().st_mode == (tmp_path / "plain").stat().st_mode
    with pytest.raises(InputError, match="folder or a device"):
        write_csv(pd.DataFrame({"a": [1]}), tmp_path / "new")


def test_csv_text_cannot_become_a_formula(tmp_path):
    frame = pd.DataFrame({"=id": ["=1+1", " @x", "-1", "-1+A1", "a\r=1"], "score": [-1.5, 0, 1, 2, 3]})
    write_csv(frame, tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv")
    assert written["'=id"].tolist() == ["'=1+1", "' @x", "-1", "'-1+A1", "a\r=1"]
    assert written["score"].tolist() == frame["score"].tolist()
