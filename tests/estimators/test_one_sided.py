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


@pytest.mark.parametrize("name", ["dd", "mi-svm-instance", "mi-net"])
@pytest.mark.parametrize("classes", [(1, 2), (2, 1), ("binder", "stray"), ("tumour", "stroma")])
def test_inner_folds_find_the_class_with_the_witnesses_if_its_name_does_not_tell(name, classes):
    (bags, y), (new, _) = draw(0), draw(1)
    by_number = make_method(name).fit(bags, y)
    by_name = make_method(name).fit(bags, np.array(classes)[1 - y])
    sign = 1 if classes[0] > classes[1] else -1
    assert_allclose(by_name.decision_function(new), sign * by_number.decision_function(new))


def test_one_is_the_positive_class_beside_zero_whichever_holds_the_witnesses():
    bags, y = draw(0)
    assert not make_method("dd").fit(bags, 1 - y)[-1]._is_reversed
    assert make_method("dd").fit(bags, 2 - y)[-1]._is_reversed
