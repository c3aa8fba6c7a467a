"""The options that the readers share; ``read_bags`` documents them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from superbag.core.errors import InputError
from superbag.core.files import FilePath, listed
from superbag.readers.plan import Plan
from superbag.tasks import CLASSIFICATION, ORDINAL, READ_AS_CLASSES, SURVIVAL, TASKS

Names: TypeAlias = str | int | Sequence[str | int] | None

SKIP_ADVICE = "To leave out such items, give skip_bad=."
_CHOICES = {
    "on_label_conflict": ("error", "max", "majority", "first", "union", "mean", "median"),
    "impute": ("mean", "median", "zero"),
    "decimal": (".", ","),
    "task": TASKS,
}


class Cytometry(NamedTuple):
    """What holds for every FCS file of a cohort."""

    panel: tuple[str, ...]  # the features, in their order
    cofactor: float  # 0 for no transform
    is_raw: bool | None  # how the values look, if that is clear
    compensates: bool


@dataclass(frozen=True)
class ReadOptions:
    bag_column: str | int | None = None
    label_columns: Names = None
    ignore_columns: Names = None
    label_file: FilePath | None = None
    label_separator: str | None = None
    group_column: str | int | None = None
    weight_column: str | int | None = None
    on_label_conflict: str = "error"
    impute: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    labelled: bool = True
    recipe: dict[str, Any] | None = None
    text_column: str | int | None = None
    split_column: str | int | None = None
    split_file: FilePath | None = None
    coordinate_columns: Names = None
    merge_groups: bool = False
    skip_bad: bool = False
    task: str = CLASSIFICATION
    smiles_column: str | int | None = None
    keep_columns: Names = None
    keep_labels: Names = None
    regions: str | None = None
    embedding: str | Path | None = None
    annotation_column: str | int | None = None
    cofactor: float | None = None
    compensated: bool = False
    matrix: str | None = None
    covariate_columns: Names = None
    event_values: Names = None
    classes: Sequence[Any] | None = None
    # These are filled while reading.
    cytometry: Cytometry | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # each bad item, and why
    plan: Plan = field(default_factory=Plan)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value != getattr(ReadOptions, name) and value not in tuple(choices):
                raise InputError(f"{name}= must be one of {listed(choices)}; got {value!r}.")
        for name, task in {"event_values": SURVIVAL, "classes": ORDINAL}.items():
            if getattr(self, name) is not None and self.task != task:
                raise InputError(f"{name}= applies only with task={task!r}.")
        cofactor = self.cofactor
        if cofactor is not None and not (isinstance(cofactor, Real) and 0 <= float(cofactor) < math.inf):
            raise InputError(f"cofactor= must be a positive number, or 0 for no transform; got {cofactor!r}.")

    @property
    def has_numeric_targets(self) -> bool:
        return self.task not in READ_AS_CLASSES

    @property
    def joins_replicates(self) -> bool:
        return self.on_label_conflict in ("mean", "median")

    @property
    def is_training_data(self) -> bool:
        """Only then are features judged by their values. Under a recipe they are settled."""
        return self.labelled and self.recipe is None

    @property
    def feature_recipe(self) -> dict[str, Any] | None:
        """For the extraction of features: the recipe without what it remembers of a table's layout."""
        return (
            {part: value for part, value in self.recipe.items() if part != "columns"} if self.recipe else None
        )

    @property
    def remembered_features(self) -> list[str] | None:
        """The names of the model's features, if it was trained on a table or on a folder of them."""
        return self.remembered("columns").get("features") or self.remembered("bag_tables").get("features")

    def remembered(self, part: str) -> dict[str, Any]:
        """One part of the recipe, empty if there is none."""
        return (self.recipe or {}).get(part) or {}

    def leave_out(
        self, items: Iterable[object], reason: str, error: InputError | str, advice: str = SKIP_ADVICE
    ) -> None:
        """Note the items under ``skip_bad``, and otherwise raise the error."""
        if not self.skip_bad:
            raise InputError(f"{error} {advice}".strip())
        self.left_out.update(dict.fromkeys(map(str, items), reason))

    @contextmanager
    def attempt(self, item: object) -> Iterator[None]:
        """Under ``skip_bad``, a mistake ends the block and leaves the item out."""
        try:
            yield
        except InputError as error:
            advice = "" if "ignore_columns=" in str(error) else SKIP_ADVICE  # the other files are alike
            self.leave_out([item], str(error).removeprefix(f"{item}: "), error, advice)

    def check_some_are_left(self, count: int) -> None:
        if count == 0:
            item, reason = next(iter(self.left_out.items()))
            raise InputError(f"skip_bad= leaves no bag at all. The first to go was {item}: {reason}")


def as_names(names: Names) -> list[str]:
    if names is None or names is False:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]
