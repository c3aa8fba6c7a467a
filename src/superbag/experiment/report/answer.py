"""The report's opening: which method wins, and what the run was made from."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from superbag.experiment.evaluation import Evaluation
from superbag.experiment.provenance import UNKNOWN_COMMIT, commit
from superbag.experiment.report.document import Cell, Section, Table
from superbag.experiment.significance import LEVEL
from superbag.experiment.standings import TIED, UNTESTED, Standing, answer

_MOST_NAMED = 4
_TEST = (
    "Each method against the best, on the first metric of the results: Nadeau and Bengio's corrected t-test, "
    f"with Holm's correction, at p < {LEVEL}. Not significantly worse does not mean equal: few folds give "
    "little power, and more repeats give more."
)


def answer_section(standings: Sequence[Standing], seed: int | None, command: str) -> Section:
    tables = [_winners(standings)] if len(standings) > 1 else []
    facts = _facts([standing.evaluation for standing in standings], seed)
    return Section("Which method wins", [], tables, answer(standings), facts, command=command)


def _winners(standings: Sequence[Standing]) -> Table:
    rows = []
    for standing in standings:
        name = Cell(standing.evaluation.dataset)
        if not standing.places:
            rows.append([name, Cell(tag="none finished", tone="bad"), Cell(), Cell()])
            continue
        tied = "untested: one split" if standing.labels(UNTESTED) else _first_few(standing.labels(TIED))
        best = Cell(standing.places[0].result.label)
        rows.append([name, best, Cell(standing.best_score), Cell(tied or "none", is_prose=True)])
    doubtful = [each.evaluation.dataset for each in standings if each.may_be_chance and len(each.places) > 1]
    notes = [f"The best score is not significantly above chance on: {', '.join(doubtful)}."] * bool(doubtful)
    return Table("By data set", ["data set", "best", "its score", TIED], rows, notes, n_labels=2)


def _first_few(labels: list[str]) -> str:
    """Name some and count the rest, whose verdicts are in the tables of results."""
    named, rest = labels[:_MOST_NAMED], labels[_MOST_NAMED:]
    if rest:
        named.append(f"and {len(rest)} more")
    return ", ".join(named)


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
    facts.append(("Test", _TEST))
    return [(name, value) for name, value in facts if value]
