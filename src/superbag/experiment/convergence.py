"""How far a method's solver ended from the optimum that its paper asks for."""

from __future__ import annotations

import math

from superbag.experiment.cross_validation import Result

UNCONVERGED = "unconverged"


def unconverged_gap(result: Result) -> float:
    """The largest gap of the folds on which the solver did not converge; NaN if there are none."""
    gaps = [float(each.arrays["gap"]) for each in result.outcomes if not each.arrays.get("converged", True)]
    return max(gaps, default=math.nan)


def gap_mark(gap: float) -> str:
    """What stands beside a figure; nothing for NaN.

    >>> gap_mark(0.25)
    'unconverged, gap up to 25%'
    """
    return "" if math.isnan(gap) else f"{UNCONVERGED}, gap up to {gap:.0%}"


def convergence_mark(result: Result) -> str:
    return gap_mark(unconverged_gap(result))
