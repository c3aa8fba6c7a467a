"""The roles of a table's columns: by the options, then by the recipe, then by their names.

What is then still free is a feature in a table of instances, and unused in any other.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import flag, name_key
from superbag.readers import known_names
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import DATA, NO_OTHER_ROLE, REMEMBERED, USUAL_NAME, Plan, Role
from superbag.readers.tables.table import Table

MOST_NAMED = 100  # columns in one error
OPTIONS = {
    Role.BAG: "bag_column",
    Role.LABEL: "label_columns",
    Role.TEXT: "text_column",
    Role.SMILES: "smiles_column",
    Role.WEIGHT: "weight_column",
    Role.SPLIT: "split_column",
    Role.COORDINATE: "coordinate_columns",
    Role.LEFT_OUT: "ignore_columns",
    Role.FEATURE: "keep_columns",
    Role.GROUP: "group_column",
}

_NO_NAME = re.compile(r"(?i)[-+]?\d*\.\d*[1-9]\d*|case|control")


@dataclass(frozen=True)
class Convention:
    """The columns that a format's own layout gives, where nothing else names them."""

    bag: int | None = None
    labels: Sequence[int] = ()
    instance: int | None = None
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of features that are words
    coordinates: Sequence[int] = ()
    features: Sequence[int] = ()  # if there are any, no other column is one unasked


class Columns:
    """A table, and the roles that its columns have so far. The first role that a column gets stays."""

    def __init__(self, table: Table, plan: Plan, place: str = DATA) -> None:
        self.table, self.plan, self.place = table, plan, place
        self.feature_names: list[str] = []
        self._roles: dict[int, Role] = {}
        self._by_role: dict[Role, list[int]] = defaultdict(list)

    def __getitem__(self, role: Role) -> list[int]:
        return self._by_role[role]

    def names(self, columns: Iterable[int]) -> list[str]:
        return [self.table.names[column] for column in columns]

    def free(self, pattern: str = "(?s).*") -> list[int]:
        return [column for column in self.table.matching(pattern) if column not in self._roles]

    def give(self, columns: Iterable[int | None], role: Role, reason: str, *, again: bool = False) -> None:
        """The groups may come from a column that has another role too, as may those given ``again``."""
        again |= role is Role.GROUP
        chosen = [column for column in columns if column is not None and (again or column not in self._roles)]
        self._roles = dict.fromkeys(chosen, role) | self._roles
        self._by_role[role] += chosen
        self.plan.give(self.place, self.names(chosen), role, reason)

    def follow_options(
        self, options: ReadOptions, roles: Iterable[Role], may_lack: Collection[Role] = ()
    ) -> None:
        for role in roles:
            option = OPTIONS[role]
            names = as_names(getattr(options, option))
            columns = self.table.find_all(names) if role in may_lack else self.table.require(names, option)
            if role is not Role.GROUP and (taken := [column for column in columns if column in self._roles]):
                other = OPTIONS.get(self._roles[taken[0]])
                raise InputError(f"{other}= and {option}= both name {listed(self.names(taken))}.")
            if role is Role.COORDINATE and len(columns) not in (0, 2):
                raise InputError("coordinate_columns= must name two columns, x and y.")
            self.give(columns, role, f"{option}= names it")

    def follow_recipe(self, recipe: Mapping[str, Any], roles: Iterable[Role]) -> None:
        for role in roles:
            is_replaced = bool(self[role]) and role is not Role.LEFT_OUT
            columns = self.table.find_all(recipe.get(OPTIONS[role], ()))
            self.give(columns, Role.UNUSED if is_replaced else role, REMEMBERED)

    def follow_name(self, role: Role, pattern: str) -> None:
        """Unless a column has the role already."""
        found = [] if self[role] else self.free(pattern)
        if len(found) > 1:
            raise InputError(f"Say which of {listed(self.names(found))} is meant, with {OPTIONS[role]}=.")
        self.give(found, role, USUAL_NAME)

    def ask_for(self, what: str, role: Role, other_way: str = "") -> InputError:
        return InputError(
            f"Name {what} with {OPTIONS[role]}={other_way}. The columns are {self.table.listing}."
        )

    def take_features(self, expected: Sequence[str] | None) -> None:
        """Those of training and no others, under the names that they had there."""
        if not expected:
            return
        if absent := [name for name in expected if self.table.find(name) is None]:
            raise InputError(
                f"It lacks feature columns that the model was trained on: {listed(absent, MOST_NAMED)}."
            )
        if len(features := self.table.find_all(expected)) < len(expected):
            raise InputError(
                "Some of the model's features differ only in case or spacing: spell all exactly."
            )
        self._roles = dict.fromkeys(features, Role.FEATURE) | self._roles
        self._by_role[Role.FEATURE], self.feature_names = features, list(expected)
        self.plan.give(self.place, expected, Role.FEATURE, REMEMBERED)

    def leave_out_ids(self) -> None:
        """Ids and labels that were not chosen would still give the answer away as features."""
        self.give(self.free(known_names.INSTANCES)[:1], Role.INSTANCE, USUAL_NAME)
        self.give(self.free(f"{known_names.BAGS}|{known_names.INSTANCES}"), Role.UNUSED, "it holds other ids")
        self.give(
            self.free(f"{known_names.LABELS}|{known_names.INSTANCE_LABELS}"),
            Role.UNUSED,
            "it holds other labels",
        )
        unnamed = [0] if not self.table.names[0] else []
        self.give(
            [*unnamed, *self.free(known_names.ROW_NAMES)],
            Role.UNUSED,
            "it holds the row names of pandas or R",
        )

    def take_rest_as_features(self) -> None:
        if not self.feature_names:
            self.give(self.free(), Role.FEATURE, NO_OTHER_ROLE)
        self.name_features()

    def name_features(self) -> None:
        """In the table's order, unless training has settled them."""
        if self.feature_names:
            return
        self[Role.FEATURE].sort()
        if not self[Role.FEATURE]:
            raise InputError("It has no feature columns.")
        for column in self[Role.FEATURE]:
            if not self.table.names[column]:
                raise InputError(f"Column {column + 1} has values but no name. Name it, or remove it.")
            self.table.find(self.table.names[column])  # refuses a repeated name
        self.feature_names = self.names(self[Role.FEATURE])


