"""``witness`` and ``auto`` where a few instances decide, and where nothing does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score

from superbag import load_model, make_method, save_model
from superbag.core import training_set
from superbag.core.targets import per_class
from superbag.core.validation import check_bags
from superbag.datasets.planted import make_keywords, make_slides
from superbag.estimators.kernel import thinning
from superbag.estimators.super_bags import SuperBags

pytestmark = pytest.mark.usefixtures("few_trees")
both = pytest.mark.parametrize("name", ["witness", "auto"])
NEEDLE = 17  # its place in a bag


def needles(seed, count=40, size=150, n_classes=2):
    """Class 0 is noise. A bag of class k has one instance far out along axis k."""
    bags, y = np.random.default_rng(seed).normal(size=(count, size, 6)), np.arange(count) % n_classes
    bags[np.arange(count), NEEDLE, y] += 8 * (y > 0)
    return bags, y


@pytest.fixture
def thinned(monkeypatch):
    """``auto`` takes bags of 150 instances for large ones."""
    monkeypatch.setattr(thinning, "_WORK", 1.0)


@both
@pytest.mark.parametrize("classes", [["a", "b"], ["b", "a"], ["a", "b", "c"]], ids="".join)
def test_one_instance_in_a_bag_is_found_whichever_class_has_it(name, classes, thinned):
    (bags, y), (new, truth) = (needles(seed, 48, n_classes=len(classes)) for seed in (0, 1))
    model = make_method(name).fit(bags, np.array(classes)[y])
    assert model.score(new, np.array(classes)[truth]) > 0.95
    for scores in model.instance_scores(new[truth == 1]):
        assert per_class(scores)[:, model.class_names_.index(classes[1])].argmax() == NEEDLE


@both
def test_explanations_name_training_needles_by_their_place_in_the_input(name, thinned):
    (bags, y), (new, truth) = needles(0), needles(1)
    table = make_method(name).fit(bags, y).influential_instances(new[truth == 1], top=1)
    assert y[table["training_bag"]].all()
    assert (table["training_instance"] == NEEDLE).all()


def test_thinned_training_bags_keep_their_needles(thinned):
    bags, y = needles(0)
    model = make_method("auto").fit(bags, y)[-1]
    kept = model._origins[: len(model._models[0].anchors.instances)]
    assert len(kept) == 32 * len(bags)
    assert set(kept[kept[:, 1] == NEEDLE, 0]) >= set(np.flatnonzero(y))


def test_a_thinning_model_ignores_order_and_survives_its_file(thinned, tmp_path):
    new = needles(1)[0]
    model = make_method("auto").fit(*needles(0))
    assert model[-1].best_params_["instances_per_bag"] == 32
    save_model(model, tmp_path / "model")
    assert_allclose(
        load_model(tmp_path / "model").decision_function(new[::-1, ::-1])[::-1],
        model.decision_function(new),
        atol=1e-5,
    )


def test_a_label_that_all_instances_share_survives_thinning(thinned):
    y = np.arange(60) % 2
    bags = np.random.default_rng(0).normal(size=(60, 150, 6)) + 0.25 * y[:, None, None]
    assert make_method("auto").fit(bags[:30], y[:30]).score(bags[30:], y[30:]) > 0.95


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_slides(n_bags=120, size=400, n_features=32, distance=9),
        lambda: make_keywords(n_bags=160, n_words=1000),
    ],
    ids=["slides", "keywords"],
)
def test_auto_puts_its_threshold_where_new_bags_need_it(make, thinned):
    data = make()
    model = make_method("auto").fit(data.bags[:-60], data.y[:-60])
    assert balanced_accuracy_score(data.y[-60:], model.predict(data.bags[-60:])) > 0.9


@both
@pytest.mark.parametrize("shape", [(10, 300, 8), (30, 4, 1500)], ids=["few bags", "wide bags"])
def test_noise_earns_no_confidence(name, shape):
    confidences = []
    for seed in range(3):
        bags, new = np.random.default_rng(seed).normal(size=(2, *shape))
        model = make_method(name).fit(bags, np.arange(len(bags)) % 2)
        confidences.append(model.predict_proba(new).max(axis=1).mean())
    assert np.mean(confidences) < 0.6


@both
def test_features_far_from_the_origin_keep_their_threshold(name):
    (bags, y), (new, truth) = needles(0, size=20), needles(1, size=20)
    assert make_method(name).fit(bags + 1e8, y).score(new + 1e8, truth) > 0.95


@pytest.mark.parametrize("name", ["auto", "witness", "kernel-c2b", "c2b", "pooled-trees"])
def test_a_large_set_is_fitted_in_place_and_left_as_it_was(name, monkeypatch):
    (bags, y), new = needles(0, size=20), needles(1, size=20)
    when_copied = make_method(name).fit(bags, y).score(*new)
    monkeypatch.setattr(training_set, "_LARGE", 0)
    given = check_bags(bags.copy())
    assert np.shares_memory(SuperBags.build(given, y).bags.instances, given.instances)
    assert make_method(name).fit(given, y).score(*new) == pytest.approx(when_copied, abs=0.05)
    assert given.instances.flags.writeable
    assert np.array_equal(given.instances, np.concatenate(bags))
