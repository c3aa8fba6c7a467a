"""MI-SVM: the margin of every bag, which is that of its best instance."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.estimators.baselines.instance_svm import InstanceSVM, best_rows
from superbag.solvers.shared_slack_svm import Blocks, solve


class MISVMBag(InstanceSVM):
    """Andrews' MI-SVM, in which one witness stands for each positive bag.

    It minimises ``|f|^2 / 2 + C sum_i max(0, 1 - y_i max_j f(x_ij))``. Each round takes every positive
    bag's best instance as its witness, and fits a Gaussian SVM to those and to all instances of the negative
    bags, with one slack per bag. The first witnesses come from an SVM on the bags' means.

    Of two classes, the one whose name marks it as positive holds the witnesses. If neither name does,
    inner folds choose.

    Parameters
    ----------
    width, C : float or list of float
        The kernel's width, in units of the median squared distance between instances, and the cost of
        slack. Inner folds choose from lists. The widest default is nearly linear, which suits text.
    n_landmarks : int, default=512
        The kernel is exact for up to this many training instances. For more, it is approximated on a sample.
    max_iter : int, default=10
        The most rounds.
    cv : int, default=3
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Andrews, Tsochantaridis and Hofmann. Support Vector Machines for Multiple-Instance Learning. NIPS 2002.

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> MISVMBag(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    def _alternate(self, features: Bags, is_positive: Array, costs: Array, rng: np.random.Generator) -> Array:
        signs = np.where(is_positive, 1.0, -1.0)
        weights = _weights_for_means(features, signs, costs, rng)
        offsets = np.append(0, np.cumsum(np.where(is_positive, 1, features.sizes)))
        in_negative_bag = ~is_positive[features.owners]
        duals, witnesses = np.zeros(len(features.instances)), np.empty(0, int)
        for _ in range(self.max_iter):
            previous, witnesses = witnesses, best_rows(features, features.instances @ weights)[is_positive]
            if np.array_equal(witnesses, previous):
                break
            takes_part = in_negative_bag.copy()
            takes_part[witnesses] = True
            blocks = Blocks(np.flatnonzero(takes_part), offsets, signs, costs)
            weights = solve(features.instances, blocks, duals, rng)
        return weights


def _weights_for_means(features: Bags, signs: Array, costs: Array, rng: np.random.Generator) -> Array:
    # With equal total costs, a rare class still gives a direction; else the best machine may be a constant.
    class_costs = np.where(signs > 0, costs[signs > 0].sum(), costs[signs < 0].sum())
    blocks = Blocks.of_single_rows(np.arange(len(features)), signs, costs * costs.sum() / (2 * class_costs))
    return solve(features.mean(features.instances), blocks, np.zeros(len(features)), rng)
