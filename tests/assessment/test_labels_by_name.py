"""A label means the same in training and in a test set, wherever it stands; and which one is positive."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from toy import labelled_bags, measured_bags

from superbag import KernelC2B, evaluate, load_model, make_method, read_bags, save_model
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.tasks import task_of

BAGS, Y = labelled_bags("multilabel")
NEW, NEW_Y = labelled_bags("multilabel", seed=1)
PETS = ["cat", "dog", "fish"]


def figures(*arguments):
    return evaluate(*arguments).set_index("metric")["value"]


def table(bags, **per_bag):
    owners = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    columns = {name: np.asarray(values)[owners] for name, values in per_bag.items()}
    return pd.DataFrame(np.vstack(bags)).add_prefix("x").assign(bag=owners, **columns)


def lists(flags):
    return [";".join(np.array(PETS)[: len(row)][row > 0]) for row in flags]


@pytest.mark.parametrize("make", [lambda: make_method("kernel-c2b"), KernelC2B], ids=["model", "bare"])
def test_a_dataframes_columns_may_come_in_any_order(make, tmp_path):
    save_model(make().fit(BAGS, pd.DataFrame(Y, columns=PETS)), tmp_path / "model")
    model, truth = load_model(tmp_path / "model"), pd.DataFrame(NEW_Y, columns=PETS)[PETS[::-1]]
    assert figures(model, NEW, truth)["auc"] > 0.99
    assert model.score(NEW, truth) > 0.9
    with pytest.raises(InputError, match="lacks the columns 'cat'"):
        model.score(NEW, truth.rename(columns={"cat": "cow"}))


def test_so_may_a_regressions():
    bags, y = measured_bags()
    targets = pd.DataFrame({"up": y, "down": -y})
    model = make_method("kernel-c2b", task="regression").fit(bags, targets)
    for scorer in (model, model[-1]):
        assert scorer.score(bags, targets[["down", "up"]]) == scorer.score(bags, targets) > 0.8


@pytest.mark.parametrize("kept", [["dog", "cat"], ["dog"]])
def test_a_column_that_the_test_set_lacks_is_not_scored(kept):
    model = make_method("kernel-c2b").fit(
        read_bags(table(BAGS, **dict(zip(PETS, Y.T, strict=True))), label_columns=PETS)
    )
    truth = pd.DataFrame(NEW_Y, columns=PETS)[kept]
    for arguments in ((NEW, truth), (read_bags(table(NEW, **truth), recipe=model.recipe_),)):
        with pytest.warns(UserWarning, match="'fish', so they are not scored"):
            assert figures(model, *arguments)["hamming_loss"] < 0.03


def test_a_label_that_no_list_mentions_is_one_that_no_bag_has():
    model = make_method("kernel-c2b").fit(read_bags(table(BAGS, label=lists(Y)), label_separator=";"))
    with pytest.warns(UserWarning, match="no bag counts as having them"):
        found = figures(model, read_bags(table(NEW, label=lists(NEW_Y[:, :2])), recipe=model.recipe_))
    assert found["hamming_loss"] == pytest.approx(NEW_Y[:, 2].mean() / 3, abs=0.03)


def test_lists_with_one_distinct_label_are_two_classes(tmp_path):
    data = read_bags(table(BAGS, label=lists(Y[:, :1])), label_separator=";")
    save_model(make_method("kernel-c2b").fit(data), tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert (model.class_names_, model.positive_class_) == (["cat", "not cat"], "cat")
    for flags in (NEW_Y[:, :1], NEW_Y):
        assert (
            figures(model, read_bags(table(NEW, label=lists(flags)), recipe=model.recipe_))["accuracy"] > 0.95
        )


@pytest.mark.filterwarnings("ignore:The bags are of one class only")
@pytest.mark.parametrize("with_recipe", [True, False])
@pytest.mark.parametrize(
    ("trained", "tested"),
    [
        ([0, 1, 2], [1, 2]),
        ([1, 2, 3], [1, 3]),
        ([-1, 0, 1], [-1, 1]),
        ([1, 2], [1]),
        ([1, 2], [2]),
        ([-1, 1], [0, 1]),
    ],
)
def test_a_mat_files_classes_keep_the_numbering_of_training(trained, tested, with_recipe, tmp_path):
    def write(name, classes, seed):
        y = np.resize(classes, 24)
        places = np.array([trained.index(label if label in trained else -1) for label in y])
        bags = np.random.default_rng(seed).normal(size=(24, 3, 4)) + 9 * np.eye(4)[places, None]
        savemat(tmp_path / name, {"bags": bags, "labels": y})
        return tmp_path / name

    with pytest.warns(UserWarning, match="parts the classes"):
        model = make_method("c2b").fit(read_bags(write("train.mat", trained, 0)))
    test = read_bags(write("test.mat", tested, 1), recipe=model.recipe_ if with_recipe else None)
    assert figures(model, test)["accuracy"] == 1
    if with_recipe:
        assert figures(model, test.bags, test.y)["accuracy"] == 1


@pytest.mark.parametrize(
    ("positive", "other"),
    [
        *[(1, 0), (1, -1), (True, False), ("Yes", "No"), ("case", "control"), ("active", "inactive")],
        *[("AD", "Healthy control"), ("abnormal", "normal"), ("HER2+", "HER2-"), ("mutant", "WT")],
        *[
            ("toxic", "non-toxic"),
            ("not healthy", "healthy"),
            ("cancer", "no cancer"),
            ("stable", "unstable"),
        ],
    ],
)
def test_the_positive_class_goes_by_its_name_though_it_is_the_commoner(positive, other):
    y = np.array([positive, other, positive] * 4)
    model = make_method("prior").fit(BAGS[:12], y)
    assert model.positive_class_ == positive
    assert list(model.prediction_table(NEW))[1:3] == [f"score_{positive}", f"score_{other}"]
    assert task_of(BagData(check_bags(BAGS[:12]), y, np.arange(12))).positive_name == str(positive)


def test_else_it_is_the_rarer_and_the_model_keeps_it(tmp_path):
    y = np.where(Y[:, 0], "apple", "pear")
    save_model(make_method("kernel-c2b").fit(BAGS, y), tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert model.positive_class_ == "apple"
    answers = model.set_cut(threshold=0.01).prediction_table(NEW)
    assert (answers["label"] == "apple").equals(answers["probability_apple"] >= 0.01)
    np.testing.assert_array_equal(answers["score_pear"], model.decision_function(NEW))
    assert list(model.set_cut(positive="pear").prediction_table(NEW))[1:3] == ["score_pear", "score_apple"]
