"""Labels, groups and weights that a fit refuses or doubts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from toy import labelled_bags, random_bags, rare_class

from superbag import BagClassifier, make_method
from superbag.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
BAGS, Y = labelled_bags("binary", count=24)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [1, 2]}, "one value for each of 24 bags"),
        ({"groups": ["a"] * 23 + [None]}, "group of bag 23 is missing"),
        ({"groups": [np.nan] + [1.0] * 23}, "group of bag 0 is missing"),
        ({"sample_weight": [1, 2]}, "one number for each of 24 bags"),
        ({"sample_weight": ["heavy"] * 24}, "must hold numbers"),
        ({"sample_weight": [1] * 23 + [-1]}, "weight of bag 23 is -1"),
        ({"sample_weight": [np.nan] + [1] * 23}, "weight of bag 0 is nan"),
        ({"sample_weight": np.zeros(24)}, "Every bag has the weight 0"),
        ({"sample_weight": Y == "ant"}, "of positive weight has the same label, 'ant'"),
    ],
)
def test_wrong_groups_and_weights_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        make_method("c2b").fit(BAGS, Y, **arguments)


@pytest.mark.parametrize("class_weight", ["even", {"wasp": 2}, {"ant": 0}, {"ant": np.inf}, [1, 2]])
def test_a_wrong_class_weight_is_named(class_weight):
    with pytest.raises(InputError, match="class_weight"):
        make_method("c2b", class_weight=class_weight).fit(BAGS, Y)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda values: [f"{v:.3f}" for v in values]])
def test_continuous_labels_are_refused(form):
    with pytest.raises(InputError, match="continuous measurements"):
        make_method("prior").fit(BAGS, form(np.linspace(4.1, 9.3, 24).tolist()))


def test_a_few_fractional_grades_are_classes():
    assert make_method("prior").fit(BAGS, [0, 0.5, 1] * 8).classes_.tolist() == [0, 0.5, 1]


def test_a_class_for_nearly_every_bag_is_warned_of():
    with pytest.warns(UserWarning, match="Nearly every bag has its own class"):
        make_method("prior").fit(random_bags(0, count=30), np.arange(30) % 28)


def test_balanced_weights_make_auto_s_odds_those_of_equal_classes():
    (bags, y), (new, _) = rare_class(0), rare_class(1)
    plain, balanced = (
        make_method("auto", class_weight=weight).fit(bags, y).predict_proba(new)[:, 1]
        for weight in (None, "balanced")
    )
    assert_allclose(logit(balanced) - logit(plain), np.log(9), rtol=1e-4)


def test_the_columns_of_a_label_table_name_the_weights():
    bags, matrix = labelled_bags("multilabel", gap=1)
    table = pd.DataFrame(matrix, columns=["sea", "sky", "sand"])
    by_name = make_method("c2b", class_weight={"sky": 5}).fit(bags, table)
    by_position = make_method("c2b", class_weight={1: 5}).fit(bags, matrix)
    assert_array_equal(by_name.decision_function(bags), by_position.decision_function(bags))


class NearestMean(BagClassifier):
    def _fit(self, train, rng):
        self.centres_ = train.Y.T @ train.means / train.Y.sum(axis=0)[:, None]

    def _scores(self, bags):
        return -np.linalg.norm(bags.mean(bags.instances)[:, None] - self.centres_, axis=2)


def test_a_subclass_gains_class_weights_without_any_code():
    bags, y = labelled_bags("binary", gap=1)
    counts = [
        np.sum(NearestMean(class_weight={"bee": w}).fit(bags, y).predict(bags) == "bee") for w in (1, 9)
    ]
    assert counts[0] < counts[1]
