"""Multi-label bags of scikit-learn's bundled digits: a data set that needs no download."""

from __future__ import annotations

import numpy as np
from sklearn.datasets import load_digits

from superbag.core.bag_data import BagData
from superbag.core.bags import Bags


def make_digits(*, seed: int = 0) -> BagData:
    """Bags of three to six images of one to three digits, labelled with the digits that they hold."""
    images, digit_of = load_digits(return_X_y=True)
    rng = np.random.default_rng(seed)
    unused = [rng.permutation(np.flatnonzero(digit_of == digit)).tolist() for digit in range(10)]
    members = []
    while (left := np.array([len(pile) for pile in unused])).sum() >= 6 and np.count_nonzero(left) >= 3:
        digits = rng.choice(10, rng.integers(1, 4), replace=False, p=left / left.sum())
        wanted = [*digits, *rng.choice(digits, rng.integers(3, 7) - len(digits))]
        bag = [unused[digit].pop() for digit in rng.permutation(wanted) if unused[digit]]
        if len(bag) >= 3:
            members.append(bag)
    rows = np.concatenate(members)
    bags = Bags.from_sizes(images[rows], [len(bag) for bag in members])
    instance_labels = digit_of[rows, None] == np.arange(10)
    return BagData(
        bags,
        np.minimum(bags.sum(instance_labels.astype(int)), 1),
        np.array([f"bag{index:03}" for index in range(len(bags))]),
        label_names=tuple("0123456789"),
        instance_labels=instance_labels,
        instance_names=np.array([f"image {row}" for row in rows]),
    )
