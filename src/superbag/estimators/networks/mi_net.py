"""mi-Net: a network scores each instance, and a bag takes the largest score."""

from __future__ import annotations

from superbag.estimators.baselines.one_sided import OneSided
from superbag.estimators.networks.network_estimator import NetworkClassifier


class MiNet(OneSided, NetworkClassifier):
    """A network on instances with max pooling: a bag's logit for a label is ``max_j f(x_j)``.

    Of two classes, the one whose name marks it as positive holds the witnesses. If neither name does,
    inner folds choose.

    Fitting needs PyTorch, from the extra ``deep``. Predicting does not.

    Parameters
    ----------
    hidden : sequence of int, default=(64, 32)
        The units of each ReLU layer that embeds an instance.
    n_restarts : int, default=3
        How many networks are fitted. Their scores are averaged.
    max_epochs, patience : int, default=100 and 10
        A network stops after ``patience`` epochs without a lower held-out loss, and returns to its best.
    batch_size : int, optional
        Bags per step. By default an eighth of them, from 4 to 128, and fewer if they are large.
    learning_rate, weight_decay : float, default=0.003 and 0.001
        Adam's.
    cv : int, default=5
        The number of inner folds. Each network holds out another one.
    device : str, default="cpu"
        Where to fit: a PyTorch device such as "cuda:0", or "auto" for a GPU if there is one.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Wang, Yan, Tang, Bai and Liu. Revisiting Multiple Instance Neural Networks. Pattern Recognition 2018.

    Examples
    --------
    >>> bags = [[[i / 20], [5 * (i % 2)]] for i in range(20)]
    >>> MiNet(n_restarts=1).fit(bags, [0, 1] * 10).predict([[[0], [5]], [[0]]]).tolist()
    [1, 0]
    """

    _attends = False
