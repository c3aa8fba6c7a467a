"""Methods that look for evidence of one class must look in the positive one, however it sorts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from superbag import load_model, make_method, save_model

ONE_SIDED = ["dd", "em-dd", "mi-svm-instance", "mi-svm-bag", "mi-net", "citation-knn", "dm", "mildml"]
WORDS = np.array(["inert", "active"])


def draw(seed):
    y = (np.arange(30) % 3 == 0).astype(int)
    bags = np.random.default_rng(seed).normal(size=(30, 4, 2))
    bags[y == 1, 0, 0] += 6
    return bags, y


@pytest.mark.parametrize("name", ONE_SIDED)
def test_active_and_inert_give_what_one_and_zero_give(name, tmp_path):
    (bags, y), (new, _) = draw(0), draw(1)
    by_number = make_method(name, class_weight={1: 3}).fit(bags, y)
    save_model(make_method(name, class_weight={"active": 3}).fit(bags, WORDS[y]), tmp_path / "model")
    by_word = load_model(tmp_path / "model")
    assert_array_equal(by_word.predict(new), WORDS[by_number.predict(new)])
    assert_allclose(by_word.decision_function(new), -by_number.decision_function(new))
    if hasattr(by_word, "instance_scores"):
        assert_allclose(by_word.instance_scores(new), np.negative(by_number.instance_scores(new)))


@pytest.mark.parametrize("classes", [(1, 2), ("1", "2"), ("a", "b")])
def test_numbers_and_neutral_names_keep_their_order_even_if_the_first_is_rarer(classes):
    bags, y = draw(0)
    named = make_method("dd").fit(bags, np.array(classes)[1 - y])
    assert_allclose(named.decision_function(bags), make_method("dd").fit(bags, 1 - y).decision_function(bags))
