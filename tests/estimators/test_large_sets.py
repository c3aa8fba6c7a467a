import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toy import labelled_bags

from superbag import make_method
from superbag.core.bags import Bags
from superbag.core.validation import check_bags
from superbag.estimators.class_to_bag import family
from superbag.estimators.kernel import kernel_c2b, kernel_search, thinning
from superbag.estimators.prototypes import Prototypes, PrototypeWarning
from superbag.estimators.super_bags import SuperBags
from superbag.solvers import ridge

pytestmark = pytest.mark.usefixtures("few_trees")
BOUNDED = ["c2b", "isd", "kernel-c2b", "auto"]


@pytest.mark.parametrize("name", [*BOUNDED, "isd-cd", "m3i"])
def test_past_the_budget_prototypes_stand_in_and_say_so(name):
    bags, y = labelled_bags("multiclass", count=150)
    with pytest.warns(PrototypeWarning, match="64 prototypes"):
        model = make_method(name, memory_budget=1e-5).fit(bags, y)
    assert model.score(*labelled_bags("multiclass", seed=1)) > 0.95
    table = model.influential_instances(bags[:6], top=1)
    assert (y[table["training_bag"]] == table["label"]).all()


@pytest.fixture
def bags_per_ridge(monkeypatch):
    """How many bags each ridge regression of the kernel search is fitted on."""
    counts = []

    def in_the_dual(features, *problem):
        counts.append(len(features))
        return ridge.feature_ridge(features, *problem)

    def in_the_primal(blocks, *problem):
        blocks = list(blocks)
        counts.append(sum(len(block[0]) for block in blocks))
        return ridge.streamed_ridge(blocks, *problem)

    monkeypatch.setattr(kernel_search, "feature_ridge", in_the_dual)
    monkeypatch.setattr(kernel_search, "streamed_ridge", in_the_primal)
    return counts


@pytest.mark.parametrize("most_dual_bags", [100, 1000], ids=["primal", "dual"])
@pytest.mark.parametrize("name", ["kernel-c2b", "auto"])
def test_many_bags_are_searched_on_a_sample_and_fitted_whole(
    name, most_dual_bags, bags_per_ridge, monkeypatch
):
    monkeypatch.setattr(kernel_search, "_JUDGED_BAGS", 60)
    monkeypatch.setattr(kernel_search, "_BAGS_PER_BLOCK", 64)
    for module in (kernel_search, kernel_c2b, thinning):
        monkeypatch.setattr(module, "MOST_DUAL_BAGS", most_dual_bags)
    model = make_method(name).fit(*labelled_bags("multilabel", count=200))
    assert (bags_per_ridge[0], bags_per_ridge[-1]) == (60, 200)
    assert model.score(*labelled_bags("multilabel", seed=1)) > 0.95


@pytest.mark.parametrize("name", ["c2b", "isd", "c2b-sc"])
def test_more_bags_do_not_crowd_out_prototypes(name, monkeypatch):
    bags, y = labelled_bags("multiclass", count=300)
    bytes_of_a_column = 8 * len(bags) / 2**30

    def scores(budget):
        with pytest.warns(PrototypeWarning, match="against 200 prototypes"):
            return make_method(name, memory_budget=budget, cv=2).fit(bags, y).decision_function(bags[:9])

    held = scores(200.5 * bytes_of_a_column)
    monkeypatch.setattr(family, "_MOST_BAGS_HELD", 100)
    assert_allclose(scores(200.5 * bytes_of_a_column / 3), held, atol=1e-2)


def test_a_rare_class_keeps_its_prototypes():
    bags, _ = labelled_bags("binary", count=2000)
    train = SuperBags.build(bags, np.arange(2000) == 7)
    with pytest.warns(PrototypeWarning):
        prototypes = Prototypes.within(train, 1e-6, np.random.default_rng(0))
    assert (prototypes.origins[:, 0] == 7).sum() == len(bags[7])
    assert_allclose([bags[bag][place] for bag, place in prototypes.origins], prototypes.instances)


@pytest.mark.parametrize("name", BOUNDED)
def test_prediction_streams_from_a_memory_map(name, tmp_path):
    bags, y = labelled_bags("binary", count=8, features=64)
    model, pattern = make_method(name).fit(bags, y), check_bags(bags)
    np.save(tmp_path / "instances.npy", np.tile(pattern.instances, (3000, 1)))
    mapped = Bags.from_sizes(np.load(tmp_path / "instances.npy", mmap_mode="r"), np.tile(pattern.sizes, 3000))
    expected = np.tile(model.decision_function(bags), 3000)
    model.decision_function(mapped[:8])  # Numba compiles anew for a read-only array
    tracemalloc.start()
    scores = model.decision_function(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(scores, expected, atol=1e-6)
    assert peak < mapped.instances.nbytes / 4


@pytest.mark.parametrize("name", BOUNDED)
def test_one_bag_of_100_000_instances(name, monkeypatch):
    monkeypatch.setattr(thinning, "_WORK", 1e9)  # auto then keeps about 5000 of them
    bags, y = labelled_bags("binary", count=20)
    bags[0] = np.resize(bags[0], (100_000, 4)) + np.random.default_rng(0).normal(0, 0.1, (100_000, 4))
    with nullcontext() if name == "auto" else pytest.warns(PrototypeWarning):  # auto thins the bag
        model = make_method(name).fit(bags, y)
    assert ("instances_per_bag" in model[-1].best_params_) == (name == "auto")
    assert np.isfinite(model.decision_function(bags)).all()
    assert model.score(*labelled_bags("binary", seed=1)) > 0.8
