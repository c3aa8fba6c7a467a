"""The plan of a reading: the role of each column and of each kind of file, and the reason for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import pandas as pd

from superbag.core.files import listed

# The places of what has a role.
PLACES = FOLDER, ARRAYS, DATA, LABEL_FILE, SPLIT_FILE = (
    "the folder",
    "the arrays",
    "the columns",
    "the label file",
    "the split file",
)
USUAL_NAME, REMEMBERED, NO_OTHER_ROLE = "it has a usual name", "as in training", "it has no other role"


class Role(StrEnum):
    BAG = "bag"
    LABEL = "label"
    GROUP = "group"
    SPLIT = "split"
    WEIGHT = "weight"
    TEXT = "text"
    SMILES = "SMILES"
    INSTANCE = "instance"
    COORDINATE = "coordinate"
    FEATURE = "feature"
    COVARIATE = "covariate"
    COMPANION = "companion"
    LEFT_OUT = "left out"  # in new files too
    UNUSED = "unused"  # in this one


class Decision(NamedTuple):
    place: str
    role: Role
    reason: str


@dataclass
class Plan:
    """It grows during a reading, and ends up in the recipe.

    Attributes
    ----------
    decisions : dict
        By place, name and whether it gives the groups, which a column may do beside its other role.
    notes : list of str
        What the commands say was decided unasked. A decision that changes the data is a warning instead.
    findings : list of str
        What may flatter a model's scores, and may be fine.
    patients, spare : dict
        Each bag's value, by its id, in the columns that are named like patients and in those that nothing
        uses. Both are by place and name, and are judged once it is known which bags stay.
    recipe : dict
        What else new files need in order to be read alike.
    """

    decisions: dict[tuple[str, str, bool], Decision] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    patients: dict[tuple[str, str], pd.Series] = field(default_factory=dict)
    spare: dict[tuple[str, str], pd.Series] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)

    def give(self, place: str, names: Iterable[str], role: Role, reason: str) -> None:
        """A model file keeps the names and the reason, so neither may hold an id or a path."""
        for name in names:
            self.decisions[place, name, role is Role.GROUP] = Decision(place, role, reason)

    def names(self, place: str, role: Role) -> list[str]:
        return [name for (_, name, _), decision in self.decisions.items() if decision[:2] == (place, role)]

    def as_json(self) -> list[dict[str, Any]]:
        names: dict[tuple[str, Role, str], list[str]] = defaultdict(list)
        for (place, name, _), decision in self.decisions.items():
            if decision.role is not Role.UNUSED or (place, name, True) not in self.decisions:
                names[decision].append(name)
        return [
            {"place": place, "names": names[place, role, reason], "role": role.value, "reason": reason}
            for place, role, reason in sorted(names, key=lambda decision: list(Role).index(decision[1]))
        ]


def plan_lines(recipe: dict[str, Any]) -> Iterator[str]:
    for place in PLACES:
        if steps := [step for step in recipe.get("plan", ()) if step["place"] == place]:
            yield f"Plan for {place}:"
        for step in steps:
            yield f"  {step['role']:<11}{listed(step['names'])}: {step['reason']}"
