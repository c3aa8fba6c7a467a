"""How ``auto`` finds witnesses in bags of which it holds only a sample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, roc_auc_score
from toy import on_disk

from superbag import load_model, make_method, save_model
from superbag.core.validation import check_bags
from superbag.datasets.planted import make_needles, make_slides
from superbag.estimators.codebook.centres import Centres
from superbag.estimators.kernel import auto
from superbag.estimators.kernel.scalings import Scaling
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.instance_model import InstanceModel, Space
from superbag.estimators.witness.on_disk import Chosen, Guide, Unusual, with_chosen

pytestmark = pytest.mark.usefixtures("few_trees", "few_values_are_many")


@pytest.fixture
def searched(monkeypatch):
    """The training set of each search."""
    sets, find_models = [], auto.find_models

    def watched(train, **options):
        sets.append(train)
        return find_models(train, **options)

    monkeypatch.setattr(auto, "find_models", watched)
    return sets


def sampling(monkeypatch, per_bag, bags):
    monkeypatch.setattr("superbag.core.lazy_bags._SAMPLE_VALUES", len(bags) * per_bag * bags.n_features)
    monkeypatch.setattr("superbag.core.lazy_bags._BATCH_VALUES", bags.n_values // 3)
    return on_disk(bags)


def digit_needles(digit):
    pictures, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    return [
        make_needles(pictures[half::2], digits[half::2], digit, n_bags=80, size=200, rng=rng)
        for half in (0, 1)
    ]


def test_further_searches_find_witnesses_that_look_ordinary(searched, monkeypatch):
    aucs, n_first, n_last = [], 0, 0
    for digit in (1, 4, 8):
        train, test = digit_needles(digit)
        searched.clear()
        model = make_method("auto").fit(sampling(monkeypatch, 16, train.bags), train.y)
        aucs.append(roc_auc_score(test.y, model.decision_function(test.bags)))
        n_first += train.instance_labels[searched[0].instance_order, 1].sum()
        n_last += train.instance_labels[searched[-1].instance_order, 1].sum()
        assert max(each.bags.sizes.max() for each in searched) <= 16
    assert n_last > 1.2 * n_first
    assert np.mean(aucs) > 0.86  # a single search has .74


def test_further_searches_of_random_labels_give_no_confidence(searched, monkeypatch):
    train, test = digit_needles(1)
    y = np.random.default_rng(0).permutation(train.y)
    model = make_method("auto").fit(sampling(monkeypatch, 16, train.bags), y)
    assert len(searched) == 5
    assert log_loss(y, model.predict_proba(test.bags)) < 0.72


def test_a_plain_witness_takes_one_search_and_is_judged_on_whole_bags(searched, monkeypatch):
    data = make_slides(n_bags=90, size=500, n_features=16, distance=9, seed=100)
    model = make_method("auto").fit(sampling(monkeypatch, 150, data.bags[:60]), data.y[:60])
    assert len(searched) == 1
    assert any(name.startswith("witness") for name in model[-1].best_params_)
    assert model.score(data.bags[60:], data.y[60:]) > 0.9


@pytest.mark.parametrize("are_counts", [False, True])
def test_one_unexplained_label_keeps_the_search_going(are_counts, searched, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    values, Y = rng.poisson(0.1 if are_counts else 5, (40, 100, 8)), rng.integers(2, size=(40, 2))
    values[Y[:, 0] == 1, 7, 0] = 40
    bags = check_bags(values)
    model = make_method("auto").fit(sampling(monkeypatch, 12, bags), Y)
    assert len(searched) == 5
    save_model(model, tmp_path / "model.superbag")
    assert (load_model(tmp_path / "model.superbag").predict(bags)[:, 0] == Y[:, 0]).all()


def test_the_search_of_bags_on_disk_gets_the_unusual_instances_that_their_sample_lacks():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 400, 4)).astype(np.float32)
    values[1::2, 123] += 8 * rng.choice([-1, 1], (10, 4))
    train = SuperBags.build(on_disk(check_bags(values)), np.arange(20) % 2)
    unusual = Unusual.fit(Centres.fit(train.bags, rng), train.bags)
    searched = with_chosen(train, unusual.among(train.whole.loaded()))
    bags, places = searched.origins(np.arange(len(searched.bags.instances))).T
    assert_allclose(searched.bags.instances, values[bags, places])
    assert searched.bags.sizes.max() <= train.bags.sizes.max() == 30
    assert np.sum((bags % 2 == 1) & (places == 123)) >= 9


def test_an_instance_that_is_chosen_twice_is_searched_once():
    values = np.random.default_rng(0).normal(size=(20, 400, 4)).astype(np.float32)
    train = SuperBags.build(on_disk(check_bags(values)), np.arange(20) % 2)
    choices = [[Chosen(bag[own], np.array(own)) for bag in train.whole] for own in ([5, 9], [9, 300])]
    searched = with_chosen(train, *choices)
    bags, places = searched.origins(np.arange(len(searched.bags.instances))).T
    assert_allclose(searched.bags.instances, values[bags, places])
    for own in searched.bags.split(places):
        assert own[:3].tolist() == [5, 9, 300]
        assert len(set(own)) == len(own)


@pytest.mark.parametrize("n_kept", [10, 40])
def test_a_guide_equals_its_model_at_the_support_that_it_keeps(n_kept, monkeypatch):
    monkeypatch.setattr("superbag.estimators.witness.on_disk._GUIDE_SUPPORT", n_kept)
    rng = np.random.default_rng(0)
    support, coefficients = rng.normal(size=(40, 6)).astype(np.float32), rng.normal(size=(40, 3))
    support[1] = support[0]
    space = Space(Scaling("none", np.zeros(6), np.ones(6)), 2.0, 0.0)
    guide = Guide.of(InstanceModel(space, support, None, coefficients, np.zeros(3), np.ones(3, int)))
    kernel = (1 + cdist(guide.support, support, "sqeuclidean") / (8 * 2.0)) ** -8
    assert len(guide.support) == n_kept
    assert_allclose(guide(guide.support), kernel @ coefficients.mean(axis=1), atol=1e-3)
