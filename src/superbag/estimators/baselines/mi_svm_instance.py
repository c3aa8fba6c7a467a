"""mi-SVM: the margin of every instance, with the labels in positive bags unknown."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq

from superbag.core.bags import Array, Bags
from superbag.estimators.baselines.instance_svm import InstanceSVM, best_rows, best_scores
from superbag.solvers.shared_slack_svm import Blocks, solve

_SETTLED_SHARE = 0.01  # of the unknown labels; in a large set a few change in every round


class MISVMInstance(InstanceSVM):
    """Andrews' mi-SVM, which imputes a label for every instance.

    Instances start with their bag's label. Each round fits a Gaussian SVM to them, and relabels those of
    positive bags by its sign, keeping each bag's best one positive. A bag scores ``max_j f(x_j)``.
    Unlike in the paper, the intercept is then fitted again, to the bags.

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
            if np.sum(imputed != labels) <= _SETTLED_SHARE * in_positive_bag.sum():
                break
            labels = imputed
        weights[-1] += offset_for_bags(best_scores(features, scores), is_positive, costs)
        return weights


def offset_for_bags(scores: Array, is_positive: Array, costs: Array) -> float:
    """What to add to the bags' scores for the least squared hinge loss; 0 if all are beyond the margin.

    An intercept that suits instances lets a few in a hundred be wrong, and so calls every large bag positive.
    """
    signs = np.where(is_positive, 1.0, -1.0)

    def pull(offset: float) -> float:
        return float(costs @ (signs * np.maximum(1 - signs * (scores + offset), 0)))

    if pull(0) == 0:
        return 0.0
    farthest = float(np.abs(scores).max()) + 1
    return brentq(pull, -farthest, farthest)
