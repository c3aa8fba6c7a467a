"""Reading FILE for a command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from superbag.cli.options import given
from superbag.cli.terminal import say

if TYPE_CHECKING:
    from superbag.core.bag_data import BagData


def read_source(file: Path, **reading: Any) -> BagData:
    say(f"Reading {file} ...", err=True)
    from superbag.readers.reading import read_bags
    from superbag.readers.tables.assumed_layout import layout_text

    data = read_bags(file, **given(**reading))
    columns = data.recipe.get("columns", {})
    if (
        columns.get("has_header") is False
        and (columns["bag_column"] or "smiles_column" in columns)
        and reading["bag_column"] is None
    ):
        say(f"It has {layout_text(columns)}.", err=True)
    return data


def input_files(file: Path, reading: dict[str, Any]) -> list[Path | None]:
    encoder = reading["embedding"] and Path(reading["embedding"]).expanduser()
    return [file, reading["label_file"], reading["split_file"], encoder]
