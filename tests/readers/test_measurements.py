"""Reading the targets of a regression."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from superbag import make_method, read_bags
from superbag.core.errors import InputError
from superbag.readers.inspection import describe, find_problems

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "bags.csv").write_text(text)
        return read_bags(tmp_path / "bags.csv", **{"task": "regression"} | options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "bag,label,x\na,1.5,0\na,1.50,1\nb,-2,2\n",
        "bag,label,x\na,15e-1,0\na,,1\nb,\u22122,2\n",
        "bag;label;x\na;1,5;0\na;NA;1\nb;-2;2\n",
        "1.5,a,0\n1.5,a,1\n-2,b,2\n",
    ],
)
def test_spellings_of_one_table(read, text):
    data = read(text)
    assert (data.y.tolist(), data.y.dtype, data.task) == ([1.5, -2], np.float64, "regression")


def test_the_features_tell_the_decimal_mark_of_the_target(read):
    assert read("bag;label;x\na;1.500;0,5\nb;20;1\n").y.tolist() == [1500, 20]
    with pytest.raises(InputError, match="may hold a decimal mark or a thousands"):
        read("bag;label;x\na;1.500;0\nb;20;1\n")


def test_several_targets_may_have_gaps_and_the_recipe_keeps_the_task(read):
    text = "bag,p,q,x\na,1,,0\nb,N/A,4,1\nc,2,5,2\n"
    data = read(text, label_columns=["p", "q"])
    np.testing.assert_array_equal(data.y, [[1, np.nan], [np.nan, 4], [2, 5]])
    assert describe(data)[-1] == "Target 'q': 4 to 5, median 4.5, in 2 bags"
    model = make_method("prior", task="regression").fit(data)
    assert model.label_names_ == ("p", "q")
    np.testing.assert_array_equal(read(text, task=None, recipe=model.recipe_).y, data.y)
    with pytest.raises(InputError, match="was read for regression"):
        make_method("prior").fit(data)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("high", "bag 'b' has 'high' in column 'label'"),
        (">10000", "A bound is no measurement"),
        ("5 nM", "not a finite number"),
        ("inf", "not a finite number"),
        ("", "no label for bag 'b'"),
    ],
)
def test_a_cell_that_is_no_number_is_named(read, cell, message):
    with pytest.raises(InputError, match=message):
        read(f"bag,label,x\na,1,0\nb,{cell},1\n")


def test_a_row_of_totals_is_no_bag(read):
    with pytest.raises(InputError, match="row of totals"):
        read("bag,label,x\na,1,0\nb,2,1\nTotal,3,1\n")


def test_rows_that_disagree_and_bags_without_a_value(read):
    text = "bag,label,x\na,1,0\na,3,1\nb,,2\nc,2,3\n"
    with pytest.raises(InputError, match="bag 'a' disagree"):
        read(text)
    for rule, value in {"max": 3, "first": 1}.items():
        with pytest.warns(UserWarning, match="b: It has no label"):
            assert read(text, on_label_conflict=rule, skip_bad=True).y.tolist() == [value, 2]
    assert read(text, labelled=False).y is None


def test_arrays_and_label_files(tmp_path):
    arrays = {"bags": np.arange(12.0).reshape(3, 2, 2), "labels": np.array([-1, 1, 1])}
    savemat(tmp_path / "bags.mat", arrays)
    np.savez(tmp_path / "bags.npz", **arrays)
    for name in ("bags.mat", "bags.npz"):
        assert read_bags(tmp_path / name, task="regression").y.tolist() == [-1, 1, 1]
    for number, bag in enumerate(arrays["bags"]):
        (tmp_path / "slides" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "slides" / str(number % 2) / f"s{number}.npy", bag)
    (tmp_path / "ages.csv").write_text("slide;age\ns0;61,5\ns1;40\ns2;72\n")
    data = read_bags(tmp_path / "slides", task="regression", label_file=tmp_path / "ages.csv")
    assert sorted(data.y) == [40, 61.5, 72]
    with pytest.raises(InputError, match="needs a label_file="):
        read_bags(tmp_path / "slides", task="regression")


def test_measurements_as_classes_name_the_option_and_the_target_in_other_units_is_found():
    rng = np.random.default_rng(0)
    potency = rng.normal(6, size=60).round(3)
    table = pd.DataFrame(
        {"bag": range(60), "label": potency, "ki": 10 ** (9 - potency), "x": potency.round()}
    )
    with pytest.raises(InputError, match="task='regression'"):
        read_bags(table)
    with pytest.warns(UserWarning, match="rank the bags as the target does: 'ki'\\."):
        read_bags(table, task="regression")
    constant = read_bags(table.assign(label=1), task="regression")
    assert any("target is constant" in problem for problem in find_problems(constant))
