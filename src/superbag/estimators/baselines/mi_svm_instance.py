"""mi-SVM: the margin of every instance, with the labels in positive bags unknown."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.estimators.baselines.instance_svm import InstanceSVM, best_rows
from superbag.solvers.shared_slack_svm import Blocks, solve


class MISVMInstance(InstanceSVM):
    """Andrews' mi-SVM, which imputes a label for every instance.

    Instances start with their bag's label. Each round fits a Gaussian SVM to them, and relabels those of
    positive bags by its sign, keeping each bag's best one positive. A bag scores ``max_j f(x_j)``.

    Parameters
    ----------
    width, C : float or list of float
        The kernel's width, in units of the median squared distance between instances, and the cost of
        slack. Inner folds choose from lists.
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
    >>> MISVMInstance(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    def _alternate(self, features: Bags, is_positive: Array, costs: Array, rng: np.random.Generator) -> Array:
        rows, row_costs = np.arange(len(features.instances)), costs[features.owners]
        labels = in_positive_bag = is_positive[features.owners]
        duals = np.zeros(len(rows))
        for _ in range(self.max_iter):
            blocks = Blocks.of_single_rows(rows, np.where(labels, 1.0, -1.0), row_costs)
            weights = solve(features.instances, blocks, duals, rng)
            scores = features.instances @ weights
            imputed = in_positive_bag & (scores > 0)
            imputed[best_rows(features, scores)[is_positive]] = True
            if np.array_equal(imputed, labels):
                break
            labels = imputed
        return weights
