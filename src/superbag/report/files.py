"""Which sections and files a report has."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from superbag.core.writing import write_csv
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.leaderboard import leaderboards_of
from superbag.report.comparison import added_value_sections, conclusion_section, methods_by_data_sets
from superbag.report.document import Figure, Section
from superbag.report.formats import to_html, to_latex, to_markdown, to_tabular
from superbag.report.paper_tables import claim_counts, claims_section, verdict_counts, verdicts_section
from superbag.report.pictures import pictures_section
from superbag.report.plots import ablation_section, convergence_section, ranking_section
from superbag.report.reading_tables import readings_section
from superbag.report.results import instances_section, records_section, results_section
from superbag.report.suite import suite_section
from superbag.report.task_sections import comparison_sections
from superbag.reproduction.claims import judge_claims
from superbag.reproduction.readings import judge_readings
from superbag.reproduction.suite import summarise_suite
from superbag.reproduction.verdicts import judge_cells

FORMAT_VERSION = 1


def render_report(
    pipeline: str,
    evaluations: Sequence[Evaluation],
    *,
    name: str | None = None,
    seed: int | None = None,
    command: str = "",
) -> dict[str, bytes]:
    """The contents of the report's files, by relative name.

    ``name`` is its title, if not the pipeline. ``command`` is the shell command that repeats the run.
    """
    selected = [evaluation for evaluation in evaluations if evaluation.results]
    loaded = [evaluation for evaluation in selected if evaluation.data is not None]
    every_table = pipeline == "reproduce"
    verdicts = judge_cells(selected, every_table=every_table)
    claims = judge_claims(loaded)
    suite = summarise_suite(loaded)
    shown = verdicts if every_table or verdicts["mean"].notna().any() else verdicts[:0]
    leaderboards = leaderboards_of(loaded)
    ranges = judge_readings(loaded, verdicts)
    unjudged = [each for each in loaded if each.dataset not in set(verdicts["measured_on"])]
    further = [judge_cells([each], every_table=False) for each in unjudged] if len(shown) else []
    candidates = [
        *added_value_sections(loaded),
        conclusion_section(leaderboards, seed, command),
        ranking_section(loaded),
        readings_section(loaded, ranges),
        Section("The papers in brief", [], [*verdict_counts(shown), *claim_counts(claims)]),
        records_section(loaded if pipeline in ("records", "benchmark") else []),
        suite_section(suite),
        results_section(selected),
        *comparison_sections(leaderboards),
        verdicts_section(shown, *further, every_table=every_table),
        claims_section(claims),
        ablation_section(loaded),
        convergence_section(loaded),
        instances_section(loaded),
        pictures_section(loaded),
    ]
    sections = [section for section in candidates if section.blocks or section.facts or section.remark]
    tabular = to_tabular(methods_by_data_sets(leaderboards)) if leaderboards else ""
    return {
        "report.html": to_html(name or pipeline, sections).encode(),
        "tables.md": to_markdown(name or pipeline, sections).encode(),
        "tables.tex": to_latex(sections).encode(),
        **({"methods_by_data_sets.tex": tabular.encode()} if tabular else {}),
        "verdicts.csv": _csv(verdicts),
        "claims.csv": _csv(claims),
        **({} if ranges.empty else {"readings.csv": _csv(ranges)}),
        **({} if suite.empty else {"suite.csv": _csv(suite)}),
        **_figure_files([figure for section in sections for figure in section.figures]),
    }


def _figure_files(figures: Sequence[Figure]) -> dict[str, bytes]:
    files = {}
    for figure in figures:
        files[f"figures/{figure.name}"] = figure.content
        if figure.as_pdf is not None:
            files[f"figures/{figure.name.rpartition('.')[0]}.pdf"] = figure.as_pdf()
    return files


def _csv(table: pd.DataFrame) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        write_csv(table.assign(format_version=FORMAT_VERSION), path)
        return path.read_bytes()
