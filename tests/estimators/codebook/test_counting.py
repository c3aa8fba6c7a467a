"""What ``codebook``, and ``auto`` through it, find in cohorts."""

from functools import cache

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy.stats import spearmanr
from sklearn.metrics import log_loss, roc_auc_score
from toy import on_disk

from superbag import load_model, make_method, save_model
from superbag.core.bags import Bags
from superbag.core.lazy_bags import over_batches
from superbag.datasets.planted import make_cells
from superbag.estimators.codebook import learners
from superbag.estimators.kernel import kernel_search, thinning

pytestmark = pytest.mark.usefixtures("few_trees")
both = pytest.mark.parametrize("name", ["codebook", "auto"])


@pytest.fixture(autouse=True)
def cheap_kernels(monkeypatch):
    monkeypatch.setattr(thinning, "_WORK", 2e8)


@cache
def cells(size=400, ratio=3.0):
    data = make_cells(n_bags=100, size=size, ratio=ratio, seed=100)
    return data.subset(np.arange(40)), data.subset(np.arange(40, 100))


def planted_shares(data):
    return data.bags.mean(1.0 * data.instance_labels[:, 1])


def instance_auc(model, data):
    some = data.subset(np.arange(6))
    return roc_auc_score(some.instance_labels[:, 1], np.concatenate(model.instance_scores(some.bags)))


@pytest.mark.parametrize("size", [300, 3000])
@both
def test_a_share_is_found_and_its_kind_scores_highest_at_any_size(name, size):
    train, test = cells(size)
    model = make_method(name).fit(train)
    assert roc_auc_score(test.y, model.decision_function(test)) > 0.93
    assert instance_auc(model, test) > 0.97
    whole, part = model.instance_scores([test.bags[0], test.bags[0][:7]])
    assert_allclose(part, whole[:7], atol=1e-4)
    first = model.influential_instances(test.bags[1:2], top=1, label=1).iloc[0]
    assert train.instance_labels[train.bags.offsets[first["training_bag"]] + first["training_instance"], 1]


@both
def test_a_kind_that_marks_the_first_class_scores_lowest(name):
    train, test = cells()
    assert instance_auc(make_method(name).fit(train.bags, 1 - train.y), test) < 0.03


@both
def test_a_share_is_regressed_and_its_kind_scores_highest(name, tmp_path):
    train, test = cells()
    model = make_method(name, task="regression").fit(train.bags, 100 + 50 * planted_shares(train))
    assert spearmanr(model.predict(test.bags), planted_shares(test))[0] > 0.9
    assert instance_auc(model, test) > 0.97
    save_model(model, tmp_path / "model")
    scores = load_model(tmp_path / "model").instance_scores(test.bags[:1])[0]
    assert_allclose(scores, model.instance_scores(test.bags[:1])[0])
    assert 100 < scores.mean() < 110


def test_a_spike_does_not_silence_its_marker():
    train, test = cells()
    instances = train.bags.instances.copy()
    instances[5, train.bags.feature_names.index("CD25")] = 1e9
    model = make_method("codebook").fit(train.bags.with_instances(instances), train.y)
    assert roc_auc_score(test.y, model.decision_function(test)) > 0.93


@both
def test_pure_noise_gets_modest_probabilities(name):
    train, test = cells(ratio=1.0)
    assert log_loss(test.y, make_method(name).fit(train).predict_proba(test)) < 0.75


@both
def test_the_spread_within_bags_is_seen_through_their_offsets(name):
    rng, y = np.random.default_rng(100), np.arange(300) % 2
    bags = rng.normal(size=(300, 10, 10)) * (1 + 0.2 * y[:, None, None]) + rng.normal(0, 2, (300, 1, 10))
    assert roc_auc_score(y[80:], make_method(name).fit(bags[:80], y[:80]).decision_function(bags[80:])) > 0.9


@pytest.mark.parametrize("n_features", [4, 40])
def test_many_bags_are_held_out_by_folds_of_whole_groups(n_features, monkeypatch):
    monkeypatch.setattr(learners, "MOST_DUAL_BAGS", 50)
    monkeypatch.setattr(learners, "_LANDMARKS", 30)
    monkeypatch.setattr(learners, "_WIDEST_PRIMAL", 30)
    rng, groups = np.random.default_rng(0), np.arange(600) // 6
    bags = rng.normal(size=(100, 1, n_features))[groups] + rng.normal(size=(600, 20, n_features))
    y = bags[:, :, 0].mean(axis=1)
    model = make_method("codebook", task="regression")
    assert model.fit(bags[:400], y[:400], groups[:400]).score(bags[400:], y[400:]) > 0.9
    noise = rng.normal(size=100)[groups]  # which a bag's own group would give away
    assert model.fit(bags[:400], noise[:400], groups[:400]).predict(bags[400:]).std() < 0.2


@pytest.mark.filterwarnings("ignore:Measuring bags against")
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("n_features", [5, 300])
def test_auto_tries_a_sample_of_many_bags_and_fewer_axes(n_features, task, monkeypatch):
    monkeypatch.setattr(kernel_search, "_TRIAL_BAGS", 40)
    monkeypatch.setattr(kernel_search, "_REFITTED_CELLS", 1)
    rng, y = np.random.default_rng(0), 1 * (np.arange(220) % 10 == 0)
    bags = rng.normal(size=(220, 8, n_features)).astype(np.float32)
    bags[y == 1, 0] += 8 / np.sqrt(n_features)
    sizes, fit = [], kernel_search.KernelSearch._fit

    def watched(search, comparison, form, width, chosen, alphas):
        sizes.append((len(chosen), comparison.bags.n_features))
        if len(chosen) < 120:
            assert (search.targets[chosen] > 0).sum() >= (5 if task == "classification" else 1)
        return fit(search, comparison, form, width, chosen, alphas)

    monkeypatch.setattr(kernel_search.KernelSearch, "_fit", watched)
    model = make_method("auto", task=task).fit(bags[:120], y[:120])
    scores = model.predict(bags[120:]) if task == "regression" else model.decision_function(bags[120:])
    assert roc_auc_score(y[120:], scores) > 0.9
    assert sizes[0][0] < 60
    assert 0 < sizes.count((120, min(n_features, 128))) <= 4


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.usefixtures("few_values_are_many")
@both
def test_bags_on_disk_are_counted_whole_though_only_a_sample_is_held(name, task, monkeypatch):
    monkeypatch.setattr("superbag.core.lazy_bags._SAMPLE_VALUES", 12_000)  # 30 cells of 400
    train, test = cells()
    model = make_method(name, task=task).fit(on_disk(train.bags), train.y)
    predict = model.predict if task == "regression" else model.decision_function
    assert roc_auc_score(test.y, predict(on_disk(test.bags))) > 0.93
    assert_allclose(predict(on_disk(test.bags[:5])), predict(test.bags[:5]), atol=1e-4)


@pytest.mark.usefixtures("few_values_are_many")
def test_the_pass_runs_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    bags, y = Bags.from_sizes(cells()[0].bags.instances[:2400], [200] * 12), np.arange(12) % 2
    expected = make_method("codebook").fit(bags, y).decision_function(bags)
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(**options), parallel_config("dask", n_jobs=-1):
        assert len(over_batches(lambda _: distributed.get_worker().address, bags)) == 12
        model = make_method("codebook").fit(bags, y)
    assert_allclose(model.decision_function(bags), expected, atol=1e-4)
