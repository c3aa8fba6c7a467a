"""The forward pass in PyTorch, on a batch of bags of any sizes. Only a fit imports this module."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from superbag.core.bags import Array, Bags
from superbag.estimators.networks.network import Network

_WIDEST_GAP = 30.0  # a smaller share of attention would give subnormal gradients, which are slow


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
