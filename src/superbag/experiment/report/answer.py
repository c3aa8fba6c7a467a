"""The report's opening: which method wins, and what the run was made from."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from superbag.experiment.conclusions import DIFFERENCE, INTERVAL, difference_texts
from superbag.experiment.convergence import UNCONVERGED
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.places import CHANCE, SEEMS_WORSE, TIED, UNRESOLVED, WORSE
from superbag.experiment.provenance import UNKNOWN_COMMIT, commit
from superbag.experiment.report.comparison_tables import differences_table
from superbag.experiment.report.document import Cell, Section, Table
from superbag.experiment.significance import LEVEL
from superbag.experiment.standings import Standing, answer
from superbag.experiment.tie_margins import SHARE_OF_SCALE

_TEST = (
    "Nadeau and Bengio's corrected t-test on paired folds. Each interval is for one comparison alone; p has "
    f"Holm's correction for all of a data set's, but for that with {CHANCE}."
)
_VERDICTS = (
    f"{WORSE.capitalize()}: p < {LEVEL}. {SEEMS_WORSE.capitalize()}: the interval leaves out 0, but the "
    f"corrected p is not below {LEVEL}. {TIED.capitalize()}: the interval holds 0, and lies within "
    f"{SHARE_OF_SCALE:.0%} of the metric's scale of it. {UNRESOLVED.capitalize()}: it holds 0, and is wider."
)


def answer_section(standings: Sequence[Standing], seed: int | None, command: str) -> Section:
    if len(standings) > 1:
        tables = [_winners(standings)]
    else:
        tables = [differences_table(each) for each in standings if each.best and len(each.places) > 1]
    facts = _facts([standing.evaluation for standing in standings], seed)
    if any(not math.isnan(place.p_value) for standing in standings for place in standing.places):
        facts = [("Test", _TEST), ("Verdicts", _VERDICTS), *facts]
    return Section("Which method wins", [], tables, answer(standings), facts, command=command)


def _winners(standings: Sequence[Standing]) -> Table:
    columns = ["data set", "best", "its score", "runner-up", DIFFERENCE, INTERVAL, "all the others"]
    rows = []
    for standing in standings:
        cells = [Cell(standing.evaluation.dataset), *_best_and_others(standing)]
        rows.append(cells + [Cell()] * (len(columns) - len(cells)))
    return Table("By data set", columns, rows, ["The results give every method's difference."], n_labels=2)


def _best_and_others(standing: Standing) -> list[Cell]:
    if standing.best is None:
        return [Cell(tag=f"all {UNCONVERGED}" if standing.places else "none finished", tone="bad")]
    cells, others = [Cell(standing.best.label), Cell(standing.best_score)], standing.places[1:]
    if not others:
        return cells
    runner_up = "" if others[0].verdict == UNCONVERGED else others[0].result.label
    counts = Counter(place.verdict for place in others)
    return [
        *cells,
        Cell(runner_up),
        *map(Cell, difference_texts(others[0].difference, standing.metric)),
        Cell(", ".join(f"{count} {verdict}" for verdict, count in counts.items())),
    ]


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
