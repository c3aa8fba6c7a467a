"""The reporting stage."""

from superbag.pipelines.reporting.nodes import report, tabulate

__all__ = ["report", "tabulate"]
