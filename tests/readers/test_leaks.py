"""Columns that give the label away are found by their values, and honest noise is left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from superbag import read_bags
from superbag.readers.leaks import LeakWarning

pytestmark = pytest.mark.filterwarnings("error")


def noise(seed=0, n_bags=60, n_features=3):
    rng = np.random.default_rng(seed)
    bag = np.repeat(np.arange(n_bags), rng.integers(4, 9, n_bags))
    table = pd.DataFrame(rng.normal(size=(len(bag), n_features))).add_prefix("f")
    return table.assign(bag=bag, label=bag % 2), pd.Series(bag).groupby(bag).cumcount().to_numpy(), rng


# From the bag's label, the instance's place in it, and a source of chance.
LEAKS = {
    "flag": lambda y, place, rng: y * (place == 2),
    "signs": lambda y, place, rng: 2 * y * (place == 2) - 1,
    "inverted": lambda y, place, rng: 1 - y * (place == 2),
    "at least two": lambda y, place, rng: (place <= y).astype(int),
    "digit seven": lambda y, place, rng: np.where(y * (place == 2), 7, rng.choice([0, 3, 9], len(y))),
    "share of tumour": lambda y, place, rng: y * (place == 2) * rng.uniform(0.1, 1, len(y)),
    "the bag's own": lambda y, place, rng: 3.5 * y + 2,
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_found_under_any_name(leak):
    table, place, rng = noise()
    table["area"] = LEAKS[leak](table["label"].to_numpy(), place, rng)
    with pytest.warns(LeakWarning, match=r"give the label away: 'area'\."):
        read_bags(table)
    read_bags(table, ignore_columns="area")


def test_a_leak_among_classes_or_beside_a_wrong_label():
    table, place, _ = noise(n_bags=120)
    table["area"] = table["label"] * (place == 0)
    for labels in (table["label"] * (1 + (table["bag"] % 4 == 1)), table["label"] | (table["bag"] == 0)):
        with pytest.warns(LeakWarning, match="'area'"):
            read_bags(table.assign(label=labels))


def test_a_measurement_that_parts_the_classes_is_only_questioned():
    table, _, _ = noise()
    with pytest.warns(LeakWarning, match="parts the classes: 'f1'. All is well if they were measured"):
        read_bags(table.assign(f1=table["f1"] + 3.5 * table["label"]))


def test_instance_numbers():
    table, place, rng = noise()
    numbered = table.assign(n=place + 1, row=np.arange(len(table)))
    scattered = numbered.assign(row=rng.permutation(len(table)))
    for rows in (numbered, numbered.sample(frac=1, random_state=0), scattered):
        with pytest.warns(LeakWarning, match="count the rows: 'n', 'row'"):
            read_bags(rows)
    assert read_bags(table.assign(inst_id=place, **{"Inst Label": table["label"]})).bags.n_features == 3


@pytest.mark.parametrize(("n_bags", "n_features"), [(6, 5), (12, 500), (24, 2000), (200, 20)])
def test_noise_is_no_leak(n_bags, n_features):
    for seed in range(3):
        table, _, rng = noise(seed, n_bags, n_features)
        assert len(read_bags(table.assign(coin=rng.integers(2, size=len(table)), tenth=0.1)).bags) == n_bags


def test_the_last_column_of_mat_cells_is_found_and_can_be_left_out_for_good(tmp_path):
    table, place, _ = noise()
    table["last"] = table["label"] * (place == 1)
    cells = np.empty((60, 2), object)
    for bag, rows in table.groupby("bag"):
        cells[bag] = rows[["f0", "f1", "last"]].to_numpy(), np.array([[bag % 2]])
    savemat(tmp_path / "t.mat", {"data": cells})
    with pytest.warns(LeakWarning, match="'feature_3'"):
        assert read_bags(tmp_path / "t.mat").y.tolist() == [0, 1] * 30
    data = read_bags(tmp_path / "t.mat", ignore_columns="feature_3")
    np.testing.assert_array_equal(data.bags.instances, table[["f0", "f1"]])
    assert read_bags(tmp_path / "t.mat", ignore_columns=3).digest == data.digest
    assert read_bags(tmp_path / "t.mat", recipe=data.recipe).digest == data.digest
