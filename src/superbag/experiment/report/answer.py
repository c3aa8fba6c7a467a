"""The report's opening: which method wins, and what the run was made from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime

from superbag.experiment.conclusions import DIFFERENCE, INTERVAL, difference_texts
from superbag.experiment.convergence import UNCONVERGED
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.places import CHANCE, SEEMS_WORSE, TIED, UNRESOLVED, UNTESTED, WORSE
from superbag.experiment.provenance import UNKNOWN_COMMIT, commit
from superbag.experiment.report.comparison_tables import differences_table
from superbag.experiment.report.document import Cell, Section, Table
from superbag.experiment.significance import LEVEL
from superbag.experiment.standings import Standing, answer
from superbag.experiment.tie_margins import SHARE_OF_SCALE

_TEST = (
    "Nadeau and Bengio's corrected t-test on paired folds. An interval is for one comparison alone. p allows "
    "for the number of rivals, by Holm's steps, and for the best having been picked among them. The test "
    f"against {CHANCE} stands apart, uncorrected."
)
_VERDICTS = (
    f"{WORSE.capitalize()}: p < {LEVEL}. {SEEMS_WORSE.capitalize()}: the interval leaves out 0, but the "
    f"corrected p is not below {LEVEL}. {TIED.capitalize()}: the interval holds 0, and neither end passes "
    f"{SHARE_OF_SCALE:.0%} of the metric's scale. {UNRESOLVED.capitalize()}: it holds 0, and is wider."
)


def answer_section(standings: Sequence[Standing], seed: int | None, command: str) -> Section:
    if len(standings) > 1:
        tables = [_winners(standings)]
    else:
        tables = [differences_table(each) for each in standings if each.has_comparison]
    facts = _facts([standing.evaluation for standing in standings], seed)
    if any(not math.isnan(place.p_value) for standing in standings for place in standing.places):
        facts = [("Test", _TEST), ("Verdicts", _VERDICTS), *facts]
    return Section("Which method wins", [], tables, answer(standings), facts, command=command)


def _winners(standings: Sequence[Standing]) -> Table:
    columns = ["data set", "best", "its score", "runner-up", DIFFERENCE, INTERVAL]
    verdicts = [
        verdict
        for verdict in (TIED, UNRESOLVED, SEEMS_WORSE, WORSE, UNTESTED, UNCONVERGED)
        if any(standing.labels(verdict) for standing in standings)
    ]
    rows = []
    for standing in standings:
        cells = [Cell(standing.evaluation.dataset), *_best_and_runner_up(standing)]
        blanks = [Cell()] * (len(columns) - len(cells))
        rows.append([*cells, *blanks, *(Cell(str(len(standing.labels(verdict)))) for verdict in verdicts)])
    note = "The last columns count the other methods by their verdicts. The results give each one's interval."
    return Table("By data set", [*columns, *verdicts], rows, [note] if verdicts else [], n_labels=2)


def _best_and_runner_up(standing: Standing) -> list[Cell]:
    if standing.best is None:
        return [Cell(tag=f"all {UNCONVERGED}" if standing.places else "none finished", tone="bad")]
    cells = [Cell(standing.best.label), Cell(standing.best_score)]
    if standing.has_comparison and (second := standing.places[1]).verdict != UNCONVERGED:
        cells += map(Cell, [second.result.label, *difference_texts(second.difference, standing.metric)])
    return cells


def _input(evaluation: Evaluation) -> str:
    assert evaluation.data is not None
    return evaluation.data.source or evaluation.dataset


def _facts(evaluations: Sequence[Evaluation], seed: int | None) -> list[tuple[str, str]]:
    facts = [
        ("Input", ", ".join(map(_input, evaluations))),
        ("Folds from", ", ".join(dict.fromkeys(evaluation.folds_from for evaluation in evaluations))),
        ("Date", datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")),
        ("Seed", "" if seed is None else str(seed)),
        ("Commit", commit() or UNKNOWN_COMMIT),
    ]
    for evaluation in evaluations:
        assert evaluation.data is not None
        which = f", {evaluation.dataset}" if len(evaluations) > 1 else ""
        facts.append((f"Data digest{which}", evaluation.data.digest))
    return [(name, value) for name, value in facts if value]
