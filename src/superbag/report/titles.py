"""The report's titles and caveats, and finding the result that a paper's row is about."""

from __future__ import annotations

from collections.abc import Sequence

from superbag.reproduction.published import VOC_CAVEAT
from superbag.tasks.metrics import lower_is_better, metric_name

PAPERS = {"isd": "ISD", "m3i": "M3I"}


def metric_title(metric: str) -> str:
    return f"{metric_name(metric)} {'↓' if lower_is_better(metric) else '↑'}"


def shortened(name: str, most: int = 24) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"


def caveats(datasets: Sequence[str]) -> list[str]:
    return [VOC_CAVEAT] if {"voc", "voc_deep"} & set(datasets) else []
