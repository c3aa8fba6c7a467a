"""A user's own cut: which class is the positive one, and how sure a model must be to predict it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import ClassTargets, find_class


class DecisionThreshold(NamedTuple):
    """``positive`` is a position among the classes. Without one, ``threshold`` holds for every label."""

    positive: int | None
    threshold: float | None

    @classmethod
    def checked(
        cls,
        positive: Any,
        threshold: float | None,
        targets: ClassTargets,
        default: int | None,
        *,
        on_probability: bool,
    ) -> DecisionThreshold | None:
        """The cut that a user asked for, among the classes of ``targets``; None if she asked for none.

        ``default`` is the position of the positive one of two classes, unless she names it.
        """
        if positive is None and threshold is None:
            return None
        names = targets.class_names
        position = None if positive is None else find_class(positive, targets.classes, names)
        if positive is not None and position is None:
            raise InputError(f"positive= names {positive!r}, but the classes are {listed(names)}.")
        if position is None and not targets.is_matrix:
            if len(names) > 2:
                raise InputError(f"Of {len(names)} classes, say which one threshold= is for, with positive=.")
            position = default
        if threshold is None:
            return cls(position, None)
        if not np.isfinite(threshold) or (on_probability and not 0 < threshold < 1):
            wanted = "a probability between 0 and 1" if on_probability else "a finite score"
            raise InputError(f"threshold= must be {wanted}; got {threshold}.")
        return cls(position, float(threshold))

    def apply(self, chosen: Array, certainties: Array, *, exclusive: bool) -> Array:
        """The (N, K) flags ``chosen``, cut anew by (N, K) probabilities or scores.

        Classes that are ``exclusive`` leave a bag that misses the cut to the likeliest other class.
        """
        if self.threshold is None:
            return chosen
        passes = certainties >= self.threshold
        if self.positive is None:
            return passes
        is_positive = np.arange(chosen.shape[1]) == self.positive
        if not exclusive:
            return np.where(is_positive, passes, chosen)
        runner_up = np.where(is_positive, -np.inf, certainties).argmax(axis=1)
        winners = np.where(passes[:, self.positive], self.positive, runner_up)
        return winners[:, None] == np.arange(chosen.shape[1])
