import itertools
import json
import pickle

import numpy as np
import pytest

from superbag.core.errors import InputError
from superbag.features.text import bags_from_documents, cut_passages

TEXTS = ["Oil prices and the price of oil.", "Wheat prices", "Zebras, zebras!"]
WORDS = ["q" + "".join(letters) + "x" for letters in itertools.product("bcdfg", repeat=3)]


@pytest.mark.parametrize(
    ("count", "windows"),
    [(0, [(0, 0)]), (50, [(0, 50)]), (51, [(0, 50), (25, 51)]), (100, [(0, 50), (25, 75), (50, 100)])],
)
def test_windows_overlap_by_half_and_skip_stop_words(count, windows):
    passages = cut_passages("The " + " and ".join(WORDS[:count]))
    assert [passage.stems for passage in passages] == [WORDS[a:b] for a, b in [(0, count), *windows]]
    assert all(passage.text.split()[-1] == passage.stems[-1] for passage in passages if count)


def test_chinese_characters_count_as_words():
    assert cut_passages("oil\u77f3\u6cb9 2024")[0].stems == ["oil", "\u77f3", "\u6cb9"]


def test_instances_count_stems():
    data = bags_from_documents(TEXTS, "abc", [0, 1, 1])
    assert data.bags.feature_names == ("oil", "price", "wheat", "zebra")
    assert data.bags[0].tolist() == [[2, 2, 0, 0]] * 2
    assert data.instance_names[:2].tolist() == ["whole document", TEXTS[0]]


def test_the_vocabulary_is_by_document_frequency():
    assert bags_from_documents(TEXTS, "abc", None, n_words=1).bags.feature_names == ("price",)


def test_refit_sees_the_training_documents_only():
    bags = pickle.loads(pickle.dumps(bags_from_documents(TEXTS, "abc", None))).refit(np.array([0, 1]))
    assert bags.feature_names == ("oil", "price", "wheat")
    assert bags[2].tolist() == [[0, 0, 0]] * 2


def test_a_recipe_gives_new_documents_the_same_columns():
    recipe = json.loads(json.dumps(bags_from_documents(TEXTS, "abc", None).recipe))
    new = bags_from_documents(["Gold and ZEBRA", "1234"], "xy", None, recipe=recipe)
    assert new.bags.instances.tolist() == [[0, 0, 0, 1]] * 2 + [[0, 0, 0, 0]] * 2
    assert (new.recipe, new.refit) == (recipe, None)


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        (["oil", " \n"], {}, "'b' holds no text"),
        (["oil"], {}, "1 documents but 2"),
        (["the", "and"], {}, "stop words"),
        (TEXTS[:2], {"n_words": 0}, "n_words"),
        (TEXTS[:2], {"recipe": {"kind": "pictures"}}, "trained on pictures"),
        (TEXTS[:2], {"recipe": {"kind": "documents", "version": 99}}, "version 99"),
    ],
)
def test_mistakes_are_named(texts, options, cause):
    with pytest.raises(InputError, match=cause):
        bags_from_documents(texts, "ab", None, **options)
