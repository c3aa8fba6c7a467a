from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from superbag.core.bag_data import BagData
from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.writing import write_csv
from superbag.experiment.folds import read_folds

IDS = np.array(["007", "7", "NA", "=a", "é", "b,c"])
DATA = BagData(Bags.from_sizes(np.arange(6.0)[:, None], [1] * 6), np.arange(6) % 2, IDS)
FOLDS = pd.DataFrame({"bag_id": IDS, "fold": [10, 10, 2, 2, 3, 3]})


@pytest.fixture
def read(tmp_path):
    def read(table, data=DATA):
        write_csv(table, tmp_path / "folds.csv")
        return [split.test.tolist() for split in read_folds(tmp_path / "folds.csv", data, "mine")]

    return read


def test_bags_are_found_by_id_in_any_order(read):
    assert read(FOLDS[::-1]) == [[2, 3], [4, 5], [0, 1]]


def test_repeats_and_the_rows_of_this_data_set(read):
    second = FOLDS.assign(repeat=1, fold=[0, 0, 0, 1, 1, 1], dataset="mine")
    table = pd.concat(
        [second, second, FOLDS.assign(repeat=0, dataset="mine"), FOLDS.assign(repeat=1, dataset="other")]
    )
    assert read(table) == [[2, 3], [4, 5], [0, 1], [0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("table", "data", "cause"),
    [
        (FOLDS[1:], DATA, "no fold for bag '007'"),
        (FOLDS.assign(fold=[None, 1, 1, 2, 2, 2]), DATA, "line 2, column 'fold' holds ''"),
        (FOLDS.assign(fold=[1, -1, 1, 2, 2, 2]), DATA, "line 3, column 'fold' holds '-1'"),
        (FOLDS.assign(fold=["train", "test"] * 3), DATA, "holds 'train'; expected a whole number"),
        (pd.concat([FOLDS, FOLDS[:1].assign(fold=2)]), DATA, "bag '007' in two folds"),
        (FOLDS.assign(fold=1), DATA, "all bags in one fold"),
        (FOLDS.rename(columns={"fold": "split"}), DATA, "needs the columns bag_id and fold"),
        (FOLDS.assign(dataset=list("aaabbb")), DATA, "none of 'mine'"),
        (FOLDS, replace(DATA, groups=np.array(list("pqqrss"))), "spreads the group 'q' over folds"),
        (FOLDS, replace(DATA, bag_ids=IDS[[0, 0, 2, 3, 4, 5]]), "have one id"),
    ],
)
def test_folds_that_do_not_fit_the_data_are_refused(table, data, cause, read):
    with pytest.raises(InputError, match=f"^folds file .*{cause}"):
        read(table, data)


def test_other_bags_and_parted_copies_get_a_warning(read):
    with pytest.warns(UserWarning, match="bags that the data lacks: 'z'"):
        assert read(pd.concat([FOLDS, FOLDS[:1].assign(bag_id="z")])) == read(FOLDS)
    with_a_copy = replace(DATA, bags=DATA.bags[np.array([0, 1, 2, 3, 4, 0])])
    with pytest.warns(UserWarning, match="copies of a bag in different folds"):
        read(FOLDS, with_a_copy)
