"""Whether a method's solver reached the optimum that its paper asks for, and the mark if it did not."""

from __future__ import annotations

import math

from superbag.experiment.cross_validation import Result
from superbag.experiment.fitting import FoldResult

UNCONVERGED = "unconverged"


def _stopped_short(result: Result) -> list[FoldResult]:
    return [
        fold_result for fold_result in result.fold_results if not fold_result.arrays.get("converged", True)
    ]


def is_unconverged(result: Result) -> bool:
    """One fold is enough, since every fold enters the mean."""
    return bool(_stopped_short(result))


def unconverged_gap(result: Result) -> float:
    """The largest gap of the unconverged folds; NaN if there are none, or the solver proves no gap."""
    gaps = [float(fold_result.arrays.get("gap", math.nan)) for fold_result in _stopped_short(result)]
    return max(filter(math.isfinite, gaps), default=math.nan)


def gap_mark(gap: float) -> str:
    """What stands beside an unconverged figure.

    >>> gap_mark(0.25), gap_mark(math.nan)
    ('unconverged, gap up to 25%', 'unconverged')
    """
    return UNCONVERGED if math.isnan(gap) else f"{UNCONVERGED}, gap up to {gap:.0%}"


def convergence_mark(result: Result) -> str:
    """Empty if every fold converged."""
    return gap_mark(unconverged_gap(result)) if is_unconverged(result) else ""


def marked_label(result: Result) -> str:
    """For titles and legends, which have no room for the gap."""
    return f"{result.label}, {UNCONVERGED}" if is_unconverged(result) else result.label
