"""Which of two classes a method looks in, if it can find evidence of one class only."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from superbag.core.bags import Array
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.tuning import choose
from superbag.estimators.super_bags import SuperBags

_FOLDS = 3


class OneSided(BagClassifier):
    """A method that looks for instances of the positive class, and is near chance if it takes the other."""

    def _order_classes(self, train: SuperBags) -> None:
        has_two_classes = train.y.positive is not None
        if has_two_classes and train.y.named_positive is None:
            self._is_reversed = self._does_better_reversed(train)
        else:
            self._is_reversed = train.y.named_positive == 0

    def _does_better_reversed(self, train: SuperBags) -> bool:
        def trial(fit: Array, Y: Array, held: Array) -> Iterator[Array]:
            rest = train.subset(fit)
            for is_reversed in (False, True):
                if rest.y.are_all_alike:
                    yield np.zeros((len(held), 1))
                else:
                    inner = self._inner_fit(rest, is_reversed=is_reversed)
                    yield inner.decision_function(train.bags[held])[:, None]

        rng = np.random.default_rng(getattr(self, "random_state", 0))
        return choose([False, True], trial, train.targets, _FOLDS, rng, train)
