"""Long tables: CSV, TSV, xlsx, Parquet and DataFrames."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.files import FilePath, blaming
from superbag.readers.finishing import finish
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.tables.columns import BAG_NAMES, LABEL_NAMES, SMILES_NAMES, Defaults
from superbag.readers.tables.headers import starts_with_instance
from superbag.readers.tables.long_tables import bags_from_table
from superbag.readers.tables.sources import load_table


def read_table(source: FilePath | pd.DataFrame, **options: Any) -> BagData:
    """Read a table with a row per instance. ``options`` are those of ``read_bags``."""
    settings = ReadOptions(**options)
    recipe = settings.remembered("columns")
    named = [
        *as_names(settings.bag_column),
        *as_names(settings.text_column),
        *as_names(settings.smiles_column),
    ]
    remembered = [
        *recipe.get("bag_column", ()),
        *recipe.get("text_column", ()),
        *recipe.get("smiles_column", ()),
    ]
    known = [
        name for name in named or [*remembered, *BAG_NAMES, *LABEL_NAMES, *SMILES_NAMES] if not name.isdigit()
    ]

    def is_data(rows: list[Sequence[str]]) -> bool:
        return bool(named and not known) or starts_with_instance(rows)

    is_frame = isinstance(source, pd.DataFrame)
    with blaming("The DataFrame" if is_frame else source):
        table = load_table(source if is_frame else Path(source), known, is_data, settings)
        return finish(bags_from_table(table, settings, Defaults()), settings)
