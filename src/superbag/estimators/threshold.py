"""A user's own decision rule: which class is the positive one, and how sure a model must be to predict it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from superbag.core.errors import InputError
from superbag.metrics.base import Predictions
from superbag.tasks.classification import Classification, Multilabel


class DecisionThreshold(NamedTuple):
    """``positive`` is a position among the classes. Without one, ``threshold`` holds for every label."""

    positive: int | None
    threshold: float | None

    @classmethod
    def checked(
        cls,
        positive: Any,
        threshold: float | None,
        task: Classification,
        *,
        on_probability: bool,
    ) -> DecisionThreshold | None:
        """What a user asked for; None if she asked for nothing."""
        if positive is None and threshold is None:
            return None
        position = task.positive if positive is None else task.position_of(positive, "positive")
        if position is None and not isinstance(task, Multilabel):
            raise InputError(
                f"Of {len(task.names)} classes, say which one threshold= is for, with positive=."
            )
        if threshold is None:
            return cls(position, None)
        if not np.isfinite(threshold) or (on_probability and not 0 < threshold < 1):
            wanted = "a probability between 0 and 1" if on_probability else "a finite score"
            raise InputError(f"threshold= must be {wanted}; got {threshold}.")
        return cls(position, float(threshold))

    def apply(self, predictions: Predictions, *, exclusive: bool) -> Predictions:
        """With the classes decided anew, by their probabilities or else their scores.

        Classes that are ``exclusive`` leave a bag below the threshold to the likeliest other class.
        """
        if self.threshold is None:
            return predictions
        certainties = predictions.scores if predictions.probabilities is None else predictions.probabilities
        assert certainties is not None
        passes, columns = certainties >= self.threshold, np.arange(certainties.shape[1])
        if self.positive is None:
            return replace(predictions, values=passes)
        if not exclusive:
            return replace(predictions, values=np.where(columns == self.positive, passes, predictions.values))
        runner_up = np.where(columns == self.positive, -np.inf, certainties).argmax(axis=1)
        winners = np.where(passes[:, self.positive], self.positive, runner_up)
        return replace(predictions, values=winners[:, None] == columns)
