"""Prediction intervals from the residuals of held-out groups."""

from __future__ import annotations

from numbers import Real
from typing import NamedTuple

import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.groups import Groups

COVERAGE = 0.9
_ROUNDING = 1e-9


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must lie between 0 and 1, as 0.9 does; got {coverage!r}.")


class Residuals(NamedTuple):
    """Absolute held-out errors in rising order, and the share of new bags that each is expected to cover.

    Each of G groups has the mass 1 / (G + 1), which its bags share. The last part belongs to the new group,
    whose errors are unknown (hierarchical conformal prediction: Lee, Barber and Willett, 2023).

    >>> residuals = Residuals.of(np.arange(1.0, 20), Groups.singletons(19))
    >>> residuals.half_width(0.9), residuals.supports(0.95), residuals.supports(0.96)
    (18.0, True, False)
    """

    errors: Array
    covered: Array

    @classmethod
    def of(cls, residuals: Array, groups: Groups) -> Residuals:
        order = np.argsort(abs(residuals), kind="stable")
        masses = 1 / (groups.sizes[groups.of] * (groups.count + 1))
        return cls(abs(residuals)[order], np.cumsum(masses[order]))

    def supports(self, coverage: float) -> bool:
        """Whether there were enough groups: nine, for 90%."""
        return bool(self.covered[-1] >= coverage - _ROUNDING)

    def half_width(self, coverage: float) -> float:
        """The smallest error that covers so much; the largest, if there were too few groups."""
        position = int(np.searchsorted(self.covered, coverage - _ROUNDING))
        return float(self.errors[min(position, len(self.errors) - 1)])
