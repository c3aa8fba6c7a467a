"""The attention network, with Cox's loss."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from superbag.core.bags import Array, Bags, BagsLike, sample
from superbag.estimators.networks.network_estimator import Inputs, NetworkEstimator
from superbag.estimators.regression.base import Fit
from superbag.estimators.regression.networks import NetworkMean, mean_of_restarts
from superbag.estimators.survival.base import FollowedBags, SurvivalEstimator

_FEWEST_BAGS_PER_BATCH = 16  # an event is set only against the bags of its batch
_CENTRED_BAGS = 200


class GatedAttentionSurvival(SurvivalEstimator, NetworkEstimator):
    """The risk is a linear function of the attention-weighted mean of a bag's embedded instances.

    The loss is Cox's partial likelihood within each batch, which by default has at least 16 bags.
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

    Katzman, Shaham, Cloninger, Bates, Jiang and Kluger. DeepSurv. BMC Medical Research Methodology, 2018.

    Examples
    --------
    >>> bags, y = [[[0], [x]] for x in range(30)], [[40 - x, 1] for x in range(30)]
    >>> GatedAttentionSurvival(n_restarts=1).fit(bags, y).score(bags, y) > 0.9
    True
    """

    _attends = True
    _predictor: NetworkMean

    def _fit(self, train: FollowedBags, known: Array, rng: np.random.Generator) -> Fit:
        # Ranks stay apart in float32, where times in seconds would not.
        targets = np.column_stack([rankdata(train.y.times, method="dense"), train.y.events])
        inputs = Inputs.of(train.bags)
        trainer = self._trainer(train, inputs, targets)
        from superbag.estimators.networks.torch_training import cox_loss  # the trainer has found torch

        batch_size = self.batch_size or max(trainer.batch_size, _FEWEST_BAGS_PER_BATCH)
        trainer = replace(trainer, loss=cox_loss, batch_size=batch_size)
        folds, n_features = self._stopping_folds(train, rng), train.bags.n_features
        fits = [trainer.fit(self._random_network(n_features, 1, rng), held, rng) for held in folds]
        some = train.bags[sample(len(train.bags), _CENTRED_BAGS)]
        for network, _ in fits:  # Cox's loss leaves the level open
            network.head.biases[:] -= NetworkMean(inputs, [network], 1.0)(some).mean()
        return mean_of_restarts(fits, folds, train.bags, inputs)

    def instance_scores(self, bags: BagsLike) -> list[Array]:
        """For each bag, each instance's attention times its own risk. They add up to the bag's."""
        return self._by_instance(self._instance_risks, bags)

    def _instance_risks(self, bags: Bags) -> Array:
        inputs = self._predictor.inputs(bags)
        return np.mean(
            [network.instance_scores(inputs)[:, 0] for network in self._predictor.networks], axis=0
        )
