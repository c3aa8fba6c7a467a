"""The report's titles and caveats, and finding the result that a paper's row is about."""

from __future__ import annotations

from collections.abc import Sequence

from superbag.estimators.registry import NO_VARIANT, find_method
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.measures import metric_name
from superbag.metrics import LOWER_IS_BETTER

PAPERS = {"isd": "ISD", "m3i": "M3I"}
VOC_CAVEAT = (
    "The papers' VOC subset and feature code were never published. This is another sample, drawn from the "
    "copy of PASCAL VOC at hand, with our own features."
)


def metric_title(metric: str) -> str:
    return f"{metric_name(metric)} {'↓' if metric in LOWER_IS_BETTER else '↑'}"


def shortened(name: str, most: int = 24) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"


def find_result(evaluation: Evaluation, method: str, variant: str) -> Result | None:
    """A method that has one form answers for any variant."""
    wanted = NO_VARIANT if NO_VARIANT in find_method(method).variants else variant
    return next((r for r in evaluation.results if (r.method, r.variant) == (method, wanted)), None)


def caveats(datasets: Sequence[str]) -> list[str]:
    return [VOC_CAVEAT] if {"voc", "voc_deep"} & set(datasets) else []
