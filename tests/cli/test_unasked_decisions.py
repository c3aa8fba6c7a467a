"""What the commands decide unasked, how they say so, and that the figures are then honest."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

QUICK = ("--method", "pooled-svm", "--folds", "3", "-o", "model.superbag")
BAG = np.repeat(np.arange(120), 4)


def save(offsets, **columns):
    """``bags.csv``: noise around each bag's offset."""
    rows = np.random.default_rng(1).normal(size=(len(BAG), 8)) + offsets[BAG]
    values = {name: np.asarray(cells)[BAG] for name, cells in columns.items()}
    pd.DataFrame(rows).add_prefix("f").assign(bag=BAG, **values).to_csv("bags.csv", index=False)


def auc(output):
    return float(re.search(r"AUC (\d\.\d+)", output)[1])


@pytest.fixture
def coin_tosses(superbag):
    rng, patient = np.random.default_rng(0), np.arange(120) // 4
    label = rng.permutation(np.arange(30) % 2)[patient]
    save(rng.normal(size=(30, 8))[patient], patient=patient + 1001, label=label, **{"it's, $(copy)": label})


def test_a_coin_toss_for_each_patient_is_at_chance(superbag, coin_tosses):
    output = superbag("train", "bags.csv", *QUICK)
    assert "held out together. To turn that off, give --no-groups.\n" in output
    assert auc(output) < 0.7 < 0.9 < auc(superbag("train", "bags.csv", "--no-groups", *QUICK))
    advice = shlex.split(re.search(r"To use them, give (.*)\.\n", output)[1])
    assert "Features: 9" in superbag("inspect", "bags.csv", *advice)
    assert "not both" in superbag("inspect", "bags.csv", "--no-groups", "--groups", "patient", status=1)


def test_a_site_is_named_and_scored_within(superbag):
    rng, site = np.random.default_rng(0), np.arange(120) % 2
    label = np.where(np.arange(120) % 14 < 2, 1 - site, site)
    save(3 * rng.normal(size=(2, 8))[site], label=label, site=np.array(["A", "B"])[site], age=rng.random(120))
    output = superbag("train", "bags.csv", "--ignore-columns", "site", *QUICK)
    assert "'site' with an AUC of 0.85" in output
    assert "\nThese features are constant within each bag: 'age'." in output
    within = [float(value) for value in re.findall(r"AUC within site [AB]: (\S+) \(60 bags\)", output)]
    assert len(within) == 2
    assert np.mean(within) < 0.65 < 0.75 < auc(output)
