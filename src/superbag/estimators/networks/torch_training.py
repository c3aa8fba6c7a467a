"""Training in PyTorch: the forward pass, and Adam with early stopping. Only a fit imports this module.

All randomness comes from NumPy, so PyTorch's global generator is neither read nor changed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.resources import thread_count
from superbag.estimators.networks.network import Network

_WIDEST_GAP = 30.0  # a smaller share of attention would give subnormal gradients, which are slow
_LEAST_GAIN = 1e-3  # in held-out loss; on separable bags it would fall for ever


def logistic_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")


def squared_loss(values: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return (weights * mse_loss(values, targets, reduction="none")).sum()


def cox_loss(risks: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """``RiskSets.loss`` among these bags. ``targets`` hold the ranks of their times, and their events."""
    order = targets[:, 0].argsort(descending=True)
    risks, (times, events), weights = risks[order, 0], targets[order].T, weights[order, 0]
    last_of_ties = torch.searchsorted(-times.contiguous(), -times.contiguous(), right=True) - 1
    at_risk = (risks + weights.log()).logcumsumexp(dim=0)[last_of_ties]
    return (weights * events * (at_risk - risks)).sum()


@dataclass(frozen=True)
class Trainer:
    """Fits networks to float32 bags, which stay in main memory: the device gets a batch at a time."""

    bags: Bags
    targets: Array
    weights: Array
    device: torch.device
    batch_size: int
    learning_rate: float
    weight_decay: float
    max_epochs: int
    patience: int
    loss: Callable[[Tensor, Tensor, Tensor], Tensor] = logistic_loss

    def fit(self, start: Network, is_held_out: Array, rng: np.random.Generator) -> tuple[Network, int]:
        """The network after the epoch with the lowest loss on the held-out bags, and that epoch."""
        with _our_threads(), torch.enable_grad():
            network = start.converted(lambda array: self._tensor(array).requires_grad_())
            optimiser = torch.optim.Adam(
                network.arrays, self.learning_rate, weight_decay=self.weight_decay, fused=True
            )
            best, best_loss, best_epoch = start, np.inf, 0
            for epoch in range(1, self.max_epochs + 1):
                for chosen in self._in_batches(rng.permutation(np.flatnonzero(~is_held_out))):
                    optimiser.zero_grad()
                    (self._total_loss(self._logits(network, chosen), chosen) / len(chosen)).backward()
                    optimiser.step()
                loss = self._mean_loss(network, np.flatnonzero(is_held_out))
                if loss < best_loss - _LEAST_GAIN:
                    best, best_loss, best_epoch = network.converted(_as_array), loss, epoch
                elif epoch - best_epoch >= self.patience:
                    break
        if best_epoch == 0:
            raise InputError(f"The network's loss is not finite. Lower learning_rate={self.learning_rate:g}.")
        return best, best_epoch

    def _in_batches(self, chosen: Array) -> list[Array]:
        """Of nearly equal sizes: a last batch of one bag would take a noisy step just before the test."""
        return np.array_split(chosen, np.ceil(len(chosen) / self.batch_size))

    def _logits(self, network: Network, chosen: Array) -> Tensor:
        return bag_logits(network, Batch.of(self.bags, chosen, self.device))

    def _total_loss(self, logits: Tensor, chosen: Array) -> Tensor:
        return self.loss(logits, self._tensor(self.targets[chosen]), self._tensor(self.weights[chosen, None]))

    def _mean_loss(self, network: Network, chosen: Array) -> float:
        with torch.no_grad():
            logits = torch.cat([self._logits(network, part) for part in self._in_batches(chosen)])
        return float(self._total_loss(logits, chosen)) / self.weights[chosen].sum()

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self.device)


def _as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on the backend
        reason = str(error).splitlines()[0]
        raise InputError(f"PyTorch cannot use device={name!r}: {reason}. Try 'cpu' or 'auto'.") from error
    return torch.device(name)


@contextmanager
def _our_threads() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Batch(NamedTuple):
    """Instances stay ragged. Only their scores are padded, to (bags, largest bag, labels)."""

    instances: Tensor  # (T, d)
    starts: Tensor  # (B,): each bag's first row
    slots: Tensor  # (T,): each instance's row in the flattened padding
    largest: int

    @classmethod
    def of(cls, bags: Bags, chosen: Array, device: torch.device) -> Batch:
        part = bags[chosen]
        starts, largest = part.offsets[:-1], int(part.sizes.max())
        places = np.arange(len(part.instances)) - starts[part.owners]
        arrays = part.instances, starts, part.owners * largest + places
        instances, first_rows, slots = (torch.from_numpy(array).to(device) for array in arrays)
        return cls(instances, first_rows, slots, largest)

    def padded(self, scores: Tensor, fill: float) -> Tensor:
        padding = scores.new_full((len(self.starts) * self.largest, scores.shape[1]), fill)
        return padding.index_copy(0, self.slots, scores).view(len(self.starts), self.largest, -1)


def bag_logits(network: Network, batch: Batch) -> Tensor:
    """(B, K): what ``Network.bag_scores`` gives, with gradients."""
    return _attended(network, batch) if network.attention else _largest(network, batch)


def _embedded(network: Network, instances: Tensor) -> Tensor:
    for layer in network.encoder:
        instances = torch.addmm(layer.biases, instances, layer.weights).relu_()
    return instances


def _largest(network: Network, batch: Batch) -> Tensor:
    """Only a bag's best instance has a gradient, so the others pass through once, and are not recorded."""
    with torch.no_grad():
        best = batch.padded(network.head(_embedded(network, batch.instances)), -torch.inf).max(dim=1)
    if not torch.is_grad_enabled():
        return best.values
    witnesses = batch.instances[batch.starts[:, None] + best.indices]  # (B, K, d)
    embedded = _embedded(network, witnesses.flatten(0, 1)).view(*best.indices.shape, -1)
    return (embedded * network.head.weights.T).sum(dim=2) + network.head.biases


def _attended(network: Network, batch: Batch) -> Tensor:
    embedded = _embedded(network, batch.instances)
    content, gate, relevance = network.attention
    energies = batch.padded(relevance(content(embedded).tanh_() * gate(embedded).sigmoid_()), -torch.inf)
    is_negligible = energies < energies.detach().amax(dim=1, keepdim=True) - _WIDEST_GAP
    shares = energies.masked_fill(is_negligible, -torch.inf).softmax(dim=1)
    return (shares * batch.padded(network.head(embedded), 0.0)).sum(dim=1)
