import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy import labelled_bags

from superbag import load_model, make_method, save_model
from superbag.core.errors import InputError


def fitted(form, name="kernel-c2b"):
    return make_method(name).fit(*labelled_bags(form, gap=1)), labelled_bags(form, seed=1, gap=1)[0]


@pytest.mark.parametrize(("form", "column"), [("binary", 0), ("binary", 1), ("multiclass", 2)])
def test_a_class_is_predicted_from_its_threshold_up(form, column, tmp_path):
    model, bags = fitted(form)
    positive, before = model.classes_[column], model.predict(bags)
    save_model(model.set_cut(positive=positive, threshold=0.2), tmp_path / "model")
    after = load_model(tmp_path / "model").predict(bags)
    assert_array_equal(after == positive, model.predict_proba(bags)[:, column] >= 0.2)
    assert np.sum(after == positive) > np.sum(before == positive)
    assert_array_equal(after[after != positive], before[after != positive])
    assert_array_equal(model.set_cut().predict(bags), before)


def test_a_threshold_cuts_every_label_or_the_one_that_is_named():
    model, bags = fitted("multilabel")
    passes, expected = model.predict_proba(bags) >= 0.3, model.predict(bags)
    assert_array_equal(model.set_cut(threshold=0.3).predict(bags), passes)
    expected[:, 1] = passes[:, 1]
    assert_array_equal(model.set_cut(positive=1, threshold=0.3).predict(bags), expected)


def test_without_probabilities_the_threshold_is_on_the_positive_class_s_score():
    model, bags = fitted("binary", "migraph")
    table = model.set_cut(positive="ant", threshold=-0.4).prediction_table(bags)
    assert_array_equal(table["score_ant"], -model.decision_function(bags))
    assert_array_equal(table["label"] == "ant", table["score_ant"] >= -0.4)


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"positive": "wasp"}, "the classes are 'ant'"),
        ({"threshold": 0.3}, "say which one"),
        ({"positive": "ant", "threshold": 30}, "between 0 and 1"),
    ],
)
def test_a_wrong_cut_is_refused(cut, message):
    with pytest.raises(InputError, match=message):
        fitted("multiclass")[0].set_cut(**cut)
