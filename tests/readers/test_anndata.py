"""AnnData's .h5ad files."""

import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from superbag import InputError, read_bags

anndata = pytest.importorskip("anndata")

X = np.random.default_rng(0).random((8, 3), np.float32)
BY_BAG = [0, 4, 1, 5, 2, 6, 3, 7]
GENES = ["CD3", "SET", "Class"]  # two are usual names of columns too


def names(words):
    """As objects, since anndata 0.12 cannot write the strings of pandas 3."""
    return pd.Index(words, dtype=object)


def category(words):
    return pd.Categorical(words, names(sorted(set(words) - {None})))


@pytest.fixture
def save(tmp_path):
    def save(matrix=X, genes=GENES, without=(), columns=None, **parts):
        obs = {
            "bag": category([*"abcdabcd"]),
            "label": category(["ill", "well"] * 4),
            "type": category(["T", None, "B", "T", "B", "B", "T", "T"]),
            "n_counts": np.linspace(0.5, 9, 8),
        }
        obs = pd.DataFrame(obs | (columns or {}), names([f"cell{n}" for n in range(8)]))
        cells = anndata.AnnData(
            matrix, obs.drop(columns=[*without]), pd.DataFrame(index=names(genes)), **parts
        )
        cells.write_h5ad(tmp_path / "cells.h5ad")
        return tmp_path / "cells.h5ad"

    return save


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_x_gives_the_features_and_obs_the_rest(save, store):
    data = read_bags(save(store(X), obsm={"spatial": 100 * X}), annotation_column="type")
    assert (data.bags.feature_names, data.bags.instances.dtype) == (tuple(GENES), np.float32)
    assert (data.bag_ids.tolist(), data.y.tolist()) == ([*"abcd"], ["ill", "well"] * 2)
    np.testing.assert_array_equal(data.bags.instances, X[BY_BAG])
    np.testing.assert_array_equal(data.coordinates, 100 * X[BY_BAG, :2])
    assert data.instance_names[:2].tolist() == ["cell0", "cell4"]
    assert data.annotations[:4].tolist() == ["T", "B", "", "B"]


def test_obs_has_the_plan_of_a_table(save, write):
    split = category(["train", "train", "train", "test"] * 2)
    columns = {"donor_id": category([*"ppqrppqr"]), "split": split, "CD3": X[:, 1]}
    path = save(without=["label"], columns=columns)
    labels = write("labels.csv", "bag,label\na,0\nb,0\nc,1\nd,1\n")
    with pytest.warns(UserWarning, match="held out together"):
        data = read_bags(path, label_file=labels, keep_columns="n_counts", ignore_columns="SET")
    assert data.bags.feature_names == ("n_counts", "CD3", "Class")
    np.testing.assert_array_equal(data.bags.instances[:, 1], X[BY_BAG, 0])
    assert (data.y.tolist(), data.groups.tolist()) == ([0, 0, 1, 1], [*"ppqr"])
    assert data.is_test.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("matrix", "features", "values"),
    [("counts", GENES, 2 * X), ("obsm/X_pca", ["X_pca[0]", "X_pca[1]"], -X[:, :2]), ("raw", ["a"], X[:, :1])],
)
def test_the_recipe_keeps_the_chosen_matrix(save, matrix, features, values):
    raw = {"X": X[:, :1], "var": pd.DataFrame(index=names(["a"]))}
    parts = {"layers": {"counts": sparse.csr_matrix(2 * X)}, "obsm": {"X_pca": -X[:, :2]}, "raw": raw}
    trained = read_bags(save(**parts), matrix=matrix)
    new = read_bags(save(without=["label"], **parts), labelled=False, recipe=trained.recipe)
    for data in (trained, new):
        assert data.bags.feature_names == tuple(features)
        np.testing.assert_array_equal(data.bags.instances, values[BY_BAG])
    with pytest.raises(InputError, match=r"No matrix .* it has 'X'"):
        read_bags(save(), recipe=trained.recipe)


def test_genes_of_new_files_go_by_name(save):
    recipe = read_bags(save()).recipe
    new = read_bags(save(X[:, [2, 1, 1, 0]], ["Class", "SET", "CD19", "CD3"]), recipe=recipe)
    np.testing.assert_array_equal(new.bags.instances, X[BY_BAG])


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_genes_are_told_apart(save):
    assert read_bags(save(genes=["A", "B", "A"])).bags.feature_names == ("A", "B", "A-1")


def test_a_matrix_that_is_too_large_is_not_read(save):
    path = save(sparse.csr_matrix(X), obsm={"X_pca": X[:, :2]})
    with h5py.File(path, "r+") as file:
        file["X"].attrs["shape"] = (2_000_000, 30_000)
    with pytest.raises(InputError, match=r"past the limit.*Take one of 'obsm/X_pca' with matrix="):
        read_bags(path)
    assert read_bags(path, matrix="X_pca").bags.n_features == 2


@pytest.mark.parametrize("part", ["X", "X/data", "obs/label/categories"])
def test_links_to_other_files_are_not_followed(save, tmp_path, part):
    save(sparse.csr_matrix(X)).rename(tmp_path / "other.h5ad")
    path = save(sparse.csr_matrix(X))
    with h5py.File(path, "r+") as file:
        del file[part]
        file[part] = h5py.ExternalLink(str(tmp_path / "other.h5ad"), part)
    with pytest.raises(InputError, match=rf"'{part}' is (a link|stored)"):
        read_bags(path)


def test_damaged_files_are_refused(save):
    path = save(sparse.csr_matrix(X))
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 1_000_000
    with pytest.raises(InputError, match="damaged"):
        read_bags(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="damaged"):
        read_bags(path)


def test_without_the_extra_the_error_names_it(save, monkeypatch):
    path = save()
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(InputError, match=r"superbag\[cells\]"):
        read_bags(path)
