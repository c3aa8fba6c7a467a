"""Attention-based pooling: a network learns how much each instance counts in its bag."""

from __future__ import annotations

from superbag.estimators.networks.network_estimator import NetworkClassifier


class GatedAttention(NetworkClassifier):
    """A linear classifier on the weighted mean of a bag's embedded instances h (Eq. 7).

    The weights are the softmax of ``w . (tanh(V h) * sigmoid(U h))`` over the bag (Eq. 9), with a ``w`` for
    each label. An instance's score is its weight times its own logit, so the scores add up to the bag's.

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
    Ilse, Tomczak and Welling. Attention-based Deep Multiple Instance Learning. ICML 2018.

    Examples
    --------
    >>> bags = [[[i / 20], [5 * (i % 2)]] for i in range(20)]
    >>> GatedAttention(n_restarts=1).fit(bags, [0, 1] * 10).predict([[[0], [5]], [[0]]]).tolist()
    [1, 0]
    """

    _attends = True
