import numpy as np
from numpy.testing import assert_array_equal

from superbag.datasets.planted import make_keywords, make_needles, make_slides


def planted_per_bag(data):
    return data.bags.sum(data.instance_labels[:, 1].astype(int))


def test_positive_bags_have_one_to_three_needles_that_no_other_bag_has():
    numbers = np.arange(1000.0)
    data = make_needles(numbers[:, None], numbers % 10, 3, n_bags=40, size=100, rng=np.random.default_rng(0))
    is_needle = data.bags.instances[:, 0] % 10 == 3
    assert_array_equal(is_needle, data.instance_labels[:, 1])
    assert len(np.unique(data.bags.instances[is_needle])) == is_needle.sum()
    assert set(zip(data.y, planted_per_bag(data), strict=True)) == {(0, 0), (1, 1), (1, 2), (1, 3)}
    assert 50 <= data.bags.sizes.min() < data.bags.sizes.max() <= 150


def test_every_third_slide_has_a_little_tumour_and_more_slides_extend_a_draw():
    data, longer = make_slides(n_bags=12, n_features=4), make_slides(n_bags=15, n_features=4)
    shares = planted_per_bag(data) / data.bags.sizes
    assert data.y.tolist() == [1, 0, 0] * 4
    assert 0.002 < shares[::3].min() < shares.max() < 0.021
    assert_array_equal(longer.bags[:12].instances, data.bags.instances)


def test_one_passage_of_a_positive_document_has_five_keywords():
    data = make_keywords(n_bags=20, n_words=2000)
    n_keywords, is_marked = (data.bags.instances[:, 200:210] > 0).sum(axis=1), data.instance_labels[:, 1]
    assert planted_per_bag(data).tolist() == data.y.tolist() == [0, 1] * 10
    assert n_keywords[is_marked].min() >= 5
    assert 0 < n_keywords[~is_marked].max() < 5
