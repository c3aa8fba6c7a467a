import numpy as np
import pandas as pd
import pytest

from superbag import read_bags
from superbag.core.errors import InputError
from superbag.experiment.folds import split_bags
from superbag.readers.inspection import find_problems

pytestmark = pytest.mark.filterwarnings("error")
TABLE = pd.DataFrame({"bag": list("aabcd"), "label": [0, 0, 1, 0, 1], "x": [1, 2, 3, np.nan, 100]})
IS_TEST = [False, False, True, True]


def read(table=TABLE, **options):
    return read_bags(table, impute="mean", **options)


@pytest.mark.parametrize(
    ("name", "words", "is_named"),
    [
        ("split", "train train val test test", False),
        ("Set", "Training Training Training Testing Testing", False),
        ("split", "train train train val val", False),
        ("role", "train train dev holdout test_set", True),
        ("is_test", "0 0 0 1 1", True),
        ("is_train", "True True True False False", True),
    ],
)
def test_a_column_of_the_table_or_of_the_label_file(write, name, words, is_named):
    table, options = TABLE.assign(**{name: words.split()}), {"split_column": name} if is_named else {}
    labels = write("l.csv", table.drop(columns="x").to_csv(index=False))
    for data in (read(table, **options), read(TABLE[["bag", "x"]], label_file=labels, **options)):
        assert (data.is_test.tolist(), data.bags.feature_names) == (IS_TEST, ("x",))
        assert data.bags[2].tolist() == [[2]]  # the mean of the training bags alone
    assert read(table, ignore_columns=name).is_test is None


@pytest.mark.parametrize(
    "content",
    [
        ",train,val,test\n0,a,b,c\n1,,,d\n",
        ",train,val,test\na,True,False,False\nb,False,True,False\nd,False,False,True\nc,False,False,True\n",
        "train,test\na.svs,c.svs\nb.svs,d.svs\n",
        "bag_name,split\nd,test\nc,test\nb,train\na,train\n",
    ],
    ids=["CLAM", "CLAM's flags", "two lists", "torchmil"],
)
def test_a_split_file(write, content):
    assert read(split_file=write("s.csv", content)).is_test.tolist() == IS_TEST


def test_numbered_bags_in_clams_file_are_not_its_row_numbers(write):
    data = read(
        TABLE.assign(bag=[0, 0, 1, 2, 3]), split_file=write("s.csv", ",train,test\n0,2,0.0\n1,3,1.0\n")
    )
    assert data.is_test.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("train,test\na,c\nb,d\nc,\n", "'c' is on two sides"),
        ("train,test\na,c\nb,\n", "'d' in neither.*skip_bad="),
        ("train,test\nx,y\n", "names none of the bags"),
        ("bag,fold\na,0\n", "Expected the columns train and test"),
    ],
)
def test_a_faulty_split_file(write, content, message):
    with pytest.raises(InputError, match=rf"s\.csv: .*{message}"):
        read(split_file=write("s.csv", content))


def test_test_bags_of_a_group_in_training_are_not_scored():
    table = TABLE.assign(split=["train"] * 3 + ["test"] * 2, site=list("ppqqr"))
    data, options = (
        read(table, group_column="site"),
        {"folds": 5, "repeats": 1, "seed": 0, "join_copies": True},
    )
    assert any("both sides of the split" in problem for problem in find_problems(data))
    with pytest.warns(UserWarning, match="1 of 2 test bags have a copy or their group in training"):
        assert split_bags(data, **options)[0].test.tolist() == [3]
    with pytest.raises(InputError, match="none is left to score"):
        split_bags(read(table.assign(site=list("ppqqp")), group_column="site"), **options)


@pytest.mark.parametrize("pattern", ["{side}/{label}", "{label}/{side}", "all/{side}_set/{label}"])
@pytest.mark.parametrize("suffix", ["npy", "txt"])
def test_folders(tmp_path, write, pattern, suffix):
    for name, side, label in zip("abcd", ["train", "train", "Test", "Test"], "xyxy", strict=True):
        path = write(f"{pattern.format(side=side, label=label)}/{name}.{suffix}", f"oil {side}word")
        if suffix == "npy":
            np.save(path, np.ones((2, 2)))
    data = read_bags(tmp_path)
    order = np.argsort([bag_id.split("/")[-1] for bag_id in data.bag_ids])
    assert (data.is_test[order].tolist(), data.y[order].tolist()) == (IS_TEST, list("xyxy"))
    if suffix == "txt":
        assert data.recipe["vocabulary"] == list(data.bags.feature_names) == ["oil", "trainword"]


@pytest.mark.parametrize("folders", [["train", "test"], ["Training", "val"], ["train", "test", "extra"]])
def test_splits_are_no_classes(tmp_path, write, folders):
    for name in folders:
        np.save(write(f"{name}/{name}.npy", ""), np.ones((2, 2)))
    with pytest.raises(InputError, match="splits, not classes"):
        read_bags(tmp_path)


def test_a_train_may_be_a_class(tmp_path, write):
    for name in ("car", "train"):
        np.save(write(f"{name}/{name}.npy", ""), np.ones((2, 2)))
    assert read_bags(tmp_path).y.tolist() == ["car", "train"]
