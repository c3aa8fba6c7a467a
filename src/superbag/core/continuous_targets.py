"""The targets of a regression: one number per bag, or several, of which some may be missing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core.bags import Array
from superbag.core.errors import InputError

_STRATA_PER_SIDE = 2  # of the median, so quartiles
_ROUNDING = 1e-14  # relative: what arithmetic in float64 leaves of a constant
_FEWEST_TO_JUDGE_SKEW, _MEAN_OVER_MEDIAN, _SPREAD_OVER_QUARTILES = 20, 3, 10


@dataclass(frozen=True, eq=False)
class ContinuousTargets:
    """Floats of shape (N,) or (N, K), with NaN where a bag was not measured.

    Attributes
    ----------
    labels : array
        In the user's shape.
    names : tuple of str, optional
        The columns of a matrix.
    """

    labels: Array
    names: tuple[str, ...] | None = None

    @classmethod
    def checked(cls, y: Any, n_bags: int, *, allows_blank_bags: bool = False) -> ContinuousTargets:
        """Refuse what are not numbers. A DataFrame's columns name its targets."""
        labels = _as_floats(y)
        if labels.ndim not in (1, 2) or labels.size == 0:
            raise InputError(f"Targets have shape {labels.shape}; expected (n_bags,) or (n_bags, n_targets).")
        if len(labels) != n_bags:
            raise InputError(f"There are {n_bags} bags but {len(labels)} targets.")
        targets = cls(labels, tuple(map(str, y.columns)) if hasattr(y, "columns") else None)
        if (is_infinite := np.isinf(targets.values).any(axis=1)).any():
            raise InputError(f"The target of bag {is_infinite.argmax()} is infinite.")
        if (is_blank := np.isnan(targets.values).all(axis=1)).any() and not allows_blank_bags:
            raise InputError(f"The target of bag {is_blank.argmax()} is missing. Leave such bags out.")
        return targets

    def __getitem__(self, chosen: Array) -> ContinuousTargets:
        return ContinuousTargets(self.labels[chosen], self.names)

    @property
    def values(self) -> Array:
        return self.labels.reshape(len(self.labels), 1) if self.labels.ndim == 1 else self.labels

    @property
    def truth(self) -> Array:
        return self.values

    @property
    def is_matrix(self) -> bool:
        return self.labels.ndim == 2

    @property
    def target_names(self) -> list[str]:
        return list(self.names or map(str, range(self.values.shape[1])))

    @cached_property
    def strata(self) -> Array:
        """Each target's quartiles. They count from the median, so a change of sign only renames them."""
        columns = []
        for ranks in pd.DataFrame(self.values).rank().to_numpy().T:
            count = np.isfinite(ranks).sum()
            from_middle = 2 * ranks - (count + 1)
            steps = np.sign(from_middle) * (1 + abs(from_middle) * _STRATA_PER_SIDE // max(count, 1))
            columns.append(steps[:, None] == np.unique(steps[np.isfinite(steps)]))
        return np.hstack(columns)

    def called(self, column: int) -> str:
        """For a message."""
        return f"target {self.target_names[column]!r}" if self.is_matrix else "target"

    def check_kind(self) -> None:
        """Any numbers can be regressed, if they vary."""
        self.check_vary()

    def check_vary(self) -> None:
        """Refuse a target from which nothing can be learned."""
        for column, values in enumerate(self.values.T):
            known = values[~np.isnan(values)]
            if len(known) == 0:
                raise InputError(f"The {self.called(column)} is missing in every bag that counts.")
            if np.ptp(known) <= _ROUNDING * abs(known).max():
                raise InputError(
                    f"The {self.called(column)} is constant: it is {known[0]:g} in every bag that has it, "
                    "so there is nothing to learn."
                )

    def lopsided(self) -> list[str]:
        """A sentence for each target whose largest values would decide the whole fit, as raw potencies do."""
        findings = []
        for column, values in enumerate(self.values.T):
            known = values[~np.isnan(values)]
            if len(known) < _FEWEST_TO_JUDGE_SKEW:
                continue
            low, median, high = np.quantile(known, [0.25, 0.5, 0.75])
            has_long_tail = known.min() > 0 and known.mean() > _MEAN_OVER_MEDIAN * median
            if has_long_tail or 0 < _SPREAD_OVER_QUARTILES * (high - low) < known.std():
                findings.append(
                    f"The {self.called(column)} runs from {known.min():g} to {known.max():g}, but half of it "
                    f"lies between {low:g} and {high:g}, so a few bags will decide the fit. Take logarithms, "
                    "as pKi does of Ki, and check for codes such as -999."
                )
        return findings


def _as_floats(y: Any) -> Array:
    if y is None:
        raise InputError("Targets are required: a number per bag, or an (n_bags, n_targets) matrix.")
    try:
        cells = y.toarray() if sparse.issparse(y) else np.asarray(y)
    except ValueError as error:
        raise InputError("The bags have unequal numbers of targets. Give NaN for a missing one.") from error
    if cells.dtype.kind in "fiub":
        numbers = cells.astype(float)
        return np.where(y.mask, np.nan, numbers) if np.ma.isMaskedArray(y) else numbers
    if cells.dtype.kind == "U":  # NumPy would turn the numbers beside a word into text too
        cells = np.array(y, dtype=object)
    is_missing = pd.isna(cells)
    for place, cell in np.ndenumerate(cells):
        is_number = isinstance(cell, Number) and not isinstance(cell, complex | np.timedelta64)
        if not is_number and not np.asarray(is_missing)[place]:
            raise InputError(
                f"A regression needs numeric targets, but bag {place[0] if place else 0} has the "
                f"{type(cell).__name__} {str(cell)[:60]!r}. For classes, give task='classification'."
            )
    return np.where(is_missing, np.nan, cells).astype(float)
