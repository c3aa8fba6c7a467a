"""The command that tells which kinds of instance matter across a cohort."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from superbag.cli import options
from superbag.cli.options import input_files
from superbag.cli.predicting import change_cut, model_argument, open_model, read_for
from superbag.cli.terminal import say, working


@click.command()
@model_argument
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for populations.html and four tables.",
)
@click.option(
    "--by",
    "annotation_column",
    metavar="COLUMN",
    help="Also sum up by your own annotation of the instances, such as a cell type.",
)
@options.positive
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seeds the permutations."
)
@options.force
@options.source
def populations(
    model_file: Path,
    file: Path,
    output: Path | None,
    positive: str | None,
    seed: int,
    force: bool,
    **reading: Any,
) -> None:
    """Find the kinds of instance whose share goes with the label.

    For each it gives the features that mark it, its shares, and an odds ratio with a corrected p-value. FILE
    needs labels, and may be the training file. Give --groups if several bags come from one patient.
    """
    from superbag.assessment.population_page import brief
    from superbag.assessment.population_survey import survey
    from superbag.assessment.populations import PAGE, check_folder, write_files
    from superbag.report.formats import to_lines

    if output:
        check_folder(output, [model_file, *input_files(file, reading)], force=force)
    model = open_model(model_file)
    change_cut(model, positive, None)
    data = read_for(model, file, reading, labelled=True)
    with working("Counting and testing"):
        found = survey(model, data, seed, skip_bad=bool(reading["skip_bad"]))
    say(*to_lines(brief(found)))
    if output:
        write_files(found, output, {"model": model_file, "data": file, "labels": reading["label_file"]})
        say(f"Wrote the tables and {output / PAGE}")
