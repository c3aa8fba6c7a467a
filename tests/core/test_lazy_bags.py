"""Bags that are read when asked for, and estimators that learn from them."""

import pickle
import weakref
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from superbag import make_method
from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.lazy_bags import LazyBags, batches_of
from superbag.core.validation import check_bags, check_lazily
from superbag.estimators.bag_estimator import STREAMING_METHODS, streams
from superbag.estimators.registry import METHODS
from superbag.estimators.regression.base import BagRegressor
from superbag.estimators.super_bags import SuperBags

N_FEATURES = 4

pytestmark = pytest.mark.usefixtures("few_values_are_many")


class Dataset:
    """As torch's: it has no iterator, and no IndexError at its end. It notes how it is read."""

    def __init__(self, bags):
        self.bags, self.reads, self.given, self.most_alive = bags, Counter(), [], 0

    def __len__(self):
        return len(self.bags)

    def __getitem__(self, index):
        bag = self.bags[index % len(self.bags)].copy()
        self.reads[index] += 1
        self.given = [*(other for other in self.given if other() is not None), weakref.ref(bag)]
        self.most_alive = max(self.most_alive, len(self.given))
        return bag


def cohort(n_bags=30, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    return [rng.normal(label, size=(rng.integers(80, 160), N_FEATURES)) for label in y], y


def lazy(bags):
    return LazyBags.reading(bags.__getitem__, [len(bag) for bag in bags], n_features=N_FEATURES, dtype=float)


def test_subsets_read_nothing_and_share_one_sampling():
    bags, _ = cohort()
    dataset = Dataset(bags)
    whole = check_lazily(dataset)
    dataset.reads.clear()
    part = whole[np.arange(30) >= 10][::2][[3, 0]]
    assert isinstance(part, LazyBags)
    assert part.sizes.tolist() == [len(bags[16]), len(bags[10])]
    assert not dataset.reads
    np.testing.assert_array_equal(part.sample[0], whole.sample[16])
    assert dataset.reads == dict.fromkeys(range(30), 1)
    np.testing.assert_array_equal(part[-1], bags[10])


def test_batches_are_small_and_hold_every_bag_in_order():
    bags, _ = cohort()
    for given in (lazy(bags), check_bags(bags)):
        batches = list(batches_of(given))
        assert max(batch.n_instances for batch in batches) <= 300
        np.testing.assert_array_equal(np.vstack([batch.instances for batch in batches]), np.vstack(bags))


def test_the_sample_fills_its_budget_and_tells_its_places():
    bags = [*cohort()[0], np.ones((3, N_FEATURES))]
    whole = lazy(bags)
    assert whole.sample.sizes.tolist() == [19] * 30 + [3]
    for bag, drawn, places in zip(bags, whole.sample, whole.sample.split(whole.sample_places), strict=True):
        np.testing.assert_array_equal(bag[places], drawn)
    assert lazy(cohort(200)[0]).sample.sizes.min() == 8


def test_the_sample_ignores_the_order_of_rows_and_is_fair_to_repeated_ones():
    bags, rng = cohort()[0], np.random.default_rng(0)
    for bag in bags:
        bag[::2] = 0
    drawn = lazy(bags).sample
    np.testing.assert_array_equal(
        lazy([rng.permutation(bag) for bag in bags]).sample.instances, drawn.instances
    )
    blank_shares = drawn.mean((drawn.instances[:, 0] == 0).astype(float))
    assert 0.1 < blank_shares.min() < blank_shares.max() < 0.9
    others = drawn.instances[drawn.instances[:, 0] != 0]
    assert abs(others.mean(axis=0) - 0.5).max() < 0.25


def test_a_pickle_holds_no_values(tmp_path):
    bags, _ = cohort()
    paths = {number: tmp_path / f"{number}.npy" for number in range(len(bags))}
    for number, path in paths.items():
        np.save(path, bags[number])
    whole = check_lazily(Files(paths))
    assert len(pickle.dumps(whole)) < whole.sample.instances.nbytes / 4
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(whole[5:]))[0], bags[5])


class Files:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return np.load(self.paths[index])


def test_what_a_program_writes_to_the_instances_counts():
    whole = lazy(cohort()[0])
    whole.instances[:] = 7
    assert (whole[3] == 7).all()
    assert (check_lazily(whole).instances == 7).all()


