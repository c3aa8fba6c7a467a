"""The report of a pipeline: one page, its tables as Markdown and LaTeX, its figures, and two CSV files."""

from superbag.experiment.report.files import render_report

__all__ = ["render_report"]
