"""What the networks share: their settings, inputs and restarts, and for classes a logistic loss per label."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.parameters import POSITIVE, Rule, at_least, optional
from superbag.core.training_set import TrainingSet
from superbag.core.weights import ClassWeight
from superbag.estimators.bag_estimator import BagEstimator
from superbag.estimators.explanation import InstanceScoring
from superbag.estimators.networks.network import Network
from superbag.estimators.super_bags import SuperBags

if TYPE_CHECKING:
    from superbag.estimators.networks.torch_training import Trainer

_BATCHES_PER_EPOCH = 8
_FEWEST_BAGS_PER_BATCH, _MOST_BAGS_PER_BATCH, _MOST_INSTANCES_PER_BATCH = 4, 128, 16_384
_PRIOR_BAGS = 0.5  # added to each side of a label's odds, which are then finite


def _are_layer_sizes(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(at_least(1).holds, value))


class NetworkEstimator(BagEstimator):
    """Each restart holds out another inner fold to stop on."""

    _rules: ClassVar[dict[str, Rule]] = {
        "hidden": Rule("a list of positive integers", _are_layer_sizes),
        "n_restarts": at_least(1),
        "max_epochs": at_least(1),
        "patience": at_least(1),
        "batch_size": optional(at_least(1)),
        "learning_rate": POSITIVE,
        "weight_decay": Rule("a number of at least 0", lambda v: isinstance(v, Real) and float(v) >= 0),
        "device": Rule("a name such as 'cpu', 'cuda' or 'auto'", lambda v: isinstance(v, str)),
    }
    _attends: ClassVar[bool]

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (64, 32),
        n_restarts: int = 3,
        max_epochs: int = 100,
        patience: int = 10,
        batch_size: int | None = None,
        learning_rate: float = 0.003,
        weight_decay: float = 0.001,
        cv: int = 5,
        device: str = "cpu",
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.n_restarts = n_restarts
        self.max_epochs = max_epochs
        self.patience = patience
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.cv = cv
        self.device = device
        self.random_state = random_state

    def _trainer(self, train: TrainingSet, inputs: Inputs, targets: Array) -> Trainer:
        _require_torch(type(self).__name__)
        from superbag.estimators.networks.torch_training import Trainer, find_device

        device = find_device(self.device)
        return Trainer(
            inputs(train.bags, np.float32),
            targets,
            train.weights,
            device,
            self.batch_size or _batch_size_for(train.bags),
            self.learning_rate,
            self.weight_decay,
            self.max_epochs,
            self.patience,
        )

    def _stopping_folds(self, train: TrainingSet, rng: np.random.Generator) -> list[Array]:
        return list(islice(cycle(train.held_out(self.cv, rng)), self.n_restarts))

    def _random_network(self, n_features: int, n_outputs: int, rng: np.random.Generator) -> Network:
        n_attention = self.hidden[-1] if self._attends else 0
        return Network.random([n_features, *self.hidden], n_outputs, n_attention, rng)


class NetworkClassifier(InstanceScoring, NetworkEstimator):
    """Base class of ``mi-net`` and ``attention``."""

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (64, 32),
        n_restarts: int = 3,
        max_epochs: int = 100,
        patience: int = 10,
        batch_size: int | None = None,
        learning_rate: float = 0.003,
        weight_decay: float = 0.001,
        cv: int = 5,
        device: str = "cpu",
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        NetworkEstimator.__init__(
            self,
            hidden=hidden,
            n_restarts=n_restarts,
            max_epochs=max_epochs,
            patience=patience,
            batch_size=batch_size,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            cv=cv,
            device=device,
            random_state=random_state,
        )
        self.class_weight = class_weight

    @property
    def _weighs_loss(self) -> bool:
        return True

    @property
    def _scores_are_logits(self) -> bool:
        return True

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        self._centre, self._unit = inputs = Inputs.of(train.bags)
        trainer, folds = self._trainer(train, inputs, train.targets), self._stopping_folds(train, rng)
        fits = [trainer.fit(self._untrained(train, rng), is_held_out, rng) for is_held_out in folds]
        self._networks = [network for network, _ in fits]
        self.best_params_["epochs"] = [epoch for _, epoch in fits]

    def _untrained(self, train: SuperBags, rng: np.random.Generator) -> Network:
        network = self._random_network(train.bags.n_features, train.targets.shape[1], rng)
        # Starting at each label's odds, the first epochs are not spent on learning that it is rare.
        having, lacking = train.weights @ train.targets, train.weights @ ~train.targets
        network.head.biases[:] = np.log((having + _PRIOR_BAGS) / (lacking + _PRIOR_BAGS))
        return network

    def _scores(self, bags: Bags) -> Array:
        inputs = Inputs(self._centre, self._unit)(bags)
        return np.mean([network.bag_scores(inputs) for network in self._networks], axis=0)

    def _instance_scores(self, bags: Bags) -> Array:
        inputs = Inputs(self._centre, self._unit)(bags)
        return np.mean([network.instance_scores(inputs) for network in self._networks], axis=0)


class Inputs(NamedTuple):
    """Centred, and in one unit for all features: the step size suits any scaling, and none is undone."""

    centre: Array
    unit: float

    @classmethod
    def of(cls, bags: Bags) -> Inputs:
        centre = bags.instances.mean(axis=0, dtype=float)
        return cls(centre, _spread(bags, centre))

    def __call__(self, bags: Bags, dtype: type = np.float64) -> Bags:
        inputs: Array = np.empty(bags.instances.shape, dtype)
        np.subtract(bags.instances, self.centre, out=inputs)
        inputs /= self.unit
        return bags.with_instances(inputs)


def _spread(bags: Bags, centre: Array) -> float:
    """The root of the features' mean variance, or 1 if all are constant."""
    parts = (bags[span].instances - centre for span in bags.spans(_MOST_INSTANCES_PER_BATCH))
    return float(np.sqrt(sum(np.vdot(part, part) for part in parts) / bags.instances.size)) or 1.0


def _require_torch(method: str) -> None:
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"Fitting {method} needs torch: install superbag with its extra, 'superbag[deep]'."
        ) from error


def _batch_size_for(bags: Bags) -> int:
    wanted = np.clip(len(bags) // _BATCHES_PER_EPOCH, _FEWEST_BAGS_PER_BATCH, _MOST_BAGS_PER_BATCH)
    affordable = max(_MOST_INSTANCES_PER_BATCH // bags.sizes.mean(), 1)
    return int(min(wanted, affordable))
