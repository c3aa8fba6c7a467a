"""Networks for classes: a logistic loss per label, and the mean of the restarts' scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.weights import ClassWeight
from superbag.estimators.instance_scoring import InstanceScoring
from superbag.estimators.networks.network import Network
from superbag.estimators.networks.network_estimator import Inputs, NetworkEstimator
from superbag.estimators.super_bags import SuperBags

_PRIOR_BAGS = 0.5  # added to each side of a label's odds, which are then finite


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
