"""A network's weights, and its forward pass in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from superbag.core.bags import Array, Bags


class Layer(NamedTuple):
    """An affine map. It holds arrays, or tensors while it is trained."""

    weights: Any  # (inputs, outputs)
    biases: Any  # (outputs,)

    @classmethod
    def random(cls, n_inputs: int, n_outputs: int, rng: np.random.Generator) -> Layer:
        bound = 1 / np.sqrt(n_inputs)  # PyTorch's default
        return cls(rng.uniform(-bound, bound, (n_inputs, n_outputs)), np.zeros(n_outputs))

    def __call__(self, inputs: Any) -> Any:
        return inputs @ self.weights + self.biases


class Network(NamedTuple):
    """ReLU layers embed each instance, and ``head`` gives it a logit per label.

    ``attention`` holds the layers V, U and w of Ilse et al. (Eq. 9). Without them, a bag takes the maximum.
    """

    encoder: list[Layer]
    head: Layer
    attention: list[Layer]

    @classmethod
    def random(
        cls, sizes: Sequence[int], n_labels: int, n_attention: int, rng: np.random.Generator
    ) -> Network:
        """``sizes`` are the numbers of features and of each layer's units."""
        encoder = [Layer.random(*shape, rng) for shape in pairwise(sizes)]
        gates = [(sizes[-1], n_attention), (sizes[-1], n_attention), (n_attention, n_labels)]
        attention = [Layer.random(*shape, rng) for shape in gates] if n_attention else []
        return cls(encoder, Layer.random(sizes[-1], n_labels, rng), attention)

    @property
    def arrays(self) -> list[Any]:
        return [array for layer in (*self.encoder, self.head, *self.attention) for array in layer]

    def converted(self, convert: Any) -> Network:
        """With ``convert`` applied to each of its arrays."""

        def each(layer: Layer) -> Layer:
            return Layer(convert(layer.weights), convert(layer.biases))

        return Network(list(map(each, self.encoder)), each(self.head), list(map(each, self.attention)))

    def instance_scores(self, bags: Bags) -> Array:
        """(T, K): each instance's logit; with attention, times its share of its bag's attention."""
        embedded = bags.instances
        for layer in self.encoder:
            embedded = np.maximum(layer(embedded), 0)
        if not self.attention:
            return self.head(embedded)
        content, gate, relevance = self.attention
        energies = relevance(np.tanh(content(embedded)) * expit(gate(embedded)))
        shares = np.exp(energies - np.maximum.reduceat(energies, bags.offsets[:-1])[bags.owners])
        return self.head(embedded) * shares / bags.sum(shares)[bags.owners]

    def bag_scores(self, bags: Bags) -> Array:
        """(N, K) logits. The head is affine, so pooling its logits equals pooling the embeddings."""
        pool = np.add if self.attention else np.maximum
        return pool.reduceat(self.instance_scores(bags), bags.offsets[:-1])
