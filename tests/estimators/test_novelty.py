"""Unfamiliar bags, and the forms in which bags may arrive."""

import numpy as np
import pytest

from superbag import C2B, BagScaler, make_method
from superbag.core.groups import Groups
from superbag.core.validation import check_bags
from superbag.estimators.novelty import Reference, thinned

pytestmark = pytest.mark.filterwarnings("error")


def draw(count, seed, centre=0.0):
    """Near a plane in twelve dimensions, as real features are."""
    rng, plane = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(2, 12))
    sizes = rng.integers(3, 12, count)
    return [centre + rng.normal(size=(n, 2)) @ plane + 0.1 * rng.normal(size=(n, 12)) for n in sizes]


def fitted(bags, **arguments):
    return make_method("prior").fit(bags, np.arange(len(bags)) % 2, **arguments)


def percentiles(model, bags):
    return model.prediction_table(bags)["novelty_percentile"].to_numpy()


@pytest.mark.parametrize("centre", [0, 5])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda bag: 1000 * bag,
        lambda bag: 1e200 * bag,
        lambda bag: bag / 1000,
        np.zeros_like,
        lambda bag: np.random.default_rng(len(bag)).normal(size=bag.shape),
    ],
    ids=["times 1000", "huge", "over 1000", "zeros", "noise"],
)
def test_spoilt_bags_lie_beyond_the_training_ones(spoil, centre):
    model = fitted(draw(60, 1, centre))
    with pytest.warns(UserWarning, match="20 of 20 bags are unfamiliar"):
        assert percentiles(model, list(map(spoil, draw(20, 2, centre)))).min() >= 95


def test_one_wild_bag_is_enough():
    bags = draw(30, 2)
    with pytest.warns(UserWarning, match="1 of 31 bags are unfamiliar"):
        percentiles(fitted(draw(24, 1)), [*bags, 1000 * bags[0]])


def test_long_tails_are_no_reason_for_a_warning():
    rng = np.random.default_rng(0)
    for _ in range(10):
        counts = list(rng.poisson(np.exp(rng.normal(0, 2, size=(400, 10, 20)))).astype(float))
        assert 30 < percentiles(fitted(counts[:100]), counts[100:]).mean() < 70


def test_one_bag_in_other_units_is_named_among_very_many():
    bags = draw(600, 2)
    bags[77] = 1e4 * bags[77]
    with pytest.warns(UserWarning, match="1 of 600 bags are unfamiliar.*'77'"):
        percentiles(fitted(draw(100, 1)), bags)


def test_percentiles_of_new_bags_are_uniform_and_training_bags_bring_no_warning():
    found = [percentiles(fitted(draw(150, seed)), draw(100, seed + 10)) for seed in range(1, 5)]
    np.testing.assert_allclose(np.quantile(found, [0.1, 0.5, 0.9]), [10, 50, 90], atol=7)
    assert np.median(percentiles(fitted(draw(40, 1)), draw(40, 1))) < 60


@pytest.mark.filterwarnings("ignore:Many bags are near copies")
def test_copies_and_kin_are_held_out_together():
    rng, originals = np.random.default_rng(0), draw(30, 1)
    kin = [bag + 0.01 * rng.normal(size=bag.shape) for bag in originals for _ in range(5)]
    for model in (fitted(originals * 4), fitted(kin, groups=np.arange(150) // 5)):
        assert 25 < np.median(percentiles(model, draw(100, 2))) < 75


def test_orders_and_batches_change_nothing():
    bags, new = draw(40, 1), [*draw(5, 2), np.vstack(draw(30, 3))]
    model, y = fitted(bags), np.arange(40) % 2
    reversed_model = make_method("prior").fit([bag[::-1] for bag in bags[::-1]], y[::-1])
    singly = [percentiles(reversed_model, [bag[::-1]])[0] for bag in new]
    assert percentiles(model, new).tolist() == singly


def test_too_few_bags_give_no_column():
    assert "novelty_percentile" not in fitted(draw(6, 1)).prediction_table(draw(2, 2))


def test_the_measures_are_their_formulas():
    bags, new = check_bags(draw(10, 1, centre=2)), check_bags([*draw(90, 2), np.vstack(draw(30, 3))])
    Y = np.eye(2, dtype=bool)[np.arange(10) % 2]
    reference = Reference.of(bags, Y, Groups.singletons(10), np.arange(len(bags.instances)), 8)
    mean, spread = bags.instances.mean(axis=0), bags.instances.std(axis=0)
    anchors, expected = reference.anchors, []
    for bag in thinned(new):
        points = (bag - mean) / spread
        squares = ((points[:, None] - anchors) ** 2).mean(axis=2)
        from_class = min(squares.min(axis=0) @ reference.shares[:, k] for k in range(2))
        logs = np.log(np.array([from_class, squares.min(axis=1).mean(), np.mean(points**2)]) + 1e-3)
        from_zero = np.log((bag**2).sum(axis=1).mean())
        expected.append([logs[0], logs[1], -logs[2], from_zero, -from_zero])
    np.testing.assert_allclose(reference.measures(new), expected, atol=1e-4)
    assert thinned(new).sizes.tolist() == np.minimum(new.sizes, 128).tolist()


class Indexed:
    """As a torch data set is."""

    def __init__(self, bags):
        self.bags = bags

    def __len__(self):
        return len(self.bags)

    def __getitem__(self, index):
        return self.bags[index]


@pytest.mark.parametrize("wrap", [iter, lambda bags: dict(enumerate(bags)).values(), Indexed])
def test_any_iterable_of_bags(wrap):
    bags, y = draw(12, 1), np.arange(12) % 2
    for make in (lambda: make_method("c2b", variant="paper"), lambda: C2B(variant="paper")):
        expected = make().fit(bags, y).decision_function(bags)
        np.testing.assert_array_equal(make().fit(wrap(bags), iter(y)).decision_function(wrap(bags)), expected)
    assert len(BagScaler().fit_transform(wrap(bags))) == 12


def test_a_label_per_instance_is_pointed_out():
    bags = np.random.default_rng(0).normal(size=(8, 5, 3))
    with pytest.warns(UserWarning, match="5 instances and 5 labels"):
        make_method("prior").fit(bags, [np.full(5, bag % 2) for bag in range(8)])
