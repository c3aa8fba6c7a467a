"""The targets of an ordinal task: one of a few grades for each bag, and the order of those grades."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import check_labels, encode_labels, position_among

MOST_GRADES = 50


@dataclass(frozen=True, eq=False)
class GradeTargets:
    """``classes`` are the grades from the lowest up, and ``steps`` is each bag's position among them."""

    steps: Array
    classes: Array
    names: None = None

    @classmethod
    def checked(cls, y: Any, n_bags: int, classes: Sequence[Any] | None = None) -> GradeTargets:
        """Without ``classes``, the order is that of an ordered ``Categorical``, or of numbers."""
        if classes is None and getattr(getattr(y, "dtype", None), "ordered", False):
            classes = y.dtype.categories.tolist()
        labels = check_labels(y, n_bags)
        if labels.ndim != 1:
            raise InputError(f"Expected one grade for each bag; got the shape {labels.shape}.")
        present, has_class = encode_labels(labels)
        order = _by_number(present) if classes is None else _checked_order(classes)
        given, known = list(map(str, present)), list(map(str, order))
        positions = [position_among(name, known, given) for name in given]
        if unknown := [name for name, position in zip(given, positions, strict=True) if position is None]:
            raise InputError(
                f"The grades are {listed(known, MOST_GRADES)}, but some bags have {listed(unknown)}. "
                "Spell them alike, or train with all grades in classes=."
            )
        return cls(np.array(positions)[has_class.argmax(axis=1)], order)

    def __getitem__(self, chosen: Array) -> GradeTargets:
        return GradeTargets(self.steps[chosen], self.classes)

    @property
    def labels(self) -> Array:
        return self.classes[self.steps]

    @property
    def values(self) -> Array:
        return self.steps[:, None].astype(float)

    @property
    def truth(self) -> Array:
        return self.values

    @cached_property
    def strata(self) -> Array:
        return self.steps[:, None] == np.arange(len(self.classes))

    def check_kind(self) -> None:
        self.check_vary()

    def check_vary(self) -> None:
        if np.ptp(self.steps) == 0:
            raise InputError(
                f"Every bag has the grade {listed(self.labels[:1])}, so there is nothing to learn."
            )


def _by_number(present: Array) -> Array:
    numbers = pd.to_numeric(pd.Series(present), errors="coerce").to_numpy(float)
    if np.isnan(numbers).any():
        raise InputError(
            f"The grades {listed(present)} are no numbers, so their order is unknown. "
            "Give it with classes=, from the lowest to the highest."
        )
    if len(present) > MOST_GRADES:
        raise InputError(
            f"{len(present):,} different values are too many for grades. Give task='regression' for those."
        )
    return present[np.argsort(numbers, kind="stable")]


def _checked_order(classes: Sequence[Any]) -> Array:
    order = np.array([classes] if isinstance(classes, str | set) else list(classes))
    if order.ndim != 1 or not 2 <= len(order) <= MOST_GRADES or len(set(order.tolist())) < len(order):
        raise InputError(
            f"classes= must list 2 to {MOST_GRADES} different grades, from the lowest to the highest; "
            f"got {listed(order.ravel())}."
        )
    return order
