import h5py
import numpy as np
import pytest
from scipy.io import savemat

from superbag.core.errors import InputError
from superbag.readers.reading import read_bags

ROWS = np.arange(12.0).reshape(4, 3)
BAGS = np.array([ROWS[:1], ROWS[1:]], dtype=object)
TARGETS = np.array([[1, -1], [1, 1], [-1, 1]])


def read_mat(tmp_path, arrays, **options):
    savemat(tmp_path / "t.mat", arrays)
    return read_bags(tmp_path / "t.mat", **options)


@pytest.mark.parametrize("classes", [(-1, 1), (0, 1), (1, 2)])
def test_two_classes_become_zero_and_one(tmp_path, classes):
    assert read_mat(tmp_path, {"bags": BAGS, "labels": np.array(classes, float)}).y.tolist() == [0, 1]


def test_lamda_layout_with_instance_labels(tmp_path):
    truth = np.array([np.array([[1, 1, -1]]), np.array([[-1, 1, 1]] * 3)], dtype=object)
    data = read_mat(tmp_path, {"bags": BAGS, "targets": TARGETS, "class_name": ["a", "bb", "c"], "y": truth})
    assert (data.y.tolist(), data.label_names) == ([[1, 1, 0], [0, 1, 1]], ("a", "bb", "c"))
    assert data.instance_labels.sum(axis=0).tolist() == [1, 4, 3]


def test_lamda_split(tmp_path):
    arrays = {"train_bags": BAGS, "train_target": TARGETS, "test_bags": BAGS, "test_target": -TARGETS}
    data = read_mat(tmp_path, arrays)
    assert (data.is_test.tolist(), data.y[:, 0].tolist()) == ([False, False, True, True], [1, 0, 0, 1])


def test_cells_with_a_column_per_instance(tmp_path):
    cells = np.empty(2, object)
    cells[0], cells[1] = ROWS[:1].T, ROWS[1:].T
    assert read_mat(tmp_path, {"D": cells, "L": [0, 1]}).bags.instances.tolist() == ROWS.tolist()


def test_prtools_layout(tmp_path):
    dataset = {
        "data": ROWS,
        "lablist": ["negative", "positive"],
        "nlab": [[2], [1], [1], [1]],
        "ident": {"milbag": ["a ", "bb", "bb", "bb"]},
    }
    data = read_mat(tmp_path, {"x": dataset})
    assert (data.y.tolist(), data.bag_ids.tolist()) == ([1, 0], ["a", "bb"])


def test_instance_labels_need_a_rule(tmp_path):
    arrays = {"features": ROWS, "bag_ids": [1, 1, 2, 2], "labels": [-1, 1, -1, -1]}
    with pytest.raises(InputError, match="bag '1' disagree"):
        read_mat(tmp_path, arrays)
    assert read_mat(tmp_path, arrays, on_label_conflict="max").y.tolist() == [1, 0]


def test_npz_of_equal_bags(tmp_path):
    np.savez(tmp_path / "t.npz", bags=ROWS.reshape(2, 2, 3), y=[[1, 0], [1, 1]], feature_names=list("pqr"))
    data = read_bags(tmp_path / "t.npz")
    assert (data.y.tolist(), data.bags[1].tolist()) == ([[1, 0], [1, 1]], ROWS[2:].tolist())
    assert data.bags.feature_names == ("p", "q", "r")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"bags": BAGS, "y": [0, 1]}, "pickled"),
        ({"matrix": ROWS}, "Expected 'bags'.*'matrix'"),
        ({"X": ROWS, "bag_ids": [1, 2]}, "an id for each row"),
        ({"X": ROWS, "bag_ids": [1, 1, 2, 2]}, "no 'labels'"),
        ({"X": ROWS, "bag_ids": [1, 1, 2, 2], "y": [0, 1, 1]}, "there are 2 bags"),
        ({"X": ROWS, "bag_ids": [2, 2, 1, 1], "y": [0, 1]}, "order is unclear"),
        ({"X": ROWS, "offsets": [0, 1, 3], "y": [0, 1]}, "Offsets must rise"),
        ({"X": ROWS * 1j, "offsets": [0, 4], "y": [0]}, "real numbers"),
        ({"X": ROWS * np.nan, "offsets": [0, 4], "y": [0]}, "bag '1' holds a missing value.*impute="),
    ],
)
def test_npz_mistakes(tmp_path, arrays, message):
    np.savez(tmp_path / "t.npz", **arrays)
    with pytest.raises(InputError, match=rf"t\.npz: .*{message}"):
        read_bags(tmp_path / "t.npz")


def test_folder_per_class(tmp_path, write):
    for name in ("tumour", "normal"):
        write(f"{name}/._a.npy", "left by a Mac")
        np.save(tmp_path / name / "a.npy", ROWS.astype(np.float16))
    data = read_bags(tmp_path)
    assert (data.bag_ids.tolist(), data.y.tolist()) == (["normal/a", "tumour/a"], ["normal", "tumour"])
    assert data.bags.instances.dtype == np.float32


def test_slide_with_coordinates(tmp_path, write):
    with h5py.File(tmp_path / "s1.h5", "w") as file:
        file["coords"], file["embedding"] = [[0, 256], [256, 256]], ROWS[:2]
    labels = write("slides.csv", "case_id,slide_id,label\np1,s1.svs,tumour\n")
    data = read_bags(tmp_path, label_file=labels, group_column="case_id")
    assert (data.groups.tolist(), data.instance_names.tolist()) == (["p1"], ["x=0 y=256", "x=256 y=256"])
    assert read_bags(tmp_path / "s1.h5", labelled=False).bags.instances.tolist() == ROWS[:2].tolist()
    with pytest.raises(InputError, match="label_file="):
        read_bags(tmp_path)


@pytest.mark.parametrize(
    ("array", "message"),
    [(ROWS[:, :2], "2 features, but a.npy has 3"), (ROWS[:0], r"shape \(0, 3\)"), (BAGS, "pickled")],
)
def test_bad_bag_file_is_named(tmp_path, array, message):
    np.save(tmp_path / "a.npy", ROWS)
    np.save(tmp_path / "b.npy", array)
    with pytest.raises(InputError, match=rf"b\.npy: .*{message}"):
        read_bags(tmp_path, labelled=False)


@pytest.mark.parametrize(
    "split",
    [
        {"is_test": [False, False, True, True]},
        {"is_train": [1, 1, 0, 0]},
        {"split": np.repeat(["train", "train", "test", "test"], 2)},
    ],
)
def test_an_array_of_a_usual_name_fixes_the_split(tmp_path, split):
    features = np.random.default_rng(0).normal(size=(8, 2))
    np.savez(
        path := tmp_path / "bags.npz", features=features, bag_ids=list("aabbccdd"), y=[0, 1, 0, 1], **split
    )
    assert read_bags(path).is_test.tolist() == [False, False, True, True]
    assert read_bags(path, split_column=False).is_test is None
