"""MIMLSVM+: class-weighted SVMs on the mean kernel between two bags' instances."""

from __future__ import annotations

from superbag.core.bags import Array, Bags
from superbag.estimators.baselines.set_kernel import SetKernelClassifier


class MIMLSVMPlus(SetKernelClassifier):
    """A reconstruction of MIMLSVM+, without instance positions.

    A positive bag's slack costs (negative count / positive count) times as much as a negative bag's.

    Parameters
    ----------
    width, C : float or list of float
        The Gaussian's width, in units of the median squared distance between instances, and the cost of
        slack. Inner folds choose from lists.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It multiplies the method's own balancing.

    References
    ----------
    Li, Ji, Kumar, Ye and Zhou. Drosophila Gene Expression Pattern Annotation through Multi-Instance Multi-
    Label Learning. IJCAI 2009.

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> MIMLSVMPlus(width=1, C=10).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    _balanced = True

    def _weights(self, bags: Bags) -> Array:
        return 1 / bags.sizes[bags.owners]
