"""The networks' equations, their training, and that only a fit needs PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits
from toy import labelled_bags, random_bags

from superbag import make_method, save_model
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.estimators.networks.network import Network

torch = pytest.importorskip("torch")

from superbag.estimators.networks import torch_training  # noqa: E402

NAMES = ["mi-net", "attention"]
BAGS = check_bags(random_bags(0, count=7, features=3, largest=6))


def quick(name, **parameters):
    return make_method(name, **{"n_restarts": 1, "max_epochs": 3} | parameters)


@pytest.fixture(params=[0, 4], ids=["max", "attention"])
def network(request):
    rng = np.random.default_rng(0)
    return Network.random([3, 6, 5], 2, request.param, rng).converted(lambda a: rng.normal(size=a.shape))


def literal_logits(network, bag):
    """One bag, as the papers write it: attention pools the embeddings, and then classifies."""
    for layer in network.encoder:
        bag = np.maximum(bag @ layer.weights + layer.biases, 0)
    if not network.attention:
        return np.max([network.head(instance) for instance in bag], axis=0)
    V, U, w = network.attention
    shares = softmax([w(np.tanh(V(h)) * expit(U(h))) for h in bag], axis=0)
    return np.array([network.head(shares[:, k] @ bag)[k] for k in range(shares.shape[1])])


def test_numpy_and_torch_both_follow_the_equations(network):
    expected = np.array([literal_logits(network, bag) for bag in BAGS])
    assert_allclose(network.bag_scores(BAGS), expected)
    chosen = np.array([5, 0, 3, 6])
    batch = torch_training.Batch.of(BAGS, chosen, torch.device("cpu"))
    for mode in (torch.enable_grad, torch.no_grad):
        with mode():
            logits = torch_training.bag_logits(network.converted(torch.from_numpy), batch)
        assert_allclose(logits.numpy(), expected[chosen])


def test_the_gradient_is_that_of_the_equations(network):
    tensors = network.converted(lambda array: torch.tensor(array, requires_grad=True))
    batch = torch_training.Batch.of(BAGS, np.arange(len(BAGS)), torch.device("cpu"))
    torch_training.bag_logits(tensors, batch).sum().backward()
    rng, step = np.random.default_rng(1), 1e-6
    for array, tensor in zip(network.arrays, tensors.arrays, strict=True):
        direction, totals = rng.normal(size=array.shape), []
        for move in (step, -2 * step):
            array += move * direction
            totals.append(np.sum([literal_logits(network, bag) for bag in BAGS]))
        array += step * direction
        slope = (totals[0] - totals[1]) / (2 * step)
        assert np.vdot(tensor.grad.numpy(), direction) == pytest.approx(slope, abs=1e-5)


def test_a_saved_model_predicts_where_torch_cannot_be_imported(tmp_path):
    bags, y = labelled_bags("binary")
    bags = np.array([bag[:2] for bag in bags])
    for name in NAMES:
        model = quick(name).fit(bags, y)
        save_model(model, tmp_path / f"{name}.superbag")
        np.savez(tmp_path / f"{name}.npz", bags, model.decision_function(bags), model.instance_scores(bags))
    (tmp_path / "torch.py").write_text("raise ImportError('This hides the real torch.')")
    program = f"""
import numpy as np, pytest, superbag
pytest.raises(ImportError, __import__, "torch")
for name in {NAMES}:
    model, (bags, scores, parts) = superbag.load_model(name + ".superbag"), np.load(name + ".npz").values()
    np.testing.assert_allclose(model.decision_function(bags), scores)
    np.testing.assert_allclose(model.instance_scores(bags), parts)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_fit_without_torch_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"superbag\[deep\]"):
        quick(name).fit(*labelled_bags("binary"))


def test_a_fit_keeps_to_our_threads_and_leaves_torch_as_it_was(monkeypatch):
    threads_used, bag_logits = set(), torch_training.bag_logits

    def watched(*arguments):
        threads_used.add(torch.get_num_threads())
        return bag_logits(*arguments)

    monkeypatch.setattr(torch_training, "bag_logits", watched)
    original, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    try:
        with threadpool_limits(1, user_api="blas"), torch.no_grad():
            quick("attention").fit(*labelled_bags("binary"))
        assert (threads_used, torch.get_num_threads()) == ({1}, 3)
    finally:
        torch.set_num_threads(original)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", NAMES)
def test_on_noise_it_stops_early_and_returns_to_its_best_epoch(name):
    bags, y = random_bags(0, count=60, features=20), np.arange(60) % 2
    stopped = quick(name, max_epochs=100, patience=5).fit(bags, y)
    (best_epoch,) = stopped[-1].best_params_["epochs"]
    assert best_epoch < 20
    cut_short = quick(name, max_epochs=best_epoch).fit(bags, y)
    assert_array_equal(stopped.decision_function(bags), cut_short.decision_function(bags))


def test_each_restart_stops_on_other_whole_groups_that_it_never_learns_from(monkeypatch):
    learned, judged, original = {}, {}, torch_training.Trainer._logits

    def watched(trainer, network, chosen):
        seen = learned if torch.is_grad_enabled() else judged
        # Here a group's weight is its name.
        seen.setdefault(network.head.biases, set()).update(trainer.weights[chosen])
        return original(trainer, network, chosen)

    monkeypatch.setattr(torch_training.Trainer, "_logits", watched)
    groups = np.arange(48) // 4
    bags, y = labelled_bags("binary")
    quick("mi-net", n_restarts=3).fit(bags, y == "bee", groups=groups, sample_weight=groups + 1)
    assert [len(learned[key] | judged[key]) for key in learned] == [12] * 3
    assert [learned[key] & judged[key] for key in learned] == [set()] * 3
    assert len(set.union(*judged.values())) == sum(map(len, judged.values()))


@pytest.mark.parametrize("name", NAMES)
def test_the_unit_and_the_origin_of_the_features_do_not_matter(name):
    bags, y = labelled_bags("binary")
    bags = np.array([bag[:2] for bag in bags])  # of one size, or moving them would change their sorted order
    moved = 1e4 * bags + 1e9
    plain, other = (quick(name, scale="none").fit(each, y).decision_function(each) for each in (bags, moved))
    assert_allclose(other, plain, atol=1e-3)


def test_attention_shares_a_bags_score_among_its_instances():
    bags, Y = labelled_bags("multilabel")
    model = quick("attention", n_restarts=2).fit(bags, Y)
    assert_allclose([part.sum(axis=0) for part in model.instance_scores(bags)], model.decision_function(bags))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"device": "abacus"}, "cannot use device='abacus'"),
        ({"device": "cuda:99"}, "cannot use device='cuda:99'"),
        ({"hidden": []}, "hidden must be a list of positive integers"),
        ({"learning_rate": 1e30}, "Lower learning_rate"),
    ],
)
def test_a_bad_setting_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        quick("mi-net", **parameters).fit(*labelled_bags("binary"))
