"""Small seeded problems that many tests share."""

import numpy as np

from superbag.core.lazy_bags import LazyBags

FORMS = ("binary", "multiclass", "multilabel")


def random_bags(seed, count=12, features=3, largest=4):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(rng.integers(1, largest + 1), features)) for _ in range(count)]


def labelled_bags(form, seed=0, count=48, features=4, gap=5.0):
    """Noise, plus an instance out along axis k for each label k that a bag has. That instance comes first."""
    rng = np.random.default_rng(seed)
    n_classes = 2 if form == "binary" else 3
    Y = np.eye(n_classes, dtype=int)[np.arange(count) % n_classes]
    if form == "multilabel":
        Y[::4] |= np.roll(Y[::4], 1, axis=1)
    bags = []
    for row in Y:
        bag = rng.normal(size=(row.sum() + rng.integers(1, 3), features)) / 2
        bag[np.arange(row.sum()), np.flatnonzero(row)] += gap
        bags.append(bag)
    return bags, Y if form == "multilabel" else np.array(["ant", "bee", "cat"])[Y.argmax(axis=1)]


def as_matrix(y):
    return y.astype(bool) if y.ndim == 2 else y[:, None] == np.unique(y)


def rare_class(seed, count=150, every=10):
    """One bag in ``every`` is positive: its first instance is out along the first axis, but not far."""
    y = (np.arange(count) % every == 0).astype(int)
    bags = np.random.default_rng(seed).normal(size=(count, 2, 3))
    bags[:, 0, 0] += 2.2 * y
    return list(bags), y


def patients(seed, count=40, copies=5, shift=0.0):
    """Near copies of one bag per patient, and a tossed label, which moves one instance by ``shift``."""
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(2, size=count), np.repeat(np.arange(count), copies)
    originals = rng.normal(size=(count, 8, 6))
    originals[:, 0, 0] += shift * y
    return list(originals[groups] + 0.1 * rng.normal(size=(len(groups), 8, 6))), y[groups], groups


def measured_bags(seed=0, count=40, noise=0.05):
    """A bag's value is its largest first feature. That instance comes first."""
    rng = np.random.default_rng(seed)
    bags = [rng.normal(size=(rng.integers(2, 5), 2)) for _ in range(count)]
    bags = [bag[np.argsort(-bag[:, 0])] for bag in bags]
    return bags, np.array([bag[0, 0] for bag in bags]) + noise * rng.normal(size=count)


def on_disk(bags):
    return LazyBags.reading(bags.__getitem__, bags.sizes, n_features=bags.n_features, dtype=np.float32)