def test_a_training_set_keeps_whole_bags_aligned_through_copies_and_subsets():
    bags, y = cohort()
    bags[7] = bags[1][::-1]
    train = SuperBags.build(lazy(bags), y, sample_weight=np.arange(30) != 4).with_copies_counted_once()
    train = train.subset(np.arange(len(train.bags)) % 3 > 0)
    assert len(train.whole) == 18
    for number, bag in zip(train.bag_order, train.whole, strict=True):
        np.testing.assert_array_equal(bag, bags[number])
    origins = train.origins(np.arange(train.bags.n_instances))
    np.testing.assert_array_equal([bags[bag][place] for bag, place in origins], train.bags.instances)


def test_bags_whose_samples_are_equal_are_no_copies():
    bags, y = cohort()
    for bag in bags[:12]:
        bag[1:] = 0
    assert len(SuperBags.build(lazy(bags), y).with_copies_counted_once().bags) == 30


def test_near_copies_are_found_though_their_samples_differ():
    bags, y = cohort()
    twins = [bag + np.random.default_rng(1).normal(0, 1e-3, bag.shape) for bag in bags]
    counts = [SuperBags.build(form(bags + twins), np.tile(y, 2)).groups.count for form in (lazy, list)]
    assert counts[0] == counts[1] < 40


@pytest.mark.parametrize("method", ["pooled-svm", "prior"])
def test_a_streamed_fit_equals_that_of_a_list_and_never_holds_the_bags(method):
    bags, y = cohort()
    dataset = Dataset(bags)
    streamed, listed = make_method(method).fit(dataset, y), make_method(method).fit(bags, y)
    np.testing.assert_allclose(streamed.decision_function(bags), listed.decision_function(bags), atol=1e-3)
    np.testing.assert_allclose(streamed[0].divisor_, listed[0].divisor_)
    assert streamed.training_record_.has_seen([check_bags(bags)]).all()
    assert dataset.most_alive < 15


def test_a_regressor_that_streams_learns_and_is_judged_on_whole_bags():
    class Totals(BagRegressor):
        _streams = True

        def _fit(self, train, rng):
            totals = [bag[:, 0].sum() for batch in batches_of(train.whole) for bag in batch]
            line = np.polyfit(totals, train.target, 1)
            return lambda bags: np.polyval(line, bags.sum(bags.instances[:, 0]))

    bags, _ = cohort()
    y = np.array([bag[:, 0].sum() for bag in bags])
    intervals = Totals().fit(Dataset(bags), y).predict_interval(Dataset(bags))
    np.testing.assert_allclose(intervals, np.column_stack([y, y]), atol=0.01)


def test_small_lazy_input_is_read_once_and_gives_the_result_of_a_list():
    bags, y = cohort(8)
    frames = Dataset([pd.DataFrame(bag, columns=list("abcd")) for bag in bags])
    model = make_method("pooled-trees", n_trees=10).fit(frames, y)
    assert frames.reads == dict.fromkeys(range(8), 1)
    assert model.feature_names_ == tuple("abcd")
    expected = make_method("pooled-trees", n_trees=10).fit(bags, y).decision_function(bags)
    np.testing.assert_array_equal(model.decision_function(bags), expected)


def test_any_method_predicts_a_lazy_sequence_in_one_pass():
    bags, y = cohort(200)
    estimator = make_method("c2b", variant="paper").fit([bag[:3] for bag in bags[:8]], y[:8])[-1]
    dataset = Dataset(bags)
    np.testing.assert_allclose(estimator.decision_function(dataset), estimator.decision_function(bags))
    assert dataset.reads == dict.fromkeys(range(200), 1)
    assert dataset.most_alive < 100


def test_a_method_that_needs_all_bags_loads_them_or_refuses_unread(monkeypatch):
    bags, y = cohort(14)
    model = make_method("c2b", variant="paper")
    expected = model.fit(bags, y).decision_function(bags)
    np.testing.assert_array_equal(model.fit(lazy(bags), y).decision_function(bags), expected)
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    unreadable = LazyBags.reading(None, [200] * 14, n_features=N_FEATURES, dtype=float)
    with pytest.raises(InputError, match=r"C2B needs all its training bags in memory.* auto, codebook"):
        model.fit(unreadable, y)


def test_the_refusal_names_the_methods_that_stream():
    ours = [name for name, method in METHODS.items() if not method.needs_torch]
    assert {name for name in ours if streams(make_method(name)[-1])} == set(STREAMING_METHODS)
    assert all(streams(make_method(name, task="regression")[-1]) for name in STREAMING_METHODS)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda bag: bag[1:], "bag 20 had the shape"),
        (lambda bag: bag * np.nan, "bag 20 holds a missing value"),
    ],
)
def test_a_bag_that_goes_bad_is_named(damage, message):
    bags, y = cohort()
    whole = lazy(bags)
    bags[20] = damage(bags[20])
    with pytest.raises(InputError, match=message):
        make_method("prior").fit(whole, y)