def note_patients(columns: Columns, grouping: Grouping, options: ReadOptions) -> None:
    """A column of patients is no feature. Once all tables are read, it may give the groups."""
    table, kept = columns.table, columns[Role.FEATURE] if options.is_training_data else []
    for column in sorted(
        {*columns.free(known_names.PATIENTS), *kept} & {*table.matching(known_names.PATIENTS)}
    ):
        name, patients = table.names[column], grouping.common_values(table, column)
        if re.fullmatch(known_names.PERHAPS_PATIENTS, name_key(name)) and not _are_names(patients, columns):
            continue
        if patients is not None:
            columns.plan.patients[columns.place, name] = patients
        elif options.is_training_data and options.group_column is None and column not in kept:
            raise InputError(
                f"Some bags have rows of several patients in column {name!r}. If patients share bag ids, "
                "give each bag an id of its own. If a bag is meant to pool patients, give group_column=False."
            )
        columns.give([column], Role.UNUSED, "it names patients")


def _are_names(values: pd.Series | None, columns: Columns) -> bool:
    """Not of cases and controls, of the classes, or of something measured."""
    texts = set() if values is None else set(values.dropna())
    labels = {text for column in columns[Role.LABEL] for text in columns.table.texts(column)}
    are_flags = all(flag(text) is not None for text in texts)
    return not (
        are_flags
        or (texts <= labels and not all(map(str.isdecimal, texts)))
        or any(map(_NO_NAME.fullmatch, texts))
    )


def optional_roles(options: ReadOptions) -> list[Role]:
    """Those whose columns a table may lack: new bags have no labels, and a split file has the split."""
    if not options.labelled:
        return [Role.LABEL, Role.SPLIT]
    return [] if options.split_file is None else [Role.SPLIT]


def remembered_columns(plan: Plan, place: str, roles: Iterable[Role]) -> dict[str, list[str]]:
    """For ``follow_recipe``: the names of the columns, by the option that would give them their role."""
    return {OPTIONS[role]: names for role in roles if (names := plan.names(place, role))}
