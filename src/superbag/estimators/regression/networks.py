"""The networks, with a squared loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.estimators.networks.network import Network
from superbag.estimators.networks.network_estimator import Inputs, NetworkEstimator
from superbag.estimators.regression.base import BagRegressor, Fit
from superbag.estimators.regression.measured_bags import MeasuredBags


class NetworkMean(NamedTuple):
    """The mean of networks that learned the target times ``sign``."""

    inputs: Inputs
    networks: list[Network]
    sign: float

    def __call__(self, bags: Bags) -> Array:
        inputs = self.inputs(bags)
        return self.sign * np.mean([network.bag_scores(inputs)[:, 0] for network in self.networks], axis=0)


def mean_of_restarts(
    fits: Sequence[tuple[Network, int]], folds: Sequence[Array], bags: Bags, inputs: Inputs, sign: float = 1.0
) -> Fit:
    """From each fold's network and its epoch. A bag's held-out value is from the one that stopped on it."""
    networks, held_out = [network for network, _ in fits], np.full(len(bags), np.nan)
    for network, held in zip(networks, folds, strict=True):
        held_out[held] = NetworkMean(inputs, [network], sign)(bags[held])
    return Fit(NetworkMean(inputs, networks, sign), held_out, {"epochs": [epoch for _, epoch in fits]})


class NetworkRegressor(BagRegressor, NetworkEstimator):
    """Base class of the two. Their intervals come from the folds that the restarts stopped on."""

    def _signs(self, train: MeasuredBags) -> list[float]:
        """The directions of the target that are tried."""
        raise NotImplementedError

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        inputs, folds = Inputs.of(train.bags), self._stopping_folds(train, rng)
        n_features = train.bags.n_features
        trainer, seed = self._trainer(train, inputs, train.y.values), rng.integers(2**31)
        from superbag.estimators.networks.torch_training import squared_loss  # the trainer has found torch

        def fit(sign: float) -> Fit:
            rng = np.random.default_rng(seed)  # both directions get the same starts and batches
            signed = replace(trainer, targets=sign * train.y.values, loss=squared_loss)
            fits = [signed.fit(self._random_network(n_features, 1, rng), held, rng) for held in folds]
            return mean_of_restarts(fits, folds, train.bags, inputs, sign)

        return min(map(fit, self._signs(train)), key=lambda found: train.mean_squared_error(found.held_out))


class MiNetRegressor(NetworkRegressor):
    """A network on instances: a bag's value is ``max_j f(x_j)``, or the minimum if held-out bags prefer it.

    Fitting needs PyTorch, from the extra ``deep``. Predicting does not.

    Parameters
    ----------
    hidden, n_restarts, max_epochs, patience, batch_size
        As for :class:`MiNet`.
    learning_rate, weight_decay, cv, device, random_state
        As for :class:`MiNet`.

    References
    ----------
    Wang, Yan, Tang, Bai and Liu. Revisiting Multiple Instance Neural Networks. Pattern Recognition 2018.

    Examples
    --------
    >>> bags = [[[0], [x]] for x in range(20)]
    >>> MiNetRegressor(n_restarts=1).fit(bags, range(20)).score(bags, range(20)) > 0.9
    True
    """

    _attends = False

    def _signs(self, train: MeasuredBags) -> list[float]:
        return [1.0, -1.0]


class GatedAttentionRegressor(NetworkRegressor):
    """A linear function of the attention-weighted mean of a bag's embedded instances (Eqs. 7 and 9).

    Fitting needs PyTorch, from the extra ``deep``. Predicting does not.

    Parameters
    ----------
    hidden, n_restarts, max_epochs, patience, batch_size
        As for :class:`GatedAttention`.
    learning_rate, weight_decay, cv, device, random_state
        As for :class:`GatedAttention`.

    References
    ----------
    Ilse, Tomczak and Welling. Attention-based Deep Multiple Instance Learning. ICML 2018.

    Examples
    --------
    >>> bags = [[[0], [x]] for x in range(20)]
    >>> GatedAttentionRegressor(n_restarts=1).fit(bags, range(20)).score(bags, range(20)) > 0.9
    True
    """

    _attends = True

    def _signs(self, train: MeasuredBags) -> list[float]:
        # Either would do. By this one a target and its negative get mirrored fits.
        return [float(np.sign(train.target[np.flatnonzero(train.target)[0]]))]
