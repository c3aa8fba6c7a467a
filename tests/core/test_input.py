import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from toy import labelled_bags

import superbag
from superbag import C2B, ISD, BagScaler, make_method
from superbag.core.errors import InputError
from superbag.core.validation import check_bags

GOOD = [[1.0, 2.0]]
CUBE = np.arange(24.0).reshape(4, 3, 2)


@pytest.mark.parametrize(
    ("bags", "message"),
    [
        ([GOOD, np.empty((0, 2))], "bag 1 is empty"),
        ([GOOD, []], "bag 1 is empty"),
        ([GOOD, [[1, 2], [3, np.nan]]], r"bag 1 holds a missing value \(NaN\) at instance 1, feature 1"),
        ([GOOD, [[-np.inf, 0]]], "bag 1 holds infinity"),
        ([GOOD, [[1, 2, 3]]], "bag 1 has 3 features, but bag 0 has 2"),
        ([GOOD, [[1, 2], [3]]], "bag 1 is not a rectangular array"),
        ([GOOD, [["a", "b"]]], "bag 1 is not a rectangular array of real numbers"),
        ([GOOD, [1, 2]], r"bag 1 has shape \(2,\)"),
        (np.ones((2, 2)), "use read_bags"),
        ("bags.csv", "got str"),
        ([], "no bags"),
    ],
)
def test_bad_bags_are_named(bags, message):
    with pytest.raises(InputError, match=message):
        C2B().fit(bags, [0, 1])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, 1], "2 bags but 3 labels"),
        (["a", "a"], "single class"),
        (["a", None], "label of bag 1 is missing"),
        ([[0, 1], [2, 0]], "bag 1 has 2"),
        ([["a"], ["a", "b"]], "MultiLabelBinarizer"),
        (None, "Labels are required"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(InputError, match=message):
        C2B().fit([GOOD, GOOD], y)


def test_a_bad_bag_in_a_later_batch_is_named_by_its_place_in_the_whole():
    model = make_method("c2b").fit(CUBE, [0, 0, 1, 1])
    with pytest.raises(InputError, match="bag 700 holds infinity"):
        model.predict([GOOD] * 700 + [[[np.inf, 0]]])


@pytest.mark.parametrize(
    "bags",
    [CUBE, CUBE.astype(int), CUBE.tolist(), [*map(pd.DataFrame, CUBE)], [*map(sparse.csr_array, CUBE)]],
    ids=["3-D", "integers", "lists", "frames", "sparse"],
)
def test_every_form_of_bags_gives_the_same(bags):
    assert_array_equal(list(check_bags(bags)), CUBE)


def test_named_columns_are_matched_by_name():
    frames = [pd.DataFrame(bag, columns=["mass", "charge"]) for bag in CUBE]
    model = make_method("c2b").fit(frames, [0, 0, 1, 1])
    swapped = [frame[["charge", "mass"]] for frame in frames]
    assert_array_equal(model.decision_function(swapped), model.decision_function(frames))
    with pytest.raises(InputError, match="charge"):
        model.predict([frames[0][["mass"]]])


@pytest.mark.parametrize("names", [(-1, 1), (True, False), (0.5, 2.5), ("no", "yes"), (7, "seven")])
def test_labels_of_any_type_come_back(names):
    bags, y = labelled_bags("binary")
    labels = [names[int(label == "bee")] for label in y]
    assert C2B().fit(bags, labels).predict(bags).tolist() == labels


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: make_method("idd"), "no method 'idd'"),
        (lambda: make_method("isd", gama=1), "no parameter 'gama'"),
        (lambda: make_method("isd", scale="auto"), "takes the scales"),
        (lambda: ISD(p=3), "p must be"),
        (lambda: ISD(gamma=[]), "gamma must be"),
        (lambda: C2B("Paper"), "variant must be"),
    ],
)
def test_wrong_parameters_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build().fit(CUBE, [0, 0, 1, 1])


def test_a_scaler_does_not_magnify_the_rounding_of_a_constant_feature():
    bags = [[[0.7, 0.7]], [[0.7 + 1e-14, 0.7 + 1e-9]]]
    assert BagScaler("minmax").fit(bags).divisor_ == pytest.approx([1, 1e-9], rel=1e-3)


def test_scalers_use_the_training_instances_and_only_shift_a_constant_feature():
    train, new = [[[0, 5], [2, 5]], [[4, 5]]], [[[8, 6], [0, 0]]]
    expected = {
        "standard": [[6 / np.sqrt(8 / 3), 1], [-2 / np.sqrt(8 / 3), -5]],
        "minmax": [[2, 1], [0, -5]],
        "l2": [[0.8, 0.6], [0, 0]],
        "none": new[0],
    }
    for scale, values in expected.items():
        assert_allclose(BagScaler(scale).fit(train).transform(new)[0], values)


def test_blocks_weigh_alike():
    scaled = BagScaler(blocks=[1, 3]).fit_transform(labelled_bags("binary")[0])
    assert_allclose(scaled.instances.var(axis=0), [1, 1 / 3, 1 / 3, 1 / 3])


def test_the_library_loads_no_framework():
    names = sorted({*superbag.__all__} - {"BagsDataset", "log_model", "run_pipeline"})
    program = f"import sys; from superbag import {', '.join(names)}; make_method('m3i'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "sklearn" in loaded.stdout.split()
    assert not {"kedro", "mlflow", "cvxpy", "torch"} & set(loaded.stdout.split())
