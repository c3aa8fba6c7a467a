"""The options that the readers share; ``read_bags`` documents them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, listed

Names: TypeAlias = str | int | Sequence[str | int] | None

_CHOICES = {
    "on_label_conflict": ("error", "max", "majority", "first", "union"),
    "impute": ("mean", "median", "zero"),
    "decimal": (".", ","),
}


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
    label_key: str | None = None  # what the data calls its bag column, to look for in a label file
    # (texts, bag_ids, y, label_names=) -> BagData, for a text column
    from_documents: Callable[..., BagData] | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value != getattr(ReadOptions, name) and value not in choices:
                raise InputError(f"{name}= must be one of {listed(choices)}; got {value!r}.")

    def remembered(self, part: str) -> dict[str, Any]:
        """One part of the recipe, empty if there is none."""
        return (self.recipe or {}).get(part) or {}


def as_names(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]
